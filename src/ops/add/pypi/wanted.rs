//! What is asked of PyPI: on the command line, or in a requirements file, a pyproject.toml or a pylock.toml.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::Deserialize;
use toml::Spanned;

use super::lock::{self, Lock};
use crate::{
    model::{
        Diagnostic, Place, Refused, SourceFile,
        python::{Requirement, Specifiers},
    },
    spec,
    sys::http,
};

const MAX_FILE_LEN: u64 = 16 << 20;
/// How deep files may include one another.
const MAX_DEPTH: usize = 32;
/// The tables under `[tool]` by which a project takes packages from elsewhere.
const OWN_SOURCES: [(&str, &str); 6] = [
    ("uv", "sources"),
    ("uv", "index"),
    ("uv", "index-url"),
    ("uv", "extra-index-url"),
    ("poetry", "source"),
    ("pdm", "source"),
];
/// Stands for the name of a path or an address, until uv has read it.
pub const UNNAMED: &str = "0-unnamed";

#[derive(Default)]
pub struct Wanted {
    pub requirements: Vec<WantedPackage>,
    /// Bounds on packages, which ask for none.
    pub constraints: Vec<WantedPackage>,
    /// Lines for uv, such as `--index-url ADDRESS`.
    pub options: Vec<String>,
    /// Whether those name a place to look in.
    pub names_an_index: bool,
    pub allows_pre_releases: bool,
    /// What each project requires of Python.
    pub pythons: Vec<(Specifiers, Place)>,
    /// Whether a package may move out of the ranges of the held packages that need it.
    pub ignores_dependents: bool,
    /// For a name, the only checksums that its file may have.
    pub checksums: BTreeMap<String, BTreeSet<String>>,
}

#[derive(Clone)]
pub struct WantedPackage {
    pub requirement: Requirement,
    /// `None` for the command line.
    pub place: Option<Place>,
}

impl WantedPackage {
    pub fn error(&self, message: String) -> Diagnostic {
        self.place.iter().cloned().fold(Diagnostic::error(message), Diagnostic::at)
    }
}

/// Where a line is read from.
#[derive(Clone, Copy)]
struct Inclusion<'a> {
    path: &'a Path,
    depth: usize,
    is_constraints: bool,
}

impl Wanted {
    pub fn read<'a>(
        packages: impl IntoIterator<Item = &'a str>,
        files: &[PathBuf],
    ) -> Result<Self, Refused> {
        let mut wanted = Self::default();
        for text in packages {
            let requirement = requirement(text).map_err(|why| {
                let problem = Diagnostic::error(format!("{text:?} is not a requirement: {why}"));
                problem.help("write one as pip takes it, such as pypi:pytest==8.3.3").refuse()
            })?;
            wanted.requirements.push(WantedPackage { requirement, place: None });
        }
        for path in files {
            let file = read_text(path).map_err(Diagnostic::refuse)?;
            let from = Inclusion { path, depth: 0, is_constraints: false };
            match path.extension().and_then(|end| end.to_str()) {
                Some("toml") => wanted.read_toml(&file, path),
                Some("yml" | "yaml") => {
                    let problem = Diagnostic::error(format!("{} is no file of pip's", file.path));
                    Err(problem.help("name a conda environment's packages, each as conda:NAME"))
                }
                _ => wanted.read_lines(&file, from),
            }
            .map_err(Diagnostic::refuse)?;
        }
        Ok(wanted)
    }

    fn read_lines(
        &mut self,
        file: &Arc<SourceFile>,
        from: Inclusion<'_>,
    ) -> Result<(), Diagnostic> {
        for (span, line) in logical_lines(&file.text) {
            let place = Place::new(file, span);
            let at_line = |problem: Diagnostic| match problem.labels.is_empty() {
                true => problem.at(place.clone()),
                false => problem,
            };
            let line = expand_variables(&line).map_err(at_line)?;
            match line.starts_with('-') {
                true => self.read_option(&line, &place, from),
                false => self.read_requirement(&line, &place, from),
            }
            .map_err(at_line)?;
        }
        Ok(())
    }

    fn read_requirement(
        &mut self,
        line: &str,
        place: &Place,
        from: Inclusion<'_>,
    ) -> Result<(), Diagnostic> {
        let (text, options) = line.split_at(line.find(" --").unwrap_or(line.len()));
        let requirement = requirement(text).map_err(not_a_requirement)?;
        let mut words = options.split([' ', '=']).filter(|word| !word.is_empty());
        while let Some(option) = words.next() {
            let Some(hash) = words.next().filter(|_| option == "--hash") else {
                let problem = Diagnostic::error(format!("`add` does not take `{option}` here"));
                return Err(
                    problem.help("remove it, and give build options in the spec's `build.args`")
                );
            };
            // The files of other algorithms cannot be told, so they match none.
            let hash = hash.strip_prefix("sha256:").unwrap_or(hash).to_ascii_lowercase();
            self.checksums.entry(requirement.name.clone()).or_default().insert(hash);
        }
        let list = if from.is_constraints { &mut self.constraints } else { &mut self.requirements };
        list.push(WantedPackage { requirement, place: Some(place.clone()) });
        Ok(())
    }

    fn read_option(
        &mut self,
        line: &str,
        place: &Place,
        from: Inclusion<'_>,
    ) -> Result<(), Diagnostic> {
        let end = if line.starts_with("--") { line.find([' ', '=']) } else { Some(2) };
        let (option, value) = end.and_then(|end| line.split_at_checked(end)).unwrap_or((line, ""));
        let value = value.trim_start_matches([' ', '=']).trim_matches(['"', '\'']);
        let beside = from.path.with_file_name("").join(value);
        match option {
            "-r" | "--requirement" | "-c" | "--constraint" => {
                if from.depth == MAX_DEPTH {
                    let problem = format!("files include one another more than {MAX_DEPTH} deep");
                    return Err(Diagnostic::error(problem).help("does one include itself?"));
                }
                let is_constraints = ["-c", "--constraint"].contains(&option);
                let included = Inclusion { path: &beside, depth: from.depth + 1, is_constraints };
                return self.read_lines(&read_text(&beside)?, included);
            }
            "-e" | "--editable" => return self.read_requirement(value, place, from),
            "-i" | "--index-url" | "--extra-index-url" | "-f" | "--find-links" => {
                let address =
                    if value.contains("://") { value.into() } else { http::file_url(&beside) };
                self.options.push(format!("{option} {address}"));
                self.names_an_index = true;
            }
            "--no-index" => self.options.push(option.into()),
            "--only-binary" | "--no-binary" => {
                self.options
                    .extend(value.split(',').map(|name| format!("{option} {}", name.trim())));
            }
            "--pre" => self.allows_pre_releases = true,
            // These change how pip works, and not what is asked for.
            "--prefer-binary" | "--require-hashes" | "--trusted-host" | "--use-feature" => {}
            _ => {
                let problem =
                    Diagnostic::error(format!("`{option}` is no option of a requirements file"));
                return Err(problem.help("remove it"));
            }
        }
        Ok(())
    }

    fn read_toml(&mut self, file: &Arc<SourceFile>, path: &Path) -> Result<(), Diagnostic> {
        #[derive(Deserialize)]
        #[serde(rename_all = "kebab-case")]
        struct Either {
            lock_version: Option<String>,
            project: Option<Project>,
            #[serde(default)]
            tool: toml::Table,
        }
        #[derive(Deserialize)]
        struct Project {
            dependencies: Option<Vec<Spanned<String>>>,
            #[serde(rename = "requires-python")]
            requires_python: Option<Spanned<String>>,
        }
        let invalid = |error: toml::de::Error| {
            let place = Place::new(file, error.span().unwrap_or(0..0));
            Diagnostic::error(error.message()).at(place).help("mend the file")
        };
        let Either { lock_version, project, tool } = toml::from_str(&file.text).map_err(invalid)?;
        // Without them, a private package's name would be looked up in the public index.
        let has =
            |(name, key): &&(&str, &str)| tool.get(*name).and_then(|it| it.get(key)).is_some();
        if let Some((name, key)) = OWN_SOURCES.iter().find(has).filter(|_| lock_version.is_none()) {
            let message = format!(
                "{} takes packages from `tool.{name}.{key}`, which only {name} reads",
                file.path
            );
            return Err(Diagnostic::error(message)
                .help(format!("export a requirements file with {name}, and add that")));
        }
        if let Some(bounds) = project.as_ref().and_then(|project| project.requires_python.as_ref())
        {
            self.pythons
                .push((Specifiers::lenient(bounds.get_ref()), Place::new(file, bounds.span())));
        }
        let texts = match (lock_version, project.and_then(|project| project.dependencies)) {
            (Some(version), _) if version.starts_with("1.") => {
                let lock: Lock = toml::from_str(&file.text).map_err(invalid)?;
                for package in lock.packages.iter().map(Spanned::get_ref) {
                    let files = package.files().filter_map(|file| file.hashes.sha256.clone());
                    files.for_each(|it| {
                        _ = self.checksums.entry(package.name()).or_default().insert(it)
                    });
                }
                let dir = path.with_file_name("");
                let pinned =
                    |it: &Spanned<lock::LockedPackage>| (it.span(), it.get_ref().requirement(&dir));
                lock.packages.iter().map(pinned).collect::<Vec<_>>()
            }
            (None, Some(listed)) => {
                listed.into_iter().map(|it| (it.span(), it.into_inner())).collect()
            }
            _ => {
                let message = format!(
                    "{} has no `project.dependencies`, and is no lock of version 1",
                    file.path
                );
                return Err(
                    Diagnostic::error(message).help("export a requirements file, and add that")
                );
            }
        };
        for (span, text) in texts {
            let place = Place::new(file, span);
            let requirement =
                requirement(&text).map_err(|why| not_a_requirement(why).at(place.clone()))?;
            self.requirements.push(WantedPackage { requirement, place: Some(place) });
        }
        Ok(())
    }
}

fn not_a_requirement(why: String) -> Diagnostic {
    let problem = Diagnostic::error(format!("this is not a requirement: {why}"));
    problem.help("write one as pip takes it, such as `pytest==8.3.3`")
}

/// As PEP 508 has it, or a bare address or path, as pip takes those too.
fn requirement(text: &str) -> Result<Requirement, String> {
    if text.contains(char::is_control) {
        return Err("it holds a line break or the like".into());
    }
    let start = text.split(['@', ';']).next().unwrap_or(text).trim();
    let is_file = [".whl", ".tar.gz", ".zip"].iter().any(|end| start.ends_with(end));
    if !(is_file || start.starts_with('.') || start.contains('/')) {
        return text.parse();
    }
    let (place, marker) = text.split_at(text.find(" ;").or(text.find("; ")).unwrap_or(text.len()));
    let place = place.trim();
    let (place, extras) =
        place.split_at(place.rfind('[').filter(|_| place.ends_with(']')).unwrap_or(place.len()));
    let address = if place.contains("://") { place.into() } else { http::file_url(place.as_ref()) };
    format!("{UNNAMED}{extras} @ {address} {marker}").parse()
}

fn read_text(path: &Path) -> Result<Arc<SourceFile>, Diagnostic> {
    use std::io::Read;
    let (shown, mut bytes) = (path.display().to_string(), Vec::new());
    fs_err::File::open(path)
        .and_then(|file| file.take(MAX_FILE_LEN + 1).read_to_end(&mut bytes))
        .map_err(|error| Diagnostic::error(error.to_string()).help("give a file that exists"))?;
    if bytes.len() as u64 > MAX_FILE_LEN {
        return Err(Diagnostic::error(format!("{shown} is larger than 16 MiB"))
            .help("is it the right file?"));
    }
    // pip ends a line at a lone CR too.
    let text = spec::decode(&shown, bytes)?.replace('\r', "\n");
    Ok(Arc::new(SourceFile { text, path: shown }))
}

/// The lines that say something, without their comments, and joined where one ends in `\`.
fn logical_lines(text: &str) -> Vec<(Range<usize>, String)> {
    let (mut lines, mut at, mut is_continued) = (Vec::<(Range<usize>, String)>::new(), 0, false);
    for line in text.split_inclusive('\n') {
        let plain = line.replace(|c: char| c.is_whitespace(), " ");
        let said = if plain.starts_with('#') { "" } else { plain.split(" #").next().unwrap_or("") };
        let words = said.trim_end().trim_end_matches('\\');
        match lines.last_mut().filter(|_| is_continued) {
            Some((_, joined)) => joined.push_str(words),
            None => lines.push((at..at + line.trim_end().len(), words.into())),
        }
        is_continued = said.trim_end().ends_with('\\');
        at += line.len();
    }
    let trimmed = lines.into_iter().map(|(span, line)| (span, line.trim().to_owned()));
    trimmed.filter(|(_, line)| !line.is_empty()).collect()
}

/// `${TOKEN}`, by which pip keeps secrets out of such a file.
fn expand_variables(line: &str) -> Result<String, Diagnostic> {
    let (mut expanded, mut rest) = (String::new(), line);
    while let Some((before, (name, after))) =
        rest.split_once("${").and_then(|(before, open)| Some((before, open.split_once('}')?)))
    {
        let unset = |_| Diagnostic::error(format!("the variable {name} is not set")).help("set it");
        expanded.extend([before, std::env::var(name).map_err(unset)?.trim()]);
        rest = after;
    }
    Ok(expanded + rest)
}
