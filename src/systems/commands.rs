//! The kinds of command that several build systems run.

use std::collections::BTreeMap;

use super::interface::BuildTable;
use crate::model::{BuildStepKind, Step, Text, Variable, WorkDir};

/// These systems optimise by default, but not once CFLAGS is set, even to nothing.
pub const OPTIMISE: &[&str] = &["-O2"];

pub fn step(
    kind: BuildStepKind,
    dir: WorkDir,
    words: &[&str],
    more: impl IntoIterator<Item = Text>,
) -> Step {
    let command = words.iter().copied().map(Text::from).chain(more).collect();
    Step { kind, dir, command, defines: BTreeMap::new(), files: BTreeMap::new() }
}

pub fn bash(kind: BuildStepKind, dir: WorkDir, script: Text) -> Step {
    step(kind, dir, &["bash", "-euo", "pipefail", "-c"], [script])
}

/// A path of the source directory.
pub fn in_source(path: &str) -> Text {
    let top = Text::from(Variable::Src);
    if path.is_empty() { top } else { top.then("/").then(path) }
}

/// `TOOL -j N ARGS TARGETS`, once to build and once to install.
pub fn build_and_install(tool: &str, dir: WorkDir, args: &[Text], table: &BuildTable) -> Vec<Step> {
    let run = |kind, targets: &[Text]| {
        let rest = args.iter().chain(targets).cloned();
        step(kind, dir, &[tool, "-j"], std::iter::once(Variable::Queue.into()).chain(rest))
    };
    let install_targets = table.install_targets.clone().unwrap_or_else(|| vec!["install".into()]);
    let install =
        (!install_targets.is_empty()).then(|| run(BuildStepKind::Install, &install_targets));
    std::iter::once(run(BuildStepKind::Build, &table.targets)).chain(install).collect()
}
