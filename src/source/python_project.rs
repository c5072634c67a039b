//! What an unpacked Python package says of itself, read without running any of it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use regex::Regex;
use toml::{Table, Value};

use crate::model::python::Metadata;

/// The first argument with which this program prints the metadata of the project that it is started in.
pub const ENTRY: &str = "__python-metadata";

/// What pip builds a project with that names no backend.
const DEFAULT_BACKEND: &str = "setuptools>=40.8.0";

pub struct PythonProject {
    pub metadata: Metadata,
    /// Of its first licence file, if it has one.
    pub license_text: String,
    /// Empty for a wheel.
    pub build_requirements: Vec<String>,
    pub backend: Option<String>,
    /// Whether code decides what it needs to run.
    pub hides_requirements: bool,
}

impl PythonProject {
    pub fn of_wheel(dir: &Path) -> Result<Self> {
        let info = entries(dir, "dist-info").next().context("it has no .dist-info directory")?;
        let metadata =
            Metadata::parse(&text(&info.join("METADATA")).context("it has no METADATA")?);
        let license_text = license_text(&info.join("licenses"))
            .or_else(|| license_text(&info))
            .unwrap_or_default();
        Ok(Self {
            metadata,
            license_text,
            build_requirements: Vec::new(),
            backend: None,
            hides_requirements: false,
        })
    }

    /// Refuses a project whose name, version or dependencies only its code knows.
    pub fn of_source(dir: &Path) -> Result<Self> {
        let project = Self::as_far_as_written(dir)?;
        let unknown = ["name", "version"].into_iter().find(|it| project.metadata.get(it).is_none());
        if let Some(what) = unknown.or(project.hides_requirements.then_some("dependencies")) {
            bail!(
                "only running the project's code would tell its {what}: write its spec with \
                 `gpudist new`, and `add` then takes it as held"
            );
        }
        Ok(project)
    }

    /// Each field comes from the first of these that has it: PKG-INFO, pyproject.toml, the
    /// `.egg-info` that setuptools packs, setup.cfg, and the literals in setup.py.
    pub fn as_far_as_written(dir: &Path) -> Result<Self> {
        let pyproject: Table = text(&dir.join("pyproject.toml")).unwrap_or_default().parse()?;
        let mut metadata = Metadata::parse(&text(&dir.join("PKG-INFO")).unwrap_or_default());
        let setup = Setup::read(dir);
        let project = pyproject.get("project");
        for (field, key, setup_key) in [
            ("Name", "name", "name"),
            ("Version", "version", "version"),
            ("Summary", "description", "description"),
            ("Requires-Python", "requires-python", "python_requires"),
            ("License", "license", "license"),
        ] {
            let value = project.and_then(|project| Some(project.get(key)?.as_str()?.to_owned()));
            let value =
                value.or_else(|| setup.text(setup_key)).filter(|_| metadata.get(field).is_none());
            value.iter().for_each(|value| metadata.push(field, value));
        }
        let mut hides_requirements = false;
        if metadata.get("Requires-Dist").is_none() {
            let is_dynamic =
                strings(project.and_then(|it| it.get("dynamic"))).any(|it| it == "dependencies");
            let declared = project.filter(|_| !is_dynamic).map(declared_requirements);
            // Since version 2.2, PKG-INFO says so where a build may change a field.
            let is_complete =
                metadata.get("Metadata-Version").is_some_and(|version| version >= "2.2")
                    && !metadata
                        .all("Dynamic")
                        .any(|field| field.eq_ignore_ascii_case("Requires-Dist"));
            let found =
                declared.or_else(|| egg_requirements(dir)).or_else(|| is_complete.then(Vec::new));
            let found = found.or_else(|| setup.list("install_requires"));
            hides_requirements = found.is_none();
            found
                .iter()
                .flatten()
                .for_each(|requirement| metadata.push("Requires-Dist", requirement));
        }
        let system = |key| pyproject.get("build-system").and_then(|system| system.get(key));
        let mut build_requirements: Vec<_> =
            strings(system("requires")).map(String::from).collect();
        let backend = system("build-backend").and_then(Value::as_str).map(String::from);
        if system("requires").is_none() {
            build_requirements.push(DEFAULT_BACKEND.into());
        }
        build_requirements.extend(setup.list("setup_requires").into_iter().flatten());
        let license_text = license_text(dir).unwrap_or_default();
        Ok(Self { metadata, license_text, build_requirements, backend, hides_requirements })
    }
}

/// The `main` of [`ENTRY`].
pub fn metadata_of_current_dir() -> Result<String> {
    let metadata = PythonProject::of_source(Path::new("."))?.metadata;
    let mut fields = Metadata::parse("Metadata-Version: 2.1");
    for field in ["Name", "Version", "Requires-Python", "Requires-Dist", "Provides-Extra"] {
        metadata.all(field).for_each(|value| fields.push(field, value));
    }
    Ok(fields.to_string())
}

/// Old packages are not all in UTF-8, and only their ASCII parts matter.
fn text(path: &Path) -> Option<String> {
    let text = String::from_utf8_lossy(&fs_err::read(path).ok()?).replace("\r\n", "\n");
    Some(text.trim_start_matches('\u{feff}').into())
}

fn license_text(dir: &Path) -> Option<String> {
    let names = ["LICENSE", "LICENCE", "COPYING"]
        .map(|name| ["", ".txt", ".md", ".rst"].map(|end| format!("{name}{end}")));
    names.iter().flatten().find_map(|name| text(&dir.join(name)))
}

/// What `dir` holds with that ending, in order.
fn entries(dir: &Path, ending: &str) -> impl Iterator<Item = PathBuf> {
    let all = walkdir::WalkDir::new(dir).min_depth(1).max_depth(1).sort_by_file_name().into_iter();
    all.flatten()
        .map(|it| it.into_path())
        .filter(move |it| it.extension().is_some_and(|end| end == ending))
}

fn strings(list: Option<&Value>) -> impl Iterator<Item = &str> {
    list.and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
}

/// `requirement`, in force only where `condition` holds too.
fn only_where(requirement: &str, condition: &str) -> String {
    match requirement.split_once(';') {
        _ if condition.is_empty() => requirement.into(),
        Some((package, marker)) => format!("{package} ; ({marker}) and {condition}"),
        None => format!("{requirement} ; {condition}"),
    }
}

fn declared_requirements(project: &Value) -> Vec<String> {
    let mut all: Vec<_> = strings(project.get("dependencies")).map(String::from).collect();
    for (extra, list) in
        project.get("optional-dependencies").and_then(Value::as_table).into_iter().flatten()
    {
        all.extend(strings(Some(list)).map(|it| only_where(it, &format!("extra == '{extra}'"))));
    }
    all
}

/// requires.txt has sections named `[EXTRA:MARKER]`, and is left out where it would be empty.
fn egg_requirements(dir: &Path) -> Option<Vec<String>> {
    let dirs = ["", "src", "lib", "python"].map(|inner| dir.join(inner));
    let info = dirs.iter().find_map(|dir| entries(dir, "egg-info").next())?;
    let (listed, mut all, mut condition) =
        (text(&info.join("requires.txt")), Vec::new(), String::new());
    for line in
        listed.iter().flat_map(|it| it.lines()).map(str::trim).filter(|line| !line.is_empty())
    {
        let Some(section) = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) else {
            all.push(only_where(line, &condition));
            continue;
        };
        condition = match section.split_once(':').unwrap_or((section, "")) {
            ("", marker) => format!("({marker})"),
            (extra, "") => format!("extra == '{extra}'"),
            (extra, marker) => format!("({marker}) and extra == '{extra}'"),
        };
    }
    Some(all)
}

/// setuptools' two files.
struct Setup {
    config: String,
    script: String,
}

impl Setup {
    const STRING: &str = r#"(?:"([^"\\\n]*)"|'([^'\\\n]*)')"#;

    fn read(dir: &Path) -> Self {
        let [config, script] =
            ["setup.cfg", "setup.py"].map(|it| text(&dir.join(it)).unwrap_or_default());
        Self { config, script }
    }

    /// The lines of a key of setup.cfg's `[metadata]` or `[options]`.
    fn configured(&self, key: &str) -> Option<Vec<String>> {
        let sections = format!("\n{}", self.config);
        let is_own =
            |section: &&str| section.starts_with("metadata]") || section.starts_with("options]");
        let pattern =
            Regex::new(&format!(r"(?m)^{key}[ \t]*[=:](.*(?:\n(?:[ \t#].*)?$)*)")).ok()?;
        let value = sections.split("\n[").filter(is_own).find_map(|it| pattern.captures(it))?;
        let lines = value[1].lines().filter_map(|line| line.split('#').next()).map(str::trim);
        Some(lines.filter(|line| !line.is_empty()).map(String::from).collect())
    }

    fn literals(code: &str) -> Vec<String> {
        let Ok(pattern) = Regex::new(&format!("#.*|{}", Self::STRING)) else { return Vec::new() };
        let found = pattern.captures_iter(code).filter_map(|it| it.get(1).or(it.get(2)));
        found.map(|literal| literal.as_str().into()).collect()
    }

    /// The literals that setup.py gives as the argument `key`, if that has the shape of `value`.
    fn argument(&self, key: &str, value: &str) -> Option<Vec<String>> {
        let pattern = Regex::new(&format!(r"\b{key}\s*=\s*({value})\s*[,)]")).ok()?;
        let call = &self.script[self.script.rfind("setup(")?..];
        Some(Self::literals(&pattern.captures(call)?[1]))
    }

    fn text(&self, key: &str) -> Option<String> {
        let configured = self.configured(key).filter(|lines| is_literal(lines));
        configured.or_else(|| self.argument(key, Self::STRING))?.into_iter().next()
    }

    /// `None` if code decides on it.
    fn list(&self, key: &str) -> Option<Vec<String>> {
        match self.configured(key) {
            Some(lines) => Some(lines).filter(|lines| is_literal(lines)),
            None if !self.script.contains(key) => Some(Vec::new()),
            None => self.argument(key, &format!(r"[\[(](?:\s|,|#.*|{})*[\])]", Self::STRING)),
        }
    }
}

fn is_literal(lines: &[String]) -> bool {
    !lines.iter().any(|line| line.starts_with("attr:") || line.starts_with("file:"))
}
