use std::process::ExitCode;

use anyhow::Result;

use crate::{
    cli::Console,
    store::{environment::Environment, merge::FileConflict},
    workspace::{Context, python, views::report_conflicts},
};

/// Print the commands that put packages in a shell's environment
#[derive(clap::Args)]
pub struct Args {
    /// [default: the stack's default]
    #[arg(value_name = "PKG")]
    packages: Vec<String>,
    #[arg(long, value_enum, default_value_t = Shell::Sh)]
    shell: Shell,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Shell {
    #[value(aliases = ["bash", "zsh"])]
    Sh,
    #[value(alias = "tcsh")]
    Csh,
    Fish,
}

#[derive(serde::Serialize)]
struct EnvReport<'a> {
    #[serde(flatten)]
    environment: &'a Environment,
    conflicts: Vec<FileConflict>,
}

pub fn run(args: Args, context: &Context, console: &Console) -> Result<ExitCode> {
    let selection = context.select(&args.packages)?;
    let targets = &selection.plan.targets;
    let mut environment = selection.environment(targets)?;
    let conflicts = match context.shorten_by_view(&mut environment, &selection, targets)? {
        Some(view) if !view.is_partial => view.conflicts,
        view => {
            let of_view = view.into_iter().flat_map(|view| view.conflicts);
            let mut conflicts = selection.hidden_programs(targets)?;
            conflicts.extend(of_view.filter(|conflict| !conflict.path.starts_with("bin/")));
            conflicts
        }
    };
    python::keep_venv_first(&mut environment);
    report_conflicts(&conflicts, &context.events);
    console.result(&EnvReport { environment: &environment, conflicts }, || {
        args.shell.script(&environment)
    })?;
    Ok(ExitCode::SUCCESS)
}

impl Shell {
    fn quote(self, text: &str) -> String {
        let inner = match self {
            Self::Sh => text.replace('\'', r"'\''"),
            Self::Csh => text.replace('\'', r"'\''").replace('!', r"\!").replace('\n', "\\\n"),
            Self::Fish => text.replace('\\', r"\\").replace('\'', r"\'"),
        };
        format!("'{inner}'")
    }

    /// Each command ends in `;`, since `eval` of an unquoted result joins the lines.
    fn script(self, environment: &Environment) -> String {
        let set = environment.set.iter().map(|(name, value)| {
            let value = self.quote(value);
            match self {
                Self::Sh => format!("export {name}={value};\n"),
                Self::Csh => format!("setenv {name} {value};\n"),
                Self::Fish => format!("set -gx {name} {value};\n"),
            }
        });
        // An empty entry would mean the current directory, so an unset variable gets no colon.
        let prepend = environment.prepend.iter().map(|(name, entries)| {
            let value = self.quote(&entries.join(":"));
            match self {
                Self::Sh => format!("export {name}={value}\"${{{name}:+:${name}}}\";\n"),
                Self::Csh => {
                    format!("setenv {name} {value}\"`printenv {name} | /bin/sed 's/^./:&/'`\";\n")
                }
                Self::Fish => format!("set -gx --path {name} {value} ${name};\n"),
            }
        });
        set.chain(prepend).collect()
    }
}
