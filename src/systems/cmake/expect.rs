//! After CMake has configured: did the project keep what it was told, and take nothing of the host's?

use std::{collections::BTreeMap, path::Path};

use anyhow::Result;

use crate::{
    model::{Diagnostic, Recipe, placeholder},
    systems::interface::ConfiguredBuild,
};

/// In the build directory: the CMake files that called `file(DOWNLOAD)`, one to a line.
pub const DOWNLOADERS: &str = "CMakeFiles/gpudist-downloaders.txt";
/// In the build directory: each expected variable, as the top `CMakeLists.txt` left it.
const FINAL_VALUES: &str = "CMakeFiles/gpudist-final-values.txt";

/// CMake code to be included by the project. A plain `set(USE_CUDA OFF)` hides a cache entry and
/// leaves it unchanged, so the cache alone would miss it.
pub fn cmake_hook(recipe: &Recipe) -> String {
    let is_plain =
        |name: &&String| name.chars().all(|c| c.is_ascii_alphanumeric() || "_.+-".contains(c));
    let names: Vec<_> = recipe.expect.keys().filter(is_plain).map(String::as_str).collect();
    let hook = include_str!("expect.cmake").replace("@FINAL_VALUES@", FINAL_VALUES);
    let hook = hook.replace("@DOWNLOADERS@", DOWNLOADERS);
    hook.replace("@NAMES@", &names.join(" "))
}

pub fn check(build: &ConfiguredBuild<'_>) -> Result<Vec<Diagnostic>> {
    let &ConfiguredBuild { recipe, read, printed, log, .. } = build;
    let cache = read("CMakeCache.txt")?;
    let cache = variables(&cache);
    let final_values = read(FINAL_VALUES).unwrap_or_default();
    let final_values = variables(&final_values);
    let name = &recipe.name;

    let mut found = Vec::new();
    for (key, expected) in &recipe.expect {
        let value = final_values.get(key.as_str()).or(cache.get(key.as_str())).unwrap_or(&"");
        if !agrees(expected, value) {
            let value = if value.is_empty() { "unset" } else { value };
            let message =
                format!("{name} must have {key} = {expected}, and after configuring it is {value}");
            let mut problem = Diagnostic::error(placeholder::abbreviate(&message));
            if let Some(reason) = reason(printed, key) {
                problem = problem.note("the project said", reason);
            }
            found.push(problem.note("log", log).help(format!(
                "give the project what it misses; or accept it, with {key} under [build.expect]"
            )));
        } else if unused(printed).any(|unused| unused == key) {
            let known = cache.keys().copied().filter(|known| known != key);
            let ignored = Diagnostic::warning(format!("{name} does not use the define {key}"));
            found.push(ignored.suggest(key, known, "remove it from [build.defines]"));
        }
    }
    let rules = read("build.ninja").unwrap_or_default();
    let taken = cache.iter().filter_map(|(key, value)| taken_from_host(build, &rules, key, value));
    found.extend(taken.take(3).map(|problem| problem.note("log", log)));
    Ok(found)
}

/// The `KEY:TYPE=VALUE` and `KEY=VALUE` lines of `text`.
fn variables(text: &str) -> BTreeMap<&str, &str> {
    let entries = text.lines().filter(|line| !line.starts_with(['#', '/']));
    entries
        .filter_map(|line| line.split_once('='))
        .map(|(key, value)| (key.rsplit_once(':').map_or(key, |it| it.0).trim_matches('"'), value))
        .collect()
}

/// A boolean agrees with whatever CMake's `if` reads the same way.
fn agrees(expected: &str, value: &str) -> bool {
    let upper = value.to_ascii_uppercase();
    let is_false = ["", "0", "OFF", "NO", "FALSE", "N", "IGNORE", "NOTFOUND"]
        .contains(&upper.as_str())
        || upper.ends_with("-NOTFOUND");
    match expected.to_ascii_uppercase().as_str() {
        "ON" | "TRUE" | "YES" => !is_false,
        "OFF" | "FALSE" | "NO" => is_false,
        _ => expected == value,
    }
}

/// The first message that seems to be about the feature `key`: "CUDA" of `USE_CUDA`.
fn reason(printed: &str, key: &str) -> Option<String> {
    let feature = key.rsplit('_').next()?.to_lowercase();
    let is_reason = |line: &&str| {
        let line = line.to_lowercase();
        let signs = ["not ", "disabl", "turn", "off", "missing", "without"];
        line.contains(&feature) && signs.iter().any(|sign| line.contains(sign))
    };
    let line = printed.lines().find(is_reason)?;
    Some(placeholder::abbreviate(line.trim()).chars().take(240).collect())
}

fn unused(printed: &str) -> impl Iterator<Item = &str> {
    let list = printed.split_once("variables were not used by the project:").map_or("", |it| it.1);
    list.lines().take_while(|line| line.is_empty() || line.starts_with(' ')).map(str::trim)
}

/// A project can still reach the host through paths that it spells out itself.
fn taken_from_host(
    build: &ConfiguredBuild<'_>,
    rules: &str,
    key: &str,
    value: &str,
) -> Option<Diagnostic> {
    let (recipe, path) = (build.recipe, Path::new(value));
    let file = path.file_name()?.to_str().filter(|_| (build.is_on_host)(value))?;
    let upper = key.to_ascii_uppercase();
    let is_python = upper.contains("PYTHON");
    let given = recipe.steps.iter().flat_map(|step| step.defines.values());
    let is_asked = given
        .filter_map(|text| text.as_literal())
        .any(|it| it.starts_with('/') && path.starts_with(it))
        || recipe
            .host_tools
            .iter()
            .any(|tool| tool == file || is_python && tool.starts_with("python"));
    let shared = file.strip_suffix(".a").map_or(file.into(), |stem| format!("{stem}.so"));
    let is_system_library = (build.is_system_library)(&shared);
    // An optional search may see a library, miss its headers, and do without.
    let is_linked = || shared.contains(".so") && !is_system_library && rules.contains(value);
    let help = if is_asked {
        return None;
    } else if is_python && upper.ends_with("EXECUTABLE") {
        "put python in [build-dependencies], or add \"python3\" to host-tools in stack.toml"
    } else if file == "nvcc" {
        "put cuda in [dependencies]"
    } else if upper.starts_with("CMAKE_") {
        return None;
    } else if is_linked() || upper.ends_with("_DIR") && value.contains("/cmake/") {
        "put the spec that provides it in [dependencies], or turn that feature off"
    } else {
        return None;
    };
    let message = format!("{} found the host's {value}, as {key}", recipe.name);
    Some(Diagnostic::error(message).help(help))
}
