use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

use crate::{
    build::needs::State,
    cli::{Console, forecast, table::table},
    model::{ByteSize, Platform},
    ops::{
        plan,
        plan::{Outlook, PlannedPackage},
    },
    schedule::forecast::Forecast,
    workspace::{Context, previous::Change},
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
struct Json<'a> {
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
    let supply = args.caches.open(context)?;
    let outlook = plan::plan(context, context.select(&args.packages)?, supply.as_deref())?;
    let Outlook { selection, packages, budget, forecast } = &outlook;
    console.report(&selection.plan.warnings);
    let parallelism =
        Parallelism { jobs: budget.cores, memory: budget.memory, reason: budget.explain() };
    console.result(
        &Json { platform: &selection.plan.platform, packages, parallelism, estimate: forecast },
        || text(&outlook),
    )?;
    // Freeing a large plan takes a tenth of the command's time.
    std::mem::forget(outlook);
    Ok(ExitCode::SUCCESS)
}

fn text(outlook: &Outlook) -> String {
    let Outlook { selection, packages, budget, forecast } = outlook;
    let rows = packages.iter().map(|package| {
        let state = match package.state {
            State::Installed => "installed",
            State::Build => "build",
            State::Download => "download",
        };
        let changed = package.changed.join(", ");
        let change = match package.change {
            None | Some(Change::New) => String::new(),
            Some(Change::Direct) => format!("direct: {changed}"),
            Some(Change::Inherited) => format!("inherited from {changed}"),
            Some(Change::Dev) => "from its work tree".into(),
            Some(Change::Marked) => format!("marked {changed}"),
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
    let downloads = match count(State::Download) {
        0 => String::new(),
        count => format!(", {count} to download"),
    };
    format!(
        "{}\n{} to build{downloads}, {} installed, for {} in {}\n{}\n{}",
        table(rows),
        count(State::Build),
        count(State::Installed),
        selection.plan.platform,
        selection.root.dir().display(),
        budget.explain(),
        forecast.as_ref().map(forecast::describe).unwrap_or_default(),
    )
}
