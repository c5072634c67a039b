use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use serde_json::json;

use crate::{
    cli::{Console, table::counted},
    export,
    export::ModuleDialect,
    workspace::Context,
};

/// Write modulefiles, an SBOM or a CMake toolchain file
#[derive(clap::Args)]
pub struct Args {
    format: ExportFormat,
    /// [default: the stack's default]
    #[arg(value_name = "PKG")]
    packages: Vec<String>,
    /// The modules' directory, or the file [default: modulefiles, or standard output]
    #[arg(long, short, value_name = "PATH")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ExportFormat {
    /// Lua modulefiles, for Lmod
    Lmod,
    /// Tcl modulefiles, for Environment Modules
    Tcl,
    /// A CycloneDX 1.6 bill of materials
    #[value(alias = "cyclonedx")]
    Sbom,
    /// A CMake toolchain file, for projects outside the stack
    Cmake,
}

pub fn run(args: Args, context: &Context, console: &Console) -> Result<ExitCode> {
    let text = match args.format {
        ExportFormat::Lmod => return modules(args, ModuleDialect::Lua, context, console),
        ExportFormat::Tcl => return modules(args, ModuleDialect::Tcl, context, console),
        ExportFormat::Sbom => export::sbom(context, &args.packages)?,
        ExportFormat::Cmake => export::cmake(context, &args.packages)?,
    };
    match (args.output, args.format) {
        (Some(file), _) => {
            export::save(&file, &text)?;
            console.result(&json!({ "files": [file] }), || format!("wrote {}", file.display()))?;
        }
        (None, ExportFormat::Sbom) => console.copy(text.as_bytes())?,
        (None, _) => console.result(&json!({ "text": text }), || text.clone())?,
    }
    Ok(ExitCode::SUCCESS)
}

fn modules(
    args: Args,
    dialect: ModuleDialect,
    context: &Context,
    console: &Console,
) -> Result<ExitCode> {
    let dir = std::path::absolute(args.output.unwrap_or_else(|| "modulefiles".into()))?;
    let written = export::modules(context, &args.packages, dialect, &dir)?;
    let (modules, files): (Vec<_>, Vec<_>) = written.into_iter().unzip();
    let quoted = shlex::try_quote(&dir.to_string_lossy())?.into_owned();
    console.result(&json!({ "modules": modules, "files": files }), || {
        let (count, whole) =
            (counted(files.len(), "modulefile"), modules.last().map_or("", |it| it));
        format!("wrote {count}; load them all with `module use {quoted}; module load {whole}`")
    })?;
    Ok(ExitCode::SUCCESS)
}
