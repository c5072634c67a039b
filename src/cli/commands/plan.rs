use std::{collections::BTreeMap, process::ExitCode};

use anyhow::Result;
use serde::Serialize;

use crate::{
    build::needs::PackageState,
    cli::{
        Console, forecast,
        table::{first_few, table},
    },
    model::{ByteSize, Platform},
    ops::{
        plan,
        plan::{PlanReport, PlannedPackage},
    },
    schedule::forecast::Forecast,
    workspace::{Context, previous::PackageChange},
};

/// Show the build order, the hashes, what would be built, and with what parallelism
#[derive(clap::Args)]
pub struct Args {
    /// [default: the stack's default]
    #[arg(value_name = "PKG")]
    packages: Vec<String>,
    #[command(flatten)]
    caches: super::build::CacheArgs,
}

#[derive(Serialize)]
struct PlanJson<'a> {
    platform: &'a Platform,
    packages: &'a [PlannedPackage],
    parallelism: Parallelism,
    estimate: &'a Option<Forecast>,
}

#[derive(Serialize)]
struct Parallelism {
    jobs: usize,
    memory: ByteSize,
    reason: String,
}

pub fn run(args: Args, context: &Context, console: &Console) -> Result<ExitCode> {
    let binaries = args.caches.open(context)?;
    let report = plan::plan(context, context.select(&args.packages)?, binaries.as_deref())?;
    let PlanReport { selection, packages, budget, forecast } = &report;
    console.report(&selection.plan.warnings);
    let parallelism =
        Parallelism { jobs: budget.cores, memory: budget.memory, reason: budget.explain() };
    console.result(
        &PlanJson { platform: &selection.plan.platform, packages, parallelism, estimate: forecast },
        || text(&report),
    )?;
    // Freeing a large plan takes a tenth of the command's time.
    std::mem::forget(report);
    Ok(ExitCode::SUCCESS)
}

fn text(report: &PlanReport) -> String {
    let PlanReport { selection, packages, budget, forecast } = report;
    let rows = packages.iter().map(|package| {
        let state = match package.state {
            PackageState::Installed => "installed",
            PackageState::Build => "build",
            PackageState::Download => "download",
        };
        let changed = package.changed.join(", ");
        let change = match package.change {
            None | Some(PackageChange::New) => String::new(),
            Some(PackageChange::Direct) => format!("direct: {changed}"),
            Some(PackageChange::Host) => format!("the host's {changed}"),
            Some(PackageChange::Inherited) => format!("inherited from {changed}"),
            Some(PackageChange::Dev) => "from its work tree".into(),
            Some(PackageChange::Marked) => format!("marked {changed}"),
        };
        [
            package.name.to_string(),
            package.version.to_string(),
            package.hash.short(),
            state.into(),
            change,
        ]
    });
    let count = |state| packages.iter().filter(|package| package.state == state).count();
    let downloads = match count(PackageState::Download) {
        0 => String::new(),
        count => format!(", {count} to download"),
    };
    format!(
        "{}\n{} to build{downloads}, {} installed, for {} in {}\n{}{}\n{}",
        table(rows),
        count(PackageState::Build),
        count(PackageState::Installed),
        selection.plan.platform,
        selection.root.dir().display(),
        open_builds(packages),
        budget.explain(),
        forecast.as_ref().map(forecast::describe).unwrap_or_default(),
    )
}

/// A line for each reason.
fn open_builds(packages: &[PlannedPackage]) -> String {
    const MOST_NAMED: usize = 8;
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    for package in packages {
        if let Some(reason) = &package.open {
            by_reason.entry(reason).or_default().push(package.name.as_str());
        }
    }
    let line = |(reason, names): (&String, Vec<&str>)| {
        let names = first_few(&names, MOST_NAMED);
        format!("open to the host's files, as {reason}: {names}\n")
    };
    by_reason.into_iter().map(line).collect()
}
