//! Puts a build's inputs in its reach: by mounts in a sandbox, and by links and copies without one.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::Result;
use fs_err::os::unix::fs::symlink;

use super::{build::PackageBuild, host_tools, own_program::RUNTIME_DIR, task::Ccache};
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
        Mount::Empty { at: layout.parent.clone().into() },
        writable(build.output(), layout.prefix(build.recipe.name.as_str())),
    ];
    if let Some(usr) = build.base_dir()? {
        let program = build.shared.closed_program(&build.recipe.cpu)?;
        host = vec![Mount::Base { usr }];
        mounts.push(read_only(program.with_file_name(""), RUNTIME_DIR.into()));
        mounts.push(read_only(program, layout.inside("gpudist")));
        link(build, "host", "/usr/bin".as_ref())?;
    } else {
        mounts.push(read_only(build.shared.program(), layout.inside("gpudist")));
        mounts.push(read_only(build.tools.dir.clone(), layout.inside("host")));
    }
    mounts.extend(build.mounted_source.clone().map(|dir| writable(dir, layout.inside("src"))));
    if let Some(cache) = &build.task.compile_cache {
        mounts.push(writable(cache.dir.clone(), layout.inside("cache")));
        if let Ccache::Host(ccache) = &cache.ccache {
            host_tools::add_mounts_for(ccache, &mut host);
        }
    }
    for input in packages(build) {
        let dir = match &input.site {
            Some(site) => {
                // Its own files may name it by its real path.
                let real = fs_err::canonicalize(&site.path)?;
                let places = BTreeSet::from([real.clone(), PathBuf::from(&site.path)]);
                host.extend(
                    places.into_iter().map(|at| Mount::ReadOnly { from: real.clone(), at }),
                );
                real
            }
            None => build.shared.writer.root().require_tree(input.tree)?,
        };
        mounts.push(read_only(dir, layout.placeholder(input.name.as_str())));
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
            link(build, name, &target)?;
        }
    }
    packages(build).try_for_each(|input| build.shared.place(&build.layout, input))
}

fn link(build: &PackageBuild<'_>, name: &str, target: &Path) -> Result<()> {
    files::remove(&build.layout.dir.join(name))?;
    Ok(symlink(target, build.layout.dir.join(name))?)
}
