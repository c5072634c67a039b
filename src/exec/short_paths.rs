//! Shorter names for a build's prefixes, where placeholders would pass a limit.

use std::{collections::BTreeMap, io::ErrorKind, path::Path};

use anyhow::Result;
use fs_err::os::unix::fs::symlink;
use walkdir::WalkDir;

use super::{build::PackageBuild, isolation::Isolation};
use crate::{
    finish::{
        binary::is_binary,
        runpath::{
            closure::LINKS,
            elf::{DynamicSection, map_file},
        },
    },
    model::{
        Name,
        placeholder::{self, FORMS, SHORT_LINKS},
    },
    sys::{files, sandbox::Mount},
};

/// GCC joins its flags into one variable, and Linux passes none above 128 KiB. That is 400
/// placeholders, and each input may have several.
const FEW_INPUTS: usize = 64;
/// The same limit holds for a command that make or ninja gives to `sh -c`.
const INPUTS_IN_A_COMMAND: usize = 100;
const LINKS_DIR: &str = "in";
const LIBRARIES_DIR: &str = "libraries";

/// Whether compilers are to search the inputs through short links.
pub fn are_needed(build: &PackageBuild<'_>) -> bool {
    build.inputs.len() > FEW_INPUTS
}

/// Whether the inputs' flags, with placeholders, may not fit in one shell command.
pub fn overflow_a_command(build: &PackageBuild<'_>) -> bool {
    build.inputs.len() > INPUTS_IN_A_COMMAND
}

/// A script that runs the build's `pkg-config`, and spells the search flags of a long answer through
/// short links. Projects paste such answers into their commands.
pub fn pkg_config_script(build: &PackageBuild<'_>) -> Result<Option<String>> {
    const PROGRAM: &str = "pkg-config";
    const LONG_ANSWER: usize = 32 << 10;
    if !overflow_a_command(build) {
        return Ok(None);
    }
    let (layout, path) = (&build.layout, format!("bin/{PROGRAM}"));
    let is_in = |dir: &Path| dir.join(&path).symlink_metadata().is_ok();
    let mut names = build.inputs.iter().rev().map(|(input, _)| &input.name);
    let is_given =
        build.base_dir()?.map_or(build.tools.found.contains_key(PROGRAM), |it| is_in(&it));
    let program = match names.find(|name| is_in(&build.input_dir(name))) {
        Some(name) => format!("{}/{path}", layout.prefix(name.as_str())),
        None if is_given => layout.inside(&format!("host/{PROGRAM}")),
        None => return Ok(None),
    };
    let (program, links, own) = (shlex::try_quote(&program)?, links_dir(build), &build.recipe.name);
    let (parent, own_prefix) = (&layout.parent, layout.placeholder(own.as_str()));
    // The package's own prefix has no link.
    Ok(Some(format!(
        r#"#!/bin/sh
answer=$({program} "$@"; status=$?; echo .; exit $status)
status=$? answer=${{answer%.}}
if [ ${{#answer}} -lt {LONG_ANSWER} ]; then printf %s "$answer"; exit $status; fi
printf %s "$answer" |
  sed -E 's#(-I|-L|-isystem ?|-rpath(-link)?[,=]){parent}[a-z_]*-#\1{links}#g; s#{links}{own}/#{own_prefix}/#g'
exit $status
"#
    )))
}

/// The directory of those links, with its final slash.
pub fn links_dir(build: &PackageBuild<'_>) -> String {
    build.layout.inside(LINKS_DIR) + "/"
}

/// An input's prefix, as compilers are to search it.
pub fn searched_prefix(build: &PackageBuild<'_>, name: &str) -> String {
    match are_needed(build) && !build.layout.sites.contains_key(name) {
        true => links_dir(build) + name,
        false => build.layout.prefix(name),
    }
}

fn targets(build: &PackageBuild<'_>) -> BTreeMap<String, String> {
    let names = build.inputs.iter().map(|(input, _)| input.name.as_str());
    names.map(|name| (name.into(), build.layout.prefix(name))).collect()
}

/// The directory in which the linker finds any library that another needs, at its first try. Along
/// all the inputs' directories, its time would grow with the square of their number.
pub fn libraries_dir(build: &PackageBuild<'_>) -> Option<String> {
    (are_needed(build) && build.recipe.compiler.is_some())
        .then(|| build.layout.inside(LIBRARIES_DIR))
}

/// For each name, the library that a search along the inputs finds first, if a link can stand for it.
fn libraries(build: &PackageBuild<'_>) -> BTreeMap<String, String> {
    let mut first = BTreeMap::new();
    for (input, contents) in build.inputs.iter().rev() {
        let (tree, prefix) =
            (build.input_dir(&input.name), searched_prefix(build, input.name.as_str()));
        for dir in &contents.libraries {
            for entry in std::fs::read_dir(tree.join(dir)).into_iter().flatten().flatten() {
                let name = entry.file_name().to_string_lossy().into_owned();
                let target = format!("{prefix}/{dir}/{name}");
                let linkable = || {
                    let bytes = map_file(&entry.path()).ok()?;
                    (!DynamicSection::of_any_cpu(&bytes)?.searches_around_itself())
                        .then_some(target)
                };
                if name.contains(".so") {
                    first.entry(name).or_insert_with(linkable);
                }
            }
        }
    }
    first.into_iter().filter_map(|(name, target)| Some((name, target?))).collect()
}

/// Each directory of links that the build needs, by its name.
fn directories(build: &PackageBuild<'_>) -> Vec<(&'static str, BTreeMap<String, String>)> {
    let inputs = are_needed(build).then(|| (LINKS_DIR, targets(build)));
    inputs
        .into_iter()
        .chain(libraries_dir(build).map(|_| (LIBRARIES_DIR, libraries(build))))
        .collect()
}

/// Those directories, for a sandbox.
pub fn mounts(build: &PackageBuild<'_>) -> impl Iterator<Item = Mount> {
    let mount = |(dir, targets)| Mount::Links { at: build.layout.inside(dir).into(), targets };
    directories(build).into_iter().map(mount)
}

/// What debug information is to name in place of the short links: the tree's own links, which last.
pub fn lasting_links_dir(build: &PackageBuild<'_>) -> String {
    let name = build.recipe.name.as_str();
    format!("{}/{LINKS}/{name}/to/", build.layout.placeholder(name))
}

/// The dependencies whose headers debug information may name through those.
pub fn with_headers<'a>(build: &'a PackageBuild<'_>) -> Vec<&'a Name> {
    let is_named = are_needed(build) && build.recipe.compiler.is_some();
    let inputs =
        build.inputs.iter().filter(|(input, has)| is_named && input.at_run_time && has.include);
    inputs.map(|(input, _)| &input.name).collect()
}

/// Makes the placeholders' shorter forms work, and without a sandbox the links to the inputs.
pub fn link(build: &PackageBuild<'_>) -> Result<()> {
    let layout = &build.layout;
    let long = Path::new(&layout.parent);
    let beside = match layout.isolation {
        Isolation::Namespaces => &layout.dir,
        Isolation::None => long.parent().unwrap_or(long),
    };
    let mut first = None;
    for short in FORMS[1..].iter().filter_map(|it| placeholder::shortened(&layout.parent, it.len)) {
        let path = beside.join(Path::new(&short).file_name().unwrap_or_default());
        // A link this long takes a block of the disk, so they all share one.
        match first.as_ref().map_or_else(|| symlink(long, &path), |it| fs_err::hard_link(it, &path))
        {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            other => other?,
        }
        first.get_or_insert(path);
    }
    if layout.isolation == Isolation::None {
        for (dir, targets) in directories(build) {
            let links = layout.dir.join(dir);
            files::remove(&links)?;
            fs_err::create_dir(&links)?;
            targets.iter().try_for_each(|(name, target)| symlink(target, links.join(name)))?;
        }
    }
    Ok(())
}

/// Writes placeholders where the text files and links of a canonical tree have kept a short link.
pub fn replace_in(tree: &Path) -> Result<()> {
    let whole = |old: &[u8]| {
        let has_link = memchr::memmem::find(old, SHORT_LINKS.as_bytes()).is_some();
        (has_link && !is_binary(old)).then(|| placeholder::without_short_links(SHORT_LINKS, old))
    };
    for entry in WalkDir::new(tree).into_iter().collect::<Result<Vec<_>, _>>()? {
        let path = entry.path();
        if entry.file_type().is_symlink() {
            if let Some(target) = whole(fs_err::read_link(path)?.as_os_str().as_encoded_bytes()) {
                fs_err::remove_file(path)?;
                symlink(String::from_utf8(target)?, path)?;
            }
        } else if entry.file_type().is_file()
            && let Some(text) = whole(&map_file(path)?)
        {
            let permissions = fs_err::metadata(path)?.permissions();
            fs_err::remove_file(path)?;
            fs_err::write(path, text)?;
            fs_err::set_permissions(path, permissions)?;
        }
    }
    Ok(())
}
