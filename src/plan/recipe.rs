//! One spec to its [`Recipe`].

use std::collections::{BTreeMap, BTreeSet};

use super::{
    compat,
    graph::no_archs,
    render::{Renderer, UsedAt},
    steps,
};
use crate::{
    model::{
        About, Base, ByteSize, Compiler, Diagnostic, Env, Name, Recipe, Resources, Severity,
        System, Test, Toolchain, Version,
    },
    spec::{At, Build, TestEntry},
};

impl Renderer<'_> {
    /// Faults go to the findings, and leave gaps in the recipe.
    pub fn recipe(&mut self, version: Version) -> Recipe {
        let (graph, node) = (self.graph, self.node);
        let written = &node.spec.written;
        let package = written.package.as_ref();
        let names = |at_run_time: bool| -> BTreeSet<Name> {
            let edges = node.edges.iter().filter(|edge| edge.at_run_time == at_run_time);
            edges.map(|edge| graph.nodes[edge.to].name().clone()).collect()
        };
        let digest = |name| graph.host_program(name).map(|program| program.digest);
        let cpu_level = graph.stack.settings.cpu_level.as_ref().map(|level| level.value);
        let with_content = |tool: &&str| Some((tool.to_string(), graph.request.host.tool(tool)?));
        let mut recipe = Recipe {
            name: node.name().clone(),
            version,
            cpu: graph.cpu.into(),
            cpu_level: cpu_level.filter(|_| node.compiles()),
            system: node.system,
            dependencies: names(true),
            build_dependencies: names(false),
            sources: self.sources(),
            patches: self.patches(),
            subdir: String::new(),
            steps: Vec::new(),
            is_serial: false,
            build_env: BTreeMap::new(),
            runpath: Vec::new(),
            prefix_length: None,
            expect: BTreeMap::new(),
            compiler: node.compiler.clone(),
            debug: node.compiler.is_some()
                && (written.build.as_ref().and_then(|build| build.debug))
                    .unwrap_or(graph.stack.settings.debug),
            archs: None,
            host_tools: node.host_tools.iter().map(|&tool| tool.into()).collect(),
            host_tool_digests: node.host_tools.iter().filter_map(with_content).collect(),
            host_programs: node
                .host_programs
                .iter()
                .map(|&name| (name.into(), digest(name)))
                .collect(),
            base: node.base.map(|id| graph.nodes[id].name().clone()),
            as_base: self.as_base(),
            site: self.site(),
            toolchain: written.toolchain.as_ref().map(|toolchain| self.toolchain(toolchain)),
            env: self.env(),
            about: About {
                description: package.and_then(|package| package.description.clone()),
                license: package.and_then(|package| package.license.clone()),
                redistributable: !node.is_site()
                    && package.and_then(|package| package.redistributable).unwrap_or(true),
                runtime: package.and_then(|package| package.runtime.as_ref()).map(|patterns| {
                    patterns.iter().map(|pattern| self.inner_path(Some(pattern))).collect()
                }),
            },
            options: super::options::public(node.spec, &node.options),
            resources: written
                .resources
                .as_ref()
                .map(|given| self.resources(given))
                .unwrap_or_default(),
            tests: self.tests(),
            advice: written.advice.iter().map(|advice| advice.get().clone()).collect(),
            waivers: written.waive.iter().map(|waiver| waiver.get().clone()).collect(),
        };
        match (&written.build, node.system) {
            (Some(build), Some(system)) => self.add_build(&mut recipe, build, system),
            _ if node.spec.incomplete => {}
            (Some(build), None) => {
                let help = "add system = \"cmake\", or meson, autotools, make, python, wheel, conda, unpack or script";
                self.refuse(build, "`build` has no `system`", help);
            }
            (None, _) => self.findings.problems.extend(written.source.first().map(|source| {
                Diagnostic::warning(
                    "without [build] this is a meta package, which installs nothing",
                )
                .at(node.spec.place(source.span()))
                .help("add [build], with system = \"unpack\" to install the source as it is")
            })),
        }
        self.check_advice();
        for waiver in written.waive.iter().filter(|waiver| waiver.reason.trim().is_empty()) {
            self.refuse(waiver, "a waiver needs a reason", "say why the finding does no harm");
        }
        recipe
    }

    fn add_build(&mut self, recipe: &mut Recipe, build: &At<Build>, system: System) {
        let (graph, node) = (self.graph, self.node);
        if let Some(edge) =
            graph.id("cuda").and_then(|cuda| node.edge_to(cuda)).filter(|_| node.compiles())
        {
            recipe.archs = graph.archs.clone();
            let were_refused = graph.request.archs.is_some() || !graph.stack.problems.is_empty();
            if recipe.archs.is_none() && !were_refused {
                let message =
                    format!("the stack lists no archs, so nvcc picks one for {}", node.name());
                let place = node.spec.place(edge.span.clone().unwrap_or(0..0));
                self.findings.report(no_archs(Severity::Warning, message).at(place));
            }
        }
        let mut table = self.build_table(build, system);
        if let Some(flag) = self.front_end_flag() {
            let given = table.env.entry("NVCC_APPEND_FLAGS".into()).or_default();
            given.push(&format!(" {flag}").into());
        }
        steps::add_to(recipe, table);
    }

    fn as_base(&mut self) -> Option<Base> {
        let written = self.node.spec.written.base.as_ref()?;
        if self.node.system != Some(System::Unpack) || !self.node.edges.is_empty() {
            let help =
                "give it system = \"unpack\" and no dependencies: it is all that its steps see";
            self.refuse(written, "a base is unpacked from its own sources alone", help);
        }
        Some(written.get().clone())
    }

    fn front_end_flag(&self) -> Option<&'static str> {
        let version_of = |name| self.graph.version_seen(Some(self.id), name);
        let cuda = self.node.edge_to(self.graph.id("cuda")?).and_then(|_| version_of("cuda"))?;
        let gcc = match self.node.compiler.as_ref()? {
            Compiler::Host => version_of("gcc")?,
            Compiler::Package(name) => version_of(name.as_str())?,
        };
        compat::front_end_flag(cuda, gcc)
    }

    fn toolchain(&mut self, written: &At<Toolchain>) -> Toolchain {
        let mut toolchain = written.get().clone();
        let Toolchain { cc, cxx, fc, sysroot, glibc: _, binutils, runtime } = &mut toolchain;
        let optional = [fc, sysroot, binutils].into_iter().flatten();
        for path in [cc, cxx].into_iter().chain(optional).chain(runtime) {
            let relative =
                At::new(written.span(), path.trim_start_matches("{{prefix}}/").to_owned());
            // The final slash matters to `binutils`, which is the start of a path.
            let slash = if path.ends_with('/') { "/" } else { "" };
            *path = self.inner_path(Some(&relative)) + slash;
        }
        toolchain
    }

    fn env(&mut self) -> Env {
        let mut env = Env::default();
        let Some(written) = &self.node.spec.written.env else { return env };
        for (key, value) in &written.set {
            env.set.insert(self.variable(key), self.value(value, UsedAt::Run).text());
        }
        for (key, value) in &written.prepend {
            env.prepend.insert(self.variable(key), self.value(value, UsedAt::Run).items());
        }
        env
    }

    fn resources(&mut self, written: &At<Resources>) -> Resources {
        let Resources { c_memory, cxx_memory, cuda_memory, link_memory } = **written;
        if [c_memory, cxx_memory, cuda_memory, link_memory]
            .iter()
            .flatten()
            .any(|&size| size < ByteSize::mib(1))
        {
            self.refuse(
                written,
                "no compile fits in less than 1 MiB",
                "write a size with its unit, such as \"6GiB\"",
            );
        }
        **written
    }

    fn tests(&mut self) -> Vec<Test> {
        let mut names = BTreeSet::new();
        let mut tests = Vec::new();
        for entry in &self.node.spec.written.test {
            if !self.graph.allows(self.id, entry.when.as_ref()) {
                continue;
            }
            if !names.insert(entry.name.get()) {
                let message = format!("two tests are named {:?}", entry.name.get());
                self.refuse(&entry.name, message, "rename one: results are kept by name");
            }
            tests.push(self.test(entry));
        }
        tests
    }

    fn test(&mut self, entry: &TestEntry) -> Test {
        if entry.name.is_empty() || entry.name.contains(|c: char| c == '/' || c.is_control()) {
            let message = format!("{:?} is not the name of a test", entry.name.get());
            self.refuse(&entry.name, message, "write one line, without `/`");
        }
        let timeout_seconds = entry.timeout.as_ref().and_then(|written| {
            let text = written.to_string();
            let duration = || humantime::parse_duration(&text).ok().map(|time| time.as_secs());
            let seconds = text.parse().ok().or_else(duration).filter(|&seconds| seconds > 0);
            if seconds.is_none() {
                let help = "write seconds, or a duration of one or more, such as \"10m\"";
                self.refuse(written, format!("{text:?} is not a timeout"), help);
            }
            seconds
        });
        for metric in entry.metrics.values() {
            if metric.tolerance.is_some_and(|tolerance| !tolerance.is_finite() || tolerance < 0.0) {
                self.refuse(metric, "a tolerance is a fraction of 0 or more", "write 0.1 for 10%");
            }
        }
        Test {
            name: entry.name.get().clone(),
            run: self.text(&entry.run, UsedAt::Run),
            gpu: entry.gpu,
            timeout_seconds,
            metrics: entry.metrics.iter().map(|(name, metric)| (name.clone(), **metric)).collect(),
        }
    }

    fn check_advice(&mut self) {
        for advice in &self.node.spec.written.advice {
            if let Err(cause) = advice.regex().map_err(|error| error.to_string()) {
                // The lines before it repeat the pattern.
                let cause = cause.rsplit("\nerror: ").next().unwrap_or_default();
                let message = format!("`pattern` is not a regular expression: {cause}");
                self.refuse(
                    advice,
                    message,
                    "put a backslash before each of ()[]{}*+? that stands for itself",
                );
            }
        }
    }
}
