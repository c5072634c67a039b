//! Whether a `when` holds, and whether it is well formed.

use std::sync::Arc;

use super::{
    PlanFindings,
    graph::{Graph, NodeId},
    options,
};
use crate::{
    model::{Diagnostic, Name, Place, Range, SourceFile, Version},
    spec::{At, Spec, When},
};

const GLIBC: &str = "glibc";
/// What a condition may name that needs no spec.
const HOST_NAMES: [&str; 7] = ["gcc", "clang", "gfortran", "cmake", "meson", "ninja", GLIBC];

impl Graph<'_> {
    /// For a dependency's condition, which cannot look at a graph that it helps to make.
    pub fn holds_before_linking(&self, id: NodeId, when: &When) -> bool {
        let mut on_glibc = when.packages.iter().filter(|(name, _)| name.as_str() == GLIBC);
        when.cpu.as_ref().is_none_or(|cpu| cpu == self.cpu)
            && on_glibc.all(|(_, range)| self.glibc().is_some_and(|glibc| range.contains(glibc)))
            && when
                .options
                .iter()
                .filter(|test| test.package.is_none())
                .all(|test| self.nodes[id].options.get(test.name.get()) == Some(&test.value))
    }

    pub fn allows(&self, id: NodeId, when: Option<&When>) -> bool {
        when.is_none_or(|when| self.holds(Some(id), when))
    }

    /// `owner` is `None` for a condition of `stack.toml`, which sees every spec.
    pub fn holds(&self, owner: Option<NodeId>, when: &When) -> bool {
        let any_arch = |range: &Range| {
            let mut archs = self.archs.iter().flat_map(|archs| &archs.list);
            archs.any(|arch| {
                arch.number.to_string().parse().is_ok_and(|number| range.contains(&number))
            })
        };
        // Most conflicts fail on a version, which costs less to see than a path through the graph.
        let is_ruled_out = |(name, range): &(At<Name>, Range)| {
            let version = self.stack.spec(name.as_str()).and_then(Spec::version);
            let may_be_hosts = HOST_NAMES.contains(&name.as_str());
            !may_be_hosts && version.is_none_or(|version| !range.contains(version))
        };
        !when.packages.iter().any(is_ruled_out)
            && when.cpu.as_ref().is_none_or(|cpu| cpu == self.cpu)
            && when.archs.as_deref().is_none_or(any_arch)
            && when.options.iter().all(|test| {
                let id = test.package.as_ref().map_or(owner, |name| self.visible(owner, name));
                id.and_then(|id| self.nodes[id].options.get(test.name.get())) == Some(&test.value)
            })
            && when.packages.iter().all(|(name, range)| {
                self.version_seen(owner, name.as_str())
                    .is_some_and(|version| range.contains(version))
            })
    }

    fn visible(&self, owner: Option<NodeId>, name: &str) -> Option<NodeId> {
        self.id(name).filter(|&id| owner.is_none_or(|owner| self.is_built_with(owner, id)))
    }

    /// The version of the package, or else of the host program, that `owner` is built with.
    pub fn version_seen(&self, owner: Option<NodeId>, name: &str) -> Option<&Version> {
        if let Some(id) = self.visible(owner, name) {
            return self.nodes[id].spec.version();
        }
        if name == GLIBC {
            return self.glibc();
        }
        let is_compiler = ["gcc", "clang"].contains(&name);
        let program = if is_compiler { "cc" } else { name };
        let is_used = match owner {
            Some(owner) => self.nodes[owner].host_programs.contains(&program),
            None => !is_compiler || self.toolchain().is_none(),
        };
        let found = is_used.then(|| self.host_program(program)).flatten();
        found.filter(|found| found.family == name)?.version.as_ref()
    }

    /// Whether `other` is the package itself, a direct dependency, or needed to run one of those.
    pub fn is_built_with(&self, id: NodeId, other: NodeId) -> bool {
        let node = &self.nodes[id];
        if id == other || node.edge_to(other).is_some() {
            return true;
        }
        let mut known = self.needed_to_run.borrow_mut();
        let needs_other = known.entry(other).or_insert_with(|| self.all_that_run_with(other));
        node.edges.iter().any(|edge| needs_other[edge.to])
    }

    /// For each package, whether it is `id` or needs that to run.
    pub fn all_that_run_with(&self, id: NodeId) -> Vec<bool> {
        let dependents = self.run_dependents.get_or_init(|| {
            let mut dependents = vec![Vec::new(); self.nodes.len()];
            for (from, node) in self.nodes.iter().enumerate() {
                for edge in node.edges.iter().filter(|edge| edge.at_run_time) {
                    dependents[edge.to].push(from);
                }
            }
            dependents
        });
        let mut found = vec![false; self.nodes.len()];
        let mut pending = vec![id];
        while let Some(id) = pending.pop() {
            if !std::mem::replace(&mut found[id], true) {
                pending.extend(&dependents[id]);
            }
        }
        found
    }

    /// Checks every condition in a spec, since a misspelt one would silently never hold.
    pub fn check_conditions(&self, id: NodeId, findings: &mut PlanFindings) {
        let node = &self.nodes[id];
        let (spec, written) = (node.spec, &node.spec.written);
        let extras = written.build.iter().flat_map(|build| &build.extra);
        let of_dependencies = node.declared().filter_map(|declared| {
            Some(("a dependency", declared.entry.get().0.when.as_deref()?, declared.entry.span()))
        });
        let of_systems =
            extras.clone().filter(|extra| extra.system.is_some()).filter_map(|extra| {
                extra
                    .when
                    .as_ref()
                    .map(|when| ("an extra with a `system`", when.get(), when.span()))
            });
        for (what, when, span) in of_dependencies.chain(of_systems) {
            if when.named_packages().any(|name| name != GLIBC) || when.archs.is_some() {
                findings.report(
                    Diagnostic::error(format!(
                        "the `when` of {what} takes options, cpu and glibc only"
                    ))
                    .at(spec.place(span))
                    .help("declare an option, and write `when = { options.NAME = true }`"),
                );
            }
        }
        let conditions = (written.source.iter().map(|source| source.when.as_ref()))
            .chain(written.patch.iter().map(|patch| patch.when.as_ref()))
            .chain(written.conflict.iter().map(|conflict| Some(conflict.when.get())))
            .chain(written.test.iter().map(|test| test.when.as_ref()))
            .chain(node.declared().map(|declared| declared.entry.get().0.when.as_deref()))
            .chain(extras.map(|extra| extra.when.as_deref()));
        for when in conditions.flatten() {
            self.check_condition(Some(id), when, &spec.file, findings);
        }
    }

    pub fn check_condition(
        &self,
        owner: Option<NodeId>,
        when: &When,
        file: &Arc<SourceFile>,
        findings: &mut PlanFindings,
    ) {
        for test in &when.options {
            let problem = match test.package.as_ref().map_or(owner, |name| self.id(name)) {
                Some(id) => options::misuse(self.nodes[id].spec, &test.name, &test.value),
                None if test.package.is_some() => None,
                None => Some(
                    Diagnostic::error("stack.toml has no options of its own")
                        .help(format!("write `options.PACKAGE.{}`", test.name.get())),
                ),
            };
            findings
                .problems
                .extend(problem.map(|found| found.at(Place::new(file, test.name.span()))));
        }
        // Only a warning, since a spec may be shared with stacks that have the package.
        let by_version = when.packages.iter().map(|(name, _)| (name.as_str(), name.span()));
        let by_option =
            when.options.iter().filter_map(|it| Some((it.package.as_deref()?, it.name.span())));
        let is_unknown =
            |(name, _): &(&str, _)| self.id(name).is_none() && !HOST_NAMES.contains(name);
        for (name, span) in by_version.chain(by_option).filter(is_unknown) {
            let message = format!("the stack has no package `{name}`, so this never holds");
            let candidates = self.stack.names().map(Name::as_str).chain(["archs", "cpu", GLIBC]);
            let keys = "a condition takes a package, or the keys options, cpu, glibc and archs";
            findings.report(
                Diagnostic::warning(message)
                    .at(Place::new(file, span))
                    .suggest(name, candidates, keys),
            );
        }
    }
}
