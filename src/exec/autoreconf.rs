//! Makes `configure` and the like, where a source has none or a patch has outdated them.

use std::{os::unix::fs::PermissionsExt, path::Path, time::SystemTime};

use anyhow::Result;
use walkdir::WalkDir;

use super::{build::PackageBuild, short_paths};
use crate::model::{BuildStepKind, Diagnostic, Name, Step, System, Text, WorkDir};

const PROGRAM: &str = "autoreconf";
/// What the host's autoreconf runs, from the `PATH`.
const HOST_TOOLS: &str = r#"["autoreconf", "aclocal", "autoconf", "automake", "libtoolize"]"#;

/// What to run before `./configure`.
pub fn step(build: &PackageBuild<'_>) -> Result<Option<Step>> {
    let configure = build.source_dir().join(&build.recipe.subdir).join("configure");
    // Zip files and patches often lose the bit.
    if build.recipe.system == Some(System::Autotools)
        && configure.symlink_metadata().is_ok_and(|it| it.is_file())
    {
        fs_err::set_permissions(&configure, std::fs::Permissions::from_mode(0o755))?;
    }
    let Some(input) = outdating_input(build) else { return Ok(None) };
    if !has_autoreconf(build) {
        // The project's own rules may still remake it.
        return if configure.exists() { Ok(None) } else { Err(lacking(build, &input).into()) };
    }
    let macros: Vec<_> = holding(build, "share/aclocal")
        .map(|name| short_paths::searched_prefix(build, name.as_str()) + "/share/aclocal")
        .collect();
    let search_path = Text::from(format!("ACLOCAL_PATH={}", macros.join(":")));
    let rest = ["GTKDOCIZE=true", PROGRAM, "--force", "--install"].map(Text::from);
    let command = ["env".into(), search_path].into_iter().chain(rest).collect();
    Ok(Some(Step {
        files: Default::default(),
        kind: BuildStepKind::Autoreconf,
        dir: WorkDir::Project,
        command,
        defines: [].into(),
    }))
}

/// After the last step: a patch must not be in the hash and missing from the result.
pub fn check_up_to_date(build: &PackageBuild<'_>) -> Result<()> {
    let is_patched = !build.recipe.patches.is_empty() || build.task.work_tree.is_some();
    match (is_patched && !has_autoreconf(build)).then(|| outdating_input(build)).flatten() {
        Some(input) => Err(lacking(build, &input).into()),
        None => Ok(()),
    }
}

/// The inputs that have `path`, dependents first.
fn holding<'a>(build: &'a PackageBuild<'a>, path: &'a str) -> impl Iterator<Item = &'a Name> {
    let names = build.inputs.iter().rev().map(|(input, _)| &input.name);
    names.filter(move |name| build.input_dir(name).join(path).symlink_metadata().is_ok())
}

fn has_autoreconf(build: &PackageBuild<'_>) -> bool {
    holding(build, "bin/autoreconf").next().is_some() || build.recipe.host_tools.contains(PROGRAM)
}

fn lacking(build: &PackageBuild<'_>, input: &str) -> Diagnostic {
    let name = &build.recipe.name;
    Diagnostic::error(format!("{name} needs autoreconf to make its build files from {input}")).help(format!(
        "give the stack an autotools.toml, as `gpudist init` does, or write in [build]\nhost-tools = {HOST_TOOLS}"
    ))
}

/// An input of autoconf or automake whose output is missing or older.
fn outdating_input(build: &PackageBuild<'_>) -> Option<String> {
    let top = build.source_dir().join(&build.recipe.subdir);
    let main = ["configure.ac", "configure.in"].into_iter().find(|name| top.join(name).is_file());
    let main = main.filter(|_| build.recipe.system == Some(System::Autotools))?;
    let time = |path: &Path| -> Option<SystemTime> { path.metadata().ok()?.modified().ok() };
    if !top.join("configure").exists() {
        return Some(main.into());
    }
    let is_newer = |input: &Path| {
        let output = match input.file_name()?.to_str()? {
            "configure.ac" | "configure.in" => input.with_extension(""),
            name if name.ends_with(".am") => input.with_extension("in"),
            // Other m4 files are the project's own sources.
            name if name.ends_with(".m4") => {
                let is_macro = |text: Vec<u8>| memchr::memmem::find(&text, b"AC_DEFUN").is_some();
                let configure = input
                    .ancestors()
                    .skip(1)
                    .map(|dir| dir.join("configure"))
                    .find(|it| it.is_file())?;
                return Some(
                    time(input)? > time(&configure)? && std::fs::read(input).is_ok_and(is_macro),
                );
            }
            _ => return None,
        };
        // A fragment that other Makefile.am files include has no output of its own.
        let is_fragment = input.extension().is_some_and(|it| it == "am") && !output.exists();
        Some(time(input)? > time(&if is_fragment { top.join("Makefile.in") } else { output })?)
    };
    let files = WalkDir::new(&top).into_iter().flatten().map(walkdir::DirEntry::into_path);
    let newer = files.filter(|path| is_newer(path) == Some(true)).min()?;
    Some(newer.strip_prefix(&top).ok()?.display().to_string())
}
