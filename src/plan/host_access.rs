//! What each build sees as /usr: the stack's base, or else the host's own, and then why.

use std::collections::BTreeSet;

use super::{
    PlanFindings,
    graph::{Edge, Graph, NodeId},
    planned::OpenReason,
    platform::Target,
};
use crate::{
    model::{Base, Compiler, Diagnostic, System},
    spec::BuildPart,
    systems,
};

/// Settles each package's host tools, and links those with a closed build to the base.
pub fn link(graph: &mut Graph<'_>, target: &Target, findings: &mut PlanFindings) {
    let base = fitting_base(graph, target, findings);
    let sites: Vec<_> = (0..graph.nodes.len()).filter(|&id| graph.nodes[id].is_site()).collect();
    let host_built = if base.is_ok() { host_built(graph) } else { Vec::new() };
    for id in 0..graph.nodes.len() {
        let Some(mut tools) = host_tools(graph, id) else { continue };
        let site = site_that_it_runs(graph, id, &sites, &mut tools);
        let closed_on = base.clone().and_then(|(base_id, base)| {
            let reason = own_reason(graph, id, base, &tools, &host_built);
            let site = site.map(|site| OpenReason::SitePrograms(graph.nodes[site].name().clone()));
            reason.or(site).map_or(Ok(base_id), Err)
        });
        let node = &mut graph.nodes[id];
        match closed_on {
            Ok(to) => {
                node.link(Edge { to, at_run_time: false, span: None });
                node.base = Some(to);
            }
            Err(reason) => (node.open, node.host_tools) = (Some(reason), tools),
        }
    }
}

/// The stack's base, if the toolchain and all that it builds can run on that.
fn fitting_base<'a>(
    graph: &Graph<'a>,
    target: &Target,
    findings: &mut PlanFindings,
) -> Result<(NodeId, &'a Base), OpenReason> {
    let toolchain = &graph.nodes[graph.toolchain().ok_or(OpenReason::HostToolchain)?];
    let id = graph.stack.settings.base_name().and_then(|name| graph.id(name));
    let id = id.ok_or(OpenReason::NoBase)?;
    let spec = graph.nodes[id].spec;
    let Some(base) = spec.written.base.as_deref() else {
        if spec.incomplete {
            findings.problems.extend(spec.problems.iter().cloned());
        } else {
            let named_at = graph.stack.settings.base.as_ref().map(|named| named.place.clone());
            findings.report(
                Diagnostic::error(format!("{} has no [base] table", spec.name))
                    .at(named_at.unwrap_or_else(|| spec.version_place()))
                    .help(format!("add [base] with `cpu` and `glibc` to {}", spec.file.path)),
            );
        }
        return Err(OpenReason::NoBase);
    };
    if base.cpu != graph.cpu {
        return Err(OpenReason::OtherCpu { base: base.cpu.clone() });
    }
    let has_sysroot =
        toolchain.spec.written.toolchain.as_ref().is_some_and(|it| it.sysroot.is_some());
    let sysroot = target.toolchain_glibc.clone().filter(|_| has_sysroot);
    let sysroot = sysroot.ok_or_else(|| OpenReason::NoSysroot(toolchain.name().clone()))?;
    let needed = target.platform.glibc().into_iter().fold(sysroot, Ord::max);
    if needed.compare_to_bound(&base.glibc).is_gt() {
        return Err(OpenReason::NewerGlibc { needed, base: base.glibc.clone() });
    }
    Ok((id, base))
}

/// The host programs that the package's steps ask for. `None` if it has no steps, or is a base.
fn host_tools<'a>(graph: &Graph<'a>, id: NodeId) -> Option<BTreeSet<&'a str>> {
    let node = &graph.nodes[id];
    let build = node.spec.written.build.as_deref().filter(|_| node.spec.written.base.is_none())?;
    let (first, extras) = graph.build_parts(id, build);
    let extras =
        extras.iter().filter(|it| it.system.is_none() && graph.allows(id, it.when.as_deref()));
    let parts: Vec<BuildPart<'a>> = [first].into_iter().chain(extras.map(|it| it.part())).collect();
    let interpreter = systems::of(node.system?).interpreter();
    if node.system == Some(System::Unpack)
        && parts.iter().all(|part| {
            part.post_install.is_none() && part.drop.is_empty() && part.strip.is_empty()
        })
    {
        return None;
    }
    let is_there = |name: &&str| graph.id(name).is_some_and(|it| graph.is_built_with(id, it));
    let interpreter = interpreter.last().filter(|_| !interpreter.iter().any(is_there));
    let own = parts.iter().flat_map(|part| part.host_tools).map(|tool| tool.as_str());
    let of_stack = graph.stack.settings.host_tools.iter().map(|tool| tool.value.as_str());
    Some(own.chain(of_stack).chain(interpreter.copied()).collect())
}

/// A site package whose programs the build runs. Those among `tools` are taken out, as they come
/// with that package.
fn site_that_it_runs(
    graph: &Graph<'_>,
    id: NodeId,
    sites: &[NodeId],
    tools: &mut BTreeSet<&str>,
) -> Option<NodeId> {
    let node = &graph.nodes[id];
    let mut found = None;
    for &site in sites.iter().filter(|&&site| graph.is_built_with(id, site)) {
        let (name, named) = (graph.nodes[site].name(), tools.len());
        if let Some(written) = graph.nodes[site].spec.written.site.as_ref().filter(|_| named > 0)
            && let Ok(content) = graph.request.host.directory(&written.path)
        {
            tools.retain(|tool| !content.programs.iter().any(|program| program == tool));
        }
        let is_build_tool = node.edge_to(site).is_some_and(|edge| !edge.at_run_time)
            || graph.active(id).any(|it| !it.at_run_time && it.name.get() == name);
        let is_compiler = node.compiles() && (graph.toolchain() == Some(site) || *name == *"cuda");
        if is_build_tool || is_compiler || tools.len() < named {
            found.get_or_insert(site);
        }
    }
    found
}

/// For each package, one that the host's compiler builds and that it is, or needs to run.
fn host_built(graph: &Graph<'_>) -> Vec<Option<NodeId>> {
    let mut found = vec![None; graph.nodes.len()];
    for id in (0..graph.nodes.len()).filter(|&id| graph.nodes[id].compiler == Some(Compiler::Host))
    {
        for (slot, needs_it) in found.iter_mut().zip(graph.all_that_run_with(id)) {
            *slot = slot.or(needs_it.then_some(id));
        }
    }
    found
}

fn own_reason(
    graph: &Graph<'_>,
    id: NodeId,
    base: &Base,
    tools: &BTreeSet<&str>,
    host_built: &[Option<NodeId>],
) -> Option<OpenReason> {
    let node = &graph.nodes[id];
    let lacking = tools.iter().find(|tool| !base.all_programs().any(|it| it == **tool));
    if node.compiler == Some(Compiler::Host) {
        Some(OpenReason::NeededByToolchain)
    } else if let Some(program) = node.host_programs.first().or(lacking) {
        Some(OpenReason::HostProgram(program.to_string()))
    } else {
        let needed = node.edges.iter().find_map(|edge| host_built[edge.to])?;
        Some(OpenReason::HostBuilt(graph.nodes[needed].name().clone()))
    }
}
