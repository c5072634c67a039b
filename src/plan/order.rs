//! Which packages are wanted, why, and in what order they build.

use std::collections::{HashMap, HashSet, VecDeque};

use petgraph::{algo::kosaraju_scc, graph::DiGraph};

use super::{
    PlanFindings,
    graph::{Graph, NodeId},
};
use crate::model::Diagnostic;

pub struct BuildSequence {
    pub targets: Vec<NodeId>,
    /// Dependencies before dependents.
    pub packages: Vec<NodeId>,
    /// For each wanted package, the one that wants it on a shortest path; a root's is itself.
    wanted_by: Vec<Option<NodeId>>,
}

impl BuildSequence {
    pub fn new(graph: &Graph<'_>, findings: &mut PlanFindings) -> Self {
        let targets = targets(graph, findings);
        let wanted_by = vec![None; graph.nodes.len()];
        let mut order = Self { targets, packages: Vec::new(), wanted_by };
        order.want(graph, order.targets.clone());
        order.sort(graph, findings);
        order
    }

    pub fn is_wanted(&self, id: NodeId) -> bool {
        self.wanted_by[id].is_some()
    }

    fn wanted(&self) -> impl DoubleEndedIterator<Item = NodeId> {
        (0..self.wanted_by.len()).filter(|&id| self.is_wanted(id))
    }

    /// `onnxruntime -> cudnn -> cuda`; `None` for a package that was asked for itself.
    pub fn needed_by(&self, graph: &Graph<'_>, id: NodeId) -> Option<String> {
        const MOST_SHOWN: usize = 12;
        let parent = |&id: &NodeId| self.wanted_by[id].filter(|&parent| parent != id);
        let path = std::iter::successors(Some(id), parent).take(MOST_SHOWN + 1);
        let mut names: Vec<_> = path.map(|id| graph.nodes[id].name().as_str()).collect();
        if let Some(beyond) = names.get_mut(MOST_SHOWN) {
            *beyond = "…";
        }
        names.reverse();
        (names.len() > 1).then(|| names.join(" -> "))
    }

    fn want(&mut self, graph: &Graph<'_>, roots: Vec<NodeId>) {
        let mut pending: VecDeque<_> = roots.into_iter().map(|root| (root, root)).collect();
        while let Some((id, parent)) = pending.pop_front() {
            if !self.is_wanted(id) {
                self.wanted_by[id] = Some(parent);
                pending.extend(graph.nodes[id].edges.iter().map(|edge| (edge.to, id)));
            }
        }
    }

    fn sort(&mut self, graph: &Graph<'_>, findings: &mut PlanFindings) {
        let mut digraph = DiGraph::<NodeId, ()>::new();
        let mut indices = vec![Default::default(); graph.nodes.len()];
        // Added backwards, so that unrelated packages come out in the order of their names.
        for id in self.wanted().rev() {
            indices[id] = digraph.add_node(id);
        }
        for id in self.wanted() {
            for edge in &graph.nodes[id].edges {
                digraph.add_edge(indices[id], indices[edge.to], ());
            }
        }
        for component in kosaraju_scc(&digraph) {
            let start = self.packages.len();
            self.packages.extend(component.iter().map(|&index| digraph[index]));
            let members = &self.packages[start..];
            if members.len() > 1 || graph.nodes[members[0]].edge_to(members[0]).is_some() {
                findings.report(cycle_error(graph, members));
            }
        }
    }
}

fn targets(graph: &Graph<'_>, findings: &mut PlanFindings) -> Vec<NodeId> {
    let (stack, request) = (graph.stack, graph.request);
    let mut ids = Vec::new();
    for name in request.targets {
        match graph.id(name) {
            Some(id) => ids.push(id),
            None => findings.report(stack.unknown_package(name)),
        }
    }
    if request.targets.is_empty() {
        match stack.settings.default.as_ref().filter(|_| !request.all) {
            Some(names) => {
                ids.extend(names.iter().filter_map(|name| graph.id(name.value.as_str())))
            }
            None => {
                ids.extend(0..stack.specs.len());
                findings.problems.extend(stack.misnamed.iter().cloned());
            }
        }
    }
    let mut seen = HashSet::new();
    ids.retain(|&id| seen.insert(id));
    ids
}

/// Shows a shortest cycle through the first of `members`, which all need each other.
fn cycle_error(graph: &Graph<'_>, members: &[NodeId]) -> Diagnostic {
    const MOST_LABELS: usize = 8;
    let start = members.iter().copied().min().unwrap_or_default();
    let members: HashSet<_> = members.iter().collect();
    let mut parents = HashMap::new();
    let mut pending = VecDeque::from([start]);
    while let Some(id) = pending.pop_front() {
        for edge in graph.nodes[id].edges.iter().filter(|edge| members.contains(&edge.to)) {
            parents.entry(edge.to).or_insert_with(|| {
                pending.push_back(edge.to);
                id
            });
        }
    }
    let before = |id: &NodeId| Some(parents[id]).filter(|&parent| parent != start);
    let mut cycle: Vec<_> = std::iter::successors(Some(start), before).chain([start]).collect();
    cycle.reverse();
    let names: Vec<_> = cycle.iter().map(|&id| graph.nodes[id].name().as_str()).collect();
    let mut error = Diagnostic::error(format!("dependency cycle: {}", names.join(" -> ")));
    for pair in cycle.windows(2).take(MOST_LABELS) {
        let (from, to) = (&graph.nodes[pair[0]], &graph.nodes[pair[1]]);
        if let Some(span) = from.edge_to(pair[1]).and_then(|edge| edge.span.clone()) {
            error =
                error.label(from.spec.place(span), format!("{} needs {}", from.name(), to.name()));
        }
    }
    error.help("remove one of these dependencies, or split a package in two")
}
