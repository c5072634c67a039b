//! The rules that specs state: dependencies and their ranges, option ties, and conflicts.

use std::collections::HashMap;

use super::{
    PlanFindings, ResolvedPackages, Rule,
    graph::{DeclaredDependency, NodeId},
    options,
    render::{Renderer, UsedAt},
};
use crate::{
    model::{Diagnostic, Name, Place, Range, Version},
    spec::{Conflict, Placed, is_source_id},
};

/// A `[[conflict]]` of another revision, to be judged as if it were written in this one.
#[derive(Clone, Debug)]
pub struct ImportedConflict {
    /// `None` for one of `stack.toml`.
    pub owner: Option<Name>,
    pub conflict: Placed<Conflict>,
    /// A conflict that does not name its owner speaks of no version newer than those it stood in.
    pub newest_owner: Option<Version>,
    /// The owner's versions that came after that one in history.
    pub later_owners: Vec<Version>,
    /// Where `fixed-by` names a source: the pins that followed it, and so hold its fix.
    pub later_fixes: Vec<String>,
}

impl ImportedConflict {
    /// Whether it says nothing of this version of its owner.
    pub(super) fn is_outgrown_by(&self, version: &Version) -> bool {
        self.newest_owner.as_ref().is_some_and(|newest| {
            let order = version.release_order(newest);
            order.map_or_else(|| self.later_owners.contains(version), |order| order.is_gt())
        })
    }

    pub fn rule(&self) -> Rule {
        Rule::of_conflict(self.owner.as_ref(), &self.conflict.value)
    }
}

impl Rule {
    pub fn of_conflict(owner: Option<&Name>, conflict: &Conflict) -> Self {
        let (when, fixed_by) = (conflict.when.to_string(), conflict.fixed_by.clone());
        Self::Conflict { owner: owner.cloned(), when, fixed_by }
    }
}

impl ResolvedPackages<'_> {
    pub(super) fn check_dependencies(&self, id: NodeId, findings: &mut PlanFindings) {
        let graph = self.graph;
        let node = &graph.nodes[id];
        for declared in graph.active(id) {
            let name = declared.name.get();
            let found = graph.id(name.as_str());
            if found.is_none() && !graph.has_stand_in(name.as_str()) {
                let error = graph.stack.unknown_package(name.as_str());
                let error = self.explain(id, error.at(node.spec.place(declared.name.span())));
                let rule =
                    Rule::MissingSpec { package: node.name().clone(), dependency: name.clone() };
                findings.violate(rule, Vec::new(), error);
            }
            if let Some(range) = declared.entry.0.version.as_ref().filter(|range| !range.is_any()) {
                self.check_range(id, &declared, range, findings);
            }
            if let Some(dependency) = found {
                self.check_ties(id, dependency, &declared, findings);
            }
        }
        self.check_root_variables(id, findings);
    }

    fn check_range(
        &self,
        id: NodeId,
        declared: &DeclaredDependency<'_>,
        range: &Range,
        findings: &mut PlanFindings,
    ) {
        let (node, name) = (&self.graph.nodes[id], declared.name.get());
        let version = self.graph.version_seen(Some(id), name.as_str());
        let Some(version) = version.filter(|version| !range.contains(version)) else { return };
        let spec = self.graph.stack.spec(name.as_str());
        let (holder, fix) = match spec {
            Some(_) => ("stack", format!("move {name} into that range")),
            None => ("host", format!("add a spec for {name} to the stack")),
        };
        let package = node.name().clone();
        let own = node.spec.version().map(|version| format!(" {version}")).unwrap_or_default();
        let message =
            format!("{package}{own} needs {name} {range}, and the {holder} has {version}");
        let mut error = Diagnostic::error(message).at(node.spec.place(declared.entry.span()));
        if let Some(spec) = spec {
            error = error.label(spec.version_place(), format!("{name} is {version}"));
        }
        let error = self
            .explain(id, error)
            .help(format!("{fix}, or widen it if {package} works with {version}"));
        let packages = vec![name.clone(), package.clone()];
        let rule = Rule::Range { package, dependency: name.clone(), range: range.to_string() };
        findings.violate(rule, packages, error);
    }

    fn check_ties(
        &self,
        id: NodeId,
        dependency: NodeId,
        declared: &DeclaredDependency<'_>,
        findings: &mut PlanFindings,
    ) {
        let (node, other) = (&self.graph.nodes[id], &self.graph.nodes[dependency]);
        let (package, name) = (node.name(), other.name());
        for (option, written) in &declared.entry.0.options {
            let place = node.spec.place(written.span());
            let before = findings.problems.len();
            let wanted =
                Renderer::new(self.graph, id, findings).scalar(written, &place, UsedAt::Planning);
            let (option, wanted) = (option.get(), wanted.text().to_string());
            let error = match other.options.get(option) {
                _ if findings.problems.len() > before || other.spec.incomplete => continue,
                Some(actual) if actual.to_string() == wanted => continue,
                Some(actual) => Diagnostic::error(format!(
                    "{package} needs {name} with {option} = {wanted}, and it has {option} = {actual}"
                ))
                .help(format!(
                    "make them agree under [options.{name}] in stack.toml, or with --set {name}.{option}={wanted}"
                )),
                None => options::unknown_option(other.spec, option),
            };
            let theirs = self.place_of(name, &[option]);
            let error = theirs
                .into_iter()
                .fold(error.at(place), |error, place| error.label(place, format!("{name}'s side")));
            let rule = Rule::Tie {
                package: package.clone(),
                dependency: name.clone(),
                option: option.clone(),
            };
            findings.violate(rule, vec![name.clone(), package.clone()], self.explain(id, error));
        }
    }

    /// Two dependencies such as `Foo` and `foo` would share `FOO_ROOT`.
    fn check_root_variables(&self, id: NodeId, findings: &mut PlanFindings) {
        let node = &self.graph.nodes[id];
        for edge in node.edges.iter().filter(|edge| self.namesakes.contains_key(&edge.to)) {
            let twins = &self.namesakes[&edge.to];
            let twin = twins.iter().find(|&&twin| twin < edge.to && node.edge_to(twin).is_some());
            if let Some(&twin) = twin {
                let (first, second) =
                    (self.graph.nodes[twin].name(), self.graph.nodes[edge.to].name());
                let variable = first.root_variable();
                let message = format!(
                    "{} needs both {first} and {second}, which share {variable}",
                    node.name()
                );
                let error = Diagnostic::error(message)
                    .at(node.spec.place(edge.span.clone().unwrap_or(0..0)));
                findings.report(error.help("rename one of the two specs"));
            }
        }
    }

    pub(super) fn check_conflict(
        &self,
        owner: Option<NodeId>,
        conflict: &Conflict,
        later_fixes: &[String],
        place: Place,
        findings: &mut PlanFindings,
    ) {
        let graph = self.graph;
        if !graph.holds(owner, &conflict.when) {
            return;
        }
        let named = conflict.when.named_packages().filter_map(|name| graph.id(name));
        let mut involved: Vec<NodeId> =
            owner.into_iter().chain(named.filter(|&id| Some(id) != owner)).collect();
        involved.dedup();
        let first_wanted = involved.iter().copied().find(|&id| self.order.is_wanted(id));
        let may_be_patched = if owner.is_some() { &involved[..1] } else { &involved };
        let is_fixed = conflict.fixed_by.iter().chain(later_fixes).any(|fix| {
            may_be_patched.iter().any(|&id| self.applies_patch(id, fix) || self.has_source(id, fix))
        });
        if is_fixed || (first_wanted.is_none() && !involved.is_empty()) {
            return;
        }
        let with_version = |&id: &NodeId| {
            let spec = graph.nodes[id].spec;
            spec.version()
                .map_or(spec.name.to_string(), |version| format!("{} {version}", spec.name))
        };
        let subjects: Vec<_> = involved.iter().map(with_version).collect();
        let subjects =
            if subjects.is_empty() { "the stack".into() } else { subjects.join(" with ") };
        let severity = conflict.severity.unwrap_or_default();
        let mut found =
            Diagnostic::new(severity, format!("{subjects}: {}", conflict.reason)).at(place);
        for &id in involved.iter().filter(|&&id| Some(id) != owner) {
            found = found.label(graph.nodes[id].spec.version_place(), with_version(&id));
        }
        if let Some(id) = first_wanted {
            found = self.explain(id, found);
        }
        if let Some(link) = &conflict.link {
            found = found.note("see", link);
        }
        let avoid = match conflict.when.to_string() {
            when if when.is_empty() => "give the conflict a `when`, or remove it".into(),
            when if when.contains(" and ") => {
                format!("change any one of: {}", when.replace(" and ", "; "))
            }
            when => format!("avoid {when}"),
        };
        let found = match &conflict.fixed_by {
            Some(id) if is_source_id(id) => found.help(format!(
                "move the source to {id}, or give `fixed-by` the source's id if it has the fix, or {avoid}"
            )),
            Some(patch) => found.help(format!("apply the patch {patch}, or {avoid}")),
            None => found.help(avoid),
        };
        let packages = involved.iter().map(|&id| graph.nodes[id].name().clone()).collect();
        let rule = Rule::of_conflict(owner.map(|id| graph.nodes[id].name()), conflict);
        findings.violate(rule, packages, found);
    }

    fn has_source(&self, id: NodeId, pin: &str) -> bool {
        let mut sources = self.graph.nodes[id].spec.written.source.iter();
        sources
            .any(|source| source.is_pinned_to(pin) && self.graph.allows(id, source.when.as_ref()))
    }

    fn applies_patch(&self, id: NodeId, name: &str) -> bool {
        let spec = self.graph.nodes[id].spec;
        spec.written.patch.iter().zip(&spec.patch_files).any(|(entry, file)| {
            let mut written = entry.file.iter().chain(&entry.source_file).map(|name| name.get());
            (written.any(|written| written == name)
                || file.as_ref().is_some_and(|file| file.name == name))
                && self.graph.allows(id, entry.when.as_ref())
        })
    }

    fn explain(&self, id: NodeId, diagnostic: Diagnostic) -> Diagnostic {
        match self.order.needed_by(self.graph, id) {
            Some(path) => diagnostic.note("needed by", path),
            None => diagnostic,
        }
    }
}

/// For each package whose `NAME_ROOT` another has too, all that have it.
pub(super) fn namesakes<'a>(names: impl Iterator<Item = &'a Name>) -> HashMap<NodeId, Vec<NodeId>> {
    let mut by_variable = HashMap::<_, Vec<NodeId>>::new();
    for (id, name) in names.enumerate() {
        by_variable.entry(name.root_variable()).or_default().push(id);
    }
    let groups = by_variable.values().filter(|group| group.len() > 1);
    groups.flat_map(|group| group.iter().map(|&id| (id, group.clone()))).collect()
}
