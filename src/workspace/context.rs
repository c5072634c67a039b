//! What every command starts from: the global flags and the site's settings.

use std::{
    path::{Path, PathBuf},
    sync::Once,
};

use anyhow::{Context as _, Result};

use super::{files::DiskFiles, options::GlobalOptions};
use crate::{
    config::Site,
    grants::files::load_history,
    model::{Diagnostic, Events, Recipe, path::normalize},
    plan,
    plan::{Plan, PlanRequest},
    schedule::forecast::Forecast,
    source::Fetcher,
    spec,
    spec::{STACK_FILE, Stack},
    store::Root,
    sys::{files, host::HostPrograms, http, limits, limits::Budget, parallel},
};

pub struct Context {
    pub options: GlobalOptions,
    /// With the flags applied on top.
    pub site: Site,
    pub events: Events,
    /// The user's, for sources, compiles and what is known of the host.
    pub cache_dir: PathBuf,
    pub machine: HostPrograms,
    place_is_checked: Once,
}

const SYSTEM_CONFIG: &str = "/etc/gpudist/config.toml";

impl Context {
    pub fn new(options: GlobalOptions, events: Events) -> Result<Self> {
        let mut site = read_site(options.config.as_deref())?;
        site.limits.jobs = options.jobs.map(usize::from).or(site.limits.jobs);
        site.limits.memory = options.memory.or(site.limits.memory);
        let cache_dir = files::user_dir("XDG_CACHE_HOME", ".cache")
            .context("there is no home directory: set HOME or XDG_CACHE_HOME")?;
        let (machine, place_is_checked) = (HostPrograms::new(&cache_dir), Once::new());
        Ok(Self { machine, options, site, events, cache_dir, place_is_checked })
    }

    pub fn upstream(&self) -> Option<&Path> {
        self.options.upstream.as_deref().or(self.site.upstream.as_deref())
    }

    pub fn root(&self) -> Result<Root> {
        let named = self.options.root.clone().or_else(|| self.site.root.clone());
        let dir = named.or_else(|| files::user_dir("XDG_DATA_HOME", ".local/share"));
        let dir = dir.context("there is no home directory: give --root")?;
        let root = Root::open(&dir, self.upstream())?;
        self.place_is_checked
            .call_once(|| root.out_of_place().for_each(|it| self.events.report(it)));
        Ok(root)
    }

    /// The directory of `stack.toml`. It is relative where it was searched for, as errors show it.
    pub fn stack_dir(&self) -> Result<PathBuf> {
        let within = |dir: &Path| {
            [dir.join("specs"), dir.into()].into_iter().rfind(|dir| dir.join(STACK_FILE).exists())
        };
        if let Some(named) = &self.options.stack {
            return Ok(within(named).unwrap_or(named.clone()));
        }
        let depth = std::env::current_dir()?.components().count();
        let nearest = (0..depth).find_map(|up| within(Path::new(&"../".repeat(up))));
        let none =
            Diagnostic::error("there is no specs/stack.toml here or in any parent directory")
                .help("give --stack DIR, or write a stack with `gpudist init`");
        Ok(normalize(&nearest.ok_or(none.refuse())?))
    }

    pub fn stack(&self) -> Result<Stack> {
        if let Some(release) = &self.options.release {
            let problem = Diagnostic::error("this command needs specs, and --release gives none");
            Err(problem
                .help(format!("write them out with `gpudist checkout {release} DIR`"))
                .refuse())?;
        }
        /// Fewer are read in less time than a thread takes to start.
        const SPECS_PER_THREAD: usize = 64;
        Ok(spec::load_in_parallel(&DiskFiles, &self.stack_dir()?, |names, read| {
            parallel::map(names.chunks(SPECS_PER_THREAD), parallel::cores(), read).concat()
        })?)
    }

    /// No targets means the stack's default, or with `all` every spec.
    pub fn request<'a>(&'a self, targets: &'a [String], all: bool) -> PlanRequest<'a> {
        PlanRequest {
            targets,
            all,
            sets: &self.options.sets,
            archs: self.options.archs.as_deref(),
            rules: &self.site.rules,
            host: &self.machine,
        }
    }

    pub fn plan(&self, stack: &Stack, targets: &[String]) -> Result<Plan> {
        std::thread::scope(|scope| {
            // The rules come last, so their table is read meanwhile.
            let _reader = stack.spec("cuda").map(|_| scope.spawn(plan::compat::prepare));
            Ok(plan::plan(stack, &self.request(targets, false))?)
        })
    }

    pub fn fetcher(&self) -> Fetcher {
        let (dir, settings) = (self.cache_dir.clone(), self.site.sources.clone());
        Fetcher::new(dir, settings, self.options.offline, self.events.clone())
    }

    /// What building `recipes` would take, or `None` if the history knows none of them. It takes
    /// no lock and writes nothing.
    pub fn forecast(&self, recipes: &[&Recipe], budget: &Budget) -> Result<Option<Forecast>> {
        if recipes.is_empty() {
            return Ok(None);
        }
        let history = load_history(&self.root()?.state_dir(), &self.site.limits, &self.events)?;
        let is_known = recipes.iter().any(|recipe| history.packages.contains_key(&recipe.name));
        Ok(is_known.then(|| Forecast::new(recipes.iter().copied(), &history, budget.capacity())))
    }

    pub fn budget(&self) -> Budget {
        limits::budget(&self.site.limits)
    }
}

/// The named file, or else the user's, or else the system's.
fn read_site(named: Option<&Path>) -> Result<Site> {
    let users = files::user_dir("XDG_CONFIG_HOME", ".config").map(|dir| dir.join("config.toml"));
    let usual = users.into_iter().chain([SYSTEM_CONFIG.into()]).find(|path| path.exists());
    let Some(path) = named.map(PathBuf::from).or(usual) else { return Ok(Site::default()) };
    let bytes = fs_err::read(&path).map_err(|error| {
        Diagnostic::error(error.to_string()).help("give --config a file that exists").refuse()
    })?;
    let mut site = spec::parse_site(&path.to_string_lossy(), &bytes)?;
    let dir = std::path::absolute(path.with_file_name("."))?;
    let resolve = |path: &Path| match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => dir.join(path),
    };
    site.paths_mut().for_each(|setting| *setting = resolve(setting));
    for mirror in site.sources.mirrors_mut().filter(|it| it.expose().starts_with(['/', '.', '~'])) {
        *mirror = http::file_url(&resolve(mirror.expose().as_ref())).into();
    }
    Ok(site)
}
