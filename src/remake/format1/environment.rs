//! The variables of the steps.

use std::{collections::BTreeMap, path::Path};

use anyhow::Result;

use super::{
    layout::StepPaths,
    package::{Format1Dependency, Format1Package},
};
use crate::model::{Name, placeholder};

/// A longer search path is spelled through short links.
const VARIABLE_LIMIT: usize = 100 << 10;

/// Each search path with a directory of `input`, the least preferred first.
fn searched_dirs(input: &Format1Dependency) -> Vec<(&'static str, String)> {
    let usual = ["bin", "lib/pkgconfig", "lib64/pkgconfig", "share/pkgconfig"];
    let variable = |dir| if dir == "bin" { "PATH" } else { "PKG_CONFIG_PATH" };
    let mut dirs = usual.map(|dir| (variable(dir), dir.to_owned())).to_vec();
    for library in input.libraries() {
        let entries = std::fs::read_dir(input.dir.join(library)).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        let pythons = names.filter(|name| name.starts_with("python"));
        let mut sites: Vec<_> = pythons.map(|it| format!("{library}/{it}/site-packages")).collect();
        sites.sort();
        dirs.extend(sites.into_iter().map(|site| ("PYTHONPATH", site)));
    }
    dirs.retain(|(_, dir)| input.has_dir(dir));
    dirs
}

/// All but the compilers' variables and the recipe's own. `support` is that directory on the disk.
pub fn variables(
    package: &Format1Package,
    paths: &StepPaths,
    support: &Path,
) -> Result<BTreeMap<String, String>> {
    let mut env = BTreeMap::new();
    let mut lists = BTreeMap::<String, Vec<String>>::new();
    let fill = |text| paths.fill_prefixes(text, |other| format!("{{{{{other}}}}}"));
    for input in &package.inputs {
        let (prefix, own) = (paths.prefix(input.name()), &input.recipe.env);
        let mut prepend = |variable: &str, entry: String| {
            let entries = lists.entry(variable.into()).or_default();
            if entries.first() != Some(&entry) {
                entries.insert(0, entry);
            }
        };
        for (variable, dir) in searched_dirs(input) {
            prepend(variable, format!("{prefix}/{dir}"));
        }
        prepend("CMAKE_PREFIX_PATH", prefix.clone());
        for (variable, entries) in &own.prepend {
            entries.iter().rev().for_each(|entry| prepend(variable, fill(entry)));
        }
        env.insert(input.recipe.name.root_variable(), prefix);
        env.extend(own.set.iter().map(|(variable, value)| (variable.clone(), fill(value))));
    }
    let recipe = &package.recipe;
    for name in recipe.dependencies.iter().chain(&recipe.build_dependencies) {
        if Some(name) != recipe.base.as_ref() {
            env.insert(name.root_variable(), paths.prefix(name.as_str()));
        }
    }
    let prefix = paths.prefix(recipe.name.as_str());
    env.entry(recipe.name.root_variable()).or_insert(prefix.clone());

    let is_long =
        |it: &&mut Vec<String>| it.iter().map(String::len).sum::<usize>() > VARIABLE_LIMIT;
    for entries in lists.values_mut().filter(is_long) {
        link_inputs(package, paths, &support.join("in"))?;
        let link_to = |name: &Name| Some(paths.inside(&format!("in/{name}")));
        for entry in entries {
            let short = placeholder::replace_under(&paths.parent, entry.as_bytes(), link_to);
            *entry = String::from_utf8(short)?;
        }
    }
    let path = lists.entry("PATH".into()).or_default();
    path.insert(0, paths.inside("bin"));
    path.push(paths.inside("host"));
    for (variable, mut entries) in lists {
        entries.extend(env.remove(&variable).filter(|rest| !rest.is_empty()));
        env.insert(variable, entries.join(":"));
    }

    let fixed = [
        ("PREFIX", prefix),
        ("SRC", paths.inside("src")),
        ("BUILD", paths.inside("build")),
        ("JOBS", paths.cores.to_string()),
        ("CMAKE_BUILD_PARALLEL_LEVEL", paths.cores.to_string()),
        ("CMAKE_TOOLCHAIN_FILE", paths.inside("init.cmake")),
        ("HOME", paths.tmp.clone()),
        ("TMPDIR", paths.tmp.clone()),
        ("USER", "gpudist".into()),
        ("LC_ALL", "C".into()),
        ("TZ", "UTC".into()),
        ("SOURCE_DATE_EPOCH", "946684800".into()),
        ("PYTHONHASHSEED", "0".into()),
        ("PYTHONDONTWRITEBYTECODE", "1".into()),
        ("PKG_CONFIG_LIBDIR", paths.inside("bin")),
        ("GIT_CEILING_DIRECTORIES", paths.support.clone()),
        ("all_proxy", "no-network-in-builds:off".into()),
    ];
    env.extend(fixed.map(|(variable, value)| (variable.into(), value)));
    Ok(env)
}

fn link_inputs(package: &Format1Package, paths: &StepPaths, links: &Path) -> Result<()> {
    if !links.exists() {
        fs_err::create_dir(links)?;
        for name in package.inputs.iter().map(Format1Dependency::name) {
            fs_err::os::unix::fs::symlink(paths.prefix(name), links.join(name))?;
        }
    }
    Ok(())
}
