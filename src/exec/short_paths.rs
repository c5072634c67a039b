//! Shorter names for a build's prefixes, where placeholders would pass a limit.

use std::{collections::BTreeMap, io::ErrorKind, path::Path};

use anyhow::Result;
use fs_err::os::unix::fs::symlink;
use walkdir::WalkDir;

use super::{build::PackageBuild, isolation::Isolation};
use crate::{
    finish::runpath::elf::map_file,
    model::placeholder::{self, FORMS, SHORT_LINKS},
    store::relocate::is_binary,
    sys::{files, sandbox::Mount},
};

/// GCC joins its flags into one variable, and Linux passes none above 128 KiB. That is 400
/// placeholders, and each input may have several.
const FEW_INPUTS: usize = 64;
const LINKS_DIR: &str = "in";

/// Whether compilers are to search the inputs through short links.
pub fn are_needed(build: &PackageBuild<'_>) -> bool {
    build.inputs.len() > FEW_INPUTS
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

/// The links to the inputs, for a sandbox.
pub fn mount(build: &PackageBuild<'_>) -> Option<Mount> {
    let at = build.layout.inside(LINKS_DIR).into();
    are_needed(build).then(|| Mount::Links { at, targets: targets(build) })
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
    if are_needed(build) && layout.isolation == Isolation::None {
        let links = layout.dir.join(LINKS_DIR);
        files::remove(&links)?;
        fs_err::create_dir(&links)?;
        for (name, target) in targets(build) {
            symlink(target, links.join(name))?;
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
