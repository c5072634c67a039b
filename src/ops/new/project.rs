//! What a project's files say about how to build it.

use std::{collections::BTreeSet, path::Path};

use super::{
    autotools, choice, cmake,
    files::{FORTRAN_ENDINGS, ProjectFiles},
    make, meson,
    settings::ProjectSettings,
};
use crate::{
    model::{FORTRAN, Name, System},
    spec::{Spec, Stack},
};

/// Build files for which gpudist has no system.
#[rustfmt::skip]
const OTHER_BUILD_FILES: [&str; 9] = [
    "BUILD.bazel", "SConstruct", "Cargo.toml", "Configure", "wscript", "Jamroot", "fpm.toml", "go.mod",
    "Makefile.PL",
];

/// Generators, each with the endings of its inputs. They are needed only to build.
const GENERATORS: [(&str, &[&str]); 2] = [("flex", &["l", "lpp"]), ("bison", &["y", "yy", "ypp"])];

pub struct Project {
    /// `script` where the user has to write one.
    pub system: System,
    pub subdir: String,
    pub dependencies: BTreeSet<Name>,
    pub build_dependencies: BTreeSet<Name>,
    pub settings: ProjectSettings,
}

impl Project {
    pub fn unbuilt() -> Self {
        let (subdir, dependencies, build_dependencies, settings) = Default::default();
        Self { system: System::Unpack, subdir, dependencies, build_dependencies, settings }
    }

    pub fn inspect(src: &Path, name: &Name, stack: &Stack) -> Self {
        let all = ProjectFiles::list(src);
        let other = OTHER_BUILD_FILES.into_iter().find(|file| all.has(file));
        let is_at_top =
            |(_, subdir): &(System, std::path::PathBuf)| other.is_none() || subdir == Path::new("");
        let Some((system, subdir)) = choice::main_system(&all).filter(is_at_top) else {
            return Self::without_system(&all, other);
        };
        let files = ProjectFiles::list(&src.join(&subdir));
        let mut settings = match system {
            System::Cmake => cmake::read(&files, stack.spec("cmake").and_then(Spec::version)),
            System::Meson => meson::read(&files),
            System::Autotools => autotools::read(&files),
            System::Make => make::read(&files),
            _ => ProjectSettings { needs: ["python".into()].into(), ..Default::default() },
        };
        let lacking =
            GENERATORS.iter().filter(|(_, endings)| files.has_input_without_output(endings));
        settings.needs.extend(lacking.map(|(generator, _)| generator.to_string()));
        let mut project =
            Self { system, subdir: subdir.display().to_string(), settings, ..Self::unbuilt() };
        project.find_dependencies(name, stack);
        project
    }

    fn without_system(files: &ProjectFiles, other: Option<&str>) -> Self {
        let has_code = files.has_ending(&["c", "cc", "cpp", "cxx", "cu", "rs", "go"])
            || files.has_ending(FORTRAN_ENDINGS);
        let is_prebuilt =
            files.has_ending(&["so", "a"]) || files.paths.iter().any(|it| it.starts_with("bin"));
        let (system, doubt) = match other {
            Some(file) => (
                System::Script,
                format!("gpudist has no build system for {file}: write the `script`"),
            ),
            None if has_code && !is_prebuilt => {
                (System::Script, "the source has no build file: write the `script`".into())
            }
            None => (
                System::Unpack,
                "the source has nothing to compile, so it is installed as it is".into(),
            ),
        };
        Self {
            system,
            settings: ProjectSettings { doubts: vec![doubt], ..Default::default() },
            ..Self::unbuilt()
        }
    }

    fn find_dependencies(&mut self, own: &Name, stack: &Stack) {
        let ProjectSettings { needs, may_need, doubts, .. } = &mut self.settings;
        for need in needs.union(may_need).filter(|need| essence(need) != essence(own.as_str())) {
            // With no spec, the toolchain or the host has the Fortran compiler.
            let found =
                provider(need, stack).or_else(|| FORTRAN.parse().ok().filter(|_| need == FORTRAN));
            match found {
                // It is large, and changes what is built.
                Some(name) if name == *"cuda" && !needs.contains(need) => {
                    doubts.push(
                        "the project can use cuda: add it to [dependencies] if you want that"
                            .into(),
                    );
                }
                Some(name) if GENERATORS.iter().any(|(generator, _)| need == generator) => {
                    self.build_dependencies.insert(name);
                }
                Some(name) => self.dependencies.extend((name != *own).then_some(name)),
                None => doubts.push(format!("the project may need {need}, which the stack lacks")),
            }
        }
    }
}

/// The spec of that name, or else one that provides it, or else one of nearly that name.
fn provider(need: &str, stack: &Stack) -> Option<Name> {
    let find = |fits: &dyn Fn(&Spec) -> bool| stack.specs.values().find(|spec| fits(spec));
    let provides = |spec: &Spec| {
        let mut names = spec.written.package.iter().flat_map(|package| &package.provides);
        names.any(|provided| provided.name.eq_ignore_ascii_case(need))
    };
    let found = find(&|spec| spec.name.as_str().eq_ignore_ascii_case(need))
        .or_else(|| find(&provides))
        .or_else(|| find(&|spec| essence(spec.name.as_str()) == essence(need)));
    found.map(|spec| spec.name.clone())
}

/// `foo` of `libFoo`, `Foo3` and `foo-2.0`.
fn essence(name: &str) -> String {
    let name = name.to_ascii_lowercase().replace(['-', '_', '.'], "");
    name.strip_prefix("lib").unwrap_or(&name).trim_end_matches(|c: char| c.is_ascii_digit()).into()
}
