use std::{collections::BTreeMap, iter::once, process::ExitCode};

use anyhow::Result;

use crate::{
    cli::{
        Console, markdown,
        table::{narrow_table, table},
    },
    model::Version,
    ops::{
        branches,
        branches::{BranchRow, BranchTable, Lack, LackingBranches, PatchPresence},
    },
    workspace::Context,
};

/// Show what this branch lacks, or which branches lack a version, a patch or a commit
#[derive(clap::Args)]
pub struct Args {
    /// Compare these with each other [default: every branch that has the stack]
    #[arg(value_name = "REF")]
    branches: Vec<String>,
    /// List the branches that lack PKG@VERSION, the patch PKG/FILE, or a commit or range
    #[arg(long, value_name = "WHAT", conflicts_with_all = ["package", "all", "table"])]
    lacking: Option<String>,
    /// Compare this package on every branch; may be repeated
    #[arg(long, value_name = "PKG")]
    package: Vec<String>,
    /// Compare every package, also those that are the same everywhere
    #[arg(long)]
    all: bool,
    /// Compare with a column for each branch, however wide that is
    #[arg(long)]
    table: bool,
    /// Print Markdown
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

const LEGEND: &str = "* older than on another branch; - absent, or not needed";
const WIDTH: usize = 100;
/// So that one long name, or a commit id as a version, does not widen 700 rows.
const CELL_WIDTH: usize = 28;

type Rows = Vec<Vec<String>>;

pub fn run(args: Args, context: &Context, console: &Console) -> Result<ExitCode> {
    if let Some(what) = &args.lacking {
        let found = branches::lacking(context, &args.branches, what)?;
        console.report(&found.warnings);
        console.result(&found, || lacking(&found, args.markdown))?;
        return Ok(ExitCode::SUCCESS);
    }
    let found = branches::branches(context, &args.branches, &args.package, args.all)?;
    console.report(&found.warnings);
    let compares = args.table || args.all || !args.branches.is_empty() || !args.package.is_empty();
    console.result(&found, || match &found.current {
        Some(current) if !compares => lacks(&found, current, args.markdown),
        _ => comparison(&found, &args),
    })?;
    Ok(ExitCode::SUCCESS)
}

/// A table, if there are rows below the header, and then a sentence about `subject`.
fn render(
    rows: Rows,
    sentence: impl Fn(&str) -> String,
    subject: &str,
    as_markdown: bool,
) -> String {
    if !as_markdown {
        return if rows.len() > 1 { narrow_table(rows, CELL_WIDTH) + "\n" } else { String::new() }
            + &sentence(subject);
    }
    let mut rows =
        rows.iter().map(|row| Vec::from_iter(row.iter().map(|cell| markdown::code(cell))));
    let header = rows.next().unwrap_or_default();
    let header = Vec::from_iter(header.iter().map(String::as_str));
    markdown::table(&header, rows, usize::MAX) + &sentence(&markdown::code(subject))
}

fn header<const N: usize>(cells: [&str; N]) -> Vec<String> {
    cells.map(String::from).into()
}

fn or_dash(version: &Option<Version>) -> String {
    version.as_ref().map_or("-".into(), Version::to_string)
}

fn count_of_branches(count: usize) -> String {
    format!("{count} branch{}", if count == 1 { "" } else { "es" })
}

fn lacks(found: &BranchTable, current: &str, as_markdown: bool) -> String {
    let row = |Lack { package, version, newest, patch, on }: &Lack| {
        // Of many branches, that with the shortest name is most often the main one.
        let first = on.iter().min_by_key(|name| name.len()).cloned().unwrap_or_default();
        let on = if on.len() > 1 { format!("{first} and {} more", on.len() - 1) } else { first };
        vec![
            package.to_string(),
            or_dash(version),
            patch.clone().unwrap_or_else(|| or_dash(newest)),
            on,
        ]
    };
    let rows = once(header(["package", "here", "lacks", "which is on"]))
        .chain(found.lacks.iter().map(row));
    let patches = found.lacks.iter().filter(|lack| lack.patch.is_some()).count();
    let plural = |count: usize, one: &str, more: &str| {
        format!("{count} {}", if count == 1 { one } else { more })
    };
    let what = match found.lacks.len() {
        0 => "no version or patch".into(),
        all => format!(
            "{} and {}",
            plural(all - patches, "version", "versions"),
            plural(patches, "patch", "patches")
        ),
    };
    let others = count_of_branches(found.branches.len() - 1).replacen(' ', " other ", 1);
    render(
        rows.collect(),
        |current| format!("{current} lacks {what} of {others}"),
        current,
        as_markdown,
    )
}

/// One row for each line that `names` take. Only the first has the labels.
fn listed<'a>(labels: &[&str], names: impl Iterator<Item = &'a String>) -> Rows {
    /// Leaves the rest of the width to the labels.
    const NAMES_WIDTH: usize = WIDTH * 3 / 5;
    let mut lines = Vec::<String>::new();
    for name in names {
        match lines.last_mut().filter(|line| line.len() + 1 + name.len() <= NAMES_WIDTH) {
            Some(line) => *line += &format!(" {name}"),
            None => lines.push(name.clone()),
        }
    }
    let row = |(at, line): (usize, String)| {
        labels
            .iter()
            .map(|label| if at == 0 { label.to_string() } else { String::new() })
            .chain([line])
            .collect()
    };
    lines.into_iter().enumerate().map(row).collect()
}

fn lacking(found: &LackingBranches, as_markdown: bool) -> String {
    let LackingBranches { what, lack, have, not_needed, .. } = found;
    let mut by_version = BTreeMap::<_, Vec<_>>::new();
    lack.iter().for_each(|it| by_version.entry(&it.version).or_default().push(&it.branch));
    let mut rows = vec![header(["version", "branches that lack it"])];
    for (version, names) in by_version.iter().rev() {
        rows.extend(listed(&[&or_dash(version)], names.iter().copied()));
    }
    if by_version.keys().all(|version| version.is_none()) {
        rows.iter_mut().for_each(|row| _ = row.remove(0));
    }
    let all = count_of_branches(lack.len() + have.len() + not_needed.len());
    let not_needed = if not_needed.is_empty() {
        String::new()
    } else {
        format!(", not needed on {}", not_needed.len())
    };
    let sentence = |what: &str| {
        format!(
            "{what}, of {all}: lacking on {}, present on {}{not_needed}",
            lack.len(),
            have.len()
        )
    };
    render(rows, sentence, what, as_markdown)
}

fn comparison(found: &BranchTable, args: &Args) -> String {
    if found.packages.is_empty() {
        return format!(
            "no version or patch differs between {}",
            count_of_branches(found.branches.len())
        );
    }
    let titles = once("package".to_owned()).chain(found.branches.iter().cloned()).collect();
    let mut rows: Rows = once(titles).chain(found.packages.iter().flat_map(columns)).collect();
    if !args.table && table(&rows).lines().any(|line| line.chars().count() > WIDTH) {
        let packages = found.packages.iter().flat_map(|package| grouped(package, &found.branches));
        rows = once(header(["package", "state", "branches"])).chain(packages).collect();
    }
    match args.markdown {
        true => render(rows, |_| markdown::text(LEGEND), "", true),
        false => format!("{}\n{LEGEND}", table(rows)),
    }
}

fn version_cell(package: &BranchRow, version: Option<&Version>) -> String {
    match version {
        None => "-".into(),
        Some(own) if version == package.newest.as_ref() => own.to_string(),
        Some(own) => format!("{own} *"),
    }
}

fn patch_cell(state: PatchPresence) -> &'static str {
    match state {
        PatchPresence::Has => "has",
        PatchPresence::Differs => "differs",
        PatchPresence::Lacks => "LACKS",
        PatchPresence::NotNeeded => "-",
    }
}

/// With a column for each branch.
fn columns(package: &BranchRow) -> Rows {
    let versions = package.versions.iter().map(|version| version_cell(package, version.as_ref()));
    let patches = package.patches.iter().map(|patch| {
        once(format!("  {}", patch.name))
            .chain(patch.states.iter().map(|&it| patch_cell(it).into()))
            .collect()
    });
    once(once(package.name.to_string()).chain(versions).collect()).chain(patches).collect()
}

/// With a row for each version and each state of a patch, and in it the branches.
fn grouped(package: &BranchRow, branches: &[String]) -> Rows {
    let mut rows = Rows::new();
    let mut add = |name: &mut String, state: &str, has: &dyn Fn(usize) -> bool| {
        let names = (0..branches.len()).filter(|&at| has(at)).map(|at| &branches[at]);
        let listed = listed(&[name, state], names);
        if !listed.is_empty() {
            name.clear();
        }
        rows.extend(listed);
    };
    let mut name = package.name.to_string();
    for version in package.order.iter().rev().map(Some).chain([None]) {
        add(&mut name, &version_cell(package, version), &|at| {
            package.versions[at].as_ref() == version
        });
    }
    for patch in &package.patches {
        let mut name = format!("  {}", patch.name);
        for state in [PatchPresence::Has, PatchPresence::Differs, PatchPresence::Lacks] {
            add(&mut name, patch_cell(state), &|at| patch.states[at] == state);
        }
    }
    rows
}
