//! Runs uv's resolver for the stack's Python and platform, on the indexes that pip has here.

use std::{
    collections::BTreeMap,
    fmt::Write,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context as _, Result, bail};
use tempfile::TempDir;

use super::lock::{Lock, LockedPackage};
use crate::{
    build::{self, BuildOptions},
    model::{
        Address, ContentDigest, Diagnostic, Host, Name, Range, System, Version, placeholder,
        python::PythonTarget, secrets,
    },
    ops::add::draft::Draft,
    plan,
    source::{PipSettings, python_project},
    spec,
    sys::{child, host, http},
    workspace::{self, Selection},
};

/// The oldest Python that uv runs with.
const OLDEST_PYTHON: &str = ">=3.8";
/// The minor versions of glibc that uv has a platform for.
const GLIBC_MINORS: [u64; 12] = [17, 28, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40];

/// The Python that a stack's packages are for.
pub struct StackPython {
    /// `None` for the host's.
    pub spec: Option<Name>,
    pub target: PythonTarget,
}

impl StackPython {
    pub fn of(draft: &Draft<'_>) -> Result<Self> {
        let recipe = draft.plan().python();
        let version = draft.plan().python_version(&draft.context.machine).ok_or_else(|| {
            let problem = Diagnostic::error("neither the stack nor this machine has a Python");
            problem.help("run `gpudist add conda:python`").refuse()
        })?;
        let target = PythonTarget { version, cpu: draft.cpu().into() };
        Ok(Self { spec: recipe.map(|recipe| recipe.name.clone()), target })
    }
}

/// What to solve. Each line is as in a requirements file.
#[derive(Default)]
pub struct SolveRequest {
    pub requirements: Vec<String>,
    pub constraints: Vec<String>,
    /// The version to take for a name, where it will do.
    pub preferred: BTreeMap<String, String>,
    pub allows_pre_releases: bool,
    pub follows_dependencies: bool,
}

pub enum SolveOutcome {
    Found(Vec<LockedPackage>),
    /// With uv's explanation.
    Impossible(String),
}

pub struct Uv {
    program: PathBuf,
    arguments: Vec<String>,
    variables: Vec<(&'static str, String)>,
    /// Lines that say where to look.
    indexes: Vec<String>,
    /// Only its owner can enter it, since an index's address may hold a password.
    dir: TempDir,
}

impl Uv {
    /// `options` are lines of a requirements file. They go before pip's settings.
    pub fn new(draft: &Draft<'_>, target: &PythonTarget, options: &[String]) -> Result<Self> {
        let context = draft.context;
        let program = install(draft).context("cannot get uv, which resolves Python packages")?;
        // Not in /tmp: uv takes settings from any uv.toml above it, and another user could put one there.
        let dir = tempfile::Builder::new().prefix("add-").tempdir_in(&context.cache_dir)?;
        fs_err::set_permissions(dir.path(), std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
        fs_err::write(dir.path().join("sitecustomize.py"), include_str!("reading_backend.py"))?;
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let reader = [format!("/proc/{}/exe", std::process::id()), python_project::ENTRY.into()];
        let mut uv = Self {
            arguments: vec![
                format!("--python={}", text(&interpreter(draft)?)),
                format!("--python-version={}", target.version),
                format!("--python-platform={}", platform(&target.cpu, draft.glibc())),
                // Not the user's own, which must not get what the stand-in backend answers.
                format!(
                    "--cache-dir={}",
                    text(&std::path::absolute(&context.cache_dir)?.join("uv-1"))
                ),
            ],
            variables: vec![
                ("PYTHONPATH", text(dir.path())),
                ("GPUDIST_METADATA_READER", serde_json::to_string(&reader)?),
            ],
            indexes: options.into(),
            program,
            dir,
        };
        uv.arguments.extend(context.options.offline.then(|| "--offline".into()));
        uv.follow_pip(&PipSettings::read());
        Ok(uv)
    }

    /// uv does not read pip's settings, and pip fetches the files later. uv's own variables win.
    fn follow_pip(&mut self, pip: &PipSettings) {
        let names_main =
            |line: &String| line.starts_with("-i ") || line.starts_with("--index-url ");
        let has_main = self.indexes.iter().any(names_main);
        let is_set = |name: &str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        let main =
            pip.words("index-url").filter(|_| !has_main).map(|it| format!("--index-url {it}"));
        self.indexes.extend(main);
        self.indexes
            .extend(pip.words("extra-index-url").map(|it| format!("--extra-index-url {it}")));
        for place in pip.words("find-links") {
            // pip passes over a directory that is absent.
            let path = http::file_path(place).or((!place.contains("://")).then(|| place.into()));
            let address = match path {
                Some(path) => path.exists().then(|| http::file_url(&path)),
                None => Some(place.into()),
            };
            self.indexes.extend(address.map(|address| format!("--find-links {address}")));
        }
        self.indexes.extend(pip.is_on("no-index").then(|| "--no-index".into()));
        self.arguments
            .extend(pip.words("trusted-host").map(|it| format!("--allow-insecure-host={it}")));
        let settings = [
            ("SSL_CERT_FILE", pip.get("cert")),
            ("SSL_CLIENT_CERT", pip.get("client-cert")),
            ("ALL_PROXY", pip.get("proxy")),
            ("UV_SYSTEM_CERTS", Some("1")),
            // A later index serves only what the earlier ones cannot.
            ("UV_INDEX_STRATEGY", Some("unsafe-first-match")),
        ];
        let unset = settings.into_iter().filter(|(name, _)| !is_set(name));
        self.variables.extend(unset.filter_map(|(name, value)| Some((name, value?.into()))));
    }

    /// Where it runs. Relative paths in a solution start here.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// `url` with the login that an index on its host was given. uv leaves that out of a solution.
    pub fn with_login(&self, url: &str) -> Address {
        let indexes = self.indexes.iter().filter_map(|line| Some(line.split_once(' ')?.1));
        let mut origins = indexes.filter_map(|index| {
            let (scheme, rest) = index.split_once("://")?;
            let (login, host) = rest.split('/').next()?.rsplit_once('@')?;
            let path = url.strip_prefix(&format!("{scheme}://{host}/"))?;
            Some(format!("{scheme}://{login}@{host}/{path}"))
        });
        origins.next().unwrap_or(url.into()).into()
    }

    pub fn solve(&self, request: &SolveRequest) -> Result<SolveOutcome> {
        let write = |name: &str, text: String| fs_err::write(self.dir().join(name), text);
        write("requirements.in", [&self.indexes[..], &request.requirements].concat().join("\n"))?;
        write("constraints.in", request.constraints.join("\n"))?;
        // uv prefers the versions in the file that it is to replace.
        let mut preferred = "lock-version = \"1.0\"\ncreated-by = \"gpudist\"\n".to_owned();
        for (name, version) in &request.preferred {
            writeln!(preferred, "[[packages]]\nname = {name:?}\nversion = {version:?}")?;
        }
        write("pylock.toml", preferred)?;

        let mut command = self.command();
        command.args(request.allows_pre_releases.then_some("--prerelease=allow"));
        command.args((!request.follows_dependencies).then_some("--no-deps"));
        let output =
            command.output().with_context(|| format!("cannot run {}", self.program.display()))?;
        let said = explanation(&String::from_utf8_lossy(&output.stderr));
        match output.status.code() {
            Some(0) => {
                let lock: Lock =
                    toml::from_str(&fs_err::read_to_string(self.dir().join("pylock.toml"))?)?;
                Ok(SolveOutcome::Found(
                    lock.packages.into_iter().map(|it| it.into_inner()).collect(),
                ))
            }
            Some(1) => Ok(SolveOutcome::Impossible(said)),
            _ => bail!(
                Diagnostic::error("cannot look up the Python packages").note("uv", said).help(
                    "check the address or path that uv names; `pip config list` shows the indexes"
                )
            ),
        }
    }

    fn command(&self) -> Command {
        let mut command = child::command(&self.program);
        command.args(["pip", "compile", "requirements.in", "--constraints=constraints.in"]);
        command.args(["--output-file=pylock.toml", "--quiet", "--color=never", "--no-sources"]);
        command.args(["--no-build-isolation", "--no-python-downloads"]).args(&self.arguments);
        command.current_dir(self.dir()).env("UV_NO_WRAP", "1").envs(self.variables.iter().cloned());
        command
    }
}

/// uv's words, without the tree that it draws beside them.
fn explanation(said: &str) -> String {
    let lines =
        said.lines().map(|line| line.trim_start_matches([' ', '×', '├', '╰', '│', '─', '▶']));
    secrets::hide(&lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n"))
}

fn platform(cpu: &str, glibc: Option<Version>) -> String {
    let ours = glibc.and_then(|glibc| glibc.numbers().nth(1)).unwrap_or(0);
    let minor = GLIBC_MINORS.into_iter().rfind(|minor| *minor <= ours).unwrap_or(GLIBC_MINORS[0]);
    format!("{cpu}-manylinux_2_{minor}")
}

/// The stack's `uv`, or else the shipped one, unpacked in the user's cache. It needs no build.
fn install(draft: &Draft<'_>) -> Result<PathBuf> {
    let (context, names) = (draft.context, ["uv".to_owned()]);
    let own = draft.plan().get("uv").filter(|it| it.recipe.system == Some(System::Unpack)).cloned();
    let shipped = || -> Result<_> {
        let text = str::from_utf8(spec::shipped::spec("uv").context("no uv ships")?)?;
        let path = draft.stack.settings.layers[0].spec_path("uv");
        let stack = workspace::draft::load(&draft.stack, &path, text)?;
        let plan = plan::resolve_stack(&stack, &context.request(&names, false), &[]).plan;
        plan.get("uv").cloned().context("its spec cannot be read")
    };
    let recipe = own.map_or_else(shipped, Ok)?.recipe;
    let sources = ContentDigest::of(serde_json::to_vec(&recipe.sources)?);
    let tools = std::path::absolute(context.cache_dir.join("tools"))?;
    let home = tools.join(format!("uv-{}", sources.short()));
    if !home.exists() {
        fs_err::create_dir_all(&tools)?;
        let staged = tempfile::tempdir_in(&tools)?;
        context.fetcher().stage(&recipe, staged.path(), &placeholder::of(&recipe.name))?;
        // Another gpudist may have been quicker.
        fs_err::rename(staged.path(), &home)
            .or_else(|it| if home.exists() { Ok(()) } else { Err(it) })?;
    }
    Ok(home.join("bin/uv"))
}

/// uv needs some Python, which has no say in the solution. Only without the host's is the stack's built.
fn interpreter(draft: &Draft<'_>) -> Result<PathBuf> {
    let recent: Range = OLDEST_PYTHON.parse().map_err(anyhow::Error::msg)?;
    let version = draft.context.machine.program("python3").and_then(|python| python.version);
    if let Some(program) =
        host::find("python3").filter(|_| version.is_some_and(|it| recent.contains(&it)))
    {
        return Ok(program);
    }
    let name = StackPython::of(draft)?.spec.context("uv needs Python 3.8 or later")?;
    let context = draft.context;
    let plan = context.plan(&draft.stack, &[name.to_string()])?;
    let mut selection = Selection::new(plan, context.root()?)?;
    build::build_selection(context, &mut selection, BuildOptions::default())?;
    Ok(selection.require(&name)?.prefix.join("bin/python3"))
}
