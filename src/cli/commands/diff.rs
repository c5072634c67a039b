use std::{fmt::Write, process::ExitCode};

use anyhow::Result;

use super::why::old_and_new;
use crate::{
    cli::{
        Console, forecast, markdown,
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
    let mut section = |title: String, changes: &mut dyn Iterator<Item = &FieldChange>| {
        let _ = writeln!(text, "{title}");
        for FieldChange { field, old, new } in changes {
            let _ = writeln!(text, "  {field}: {}", old_and_new(old.as_deref(), new.as_deref()));
        }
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
    let diff = &comparison.diff;
    let new = comparison.new.as_deref().map_or("the work tree".into(), markdown::code);
    let mut text = format!("## Changes from {} to {new}\n\n", markdown::code(&comparison.old));
    let own = || {
        diff.packages
            .iter()
            .filter_map(|(name, package)| Some((name, package, verb(diff, name, package)?)))
    };
    let rows = own().map(|(name, package, verb)| {
        vec![
            markdown::code(name.as_str()),
            markdown::code(&version(&package.from)),
            markdown::code(&version(&package.to)),
            verb.into(),
        ]
    });
    text += &markdown::table(&["Package", "From", "To", "Change"], rows);

    let of_packages = own().flat_map(|(name, package, _)| {
        package.fields.iter().chain(&package.unhashed).map(move |change| (name.as_str(), change))
    });
    let changes = diff.stack.iter().map(|change| ("stack.toml", change)).chain(of_packages);
    let rows = changes.filter(|(_, change)| change.field != "version").map(|(name, change)| {
        let (old, new) = (change.old.as_deref().unwrap_or(""), change.new.as_deref().unwrap_or(""));
        [name, &change.field, old, new].map(markdown::code).into()
    });
    text += &markdown::folded(
        "Field by field",
        &markdown::table(&["Package", "Field", "Old", "New"], rows),
    );
    let rows =
        rebuilds(diff).map(|(name, why)| vec![markdown::code(name.as_str()), markdown::text(&why)]);
    text += &markdown::folded("What rebuilds", &markdown::table(&["Package", "Why"], rows));
    text + &summary(comparison).replace('\n', "; ")
}
