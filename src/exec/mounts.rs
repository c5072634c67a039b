//! Puts a build's inputs in its reach: by mounts in a sandbox, and by links and copies without one.

use std::path::{Path, PathBuf};

use anyhow::Result;
use fs_err::os::unix::fs::symlink;

use super::{build::PackageBuild, launchers::REAL_CUDA, own_program::RUNTIME_DIR};
use crate::{
    launcher::settings::{CACHE, DIGESTS},
    model::Input,
    sys::{files, sandbox::Mount},
};

pub fn of(build: &PackageBuild<'_>) -> Result<Vec<Mount>> {
    let layout = &build.layout;
    let writable = |from: PathBuf, at: String| Mount::Writable { from, at: at.into() };
    let read_only = |from: PathBuf, at: String| Mount::ReadOnly { from, at: at.into() };
    let mut host = build.tools.mounts.clone();
    let mut mounts = vec![
        writable(layout.dir.clone(), layout.support.clone()),
        Mount::Empty { at: layout.parent.clone().into() },
        writable(build.output(), layout.placeholder(build.recipe.name.as_str())),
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
        mounts.push(writable(cache.dir.clone(), layout.inside(CACHE)));
    }
    mounts.extend(super::short_paths::mounts(build));
    mounts.push(writable(build.shared.digest_memo()?, layout.inside(DIGESTS)));
    for input in &build.task.action.inputs {
        let dir = match &input.site {
            Some(site) => {
                // Its own files may name its real path, and a link of the host may lead there.
                let real = fs_err::canonicalize(&site.path)?;
                let mut places = vec![real.clone(), PathBuf::from(&site.path)];
                places.dedup();
                host.extend(
                    places.into_iter().map(|at| Mount::ReadOnly { from: real.clone(), at }),
                );
                real
            }
            None => build.shared.writer.root().require_tree(input.tree)?,
        };
        let at = layout.placeholder(input.name.as_str());
        mounts.push(read_only(dir, at.clone()));
        mounts.extend(restored(build, input, &at)?);
    }
    if let Some(cuda) = build.cuda() {
        let real = fs_err::canonicalize(build.input_dir(&cuda.name))?;
        mounts.push(read_only(real, layout.inside(REAL_CUDA)));
        mounts.extend(restored(build, cuda, &layout.inside(REAL_CUDA))?);
        let nvcc = format!("{}/bin/nvcc", layout.prefix("cuda"));
        mounts.push(read_only(layout.dir.join("bin/nvcc"), nvcc));
    }
    Ok([vec![writable(layout.dir.join("tmp"), "/tmp".into())], host, mounts].concat())
}

/// Shows the files that `input`, mounted `at`, shares with its prefix as they were built.
fn restored(build: &PackageBuild<'_>, input: &Input, at: &str) -> Result<Vec<Mount>> {
    if input.site.is_some() {
        return Ok(Vec::new());
    }
    let mount = |(path, from)| Mount::ReadOnly { from, at: Path::new(at).join(path) };
    Ok(build.shared.restored_files(input.tree)?.into_iter().map(mount).collect())
}

pub fn link_in_place(build: &PackageBuild<'_>) -> Result<()> {
    let cache = build.task.compile_cache.as_ref().map(|cache| cache.dir.clone());
    let links = [
        ("gpudist", Some(build.shared.program())),
        ("host", Some(build.tools.dir.clone())),
        ("src", build.mounted_source.clone()),
        (CACHE, cache),
        (DIGESTS, Some(build.shared.digest_memo()?)),
    ];
    for (name, target) in links {
        if let Some(target) = target {
            link(build, name, &target)?;
        }
    }
    build.task.action.inputs.iter().try_for_each(|input| build.shared.place(&build.layout, input))
}

fn link(build: &PackageBuild<'_>, name: &str, target: &Path) -> Result<()> {
    files::remove(&build.layout.dir.join(name))?;
    Ok(symlink(target, build.layout.dir.join(name))?)
}
