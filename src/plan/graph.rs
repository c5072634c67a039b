//! Every spec of a stack, with its options settled and its dependencies linked.

use std::{
    cell::{OnceCell, RefCell},
    collections::{BTreeSet, HashMap},
    ops::Range,
};

use super::{
    PlanFindings, PlanRequest,
    options::{self, PackageOptions},
    planned::OpenReason,
};
use crate::{
    model::{
        Archs, Compiler, Diagnostic, FORTRAN, HostProgram, Name, Platform, Severity, System,
        Version,
    },
    spec::{At, Build, BuildPart, CARRIED_BASE, Dependency, Extra, Spec, Stack, When, value_error},
    systems,
};

/// An index into [`Graph::nodes`], which is in the order of names, but for a carried base at the end.
pub type NodeId = usize;

pub struct Graph<'a> {
    pub stack: &'a Stack,
    pub request: &'a PlanRequest<'a>,
    pub cpu: &'a str,
    pub archs: Option<Archs>,
    pub nodes: Vec<Node<'a>>,
    ids: foldhash::HashMap<&'a str, NodeId>,
    /// The compilers and the build systems' tools, where the host gives them.
    host_programs: HashMap<&'static str, OnceCell<Option<HostProgram>>>,
    glibc: OnceCell<Option<Version>>,
    /// For each package, those that need it directly to run.
    pub(super) run_dependents: OnceCell<Vec<Vec<NodeId>>>,
    /// For each package that a condition names, whether each other package needs it to run.
    pub(super) needed_to_run: RefCell<HashMap<NodeId, Vec<bool>>>,
}

pub struct Node<'a> {
    pub spec: &'a Spec,
    pub options: PackageOptions,
    pub system: Option<System>,
    /// Sorted by the package that each leads to.
    pub edges: Vec<Edge>,
    pub compiler: Option<Compiler>,
    pub host_programs: Vec<&'static str>,
    /// For a package with steps, one of these two is set: its base, or why it has none.
    pub base: Option<NodeId>,
    pub open: Option<OpenReason>,
    /// For an open build: the other host programs that it may run.
    pub host_tools: BTreeSet<&'a str>,
}

pub struct Edge {
    pub to: NodeId,
    pub at_run_time: bool,
    /// `None` for an implicit dependency.
    pub span: Option<Range<usize>>,
}

/// A dependency as a spec lists it.
pub struct DeclaredDependency<'a> {
    pub name: &'a At<Name>,
    pub entry: &'a At<Dependency>,
    pub at_run_time: bool,
}

impl<'a> Node<'a> {
    pub fn name(&self) -> &'a Name {
        &self.spec.name
    }

    pub fn compiles(&self) -> bool {
        self.system.is_some_and(|system| systems::of(system).compiles())
    }

    pub fn is_site(&self) -> bool {
        self.spec.written.site.is_some()
    }

    pub fn edge_to(&self, id: NodeId) -> Option<&Edge> {
        self.edges.binary_search_by_key(&id, |edge| edge.to).ok().map(|index| &self.edges[index])
    }

    /// Whether or not their conditions hold.
    pub fn declared(&self) -> impl Iterator<Item = DeclaredDependency<'a>> + use<'a> {
        let written = &self.spec.written;
        let kinds = [(&written.dependencies, true), (&written.build_dependencies, false)];
        kinds.into_iter().flat_map(|(table, at_run_time)| {
            table.iter().map(move |(name, entry)| DeclaredDependency { name, entry, at_run_time })
        })
    }

    pub fn link(&mut self, edge: Edge) {
        match self.edges.binary_search_by_key(&edge.to, |known| known.to) {
            Ok(index) => self.edges[index].at_run_time |= edge.at_run_time,
            Err(index) => self.edges.insert(index, edge),
        }
    }
}

impl<'a> Graph<'a> {
    pub fn new(
        stack: &'a Stack,
        request: &'a PlanRequest<'a>,
        findings: &mut PlanFindings,
    ) -> Self {
        let sets = options::parse_sets(stack, request.sets, findings);
        let node =
            |spec: &'a Spec| Node {
                spec,
                options: options::resolve(stack, spec, sets.get(spec.name.as_str())),
                system: spec.written.build.as_ref().and_then(|build| {
                    build.system.or(build.script.as_ref().map(|_| System::Script))
                }),
                edges: Vec::new(),
                compiler: None,
                host_programs: Vec::new(),
                base: None,
                open: None,
                host_tools: BTreeSet::new(),
            };
        let stated_cpu = stack.settings.platform.as_ref().and_then(|platform| platform.value.cpu());
        let lacks_base =
            stack.settings.base_name() == Some(CARRIED_BASE) && stack.spec(CARRIED_BASE).is_none();
        let carried = lacks_base.then(Spec::carried_base);
        let specs = || stack.specs.values().map(|spec| &**spec).chain(carried);
        let mut graph = Self {
            stack,
            request,
            cpu: stated_cpu.unwrap_or_else(|| request.host.cpu()),
            archs: archs(stack, request, findings),
            nodes: specs().map(node).collect(),
            ids: specs().map(|spec| spec.name.as_str()).zip(0..).collect(),
            host_programs: (["cc", "c++", FORTRAN].into_iter().chain(build_tools()))
                .map(|name| (name, OnceCell::new()))
                .collect(),
            glibc: OnceCell::new(),
            run_dependents: OnceCell::new(),
            needed_to_run: RefCell::default(),
        };
        for id in 0..graph.nodes.len() {
            graph.link_declared(id);
            if let Some(build) = &graph.nodes[id].spec.written.build {
                let (base, _) = graph.build_parts(id, build);
                graph.nodes[id].system = base.system.or(base.script.map(|_| System::Script));
            }
        }
        graph.link_interpreters();
        graph.link_toolchain();
        let optional = systems::ALL.into_iter().flat_map(|it| systems::of(it).optional_tools());
        build_tools().chain(optional.copied()).for_each(|tool| graph.link_build_tool(tool));
        graph
    }

    pub fn id(&self, name: &str) -> Option<NodeId> {
        self.ids.get(name).copied()
    }

    pub fn toolchain(&self) -> Option<NodeId> {
        self.id(self.stack.settings.toolchain.as_ref()?.value.as_str())
    }

    /// Whether the host or the toolchain stands in for a dependency that has no spec.
    pub fn has_stand_in(&self, name: &str) -> bool {
        let has_fortran = |id: NodeId| {
            self.nodes[id].spec.written.toolchain.as_ref().is_some_and(|it| it.fc.is_some())
        };
        host_may_give(name).is_some() || name == FORTRAN && self.toolchain().is_none_or(has_fortran)
    }

    /// The glibc that the toolchain links against.
    pub fn glibc(&self) -> Option<&Version> {
        let find = || {
            let stated = self.stack.settings.platform.as_ref().map(|platform| &platform.value);
            match self.toolchain().and_then(|id| self.nodes[id].spec.written.toolchain.as_deref()) {
                Some(toolchain) if toolchain.glibc.is_some() => toolchain.glibc.clone(),
                Some(toolchain) if toolchain.sysroot.is_some() => stated.and_then(Platform::glibc),
                _ => self.request.host.glibc(),
            }
        };
        self.glibc.get_or_init(find).as_ref()
    }

    /// Asks the host once, and only for what is used.
    pub fn host_program(&self, name: &str) -> Option<&HostProgram> {
        self.host_programs.get(name)?.get_or_init(|| self.request.host.program(name)).as_ref()
    }

    /// The declared dependencies whose conditions hold.
    pub fn active(&self, id: NodeId) -> impl Iterator<Item = DeclaredDependency<'a>> {
        self.nodes[id].declared().filter(move |declared| {
            declared.entry.0.when.as_ref().is_none_or(|when| self.holds_before_linking(id, when))
        })
    }

    /// `[build]`, or the last extra that holds and names a system; and the extras after it.
    pub fn build_parts<'b>(&self, id: NodeId, build: &'b Build) -> (BuildPart<'b>, &'b [Extra]) {
        let holds = |when: &At<When>| self.holds_before_linking(id, when);
        let replaces =
            |extra: &Extra| extra.system.is_some() && extra.when.as_ref().is_none_or(holds);
        match build.extra.iter().rposition(replaces) {
            Some(index) => (build.extra[index].part(), &build.extra[index + 1..]),
            None => (build.part(), &build.extra),
        }
    }

    fn link_declared(&mut self, id: NodeId) {
        let mut edges = Vec::new();
        let mut from_host = Vec::new();
        for DeclaredDependency { name, at_run_time, .. } in self.active(id) {
            match self.id(name.as_str()) {
                Some(to) => edges.push(Edge { to, at_run_time, span: Some(name.span()) }),
                None if *name.get() == *FORTRAN => {
                    from_host.extend(self.toolchain().is_none().then_some(FORTRAN))
                }
                None => from_host.extend(host_may_give(name.as_str())),
            }
        }
        // The sort is stable, so a package in both tables keeps its run-time edge.
        edges.sort_by_key(|edge| edge.to);
        edges.dedup_by_key(|edge| edge.to);
        self.nodes[id].edges = edges;
        self.nodes[id].host_programs = from_host;
    }

    /// What the interpreter itself needs runs on the host's.
    fn link_interpreters(&mut self) {
        for system in
            systems::ALL.into_iter().filter(|it| systems::of(*it).depends_on_interpreter())
        {
            let names = systems::of(system).interpreter();
            let Some(to) = names.iter().find_map(|name| self.id(name)) else { continue };
            let bootstrap = self.closure([to]);
            for (node, is_bootstrap) in self.nodes.iter_mut().zip(bootstrap) {
                if node.system == Some(system) && !is_bootstrap {
                    node.link(Edge { to, at_run_time: true, span: None });
                }
            }
        }
    }

    /// What the toolchain itself needs is built with the host's compiler.
    fn link_toolchain(&mut self) {
        let toolchain = self.toolchain();
        let name = toolchain.map(|id| self.nodes[id].name());
        let bootstrap = self.closure(toolchain);
        for (node, is_bootstrap) in self.nodes.iter_mut().zip(bootstrap) {
            match toolchain.filter(|_| !is_bootstrap) {
                _ if !node.compiles() => {}
                Some(to) => {
                    node.link(Edge { to, at_run_time: true, span: None });
                    node.compiler = name.cloned().map(Compiler::Package);
                }
                None => {
                    node.host_programs.extend(["cc", "c++"]);
                    node.compiler = Some(Compiler::Host);
                }
            }
        }
    }

    /// What the tool itself needs is built with the host's copy, so no implicit edge makes a cycle.
    fn link_build_tool(&mut self, name: &'static str) {
        let tool = self.id(name);
        let bootstrap = self.closure(tool);
        for (node, is_bootstrap) in self.nodes.iter_mut().zip(bootstrap) {
            let Some(system) = node.system.map(systems::of) else { continue };
            let is_required = system.tools().contains(&name);
            match tool.filter(|_| !is_bootstrap) {
                _ if !is_required && !system.optional_tools().contains(&name) => {}
                Some(to) => node.link(Edge { to, at_run_time: false, span: None }),
                None => node.host_programs.extend(is_required.then_some(name)),
            }
        }
    }

    /// For each package, whether it is one of `roots` or needed to build one.
    pub fn closure(&self, roots: impl IntoIterator<Item = NodeId>) -> Vec<bool> {
        let mut found = vec![false; self.nodes.len()];
        let mut pending: Vec<_> = roots.into_iter().collect();
        while let Some(id) = pending.pop() {
            if !std::mem::replace(&mut found[id], true) {
                pending.extend(self.nodes[id].edges.iter().map(|edge| edge.to));
            }
        }
        found
    }
}

/// A stack without these specs uses the host's programs.
pub fn host_may_give(name: &str) -> Option<&'static str> {
    build_tools().find(|tool| *tool == name)
}

/// The tools of all build systems, each once.
fn build_tools() -> impl Iterator<Item = &'static str> {
    let tools = systems::ALL.into_iter().flat_map(|system| systems::of(system).tools());
    tools.copied().collect::<BTreeSet<_>>().into_iter()
}

fn archs(stack: &Stack, request: &PlanRequest<'_>, findings: &mut PlanFindings) -> Option<Archs> {
    let list = match request.archs {
        None => stack.settings.archs.as_ref()?.value.clone(),
        Some(given) => {
            let words = given.split([',', ';', ' ']).filter(|word| !word.is_empty());
            let mut parsed: Vec<Result<_, String>> = words.map(str::parse).collect();
            if parsed.is_empty() {
                parsed.push(given.parse());
            }
            let refuse =
                |cause: &String| value_error(cause).note("given as", format!("--archs {given}"));
            findings
                .problems
                .extend(parsed.iter().filter_map(|arch| arch.as_ref().err()).map(refuse));
            parsed.into_iter().flatten().collect()
        }
    };
    Some(Archs { list, ptx: stack.settings.ptx }).filter(|archs| !archs.list.is_empty())
}

/// The error for a use of the arch list in a stack without one.
pub fn no_archs(severity: Severity, message: String) -> Diagnostic {
    Diagnostic::new(severity, message).help("add to stack.toml:\n[gpu]\narchs = [\"80\", \"90\"]")
}
