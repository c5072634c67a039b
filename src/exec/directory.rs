//! A package's build directory: unpacked anew, or kept from an earlier build.

use anyhow::Result;

use super::build::PackageBuild;
use crate::{model::System, source, sys::files};

/// Says which action a kept directory was unpacked for.
const UNPACKED: &str = "unpacked";

fn stamp(build: &PackageBuild<'_>) -> String {
    format!("{} {} {:?}", build.task.action.key(), build.layout.support, build.task.work_tree)
}

/// Whether the directory is left from a build of this very action.
pub fn is_kept(build: &PackageBuild<'_>) -> bool {
    let found = std::fs::read_to_string(build.layout.dir.join(UNPACKED));
    found.is_ok_and(|found| found == stamp(build))
}

/// Fills a new directory. A kept one would miss changes, since all mtimes are the same.
pub fn unpack(build: &PackageBuild<'_>) -> Result<()> {
    let PackageBuild { recipe, layout, .. } = build;
    for dir in ["src", "build", "tmp", "bin"] {
        fs_err::create_dir_all(layout.dir.join(dir))?;
    }
    empty_output(build)?;
    if build.task.work_tree.is_none() && !recipe.sources.is_empty() {
        let is_unpack = recipe.system == Some(System::Unpack);
        let dir = if is_unpack { build.output() } else { build.source_dir() };
        build.shared.fetcher.stage(recipe, &dir, &layout.prefix(recipe.name.as_str()))?;
        for patch in &recipe.patches {
            source::apply_patch(patch, &dir)?;
        }
        source::fix_times(&dir)?;
    }
    Ok(fs_err::write(layout.dir.join(UNPACKED), stamp(build))?)
}

pub fn empty_output(build: &PackageBuild<'_>) -> Result<()> {
    build.shared.displace(&build.recipe.name);
    files::remove(&build.output())?;
    Ok(fs_err::create_dir_all(build.output())?)
}
