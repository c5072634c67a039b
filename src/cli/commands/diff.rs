use std::{fmt::Write, process::ExitCode};

use anyhow::Result;

use crate::{
    cli::{
        Console, changes,
        changes::ShownChange,
        forecast, markdown,
        table::{counted, table},
    },
    model::{FieldChange, Name, Version},
    ops::{
        diff,
        diff::{Diff, PackageDiff, RevisionDiff},
    },
    workspace::Context,
};

/// Show what differs between git revisions, and what that rebuilds
#[derive(clap::Args)]
pub struct Args {
    /// The old revision
    #[arg(value_name = "REF")]
    old: String,
    /// The new revision [default: the work tree]
    #[arg(value_name = "REF")]
    new: Option<String>,
    /// Print Markdown, for a pull request or release notes
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

pub fn run(args: Args, context: &Context, console: &Console) -> Result<ExitCode> {
    let comparison = diff::diff(context, &args.old, args.new.as_deref())?;
    console.report(&comparison.warnings);
    console.result(&comparison, || {
        if args.markdown { as_markdown(&comparison) } else { as_text(&comparison) }
    })?;
    Ok(ExitCode::SUCCESS)
}

fn version(version: &Option<Version>) -> String {
    version.as_ref().map_or(String::new(), Version::to_string)
}

/// What happened to the package itself; `None` if nothing did.
fn verb(diff: &Diff, name: &Name, package: &PackageDiff) -> Option<&'static str> {
    let verbs = [(&diff.changed, "changed"), (&diff.added, "added"), (&diff.removed, "removed")];
    let verb = verbs.into_iter().find(|(names, _)| names.contains(name)).map(|(_, verb)| verb);
    verb.or((!package.unhashed.is_empty()).then_some("edited, in no hash"))
}

fn rebuilds(diff: &Diff) -> impl Iterator<Item = (&Name, String)> {
    diff.rebuild.iter().map(|name| {
        let package = &diff.packages[name];
        let why = match (&package.through, &package.cause) {
            (Some(next), Some(cause)) if next != cause => format!("through {next}, from {cause}"),
            (Some(next), _) => format!("through {next}"),
            _ if diff.added.contains(name) => "added".into(),
            _ if diff.changed.contains(name) => "changed".into(),
            _ => "the platform changed".into(),
        };
        (name, why)
    })
}

fn summary(RevisionDiff { diff, estimate, .. }: &RevisionDiff) -> String {
    match (diff.rebuild.len(), estimate) {
        (0, _) if diff.packages.is_empty() && diff.stack.is_empty() => "no differences".into(),
        (0, _) => "nothing rebuilds".into(),
        (count, None) => format!("{} to rebuild", counted(count, "package")),
        (count, Some(estimate)) => {
            format!("{} to rebuild\n{}", counted(count, "package"), forecast::describe(estimate))
        }
    }
}

fn as_text(comparison: &RevisionDiff) -> String {
    let diff = &comparison.diff;
    let mut text = String::new();
    let mut section = |title: String, fields: &mut dyn Iterator<Item = &FieldChange>| {
        let _ = writeln!(text, "{title}");
        text.extend(fields.map(changes::as_text));
        text.push('\n');
    };
    if !diff.stack.is_empty() {
        section("stack.toml: changed".into(), &mut diff.stack.iter());
    }
    for (name, package) in &diff.packages {
        if let Some(verb) = verb(diff, name, package) {
            let title =
                format!("{name} {}: {verb}", version(&package.to.clone().or(package.from.clone())));
            section(title, &mut package.fields.iter().chain(&package.unhashed));
        }
    }
    if !diff.rebuild.is_empty() {
        text += &table(rebuilds(diff).map(|(name, why)| [name.to_string(), why]));
        text.push('\n');
    }
    text + &summary(comparison)
}

fn as_markdown(comparison: &RevisionDiff) -> String {
    let new = comparison.new.as_deref().map_or("the work tree".into(), markdown::code);
    let title = format!("## Changes from {} to {new}\n\n", markdown::code(&comparison.old));
    title
        + &markdown_sections(&comparison.diff, usize::MAX).concat()
        + &summary(comparison).replace('\n', "; ")
}

/// The changed packages, their fields, and what rebuilds, each with at most `limit` entries.
pub(super) fn markdown_sections(diff: &Diff, limit: usize) -> [String; 3] {
    let own = || {
        let packages = diff.packages.iter();
        packages.filter_map(|(name, package)| Some((name, package, verb(diff, name, package)?)))
    };
    let rows = own().map(|(name, package, verb)| {
        let cells = [name.to_string(), version(&package.from), version(&package.to)];
        cells.iter().map(|cell| markdown::code(cell)).chain([verb.into()]).collect()
    });
    let packages = markdown::table(&["Package", "From", "To", "Change"], rows, limit);

    let of_packages = own().flat_map(|(name, package, _)| {
        package.fields.iter().chain(&package.unhashed).map(move |change| (name.as_str(), change))
    });
    let fields = diff.stack.iter().map(|change| ("stack.toml", change)).chain(of_packages);
    let (mut rows, mut blocks) = (Vec::new(), Vec::new());
    for (name, change) in fields.filter(|(_, change)| change.field != "version") {
        let [name, field] = [name, &change.field].map(markdown::code);
        match changes::shown(change) {
            ShownChange::Values(old, new) => {
                let [old, new] = [old, new].map(|value| markdown::code(&value.unwrap_or_default()));
                rows.push(vec![name, field, old, new]);
            }
            ShownChange::Lines(lines) => {
                blocks.push(format!(
                    "{field} of {name}:\n\n{}",
                    markdown::block("diff", &lines.join("\n"))
                ));
            }
        }
    }
    let fields = markdown::table(&["Package", "Field", "Old", "New"], rows.into_iter(), limit)
        + &blocks[..blocks.len().min(limit)].concat()
        + &markdown::and_more(blocks.len().saturating_sub(limit));
    let rows =
        rebuilds(diff).map(|(name, why)| vec![markdown::code(name.as_str()), markdown::text(&why)]);
    let rebuilt = markdown::table(&["Package", "Why"], rows, limit);
    [
        packages,
        markdown::folded("Field by field", &fields),
        markdown::folded("What rebuilds", &rebuilt),
    ]
}
