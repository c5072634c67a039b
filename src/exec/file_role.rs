//! What the files of a work tree are, as far as their names tell.

use std::path::Path;

use walkdir::DirEntry;

/// What a file is to a build, by its name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FileRole {
    TranslationUnit,
    Header,
    BuildDescription,
    Other,
}

impl FileRole {
    pub fn of(path: &Path) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        let is_among = |words: &str, word: &str| words.split(' ').any(|it| it == word);
        let (stem, extension) = name.rsplit_once('.').unwrap_or((&name, ""));
        let first_part = stem.split('.').next().unwrap_or(stem);
        if is_among("c cc cpp cxx c++ cu s f for f77 f90 f95 f03 f08 pyx", extension) {
            Self::TranslationUnit
        } else if is_among("h hh hpp hxx h++ cuh inc inl ipp tpp tcc icc def pxd pxi", extension) {
            Self::Header
        } else if is_among("cmake mk mak make in am ac m4 sh toml cfg ninja", extension)
            || is_among("cmakelists makefile gnumakefile make meson", first_part)
            || is_among("configure setup version", first_part)
        {
            Self::BuildDescription
        } else {
            Self::Other
        }
    }
}

/// What editors, git and builds by hand leave in a work tree. It is copied only if git tracks it.
pub fn is_by_product(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    if entry.file_type().is_dir() {
        let marks = ["CMakeCache.txt", "pyvenv.cfg", "CACHEDIR.TAG"];
        return [".git", ".cache", ".idea", ".vscode", "__pycache__"].contains(&&*name)
            || marks.iter().any(|mark| entry.path().join(mark).exists());
    }
    let endings = ["~", "#", ".swp", ".swo", ".orig", ".rej", ".bak", ".o", ".lo", ".gch"];
    endings.iter().any(|ending| name.ends_with(ending))
        || name.starts_with(".#")
        || [".git", "compile_commands.json", "tags", "TAGS"].contains(&&*name)
}
