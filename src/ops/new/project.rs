//! What a project's files say about how to build it.

use std::{collections::BTreeSet, path::Path};

use regex_lite::Regex;

use crate::{
    model::{Name, System},
    spec::Stack,
    systems,
};

const USUAL_SUBDIRS: [&str; 4] = ["", "cmake", "build/cmake", "src"];
/// Build files for which gpudist has no system.
const OTHER_BUILD_FILES: [&str; 6] =
    ["configure.ac", "meson.build", "BUILD.bazel", "SConstruct", "Cargo.toml", "Configure"];
/// CMake's names for packages, where a stack's usually differ.
const CMAKE_NAMES: [(&str, &str); 3] =
    [("cudatoolkit", "cuda"), ("absl", "abseil"), ("eigen3", "eigen")];

pub struct Project {
    pub system: System,
    pub subdir: &'static str,
    pub dependencies: BTreeSet<Name>,
    /// What the user should look at.
    pub doubts: Vec<String>,
}

impl Project {
    pub fn unbuilt() -> Self {
        Self {
            system: System::Unpack,
            subdir: "",
            dependencies: BTreeSet::new(),
            doubts: Vec::new(),
        }
    }

    pub fn inspect(src: &Path, name: &Name, stack: &Stack) -> Self {
        let files_of =
            |system| systems::of(system).project_files().iter().map(move |file| (*file, system));
        let files = || systems::ALL.into_iter().flat_map(files_of);
        let mut places =
            USUAL_SUBDIRS.iter().flat_map(|subdir| files().map(move |file| (*subdir, file)));
        let found = places.find(|(subdir, (file, _))| src.join(subdir).join(file).is_file());
        let Some((subdir, (file, system))) = found else {
            let doubt = match OTHER_BUILD_FILES.iter().find(|file| src.join(file).exists()) {
                Some(file) => format!("gpudist has no build system for {file}: write a `script`"),
                None => "the source has no build file, so it is installed as it is".into(),
            };
            return Self { doubts: vec![doubt], ..Self::unbuilt() };
        };
        let text = std::fs::read(src.join(subdir).join(file)).unwrap_or_default();
        let text = String::from_utf8_lossy(&text).to_lowercase();
        let needs = match system {
            System::Cmake => cmake_needs(&text),
            System::Python => ["python".into()].into(),
            _ => text.contains("nvcc").then(|| "cuda".into()).into_iter().collect(),
        };
        let mut project = Self { system, subdir, ..Self::unbuilt() };
        for need in needs.iter().filter(|need| !name.as_str().eq_ignore_ascii_case(need)) {
            match stack.names().find(|name| name.as_str().eq_ignore_ascii_case(need)) {
                Some(name) => _ = project.dependencies.insert(name.clone()),
                None => {
                    project.doubts.push(format!("{file} may need {need}, which the stack lacks"))
                }
            }
        }
        project
    }
}

/// What a lower-cased `CMakeLists.txt` requires.
fn cmake_needs(text: &str) -> BTreeSet<String> {
    let comments = Regex::new(r"#\[=*\[(?s:.*?)\]=*\]|#.*").expect("the pattern is valid");
    let code = comments.replace_all(text, "");
    let pattern = r"\b(project|enable_language|find_package)\s*\(([^)]*)\)";
    let calls = Regex::new(pattern).expect("the pattern is valid");
    let need = |call: regex_lite::Captures<'_>| {
        let words: Vec<_> = call[2].split_whitespace().collect();
        let need = match (&call[1], &words[..]) {
            ("find_package", ["threads" | "openmp", ..]) => return None,
            ("find_package", [package, rest @ ..]) if rest.contains(&"required") => *package,
            ("project", [_, languages @ ..]) | ("enable_language", languages) => {
                languages.iter().find(|&&language| language == "cuda")?
            }
            _ => return None,
        };
        Some(
            CMAKE_NAMES.iter().find(|(cmake, _)| *cmake == need).map_or(need, |it| it.1).to_owned(),
        )
    };
    calls.captures_iter(&code).filter_map(need).filter(|need| !need.contains('$')).collect()
}
