//! Puts a build's inputs in its reach: by mounts in a sandbox, and by links and copies without one.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::Result;
use fs_err::os::unix::fs::symlink;

use super::{build::PackageBuild, host_tools, task::Ccache};
use crate::{
    model::Input,
    sys::{files, sandbox::Mount},
};

/// The action's inputs, and the stack's ccache.
fn packages<'a>(build: &PackageBuild<'a>) -> impl Iterator<Item = &'a Input> + use<'a> {
    let for_cache = match build.task.compile_cache.as_ref().map(|cache| &cache.ccache) {
        Some(Ccache::Package(inputs)) => inputs.as_slice(),
        _ => &[],
    };
    let mut seen = BTreeSet::new();
    build.task.action.inputs.iter().chain(for_cache).filter(move |input| seen.insert(&input.name))
}

pub fn of(build: &PackageBuild<'_>) -> Result<Vec<Mount>> {
    let layout = &build.layout;
    let writable = |from: PathBuf, at: String| Mount::Writable { from, at: at.into() };
    let read_only = |from: PathBuf, at: String| Mount::ReadOnly { from, at: at.into() };
    let mut host = build.tools.mounts.clone();
    let mut mounts = vec![
        writable(layout.dir.clone(), layout.support.clone()),
        read_only(build.shared.program(), layout.inside("gpudist")),
        read_only(build.tools.dir.clone(), layout.inside("host")),
        Mount::Empty { at: layout.parent.clone().into() },
        writable(build.output(), layout.prefix(build.recipe.name.as_str())),
    ];
    mounts.extend(build.mounted_source.clone().map(|dir| writable(dir, layout.inside("src"))));
    if let Some(cache) = &build.task.compile_cache {
        mounts.push(writable(cache.dir.clone(), layout.inside("cache")));
        if let Ccache::Host(ccache) = &cache.ccache {
            host_tools::add_mounts_for(ccache, &mut host);
        }
    }
    for input in packages(build) {
        let tree = build.shared.writer.root().require_tree(input.tree)?;
        mounts.push(read_only(tree, layout.prefix(input.name.as_str())));
    }
    Ok([vec![writable(layout.dir.join("tmp"), "/tmp".into())], host, mounts].concat())
}

pub fn link_in_place(build: &PackageBuild<'_>) -> Result<()> {
    let cache = build.task.compile_cache.as_ref().map(|cache| cache.dir.clone());
    let links = [
        ("gpudist", Some(build.shared.program())),
        ("host", Some(build.tools.dir.clone())),
        ("src", build.mounted_source.clone()),
        ("cache", cache),
    ];
    for (name, target) in links {
        if let Some(target) = target {
            files::remove(&build.layout.dir.join(name))?;
            symlink(target, build.layout.dir.join(name))?;
        }
    }
    packages(build).try_for_each(|input| build.shared.place(&build.layout, input))
}
