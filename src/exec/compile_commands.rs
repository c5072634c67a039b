//! `compile_commands.json` for a `dev` work tree.

use std::{collections::BTreeMap, path::Path};

use anyhow::Result;

use super::build::PackageBuild;
use crate::{
    model::Name,
    store::{RootPath, relocate::Relocation},
    sys::files,
};

/// Gives a `dev` work tree CMake's list of compiles, with the paths that an editor can open.
/// A list that the project or its user put there stays.
pub fn export(build: &PackageBuild<'_>) -> Result<()> {
    let PackageBuild { layout, .. } = build;
    let Some(work_tree) = &build.task.work_tree else { return Ok(()) };
    let (listed, exported) =
        (layout.dir.join("build/compile_commands.json"), work_tree.join("compile_commands.json"));
    let modified = |path: &Path| path.metadata().and_then(|found| found.modified()).ok();
    if modified(&listed) <= modified(&exported) {
        return Ok(());
    }
    let build_dir = format!("/{}/{}/build", RootPath::Dev.name(), build.recipe.name);
    let is_ours = || std::fs::read_to_string(&exported).is_ok_and(|it| it.contains(&build_dir));
    if exported.symlink_metadata().is_ok_and(|found| !found.is_file() || !is_ours()) {
        return Ok(());
    }
    let tree_of = |name: &Name| {
        let tree = build.shared.writer.root().tree(build.task.action.input(name.as_str())?.tree)?;
        tree.into_os_string().into_string().ok()
    };
    let relocation = Relocation { parent: &layout.parent, prefix_of: &tree_of };
    let mut moves: Vec<_> = build
        .compilers()
        .into_iter()
        .map(|(names, real)| (layout.inside(&format!("bin/{}", names[0])), real))
        .collect();
    moves.push((layout.inside("src"), work_tree.to_string_lossy().into()));
    moves.push((layout.inside("build"), layout.dir.join("build").to_string_lossy().into()));
    let real = |text: &str| {
        let moved = moves.iter().find(|(inside, _)| text.contains(inside));
        relocation.text(&moved.map_or(text.into(), |(inside, real)| text.replace(inside, real)))
    };
    let mut compiles: Vec<BTreeMap<String, String>> =
        serde_json::from_slice(&fs_err::read(listed)?)?;
    for (key, value) in compiles.iter_mut().flatten() {
        *value = match shlex::split(value).filter(|_| key == "command") {
            Some(words) => {
                let words: Vec<_> = words.iter().map(|word| real(word)).collect();
                shlex::try_join(words.iter().map(String::as_str))?
            }
            None => real(value),
        };
    }
    files::write_whole(&exported, &serde_json::to_vec_pretty(&compiles)?)
}
