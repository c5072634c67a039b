use std::{collections::BTreeSet, process::ExitCode};

use anyhow::Result;

use crate::{
    cli::{Console, table::table},
    model::{Download, Mark, Name, Source, SourceOrigin},
    ops::show::{self, RootStatus, ShownPackage, ShownState},
    workspace::Context,
};

/// Show a package's version, options, state, dependencies, dependents and sources
#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "PKG")]
    package: String,
}

pub fn run(args: Args, context: &Context, console: &Console) -> Result<ExitCode> {
    let shown = show::show(context, &args.package)?;
    console.result(&shown, || text(&shown))?;
    Ok(ExitCode::SUCCESS)
}

fn text(shown: &ShownPackage) -> String {
    let ShownPackage { name, version, in_root, .. } = shown;
    let packages = |names: &BTreeSet<Name>| {
        let with_version = |name: &Name| match shown.versions.get(name) {
            Some(version) => format!("{name} {version}"),
            None => name.to_string(),
        };
        lines_of(names.iter().map(with_version))
    };
    let restriction = (!shown.redistributable).then(|| "not redistributable".to_owned());
    let path = |path: &Option<std::path::PathBuf>| {
        Vec::from_iter(path.as_ref().map(|path| path.display().to_string()))
    };
    let fields = [
        ("spec", path(&shown.spec)),
        ("licence", lines_of(shown.license.clone().into_iter().chain(restriction))),
        ("system", Vec::from_iter(shown.system.map(|system| system.to_string()))),
        (
            "options",
            shown.options.iter().map(|(name, value)| format!("{name} = {value}")).collect(),
        ),
        ("state", vec![state(in_root)]),
        ("prefix", path(&in_root.prefix)),
        ("work tree", path(&in_root.work_tree)),
        ("dependencies", packages(&shown.dependencies)),
        ("  to build", packages(&shown.build_dependencies)),
        ("dependents", packages(&(&shown.dependents - &shown.build_dependents))),
        ("  to build", packages(&shown.build_dependents)),
        ("sources", shown.sources.iter().flat_map(routes).collect()),
        ("patches", shown.patches.clone()),
    ];
    let mut rows = Vec::new();
    for (label, mut lines) in fields {
        if lines.is_empty() && label.starts_with("depend") {
            lines.push("none".into());
        }
        let labels = [label].into_iter().chain(std::iter::repeat(""));
        rows.extend(labels.zip(lines).map(|(label, line)| [format!("  {label}"), line]));
    }
    let description = shown.description.as_ref().map_or(String::new(), |it| format!(": {it}"));
    format!("{name} {version}{description}\n{}", table(rows))
}

/// `items` with commas between them, in lines that fit a terminal.
fn lines_of(items: impl Iterator<Item = String>) -> Vec<String> {
    const WIDTH: usize = 80;
    let mut lines = Vec::<String>::new();
    for item in items {
        match lines.last_mut() {
            Some(line) if line.len() + item.len() < WIDTH => *line += &format!(", {item}"),
            last => {
                last.into_iter().for_each(|line| line.push(','));
                lines.push(item);
            }
        }
    }
    lines
}

fn state(status: &RootStatus) -> String {
    let marks: Vec<_> = status.marks.iter().map(Mark::to_string).collect();
    match status.state {
        ShownState::Installed if marks.is_empty() => "installed".into(),
        ShownState::Installed => format!("installed, marked {}", marks.join(" and ")),
        ShownState::Build => "not built".into(),
        ShownState::Refused => "cannot be built, for the errors above".into(),
    }
}

fn routes(source: &Source) -> Vec<String> {
    let mut routes: Vec<_> = match &source.origin {
        SourceOrigin::Download(Download { urls, conda, pypi, debian, .. }) => {
            let files = [("conda", conda), ("pypi", pypi), ("debian", debian)].into_iter();
            let files = files.filter_map(|(key, file)| Some(format!("{key}:{}", file.as_ref()?)));
            urls.iter().map(ToString::to_string).chain(files).collect()
        }
        SourceOrigin::Git { urls, commit, .. } => {
            urls.iter().map(|url| format!("{url} at {commit}")).collect()
        }
        SourceOrigin::Local { path, .. } => vec![path.display().to_string()],
    };
    routes.iter_mut().skip(1).for_each(|route| route.insert_str(0, "  or "));
    routes
}
