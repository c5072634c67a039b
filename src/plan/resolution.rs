//! Plans as much of a stack as can be planned, and finds all that is wrong with it.

use std::{collections::HashMap, sync::Arc};

use super::{
    ImportedConflict, Plan, PlanFindings, PlanRequest, Planned, Violation,
    build_table::host_tool_problem,
    graph::{Graph, NodeId},
    options,
    order::BuildSequence,
    render::Renderer,
    rules,
};
use crate::{
    model::{Compiler, Diagnostic, PackageHash, Place, Platform, Refused, Version},
    spec::{Spec, Stack},
};

pub struct Resolution {
    /// Fit to build only if the findings hold no error.
    pub plan: Plan,
    pub findings: PlanFindings,
    /// The lent conflicts that hold.
    pub lent: Vec<Violation>,
}

impl Resolution {
    pub fn into_plan(mut self) -> Result<Plan, Refused> {
        self.plan.warnings = self.findings.into_diagnostics();
        match self.plan.warnings.iter().any(Diagnostic::is_error) {
            true => Err(Refused(self.plan.warnings)),
            false => Ok(self.plan),
        }
    }
}

/// What rules judge: the planned packages, where their facts are written, and why they are wanted.
pub struct ResolvedPackages<'a> {
    pub stack: &'a Stack,
    pub request: &'a PlanRequest<'a>,
    pub plan: &'a Plan,
    pub(super) graph: &'a Graph<'a>,
    pub(super) order: &'a BuildSequence,
    pub(super) namesakes: HashMap<NodeId, Vec<NodeId>>,
}

/// A compiler or build tool, from a spec or from the host.
#[derive(Clone, Debug)]
pub struct Tool {
    /// `gcc` or `clang` for a compiler; otherwise the tool's name.
    pub family: String,
    pub version: Version,
    /// Where its spec gives the version; `None` for the host's.
    pub place: Option<Place>,
}

impl ResolvedPackages<'_> {
    pub fn version_place(&self, name: &str) -> Option<Place> {
        self.stack.spec(name).map(Spec::version_place)
    }

    /// `None` where `--archs` gave them.
    pub fn archs_place(&self) -> Option<Place> {
        let written = self.stack.settings.archs.as_ref().filter(|_| self.request.archs.is_none());
        written.map(|archs| archs.place.clone())
    }

    /// `onnxruntime -> cudnn -> cuda`; `None` for a package that was asked for itself.
    pub fn needed_by(&self, name: &str) -> Option<String> {
        self.order.needed_by(self.graph, self.graph.id(name)?)
    }

    /// Whether `other` is `name` itself, a direct dependency, or needed to run one of those.
    pub fn is_built_with(&self, name: &str, other: &str) -> bool {
        let ids = self.graph.id(name).zip(self.graph.id(other));
        ids.is_some_and(|(id, other)| self.graph.is_built_with(id, other))
    }

    /// The compiler of a recipe, if its version is known.
    pub fn compiler(&self, compiler: &Compiler) -> Option<Tool> {
        match compiler {
            Compiler::Host => self.host_tool("cc"),
            Compiler::Package(name) => spec_compiler(self.stack.spec(name.as_str())?),
        }
    }

    /// The glibc whose headers the stack compiles with.
    pub fn toolchain_glibc(&self) -> Option<Version> {
        platform(self.graph).1
    }

    /// The host's `cc`, `cmake` or `ninja`, if it is there and its version is known.
    pub fn host_tool(&self, name: &str) -> Option<Tool> {
        let program = self.graph.host_program(name)?;
        Some(Tool {
            family: program.family.clone(),
            version: program.version.clone()?,
            place: None,
        })
    }
}

fn spec_compiler(spec: &Spec) -> Option<Tool> {
    let is_clang = spec.written.toolchain.as_ref()?.cc.contains("clang");
    let family = if is_clang { "clang" } else { "gcc" }.into();
    Some(Tool { family, version: spec.version()?.clone(), place: Some(spec.version_place()) })
}

pub fn resolve_stack(
    stack: &Stack,
    request: &PlanRequest<'_>,
    lent: &[ImportedConflict],
) -> Resolution {
    let mut findings = PlanFindings { problems: stack.problems.clone(), violations: Vec::new() };
    let graph = Graph::new(stack, request, &mut findings);
    check_settings(&graph, &mut findings);
    let order = BuildSequence::new(&graph, &mut findings);
    let plan = resolve(&graph, &order, &mut findings);

    let namesakes = rules::namesakes(stack.names());
    let resolved =
        ResolvedPackages { stack, request, plan: &plan, graph: &graph, order: &order, namesakes };
    for &id in &order.packages {
        resolved.check_dependencies(id, &mut findings);
        let spec = graph.nodes[id].spec;
        // A condition that lost a faulty entry would hold too often.
        for conflict in spec.written.conflict.iter().filter(|_| !spec.incomplete) {
            resolved.check_conflict(
                Some(id),
                conflict,
                spec.place(conflict.when.span()),
                &mut findings,
            );
        }
    }
    for conflict in &stack.settings.conflicts {
        resolved.check_conflict(None, &conflict.value, conflict.place.clone(), &mut findings);
    }
    let mut lent_findings = PlanFindings::default();
    for ImportedConflict { owner, conflict, newest_owner } in lent {
        let id = owner.as_ref().and_then(|owner| graph.id(owner.as_str()));
        let version = id.and_then(|id| graph.nodes[id].spec.version());
        let is_outgrown = newest_owner.as_ref().is_some_and(|newest| version > Some(newest));
        if id.is_some() == owner.is_some() && !is_outgrown {
            resolved.check_conflict(
                id,
                &conflict.value,
                conflict.place.clone(),
                &mut lent_findings,
            );
        }
    }
    super::compat::check(&resolved, &mut findings);
    Resolution { plan, findings, lent: lent_findings.violations }
}

fn check_settings(graph: &Graph<'_>, findings: &mut PlanFindings) {
    let (stack, settings) = (graph.stack, &graph.stack.settings);
    let listed =
        settings.default.iter().flatten().chain(&settings.frozen).chain(&settings.toolchain);
    let listed = listed.map(|name| (&name.value, &name.place));
    for (name, place) in
        listed.chain(settings.options.iter().map(|(name, table)| (name, &table.place)))
    {
        if stack.spec(name.as_str()).is_none() {
            findings.report(stack.unknown_package(name.as_str()).at(place.clone()));
        }
    }
    if let (Some(named), Some(id)) = (&settings.toolchain, graph.toolchain()) {
        let spec = graph.nodes[id].spec;
        // Even a plan without the toolchain takes its platform from it.
        if spec.incomplete {
            findings.problems.extend(spec.problems.iter().cloned());
        } else if spec.written.toolchain.is_none() {
            let help = format!(
                "add [toolchain] with `cc` and `cxx` to {}, or write \"host\"",
                spec.file.path
            );
            let error = Diagnostic::error(format!("{} has no [toolchain] table", spec.name));
            findings.report(error.at(named.place.clone()).help(help));
        }
    }
    for tool in &settings.host_tools {
        findings.problems.extend(host_tool_problem(&tool.value, &tool.place));
    }
    for conflict in &settings.conflicts {
        graph.check_condition(None, &conflict.value.when, &conflict.place.file, findings);
    }
}

fn resolve(graph: &Graph<'_>, order: &BuildSequence, findings: &mut PlanFindings) -> Plan {
    // Only in a refused plan does a package lack its hash, because of a fault or a cycle.
    let mut hashes = vec![PackageHash([0; 32]); graph.nodes.len()];
    let mut packages = Vec::with_capacity(order.packages.len());
    for &id in &order.packages {
        let spec = graph.nodes[id].spec;
        findings.problems.extend(spec.problems.iter().cloned());
        options::check_overrides(graph.stack, spec, findings);
        graph.check_conditions(id, findings);
        let mut renderer = Renderer::new(graph, id, findings);
        let Some(version) = spec.version() else {
            renderer.sources();
            continue;
        };
        let recipe = Arc::new(renderer.recipe(version.clone()));
        hashes[id] = recipe.hash(|name| hashes[graph.id(name.as_str()).unwrap_or(id)]);
        packages.push(Planned { recipe, hash: hashes[id] });
    }
    let (platform, glibc) = platform(graph);
    let name = graph.stack.settings.name.clone().unwrap_or_else(|| "stack".into());
    let name_of = |id: NodeId| graph.nodes[id].name().clone();
    let mut plan = Plan::new(name, platform, packages);
    plan.glibc = plan.platform.glibc().or(glibc);
    plan.tested = graph.stack.settings.tested.clone();
    plan.host_toolchain = graph.toolchain().is_none();
    plan.archs = graph.archs.clone();
    plan.targets = order.targets.iter().copied().map(name_of).collect();
    plan.compile_cache = order.compile_cache.map(name_of);
    plan
}

/// The platform, and the glibc that the toolchain links against.
fn platform(graph: &Graph<'_>) -> (Platform, Option<Version>) {
    let stated = graph.stack.settings.platform.as_ref().map(|platform| &platform.value);
    let spec = graph.toolchain().map(|id| graph.nodes[id].spec);
    let glibc = match spec.and_then(|spec| spec.written.toolchain.as_deref()) {
        Some(toolchain) if toolchain.glibc.is_some() => toolchain.glibc.clone(),
        Some(toolchain) if toolchain.sysroot.is_some() => stated.and_then(Platform::glibc),
        _ => graph.request.host.glibc(),
    };
    let platform = stated.cloned().unwrap_or_else(|| {
        let compiler = match spec {
            Some(spec) => spec_compiler(spec).map(|tool| (tool.family, tool.version)),
            None => graph
                .host_program("cc")
                .and_then(|cc| Some((cc.family.clone(), cc.version.clone()?))),
        };
        let compiler = compiler
            .map_or("host".into(), |(family, version)| format!("{family}{}", version.major()));
        Platform::derive(glibc.as_ref(), graph.cpu, &compiler)
    });
    (platform, glibc)
}
