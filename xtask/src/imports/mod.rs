//! Holds `src/` to the code map in docs/architecture.md, and keeps its files free of import cycles.

mod modules;
mod paths;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use anyhow::{Result, ensure};
use walkdir::WalkDir;

use self::{modules::Modules, paths::Path};

const CODE_MAP: &str = "docs/architecture.md";
const IO: [&str; 10] = [
    "std::fs",
    "std::env",
    "std::process",
    "std::net",
    "std::time::Instant::now",
    "std::time::SystemTime::now",
    "fs_err",
    "rustix",
    "walkdir",
    "tempfile",
];
/// Crates that only some folders may use.
const OWNED_CRATES: [(&str, &[&str]); 2] =
    [("tokio", &["grants"]), ("clap", &["cli", "workspace"])];

/// A row of the code map.
struct Folder {
    may_import: Vec<String>,
    does_io: bool,
}

pub fn check() -> Result<()> {
    let mut files = Vec::new();
    for entry in WalkDir::new("src") {
        let path = entry?.into_path();
        if path.extension().is_some_and(|extension| extension == "rs") {
            let name = path.strip_prefix("src")?.display().to_string();
            files.push((name, fs_err::read_to_string(&path)?));
        }
    }
    let faults = faults(&fs_err::read_to_string(CODE_MAP)?, &Modules::read(&files)?);
    ensure!(faults.is_empty(), "{}\nThe rules are in {CODE_MAP}.", faults.join("\n"));
    Ok(())
}

/// Reads the table whose columns are the folder, its job, its I/O and its imports.
fn code_map(page: &str) -> BTreeMap<String, Folder> {
    let table = page.lines().skip_while(|line| !line.starts_with("| `src/` |")).skip(2);
    let mut folders = BTreeMap::<String, Folder>::new();
    for row in table.take_while(|line| line.starts_with('|')) {
        if let [_, name, _, io, imports, _] = row.split('|').map(str::trim).collect::<Vec<_>>()[..]
        {
            let may_import = match imports {
                "all above" => folders.keys().cloned().collect(),
                list => list.split(", ").map(String::from).collect(),
            };
            folders.insert(name.replace('`', ""), Folder { may_import, does_io: io != "none" });
        }
    }
    folders
}

fn faults(page: &str, modules: &Modules) -> Vec<String> {
    let map = code_map(page);
    let (mut faults, mut graph) = (Vec::new(), BTreeMap::new());
    for (path, module) in &modules.0 {
        let Some(name) = path.first() else { continue };
        let Some(folder) = map.get(name) else {
            faults.push(format!("src/{}: the code map has no row for {name}", module.file));
            continue;
        };
        let imports = modules.imports(path);
        let is_used = |sign: &&str| {
            let within = format!("{sign}::");
            imports.external.iter().any(|path| path == sign || path.starts_with(&within))
        };
        let others_crates = OWNED_CRATES
            .iter()
            .filter(|(_, owners)| !owners.contains(&name.as_str()))
            .map(|it| it.0);
        let barred = IO.into_iter().filter(|_| !folder.does_io).chain(others_crates);
        let folders = imports.folders.iter().filter(|it| *it != name);
        let folders = folders.filter(|it| !folder.may_import.contains(it)).map(String::as_str);
        for used in folders.chain(barred.filter(is_used)) {
            faults.push(format!("src/{}: {name} may not use {used}", module.file));
        }
        graph.insert(path.clone(), imports.defining);
    }
    let cycles: BTreeSet<_> = graph.keys().filter_map(|at| shortest_cycle(&graph, at)).collect();
    faults.extend(cycles.iter().map(|cycle| {
        let files: Vec<_> = cycle.iter().map(|path| modules.0[*path].file.as_str()).collect();
        format!("these import each other: {}", files.join(" -> "))
    }));
    faults
}

/// The shortest cycle through `start`, beginning at its least member.
fn shortest_cycle<'a>(
    graph: &'a BTreeMap<Path, BTreeSet<Path>>,
    start: &'a Path,
) -> Option<Vec<&'a Path>> {
    let (mut routes, mut reached) = (VecDeque::from([vec![start]]), BTreeSet::new());
    while let Some(mut route) = routes.pop_front() {
        for next in graph.get(*route.last()?).into_iter().flatten() {
            if next == start {
                let least = (0..route.len()).min_by_key(|&index| route[index])?;
                route.rotate_left(least);
                return Some(route);
            } else if reached.insert(next) {
                routes.push_back([route.as_slice(), &[next]].concat());
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGE: &str = "| `src/` | Job | I/O | Imports |\n|---|---|---|---|\n\
        | `model` | | none | |\n| `store` | | | model |\n| `plan` | | none | model |\n\
        | `ops` | | | all above |\n| `cli` | | | ops |\n";

    fn faults_of(files: &[(&str, &str)]) -> Vec<String> {
        let files: Vec<_> = files.iter().map(|&(file, text)| (file.into(), text.into())).collect();
        let folders = ["lib", "model/mod", "store/mod", "plan/mod", "ops/mod", "cli/mod"];
        let empty = folders.map(|file| (format!("{file}.rs"), String::new()));
        faults(PAGE, &Modules::read(&[&empty[..], &files].concat()).unwrap())
    }

    #[test]
    fn finds_what_a_folder_may_not_use() {
        let text = "use crate::{model::{Name, Text}, store::Root};\nuse std::{fmt, fs};\n\
            // crate::ops\nfn f() { dbg!(crate::cli::main()) }\n\
            #[cfg(test)]\nmod tests { use crate::ops::Fixture; }";
        let barred = ["cli", "store", "std::fs"];
        assert_eq!(
            faults_of(&[("plan/a.rs", text)]),
            barred.map(|used| format!("src/plan/a.rs: plan may not use {used}"))
        );
        assert_eq!(faults_of(&[("ops/a.rs", text)]), ["src/ops/a.rs: ops may not use cli"]);
        assert_eq!(
            faults_of(&[("new/a.rs", "")]),
            ["src/new/a.rs: the code map has no row for new"]
        );
    }

    #[test]
    fn sees_through_re_exports() {
        let files = [
            ("ops/mod.rs", "pub use crate::store::Root as R;"),
            ("cli/a.rs", "use crate::ops::R;"),
        ];
        assert_eq!(faults_of(&files), ["src/cli/a.rs: cli may not use store"]);
    }

    #[test]
    fn finds_cycles_through_a_parent() {
        let mut files = [
            ("ops/mod.rs", "pub use a::A; pub use b::B;"),
            ("ops/a.rs", "use super::B;"),
            ("ops/b.rs", "use super::a; fn f() { a::g() }"),
        ];
        assert_eq!(faults_of(&files), ["these import each other: ops/a.rs -> ops/b.rs"]);
        files[2].1 = "";
        assert_eq!(faults_of(&files), [""; 0]);
    }
}
