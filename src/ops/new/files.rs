//! The files of an unpacked source.

use std::path::{Path, PathBuf};

/// Directories of anything but the project's own product.
#[rustfmt::skip]
const AUXILIARY_DIRS: [&str; 22] = [
    "test", "tests", "testing", "testsuite", "unittests", "example", "examples", "sample", "samples",
    "demo", "demos", "doc", "docs", "bench", "benchmark", "benchmarks", "contrib", "debian",
    "third_party", "thirdparty", "3rdparty", "subprojects",
];
/// A build file is cut here. The longest configure scripts have a few MiB.
const MAX_READ_LEN: u64 = 16 << 20;

pub const FORTRAN_ENDINGS: &[&str] = &["f", "for", "f77", "f90", "f95", "f03", "f08"];

pub struct ProjectFiles {
    top: PathBuf,
    /// Relative to `top` and sorted, less those in hidden and auxiliary directories.
    pub paths: Vec<PathBuf>,
}

impl ProjectFiles {
    pub fn list(top: &Path) -> Self {
        let is_own = |entry: &walkdir::DirEntry| {
            let name = entry.file_name().to_string_lossy().to_ascii_lowercase();
            let is_aside = name.starts_with('.') || AUXILIARY_DIRS.contains(&&*name);
            !(entry.file_type().is_dir() && is_aside)
        };
        let entries = walkdir::WalkDir::new(top).min_depth(1).into_iter().filter_entry(is_own);
        let files = entries.flatten().filter(|entry| !entry.file_type().is_dir());
        let mut paths: Vec<_> = files
            .filter_map(|entry| Some(entry.path().strip_prefix(top).ok()?.to_owned()))
            .collect();
        paths.sort();
        Self { top: top.into(), paths }
    }

    pub fn has(&self, path: impl AsRef<Path>) -> bool {
        self.top.join(path).is_file()
    }

    /// Empty for a file that is missing, or is a link out of the source.
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        use std::io::Read;
        let mut bytes = Vec::new();
        let real = self.top.join(path).canonicalize().ok();
        let inside =
            real.filter(|real| self.top.canonicalize().is_ok_and(|top| real.starts_with(top)));
        if let Some(file) = inside.and_then(|path| std::fs::File::open(path).ok()) {
            let _ = file.take(MAX_READ_LEN).read_to_end(&mut bytes);
        }
        String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n")
    }

    /// The text of all files whose names are `wanted`.
    pub fn read_all(&self, wanted: impl Fn(&str) -> bool) -> String {
        let is_wanted =
            |path: &&PathBuf| path.file_name().is_some_and(|it| wanted(&it.to_string_lossy()));
        self.paths.iter().filter(is_wanted).map(|path| self.read(path) + "\n").collect()
    }

    /// Whether a file with one of these endings has no C or C++ file of its name beside it.
    pub fn has_input_without_output(&self, endings: &[&str]) -> bool {
        let is_input = |path: &&PathBuf| {
            path.extension().is_some_and(|ending| endings.iter().any(|it| ending == *it))
        };
        let has_output = |path: &PathBuf| {
            ["c", "cc", "cpp", "tab.c"].iter().any(|it| self.has(path.with_extension(it)))
        };
        !self.paths.iter().filter(is_input).all(has_output)
    }

    /// Whether any file has one of these endings, in either case.
    pub fn has_ending(&self, endings: &[&str]) -> bool {
        let mut found = self.paths.iter().filter_map(|path| path.extension());
        found.any(|ending| endings.iter().any(|it| ending.eq_ignore_ascii_case(it)))
    }
}
