use std::{fmt::Write, process::ExitCode};

use anyhow::Result;

use crate::{
    cli::{
        Console,
        table::{first_few, table},
    },
    ops::outdated::{self, PackageUpdate, Refusal, UpdateState},
    workspace::Context,
};

/// List newer versions, with what each would rebuild and which rule would refuse it
#[derive(clap::Args)]
pub struct Args {
    /// [default: every spec]
    #[arg(value_name = "PKG")]
    packages: Vec<String>,
}

pub fn run(args: Args, context: &Context, console: &Console) -> Result<ExitCode> {
    let report = outdated::outdated(context, &args.packages)?;
    console.report(&report.failures);
    console.result(&report, || text(&report.packages))?;
    let has_failed = report.packages.iter().any(|it| it.state == UpdateState::Failed);
    Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn text(packages: &[PackageUpdate]) -> String {
    let in_state = |state| packages.iter().filter(move |package| package.state == state);
    let shown = [UpdateState::Outdated, UpdateState::Failed, UpdateState::Unknown].map(in_state);
    let shown: Vec<_> = shown.into_iter().flatten().collect();
    let mut text = String::new();
    for (package, line) in shown.iter().zip(table(shown.iter().map(|it| row(it))).lines()) {
        let _ = writeln!(text, "{line}");
        for Refusal { rule, message, place } in &package.refused_by {
            let place = place.as_ref().map_or(String::new(), |place| format!(" ({place})"));
            let _ = writeln!(text, "    refused by {rule}: {message}{place}");
        }
        if let Some(allowed) = package.allowed.as_ref().filter(|_| !package.refused_by.is_empty()) {
            let _ = writeln!(text, "    the newest that no rule refuses is {allowed}");
        }
    }
    let counts = [
        (UpdateState::Outdated, "outdated"),
        (UpdateState::Current, "up to date"),
        (UpdateState::Failed, "could not be looked up"),
        (UpdateState::Unknown, "unknown"),
    ];
    let counts = counts.map(|(state, words)| (in_state(state).count(), words));
    let counts = counts.iter().filter(|(count, _)| *count > 0);
    let counts: Vec<_> = counts.map(|(count, words)| format!("{count} {words}")).collect();
    format!("{text}{}{}", if text.is_empty() { "" } else { "\n" }, counts.join(", "))
}

fn row(package: &PackageUpdate) -> [String; 4] {
    const MOST_NAMED: usize = 4;
    let unreachable: Vec<_> = package.unreachable.iter().map(ToString::to_string).collect();
    let (latest, remark) = match package.latest.as_ref().zip(package.upstream) {
        Some((latest, upstream)) => {
            let others = package.rebuild.iter().filter(|name| **name != package.name);
            let names: Vec<_> =
                [&package.name].into_iter().chain(others).map(|it| it.as_str()).collect();
            (
                format!("-> {latest}"),
                format!("in {upstream}; rebuilds {}", first_few(&names, MOST_NAMED)),
            )
        }
        None => {
            let failure = || format!("could not ask {}", unreachable.join(" or "));
            ("?".into(), package.reason.clone().unwrap_or_else(failure))
        }
    };
    [package.name.to_string(), package.version.to_string(), latest, remark]
}
