//! Says so where a project asked to be built for the machine that builds it.

use std::collections::BTreeSet;

use super::build::PackageBuild;
use crate::{launcher::portable::REPLACED_FLAGS, model::Diagnostic};

pub fn warning(build: &PackageBuild<'_>) -> Option<Diagnostic> {
    let replaced = std::fs::read_to_string(build.layout.dir.join(REPLACED_FLAGS)).ok()?;
    let flags = Vec::from_iter(replaced.lines().collect::<BTreeSet<_>>());
    let (name, asked) = (&build.recipe.name, flags.join(" and "));
    let mut warning = Diagnostic::warning(format!(
        "{name} asks for {asked}, which depends on the machine that builds"
    ));
    if flags.iter().any(|flag| flag.starts_with("-m")) {
        let level = build.recipe.cpu_level.map(|level| level.to_string());
        let level = level.as_deref().unwrap_or("the compiler's baseline");
        warning = warning
            .note("CPU", format!("it is built for {level} instead"))
            .help("for newer CPUs alone, set `cpu-level` in stack.toml, such as \"x86-64-v3\"");
    }
    if flags.iter().any(|flag| flag.starts_with("-arch")) {
        warning =
            warning.note("GPU", "it is built for the archs under [gpu] in stack.toml instead");
    }
    Some(warning)
}
