//! What a stack is built for, and with which compiler.

use super::{PlanFindings, graph::Graph};
use crate::{
    model::{CpuLevel, Diagnostic, Place, Platform, Version},
    spec::Spec,
};

pub struct Target {
    pub platform: Platform,
    /// The glibc that the toolchain links against.
    pub toolchain_glibc: Option<Version>,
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

impl Tool {
    pub fn of_toolchain(spec: &Spec) -> Option<Self> {
        let is_clang = spec.written.toolchain.as_ref()?.cc.contains("clang");
        let family = if is_clang { "clang" } else { "gcc" }.into();
        Some(Self { family, version: spec.version()?.clone(), place: Some(spec.version_place()) })
    }

    /// The host's `cc`, `cmake` or `ninja`, if it is there and its version is known.
    pub fn of_host(graph: &Graph<'_>, name: &str) -> Option<Self> {
        let program = graph.host_program(name)?;
        Some(Self {
            family: program.family.clone(),
            version: program.version.clone()?,
            place: None,
        })
    }

    fn compiler(graph: &Graph<'_>) -> Option<Self> {
        match graph.toolchain() {
            Some(id) => Self::of_toolchain(graph.nodes[id].spec),
            None => Self::of_host(graph, "cc"),
        }
    }
}

impl Target {
    pub fn of(graph: &Graph<'_>) -> Self {
        let stated = graph.stack.settings.platform.as_ref().map(|platform| &platform.value);
        let glibc = graph.glibc().cloned();
        let platform = stated.cloned().unwrap_or_else(|| {
            let compiler = Tool::compiler(graph)
                .map_or("host".into(), |it| format!("{}{}", it.family, it.version.major()));
            Platform::derive(glibc.as_ref(), graph.cpu, &compiler)
        });
        Self { platform, toolchain_glibc: glibc }
    }
}

pub fn check_cpu_level(graph: &Graph<'_>, findings: &mut PlanFindings) {
    let Some(level) = &graph.stack.settings.cpu_level else { return };
    let mut refuse = |message: String, help: &str| {
        findings.report(Diagnostic::error(message).at(level.place.clone()).help(help));
    };
    if graph.cpu != "x86_64" {
        let message = format!("{} is a level of x86_64, and the CPU is {}", level.value, graph.cpu);
        return refuse(message, "remove `cpu-level`");
    }
    let compiler = Tool::compiler(graph).filter(|_| level.value > CpuLevel::Baseline);
    let Some(Tool { family, version, .. }) = compiler else { return };
    let first = if family == "clang" { 12 } else { 11 };
    if version.major() < first {
        let message = format!("{family} {version} does not know the level {}", level.value);
        refuse(message, &format!("use {family} {first} or later, or remove `cpu-level`"));
    }
}
