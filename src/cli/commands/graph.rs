use std::{fmt::Write, process::ExitCode};

use anyhow::Result;
use serde_json::{Value, json};

use crate::{cli::Console, workspace::Context};

/// Print the dependency graph for Graphviz; dashed edges are needed only to build
#[derive(clap::Args)]
pub struct Args {
    /// [default: the stack's default]
    #[arg(value_name = "PKG")]
    packages: Vec<String>,
}

pub fn run(args: Args, context: &Context, console: &Console) -> Result<ExitCode> {
    let plan = context.select(&args.packages)?.plan;
    let recipes = || plan.packages().iter().map(|package| &package.recipe);
    let nodes = recipes().map(|recipe| {
        json!({
            "name": recipe.name,
            "version": recipe.version,
            "dependencies": recipe.dependencies,
            "build-dependencies": recipe.build_dependencies,
        })
    });
    console.result(&json!({ "packages": nodes.collect::<Value>() }), || {
        let mut dot = String::from("digraph stack {\n");
        for recipe in recipes() {
            let name = &recipe.name;
            let _ = writeln!(dot, "  \"{name}\" [label=\"{name}\\n{}\"];", recipe.version);
            for (needs, style) in
                [(&recipe.dependencies, ""), (&recipe.build_dependencies, " [style=dashed]")]
            {
                needs
                    .iter()
                    .for_each(|needed| _ = writeln!(dot, "  \"{name}\" -> \"{needed}\"{style};"));
            }
        }
        dot + "}"
    })?;
    Ok(ExitCode::SUCCESS)
}
