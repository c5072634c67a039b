use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use crate::{
    cli::{Console, diagnostics, table::counted},
    ops::check,
    workspace::Context,
};

/// Validate specs and their compatibility, and report all problems at once
#[derive(clap::Args)]
pub struct Args {
    /// [default: every spec]
    #[arg(value_name = "PKG")]
    packages: Vec<String>,
}

pub fn run(args: Args, context: &Context, console: &Console) -> Result<ExitCode> {
    let check::Checked { plan, unread } = check::check(context, &args.packages)?;
    console.report(&plan.warnings);
    if !unread.is_empty() {
        let count = counted(unread.len(), "Python package");
        context
            .events
            .note(format!("the requirements of {count} are checked once fetched or built"));
    }
    let names: Vec<_> = plan.packages().iter().map(|package| &package.recipe.name).collect();
    console.result(
        &json!({ "checked": names, "diagnostics": diagnostics::to_json(&plan.warnings) }),
        || {
            let warned = match plan.warnings.len() {
                0 => String::new(),
                count => format!(", with {}", counted(count, "warning")),
            };
            format!("ok: {}{warned}", counted(names.len(), "spec"))
        },
    )?;
    Ok(ExitCode::SUCCESS)
}
