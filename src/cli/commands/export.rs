use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use serde_json::json;

use crate::{
    cli::{Console, table::counted},
    export,
    export::{ModuleDialect, image::ImageRequest},
    model::{ByteSize, Diagnostic},
    workspace::Context,
};

/// Write modulefiles, an SBOM, a CMake toolchain file or a container image
#[derive(clap::Args)]
pub struct Args {
    format: ExportFormat,
    /// [default: the stack's default]
    #[arg(value_name = "PKG")]
    packages: Vec<String>,
    /// The directory of modules or of an image, or the file [default: modulefiles, or standard output]
    #[arg(long, short, value_name = "PATH")]
    output: Option<PathBuf>,
    /// The image's name in its directory [default: latest]
    #[arg(long, value_parser = tag)]
    tag: Option<String>,
    /// Put in an image what would be refused
    #[arg(long, value_name = "WHAT")]
    allow: Option<ImageAllowance>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ImageAllowance {
    /// Packages such as CUDA, whose licences limit who may be given them
    NonRedistributable,
}

/// What both a layout and a registry take as a tag.
fn tag(text: &str) -> Result<String, &'static str> {
    let is_word = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric());
    match text.len() <= 128 && text.split(['.', '-', '_']).all(is_word) {
        true => Ok(text.into()),
        false => Err("write at most 128 letters and digits, with single . - or _ between them"),
    }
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
    /// A container image, as an OCI image layout
    Oci,
}

pub fn run(args: Args, context: &Context, console: &Console) -> Result<ExitCode> {
    let text = match args.format {
        ExportFormat::Oci => return image(args, context, console),
        _ if args.tag.is_some() || args.allow.is_some() => {
            let problem = Diagnostic::error("--tag and --allow are only for `export oci`");
            return Err(problem.help("leave them out").refuse().into());
        }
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

fn image(args: Args, context: &Context, console: &Console) -> Result<ExitCode> {
    let Some(output) = &args.output else {
        let problem = Diagnostic::error("an image needs a directory");
        return Err(problem.help("give --output DIR").refuse().into());
    };
    let (targets, tag) = (&args.packages, args.tag.as_deref().unwrap_or("latest"));
    let allows_non_redistributable = args.allow.is_some();
    let request = ImageRequest { targets, output, tag, allows_non_redistributable };
    let image = export::image::write(context, &request)?;
    console.result(&image, || {
        let size = ByteSize(image.layers.iter().map(|layer| layer.size.0).sum());
        let (layers, digest) = (counted(image.layers.len(), "layer"), &image.digest);
        format!("wrote oci:{}:{tag}, {size} in {layers}\n{digest}", output.display())
    })?;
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
