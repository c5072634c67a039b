//! `new`: writes a spec from a source's address.

mod address;
mod autotools;
mod choice;
mod cmake;
mod cmake_syntax;
mod files;
mod make;
mod meson;
mod project;
mod python;
mod settings;

use std::{collections::BTreeSet, fmt::Write, path::PathBuf};

use anyhow::{Result, bail};
use serde::Serialize;
use toml_edit::Value;

use super::{
    bump::messages,
    upstream::spelling::{replace_whole, usual_tags},
};
use crate::{
    model::{
        Diagnostic, Name, Refused, Source, SourceFormat, SourceOrigin, System, Version, WheelName,
    },
    plan,
    source::Fetcher,
    spec::{STACK_FILE, template::literal},
    sys::files::write_whole,
    workspace::{Context, draft},
};
use address::NewSource;
use project::Project;

pub struct NewOptions<'a> {
    pub name: &'a Name,
    pub address: &'a str,
    pub version: Option<&'a Version>,
}

#[derive(Serialize)]
pub struct WrittenSpec {
    pub name: Name,
    pub version: Version,
    pub path: PathBuf,
    pub system: System,
    pub dependencies: BTreeSet<Name>,
    /// What was guessed at, and what `check` finds in the new spec.
    #[serde(serialize_with = "messages")]
    pub warnings: Vec<Diagnostic>,
}

/// A pinned source, and the keys of its `[[source]]`.
struct PinnedSource {
    version: Version,
    origin: SourceOrigin,
    keys: Vec<(&'static str, Value)>,
}

pub fn new(context: &Context, options: &NewOptions<'_>) -> Result<WrittenSpec> {
    let (stack, fetcher) = (&context.stack()?, &context.fetcher());
    let name = options.name;
    let path = stack.settings.layers[0].spec_path(name.as_str());
    if path.ends_with(STACK_FILE) {
        bail!(
            Diagnostic::error("`stack` cannot name a package").help("choose another name").refuse()
        );
    }
    let taken = || {
        let problem = Diagnostic::error(format!("{} already exists", path.display()));
        problem.help(format!("`gpudist bump {name} VERSION` changes its version")).refuse()
    };
    if path.symlink_metadata().is_ok() {
        bail!(taken());
    }
    let mut found = match NewSource::parse(options.address)? {
        NewSource::File { key: "debian", address } if !address.contains('_') => {
            pin_file("debian", &fetcher.debian_source(&address)?, options, fetcher)?
        }
        NewSource::File { key, address } => pin_file(key, &address, options, fetcher)?,
        NewSource::Git(url) => pin_tag(url, options, fetcher)?,
    };

    let src = tempfile::tempdir()?;
    fetcher.stage_source(&Source::whole(found.origin.clone()), src.path(), "")?;
    let mut project = match &found.origin {
        SourceOrigin::Download(file) if file.format() == Some(SourceFormat::Wheel) => {
            Project { system: System::Wheel, ..Project::unbuilt() }
        }
        SourceOrigin::Download(file)
            if matches!(file.format(), Some(SourceFormat::Conda | SourceFormat::Deb)) =>
        {
            found
                .keys
                .extend((file.format() == Some(SourceFormat::Deb)).then(|| ("from", "usr".into())));
            Project::unbuilt()
        }
        _ => Project::inspect(src.path(), name, stack),
    };
    if project.system.is_python() {
        python::add_needs(&mut project, src.path(), name, stack, context);
    }

    let text = render(&found, &project)?;
    let targets = &[name.to_string()];
    let resolution = plan::resolve_stack(
        &draft::load(stack, &path, &text)?,
        &context.request(targets, false),
        &[],
    );
    if path.symlink_metadata().is_ok() {
        bail!(taken());
    }
    write_whole(&path, text.as_bytes())?;
    let doubts = project.settings.doubts.into_iter().map(Diagnostic::warning);
    Ok(WrittenSpec {
        name: name.clone(),
        version: found.version,
        path,
        system: project.system,
        dependencies: project.dependencies,
        warnings: doubts.chain(resolution.findings.into_diagnostics()).collect(),
    })
}

fn no_version(cause: String) -> Refused {
    Diagnostic::error(cause).help("give it with --version").refuse()
}

fn pin_file(
    key: &'static str,
    address: &str,
    options: &NewOptions<'_>,
    fetcher: &Fetcher,
) -> Result<PinnedSource> {
    let of_wheel = || WheelName::parse(address.rsplit('/').next()?)?.version.parse().ok();
    let version =
        options.version.cloned().or_else(of_wheel).or_else(|| address::guess_version(address));
    let version = version.ok_or_else(|| no_version(format!("{address} shows no version")))?;
    let mut download = address::download(key, address);
    download.sha256 = fetcher.pin(&download)?;
    let template = replace_whole(&literal(address), version.as_str(), "{{version}}");
    let series = version.major_minor();
    let template = match series.contains('.') {
        true => replace_whole(&template, &series, "{{version.major-minor}}"),
        false => template,
    };
    let keys = vec![(key, template.into()), ("sha256", download.sha256.to_string().into())];
    Ok(PinnedSource { version, origin: SourceOrigin::Download(download), keys })
}

/// The tag of the version asked for, or else of the newest release.
fn pin_tag(url: String, options: &NewOptions<'_>, fetcher: &Fetcher) -> Result<PinnedSource> {
    let urls = vec![url.as_str().into()];
    let tags = fetcher.tags(&urls)?;
    let commit_of = |version: &Version| {
        usual_tags(options.name.as_str(), version).iter().find_map(|tag| tags.get(tag)).cloned()
    };
    let versions = tags.keys().filter_map(|tag| address::guess_version(tag));
    let releases =
        versions.filter(|it| !it.as_str().contains(char::is_alphabetic) && commit_of(it).is_some());
    let newest = || releases.max_by_key(|version| version.numbers().collect::<Vec<_>>());
    let version = options.version.cloned().or_else(newest);
    let version =
        version.ok_or_else(|| no_version("no tag of the repository shows a version".into()))?;
    let commit = commit_of(&version).ok_or_else(|| {
        Diagnostic::error(format!("the repository has no tag for {version}"))
            .note("tried", usual_tags(options.name.as_str(), &version).join(", "))
            .help("check the version, or write the spec with `git` and `commit` yourself")
    })?;
    let keys = vec![
        ("git", literal(&url).into()),
        ("commit", commit.as_str().into()),
        ("submodules", true.into()),
    ];
    Ok(PinnedSource { version, origin: SourceOrigin::Git { urls, commit, submodules: true }, keys })
}

fn render(found: &PinnedSource, project: &Project) -> Result<String, std::fmt::Error> {
    let mut text = format!("[package]\nversion = \"{}\"\n", found.version);
    for (table, names) in [
        ("dependencies", &project.dependencies),
        ("build-dependencies", &project.build_dependencies),
    ] {
        if !names.is_empty() {
            writeln!(text, "\n[{table}]")?;
        }
        for name in names {
            writeln!(text, "{} = \"*\"", toml_edit::Key::new(name.as_str()))?;
        }
    }
    writeln!(text, "\n[[source]]")?;
    for (key, value) in &found.keys {
        writeln!(text, "{key} = {value}")?;
    }
    writeln!(text, "\n[build]\nsystem = \"{}\"", project.system)?;
    if !project.subdir.is_empty() {
        writeln!(text, "subdir = {}", Value::from(literal(&project.subdir)))?;
    }
    let settings = &project.settings;
    if !settings.args.is_empty() {
        writeln!(text, "args = {}", Value::from_iter(&settings.args))?;
    }
    if project.system == System::Script {
        let fail = "echo 'error: write the commands that build this package into its spec'; exit 1";
        writeln!(text, "script = '''\n{fail}\n'''")?;
    }
    if !settings.defines.is_empty() {
        writeln!(text, "\n[build.defines]")?;
    }
    for (name, value) in &settings.defines {
        writeln!(text, "{} = {value}", toml_edit::Key::new(name))?;
    }
    if !settings.overridden.is_empty() {
        writeln!(text, "\n# The project may set these itself.\n[build.expect]")?;
    }
    for name in &settings.overridden {
        writeln!(text, "{} = \"*\"", toml_edit::Key::new(name))?;
    }
    Ok(text)
}
