//! The times of patched files. They are later than the rest, so that make remakes what a source
//! ships ready-made from them, such as a parser from its grammar.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

/// For each file that patches wrote, its seconds after the time of all other files. `written` has
/// each patch's files, in order.
pub fn delays(written: &[Vec<PathBuf>]) -> BTreeMap<&Path, u64> {
    let numbered = written.iter().zip(1..);
    let all: BTreeMap<_, _> = numbered
        .flat_map(|(paths, number)| paths.iter().map(move |path| (path.as_path(), number)))
        .collect();
    // With its output patched as well, nothing is to be remade. But automake's rules would run for
    // the sake of files in between, such as aclocal.m4.
    let is_settled = |input: &Path, number: u64| {
        let is_patched = |output: PathBuf| all.get(&*output).is_some_and(|&it| it >= number);
        match (
            input.file_stem().and_then(|it| it.to_str()),
            input.extension().and_then(|it| it.to_str()),
        ) {
            (_, Some("am")) => is_patched(input.with_extension("in")),
            (_, Some("m4")) | (Some("configure"), Some("ac" | "in")) => {
                input.ancestors().skip(1).any(|dir| is_patched(dir.join("configure")))
            }
            _ => false,
        }
    };
    all.iter().map(|(&path, &number)| (path, number)).filter(|it| !is_settled(it.0, it.1)).collect()
}
