//! What each build system runs.
//!
//! The executor adds the rest: compilers, `PATH`, `PREFIX`, `NAME_ROOT` and the like, the
//! dependencies' include and library directories, and the `init.cmake` in [`Variable::Support`].

use std::collections::BTreeMap;

use super::{build_table::BuildTable, render::shell_words};
use crate::model::{Recipe, Step, System, Text, Variable, WorkDir};

const FLAG_VARIABLES: [&str; 4] = ["CFLAGS", "CXXFLAGS", "CUDAFLAGS", "LDFLAGS"];

/// Fills in the steps and their environment. The recipe has its sources and archs already.
pub fn apply(recipe: &mut Recipe, system: System, mut table: BuildTable) {
    if system != System::Unpack {
        recipe.build_env = flag_variables(recipe, system, std::mem::take(&mut table.flags));
    }
    recipe.build_env.append(&mut table.env);
    recipe.subdir = std::mem::take(&mut table.subdir);
    recipe.runpath = std::mem::take(&mut table.runpath);
    let prefix = Text::prefix(&recipe.name);
    recipe.steps = match system {
        System::Cmake => {
            recipe.expect = expectations(&table);
            cmake(recipe, prefix, &table)
        }
        System::Autotools => autotools(prefix, &table),
        System::Make => make(prefix, &table),
        System::Python => vec![python(prefix, &table)],
        System::Script => vec![bash("script", WorkDir::Project, table.script.unwrap_or_default())],
        System::Unpack => Vec::new(),
    };
    if !table.post_install.is_empty() {
        recipe.steps.push(bash(
            "post-install",
            WorkDir::Prefix,
            Text::join(&table.post_install, "\n"),
        ));
    }
}

fn flag_variables(
    recipe: &Recipe,
    system: System,
    mut flags: [Vec<Text>; 4],
) -> BTreeMap<String, Text> {
    let mut variables = BTreeMap::new();
    let [c, cxx, cuda, _] = &mut flags;
    // These systems optimise by default, but not once CFLAGS is set, even to nothing.
    if matches!(system, System::Autotools | System::Make | System::Python) {
        c.insert(0, "-O2".into());
        cxx.insert(0, "-O2".into());
    }
    if let Some(archs) = &recipe.archs {
        variables.insert("CUDAARCHS".into(), archs.cmake().into());
        let missing = archs.nvcc().into_iter().map(Text::from).filter(|flag| !cuda.contains(flag));
        let missing: Vec<_> = missing.collect();
        if system != System::Cmake {
            cuda.splice(0..0, missing);
        }
    }
    let words = flags.iter().map(|items| shell_words(items));
    variables.extend(FLAG_VARIABLES.map(String::from).into_iter().zip(words));
    variables
}

/// Each boolean define must survive configuring, unless `[build.expect]` says otherwise.
fn expectations(table: &BuildTable) -> BTreeMap<String, String> {
    let booleans =
        table.defines.iter().filter(|(_, value)| ["ON", "OFF"].contains(&value.encoded()));
    let untyped = |key: &str| key.split(':').next().unwrap_or(key).to_owned();
    let mut expected: BTreeMap<_, _> =
        booleans.map(|(key, value)| (untyped(key), value.to_string())).collect();
    expected.extend(table.expect.clone());
    expected.retain(|_, value| value != "*");
    expected
}

fn step(name: &str, dir: WorkDir, words: &[&str], more: impl IntoIterator<Item = Text>) -> Step {
    let command = words.iter().copied().map(Text::from).chain(more).collect();
    Step { name: name.into(), dir, command, defines: BTreeMap::new() }
}

fn bash(name: &str, dir: WorkDir, script: Text) -> Step {
    step(name, dir, &["bash", "-euo", "pipefail", "-c"], [script])
}

/// `TOOL -j N ARGS TARGETS`, once to build and once to install.
fn build_and_install(tool: &str, dir: WorkDir, args: &[Text], table: &BuildTable) -> Vec<Step> {
    let run = |name, targets: &[Text]| {
        let rest = args.iter().chain(targets).cloned();
        step(name, dir, &[tool, "-j"], std::iter::once(Variable::Queue.into()).chain(rest))
    };
    let install_targets = table.install_targets.clone().unwrap_or_else(|| vec!["install".into()]);
    let install = (!install_targets.is_empty()).then(|| run("install", &install_targets));
    std::iter::once(run("build", &table.targets)).chain(install).collect()
}

fn in_source(path: &str) -> Text {
    let top = Text::from(Variable::Src);
    if path.is_empty() { top } else { top.then("/").then(path) }
}

fn cmake(recipe: &Recipe, prefix: Text, table: &BuildTable) -> Vec<Step> {
    let layout = [
        in_source(&recipe.subdir),
        "-B".into(),
        Variable::Build.into(),
        "-G".into(),
        "Ninja".into(),
        "-C".into(),
        Text::from(Variable::Support).then("/init.cmake"),
    ];
    let arguments = layout.into_iter().chain(table.args.iter().cloned());
    let mut configure = step("configure", WorkDir::Build, &["cmake", "-S"], arguments);
    let mut defaults = vec![
        ("CMAKE_BUILD_TYPE".to_owned(), "Release".into()),
        ("CMAKE_INSTALL_PREFIX".into(), prefix),
        ("CMAKE_INSTALL_LIBDIR".into(), "lib".into()),
    ];
    if let Some(archs) = &recipe.archs {
        defaults.push(("CMAKE_CUDA_ARCHITECTURES".into(), archs.cmake().into()));
    }
    for source in &recipe.sources {
        if let Some(name) = &source.fetchcontent {
            let key = format!("FETCHCONTENT_SOURCE_DIR_{}", name.to_ascii_uppercase());
            defaults.push((key, in_source(&source.into)));
        }
    }
    // Defines come last on the command line, where a default would undo a `-D` in `args`.
    let in_args = table.args.iter().filter_map(|arg| arg.encoded().strip_prefix("-D"));
    let given: Vec<_> = in_args.chain(table.defines.keys().map(String::as_str)).collect();
    defaults
        .retain(|(key, _)| !given.iter().any(|given| given.split([':', '=']).next() == Some(key)));
    configure.defines = defaults.into_iter().chain(table.defines.clone()).collect();
    std::iter::once(configure)
        .chain(build_and_install("ninja", WorkDir::Build, &[], table))
        .collect()
}

fn autotools(prefix: Text, table: &BuildTable) -> Vec<Step> {
    let arguments = std::iter::once(Text::from("--prefix=").then(prefix)).chain(table.args.clone());
    let mut configure = step("configure", WorkDir::Project, &["./configure"], arguments);
    configure.defines = table.defines.clone();
    std::iter::once(configure)
        .chain(build_and_install("make", WorkDir::Project, &[], table))
        .collect()
}

fn make(prefix: Text, table: &BuildTable) -> Vec<Step> {
    let is_in_args =
        |key: &&str| table.args.iter().any(|arg| arg.encoded().starts_with(&format!("{key}=")));
    let defaults = ["PREFIX", "prefix"].into_iter().filter(|key| !is_in_args(key));
    let defaults = defaults.map(|key| (key.to_owned(), prefix.clone()));
    let defines: BTreeMap<_, _> = defaults.chain(table.defines.clone()).collect();
    let steps = build_and_install("make", WorkDir::Project, &table.args, table);
    steps.into_iter().map(|step| Step { defines: defines.clone(), ..step }).collect()
}

fn python(prefix: Text, table: &BuildTable) -> Step {
    let pip = [
        "python3",
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
        "--no-compile",
        "--ignore-installed",
        "--prefix",
    ];
    let arguments = std::iter::once(prefix).chain(table.args.clone()).chain([".".into()]);
    step("install", WorkDir::Project, &pip, arguments)
}
