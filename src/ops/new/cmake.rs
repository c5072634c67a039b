//! Follows a CMake project's files from the top, as far as its options decide their conditions.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use super::{
    cmake_syntax::{CmakeCall, calls, constant, evaluate},
    files::ProjectFiles,
    settings::{ProjectSettings, wanted_value},
};
use crate::model::Version;

const MAX_NESTING: usize = 64;
/// What every build has.
const BUILT_IN_PACKAGES: [&str; 4] = ["threads", "openmp", "pkgconfig", "perl"];
const OTHER_PLATFORMS: [&str; 8] =
    ["WIN32", "MSVC", "APPLE", "MINGW", "CYGWIN", "ANDROID", "IOS", "EMSCRIPTEN"];

/// `cmake` is the version that will build it.
pub fn read(files: &ProjectFiles, cmake: Option<&Version>) -> ProjectSettings {
    let known = OTHER_PLATFORMS.map(|name| (name.to_owned(), false));
    let mut reader = CmakeReader {
        files,
        settings: ProjectSettings::default(),
        values: known.into_iter().chain([("UNIX".into(), true)]).collect(),
        project: String::new(),
        visited: BTreeSet::new(),
        assigned: BTreeSet::new(),
        has_old_policies: false,
    };
    reader.read_file(Path::new(""), "CMakeLists.txt".into(), Some(true), 0);
    let mut settings = reader.settings;
    settings.overridden = reader.assigned;
    settings.overridden.retain(|name| settings.defines.contains_key(name));
    if reader.has_old_policies && cmake.is_some_and(|version| version.major() >= 4) {
        settings.defines.insert("CMAKE_POLICY_VERSION_MINIMUM".into(), "3.5".into());
    }
    settings
}

struct CmakeReader<'a> {
    files: &'a ProjectFiles,
    settings: ProjectSettings,
    /// The boolean variables whose values are known.
    values: BTreeMap<String, bool>,
    project: String,
    visited: BTreeSet<PathBuf>,
    /// Variables that the project sets, whatever it is told.
    assigned: BTreeSet<String>,
    has_old_policies: bool,
}

/// An open `if`, function or macro. `None` is "perhaps".
struct Block {
    runs: Option<bool>,
    /// Whether no branch so far has run.
    is_open: Option<bool>,
}

fn both(left: Option<bool>, right: Option<bool>) -> Option<bool> {
    if left == Some(false) || right == Some(false) { Some(false) } else { left.and(right) }
}

impl CmakeReader<'_> {
    /// `dir` is CMake's current source directory.
    fn read_file(&mut self, dir: &Path, file: PathBuf, runs: Option<bool>, depth: usize) {
        if depth > MAX_NESTING || !self.visited.insert(file.clone()) {
            return;
        }
        let mut blocks = Vec::<Block>::new();
        for CmakeCall { command, arguments } in calls(&self.files.read(&file)) {
            let expand = |word: String| word.replace("${PROJECT_NAME}", &self.project);
            let arguments: Vec<_> = arguments.into_iter().map(expand).collect();
            match command.as_str() {
                "if" | "elseif" | "else" => {
                    let earlier = if command == "if" { None } else { blocks.pop() };
                    let is_open = earlier.map_or(Some(true), |block| block.is_open);
                    let value_of = |name: &str| {
                        self.values
                            .get(name.trim_start_matches("${").trim_end_matches('}'))
                            .copied()
                    };
                    let holds = if command == "else" {
                        Some(true)
                    } else {
                        evaluate(&arguments, &value_of)
                    };
                    let outer = blocks.last().map_or(runs, |block| block.runs);
                    let runs = both(outer, both(is_open, holds));
                    blocks.push(Block { runs, is_open: both(is_open, holds.map(|it| !it)) });
                }
                "function" | "macro" => {
                    let outer = blocks.last().map_or(runs, |block| block.runs);
                    blocks.push(Block { runs: both(outer, None), is_open: None });
                }
                "endif" | "endfunction" | "endmacro" => _ = blocks.pop(),
                _ => {
                    let runs = blocks.last().map_or(runs, |block| block.runs);
                    let words: Vec<_> = arguments.iter().map(String::as_str).collect();
                    if runs != Some(false) {
                        self.follow(dir, &command, &words, runs, depth);
                        self.note(&command, &words, runs.is_some());
                    }
                }
            }
        }
    }

    fn follow(
        &mut self,
        dir: &Path,
        command: &str,
        words: &[&str],
        runs: Option<bool>,
        depth: usize,
    ) {
        match (command, words) {
            ("add_subdirectory", [inner, ..]) => {
                let dir = dir.join(inner.trim_start_matches("${CMAKE_CURRENT_SOURCE_DIR}/"));
                self.read_file(&dir, dir.join("CMakeLists.txt"), runs, depth + 1);
            }
            ("include", [module, ..]) => {
                // Its directory is mostly given through variables, so the name alone must do.
                let name = module.rsplit('/').next().unwrap_or(module);
                let names = [name.to_owned(), format!("{name}.cmake")];
                let is_it = |path: &&PathBuf| names.iter().any(|name| path.ends_with(name));
                if let Some(file) = self.files.paths.iter().find(is_it) {
                    self.read_file(dir, file.clone(), runs, depth + 1);
                }
            }
            _ => {}
        }
    }

    fn note(&mut self, command: &str, words: &[&str], is_certain: bool) {
        let needs = if is_certain { &mut self.settings.needs } else { &mut self.settings.may_need };
        match (command, words) {
            ("project", [_, languages @ ..]) | ("enable_language", languages) => {
                needs.extend(languages.contains(&"CUDA").then(|| "cuda".into()));
                needs.extend(languages.contains(&"Fortran").then(|| "gfortran".into()));
                if command == "project" {
                    self.project = words[0].into();
                }
            }
            ("find_package", [package, rest @ ..]) if rest.contains(&"REQUIRED") => {
                let package =
                    if *package == "CUDAToolkit" { "cuda".into() } else { package.to_lowercase() };
                if !BUILT_IN_PACKAGES.contains(&&*package) && !package.contains('$') {
                    needs.insert(package);
                }
            }
            ("cmake_minimum_required", [_, range, ..]) => {
                let newest = range.rsplit("...").next().and_then(|it| it.parse::<Version>().ok());
                let numbers = newest.map(|it| it.numbers().take(2).collect::<Vec<_>>());
                self.has_old_policies |= numbers.is_some_and(|it| it < vec![3, 5]);
            }
            ("include", ["CTest"]) => self.option("BUILD_TESTING", Some(true)),
            ("add_library", [_, kind, ..]) => {
                let kinds =
                    ["STATIC", "SHARED", "MODULE", "OBJECT", "INTERFACE", "ALIAS", "UNKNOWN"];
                if !kinds.contains(kind) {
                    self.option("BUILD_SHARED_LIBS", Some(false));
                }
            }
            ("set", [name, default, "CACHE", "BOOL", _]) => self.option(name, constant(default)),
            ("set", [name, value, ..]) => {
                self.assigned.insert((*name).into());
                match constant(value).filter(|_| is_certain) {
                    Some(value) => _ = self.values.insert((*name).into(), value),
                    None => _ = self.values.remove(*name),
                }
            }
            // Projects wrap `option` in macros of their own.
            (_, [name, rest @ ..]) if command.ends_with("option") => {
                let default = match rest {
                    [only] => constant(only).or(Some(false)),
                    [_, default] => constant(default),
                    _ => rest.get(1).and_then(|it| constant(it)).filter(|default| !default),
                };
                self.option(name, default);
            }
            _ => {}
        }
        // Builds are given their run path. The project's own is for another layout, or is relative.
        let run_path = words
            .iter()
            .skip_while(|word| !word.ends_with("INSTALL_RPATH") || word.contains("SKIP"))
            .nth(1);
        if command.starts_with("set") && run_path.is_some_and(|path| !path.contains("ORIGIN")) {
            self.settings.defines.insert("CMAKE_SKIP_INSTALL_RPATH".into(), true.into());
        }
        if words.contains(&"BUILD_SHARED_LIBS") && command != "set" {
            self.option("BUILD_SHARED_LIBS", Some(false));
        }
    }

    fn option(&mut self, name: &str, default: Option<bool>) {
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) {
            return;
        }
        let wanted = wanted_value(name);
        if let Some(wanted) = wanted.filter(|_| wanted != default) {
            self.settings.defines.insert(name.into(), wanted.into());
        }
        if let Some(value) = wanted.or(default).filter(|_| !self.assigned.contains(name)) {
            self.values.entry(name.into()).or_insert(value);
        }
    }
}
