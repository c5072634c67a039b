//! Which directories each program and library got in its run path.

use std::{
    collections::BTreeSet,
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, Result};
use walkdir::WalkDir;

use super::{
    elf::{self, DynamicFile},
    layout::StepPaths,
    package::Format1Package,
};
use crate::{
    finish::runpath::elf::map_file,
    model::{Name, Text, placeholder},
};

/// The libraries of glibc and of the driver.
const OF_THE_HOST: &str = "libc libm libdl libpthread librt libutil libresolv libanl libmvec \
    libBrokenLocale libthread_db libc_malloc_debug libnss_files libnss_dns libnss_compat ld64 \
    libcuda libcudadebugger libnvcuvid libnvoptix libnvcuextend";

fn is_of_the_host(library: &str) -> bool {
    let stem = library.split_once(".so").map_or(library, |(stem, _)| stem);
    OF_THE_HOST.split(' ').any(|known| known == stem)
        || library.starts_with("ld-linux")
        || library.starts_with("libnvidia-")
        || ["libcrypt.so.1", "libnsl.so.1"].contains(&library)
}

/// `path` without `.` and `..`; `None` if it climbs above its start.
fn normalized(path: &Path) -> Option<PathBuf> {
    path.components().try_fold(PathBuf::new(), |mut normal, part| match part {
        Component::CurDir => Some(normal),
        Component::ParentDir => normal.pop().then_some(normal),
        _ => Some(normal.join(part)),
    })
}

fn is_in_stubs(path: &Path) -> bool {
    normalized(path).is_some_and(|path| path.iter().any(|part| part == "stubs"))
}

/// The package whose placeholder starts `path`, and the rest of the path.
fn split_placeholder(path: &str) -> Option<(Name, &str)> {
    let (_, name) = placeholder::find_all(path.as_bytes().get(..placeholder::LEN)?).next()?;
    Some((name, path[placeholder::LEN..].trim_start_matches('/')))
}

fn canonical(text: &Text) -> String {
    let paths = StepPaths::in_sandbox(1);
    paths.fill_prefixes(text, |other| paths.inside(&other.to_string()))
}

pub fn complete(tree: &Path, package: &Format1Package) -> Result<()> {
    let recipe = &package.recipe;
    let sysroot = recipe.toolchain.as_ref().and_then(|toolchain| toolchain.sysroot.as_ref());
    let (mut files, mut inner_dirs) = (Vec::new(), BTreeSet::new());
    for entry in WalkDir::new(tree) {
        let entry = entry?;
        let file = entry.path().strip_prefix(tree)?;
        let only_links = sysroot.is_some_and(|dir| file.starts_with(dir)) || is_in_stubs(file);
        if entry.file_type().is_dir() || only_links {
            continue;
        }
        if entry.file_name().to_string_lossy().contains(".so") {
            inner_dirs.insert(file.with_file_name(""));
        }
        files.extend(entry.file_type().is_file().then(|| file.to_owned()));
    }
    let search = LibrarySearch { tree, package };
    let mut candidates = search.usual_dirs();
    candidates.extend(inner_dirs.iter().map(|dir| search.own(dir)));
    for file in files {
        let bytes = map_file(&tree.join(&file))?;
        let Some(parsed) = DynamicFile::parse(&bytes, &recipe.cpu) else { continue };
        let Some(run_path) = search.run_path(&file, &parsed, &candidates) else { continue };
        let writes = parsed.with_run_path(&run_path);
        let writes = writes.with_context(|| format!("{} is damaged", file.display()))?;
        drop(bytes);
        elf::write(&tree.join(file), writes)?;
    }
    Ok(())
}

/// Its directories are canonical paths, which start with a placeholder.
struct LibrarySearch<'a> {
    tree: &'a Path,
    package: &'a Format1Package,
}

impl LibrarySearch<'_> {
    /// The run path that `file` should have, if it has another.
    fn run_path(
        &self,
        file: &Path,
        elf: &DynamicFile<'_>,
        candidates: &[String],
    ) -> Option<String> {
        let mut needed = Some(elf.needed()).filter(|needed| !needed.is_empty())?;
        if file.file_name()?.as_encoded_bytes().starts_with(b"libcudnn") {
            needed.extend(elf.named_cublas());
        }
        let beside = [self.own(&file.with_file_name(""))];
        let expand = |entry: &str| {
            let rest = entry.strip_prefix("$ORIGIN").or_else(|| entry.strip_prefix("${ORIGIN}"));
            rest.map_or(entry.into(), |rest| format!("{}{rest}", beside[0]))
        };
        let old = elf.run_path();
        let mut entries: Vec<_> = old.iter().copied().filter(|dir| !dir.is_empty()).collect();
        let mut dirs: Vec<_> = entries.iter().copied().map(expand).collect();
        let position = dirs.iter().take_while(|dir| split_placeholder(dir).is_some()).count();
        let mut added = Vec::new();
        for mut entry in self.package.recipe.runpath.iter().map(canonical) {
            if !entry.starts_with(['/', '$']) {
                entry = self.own(Path::new(&entry));
            }
            if !dirs.contains(&expand(&entry)) {
                dirs.push(expand(&entry));
                added.push(entry);
            }
        }
        for library in needed.into_iter().filter(|library| !is_of_the_host(library)) {
            let holds = |dir: &&String| self.holds(dir, library).unwrap_or(false);
            if !dirs.iter().any(|dir| holds(&dir))
                && let Some(dir) = beside.iter().chain(candidates).find(holds)
            {
                dirs.push(dir.clone());
                added.push(dir.clone());
            }
        }
        entries.splice(position..position, added.iter().map(String::as_str));
        (entries != old).then(|| entries.join(":"))
    }

    fn own(&self, relative: &Path) -> String {
        let prefix = placeholder::of(&self.package.recipe.name);
        format!("{prefix}/{}", relative.display()).trim_end_matches('/').into()
    }

    /// Where the tree, and then each input, keeps its libraries.
    fn usual_dirs(&self) -> Vec<String> {
        let inputs = self.package.inputs.iter().map(|input| &input.recipe);
        let mut dirs = Vec::new();
        for recipe in std::iter::once(&self.package.recipe).chain(inputs) {
            let runtime = recipe.toolchain.iter().flat_map(|toolchain| &toolchain.runtime);
            let usual = ["lib", "lib64"].into_iter().chain(runtime.map(String::as_str));
            dirs.extend(usual.map(|dir| format!("{}/{dir}", placeholder::of(&recipe.name))));
            let searched = recipe.env.prepend.get("LD_LIBRARY_PATH").into_iter().flatten();
            dirs.extend(searched.map(canonical).filter(|dir| !is_in_stubs(Path::new(dir))));
        }
        dirs
    }

    /// Where `dir` is on the disk, and whether it is still there when the tree runs.
    fn on_disk(&self, dir: &str) -> Option<(PathBuf, bool)> {
        let (name, rest) = split_placeholder(dir)?;
        normalized(Path::new(rest))?;
        if name == self.package.recipe.name {
            return Some((self.tree.join(rest), true));
        }
        self.package.input(name.as_str()).map(|input| (input.dir.join(rest), input.at_run_time))
    }

    fn holds(&self, dir: &str, library: &str) -> Option<bool> {
        let (dir, at_run_time) = self.on_disk(dir)?;
        let linked = dir.read_link().ok().and_then(|target| self.on_disk(target.to_str()?));
        let file = linked.map_or(dir, |(dir, _)| dir).join(library);
        Some(at_run_time && !library.contains('/') && file.symlink_metadata().is_ok())
    }
}
