//! Plans as much of a stack as can be planned, and finds all that is wrong with it.

use std::sync::Arc;

use super::{
    ImportedConflict, Plan, PlanFindings, PlanRequest, Planned, Violation,
    build_table::host_tool_problem,
    graph::{Graph, NodeId},
    host_access, options,
    order::BuildSequence,
    platform::{self, Target},
    render::Renderer,
    resolved::ResolvedPackages,
    rules, wheels,
};
use crate::{
    model::{Diagnostic, PackageHash, Recipe, Refused},
    spec::{Spec, Stack},
};

pub struct Resolution {
    /// Fit to build only if the findings hold no error.
    pub plan: Plan,
    pub findings: PlanFindings,
    /// The imported conflicts that hold.
    pub imported: Vec<Violation>,
}

impl Resolution {
    /// Refused only for a fault of the spec itself, and not for a rule that it breaks.
    pub fn recipe_of(&self, spec: &Spec) -> Result<&Recipe, Refused> {
        match self.plan.get(spec.name.as_str()) {
            Some(planned) if !spec.problems.iter().any(Diagnostic::is_error) => Ok(&planned.recipe),
            _ => Err(Refused(self.findings.clone().into_diagnostics())),
        }
    }

    pub fn into_plan(mut self) -> Result<Plan, Refused> {
        self.plan.warnings = self.findings.into_diagnostics();
        match self.plan.warnings.iter().any(Diagnostic::is_error) {
            true => Err(Refused(self.plan.warnings)),
            false => Ok(self.plan),
        }
    }
}

pub fn resolve_stack(
    stack: &Stack,
    request: &PlanRequest<'_>,
    imported: &[ImportedConflict],
) -> Resolution {
    let mut findings = PlanFindings { problems: stack.problems.clone(), violations: Vec::new() };
    let mut graph = Graph::new(stack, request, &mut findings);
    let target = Target::of(&graph);
    host_access::link(&mut graph, &target, &mut findings);
    check_settings(&graph, &mut findings);
    let order = BuildSequence::new(&graph, &mut findings);
    let plan = resolve(&graph, &target, &order, &mut findings);

    let namesakes = rules::namesakes(stack.names());
    let resolved = ResolvedPackages {
        stack,
        request,
        plan: &plan,
        graph: &graph,
        target: &target,
        order: &order,
        namesakes,
    };
    for &id in &order.packages {
        resolved.check_dependencies(id, &mut findings);
        wheels::check(&resolved, id, &mut findings);
        let spec = graph.nodes[id].spec;
        for span in spec.credentials_in_prose() {
            let message =
                "this text has an address with a password or token, and is stored with the package";
            findings
                .report(Diagnostic::error(message).at(spec.place(span)).help("remove the secret"));
        }
        // A condition that lost a faulty entry would hold too often.
        for conflict in spec.written.conflict.iter().filter(|_| !spec.incomplete) {
            resolved.check_conflict(
                Some(id),
                conflict,
                &[],
                spec.place(conflict.when.span()),
                &mut findings,
            );
        }
    }
    for conflict in &stack.settings.conflicts {
        resolved.check_conflict(None, &conflict.value, &[], conflict.place.clone(), &mut findings);
    }
    let mut imported_findings = PlanFindings::default();
    for rule in imported {
        let ImportedConflict { owner, conflict, later_fixes, .. } = rule;
        let id = owner.as_ref().and_then(|owner| graph.id(owner.as_str()));
        let version = id.and_then(|id| graph.nodes[id].spec.version());
        let is_outgrown = version.is_some_and(|version| rule.is_outgrown_by(version));
        if id.is_some() == owner.is_some() && !is_outgrown {
            resolved.check_conflict(
                id,
                &conflict.value,
                later_fixes,
                conflict.place.clone(),
                &mut imported_findings,
            );
        }
    }
    super::compat::check(&resolved, &mut findings);
    Resolution { plan, findings, imported: imported_findings.violations }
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
    if let Some(named) = settings.base.as_ref().filter(|_| settings.base_name().is_some())
        && graph.id(named.value.as_str()).is_none()
    {
        findings.report(stack.unknown_package(named.value.as_str()).at(named.place.clone()));
    }
    platform::check_cpu_level(graph, findings);
    for tool in &settings.host_tools {
        findings.problems.extend(host_tool_problem(&tool.value, &tool.place));
    }
    for conflict in &settings.conflicts {
        graph.check_condition(None, &conflict.value.when, &conflict.place.file, findings);
    }
}

fn resolve(
    graph: &Graph<'_>,
    target: &Target,
    order: &BuildSequence,
    findings: &mut PlanFindings,
) -> Plan {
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
    let name = graph.stack.settings.name.clone().unwrap_or_else(|| "stack".into());
    let name_of = |id: NodeId| graph.nodes[id].name().clone();
    let mut plan = Plan::new(name, target.platform.clone(), packages);
    plan.glibc = plan.platform.glibc().or(target.toolchain_glibc.clone());
    plan.tested = graph.stack.settings.tested.clone();
    plan.host_toolchain = graph.toolchain().is_none();
    let open = order.packages.iter().map(|&id| (id, &graph.nodes[id].open));
    plan.open = open.filter_map(|(id, why)| Some((name_of(id), why.clone()?))).collect();
    plan.archs = graph.archs.clone();
    plan.targets = order.targets.iter().copied().map(name_of).collect();
    plan
}
