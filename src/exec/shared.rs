//! What all the builds of one run share.

use std::{
    collections::{BTreeSet, HashMap},
    hash::Hash,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::{
    host_tools::HostTools,
    isolation::Isolation,
    layout::{self, BuildLayout},
    own_program,
    task::Task,
};
use crate::{
    config::LimitSettings,
    launcher::settings::DIGESTS,
    model::{
        ContentDigest, Diagnostic, Events, Input, Name, SiteDirectory, TreeDigest,
        placeholder::{self, PrefixLength},
    },
    schedule::Capacity,
    source::Fetcher,
    store::{RootPath, RootWriter, environment::PrefixContents, relocate::Relocation, stored_file},
    sys::files,
};

/// Without namespaces: the variable that names the build's own nvcc shim.
pub const NVCC_SHIM_VARIABLE: &str = "GPUDIST_NVCC";
pub const REAL_NVCC_ENDING: &str = ".real";

pub(super) struct SharedResources<'a> {
    pub writer: &'a RootWriter,
    pub fetcher: Arc<Fetcher>,
    pub limits: LimitSettings,
    pub events: Events,
    isolation: Isolation,
    capacity: Capacity,
    scratch: TempDir,
    program: PathBuf,
    /// Without namespaces: the root, as builds see it.
    plain_root: String,
    /// For closed builds, by CPU: a copy of `program`, in the directory of its own libraries.
    closed_program: Memo<String, PathBuf>,
    tools: Memo<BTreeSet<String>, Arc<HostTools>>,
    contents: Memo<TreeDigest, Arc<PrefixContents>>,
    restored: Memo<TreeDigest, Vec<(String, PathBuf)>>,
    /// Without namespaces: the tree that stands at each package's placeholder.
    placed: Mutex<HashMap<Name, TreeDigest>>,
}

struct Memo<K, V>(Mutex<HashMap<K, V>>);

impl<K: Hash + Eq + Clone, V: Clone> Memo<K, V> {
    fn new() -> Self {
        Self(Mutex::default())
    }

    fn get(&self, key: &K, make: impl FnOnce() -> Result<V>) -> Result<V> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if !known.contains_key(key) {
            known.insert(key.clone(), make()?);
        }
        Ok(known[key].clone())
    }
}

impl<'a> SharedResources<'a> {
    pub fn new(
        writer: &'a RootWriter,
        fetcher: Arc<Fetcher>,
        isolation: Isolation,
        capacity: Capacity,
        limits: LimitSettings,
        events: Events,
    ) -> Result<Self> {
        let scratch = writer.staging()?;
        let (original, link) = (std::env::current_exe()?, scratch.path().join("gpudist"));
        // A link keeps this program for a running build, should it be upgraded meanwhile.
        let program = if std::fs::hard_link(&original, &link).is_ok() { link } else { original };
        let plain_root = match isolation {
            Isolation::Namespaces => String::new(),
            Isolation::None => layout::plain_name_of(writer.root().dir())?,
        };
        Ok(Self {
            writer,
            fetcher,
            limits,
            events,
            isolation,
            capacity,
            scratch,
            program,
            plain_root,
            closed_program: Memo::new(),
            tools: Memo::new(),
            contents: Memo::new(),
            restored: Memo::new(),
            placed: Mutex::default(),
        })
    }

    pub fn program(&self) -> PathBuf {
        self.program.clone()
    }

    pub fn closed_program(&self, cpu: &String) -> Result<PathBuf> {
        let dir = self.scratch.path().join("runtime");
        self.closed_program.get(cpu, || own_program::copy_with_runtime(&self.program, &dir, cpu))
    }

    pub fn layout(&self, task: &Task) -> Result<BuildLayout> {
        let name = &task.action.recipe.name;
        let area = if task.work_tree.is_some() { RootPath::Dev } else { RootPath::Work };
        let relative = format!("{}/{name}", area.name());
        let (support, parent): (_, String) = match self.isolation {
            Isolation::Namespaces => (placeholder::BASE.into(), placeholder::parent().into()),
            Isolation::None => (
                format!("{}/{relative}", self.plain_root),
                placeholder::parent_under(&format!(
                    "{}/{}",
                    self.plain_root,
                    RootPath::Staging.name()
                ))
                .context("the root's path is too long")?,
            ),
        };
        let dir = self.writer.root().dir().join(relative);
        let site = |it: &Input| Some((it.name.to_string(), it.site.as_ref()?.path.clone()));
        let cores = if task.action.recipe.is_serial { 1 } else { self.capacity.cores };
        let capacity = Capacity { cores, ..self.capacity };
        let shorten = |PrefixLength(len)| {
            let short = placeholder::shortened(
                &format!("{parent}{}", placeholder::tail(name.as_str())),
                len,
            );
            let no_room = || {
                format!(
                    "without namespaces, the root's path is too long for {name}'s prefix-length"
                )
            };
            short.map(|short| (name.clone(), short)).with_context(no_room)
        };
        Ok(BuildLayout {
            short_prefix: task.action.recipe.prefix_length.map(shorten).transpose()?,
            dir,
            support,
            parent,
            sites: task.action.inputs.iter().filter_map(site).collect(),
            isolation: self.isolation,
            capacity,
            queue: capacity.queue(),
        })
    }

    pub fn tools(&self, wanted: &BTreeSet<String>) -> Result<Arc<HostTools>> {
        self.tools.get(wanted, || {
            let name = ContentDigest::of(format!("{wanted:?}")).short();
            HostTools::link(self.scratch.path().join(name), wanted).map(Arc::new)
        })
    }

    /// Fails if the tree was edited through its prefix, since no key would cover that.
    pub fn contents(
        &self,
        name: &Name,
        tree: TreeDigest,
        site: Option<&SiteDirectory>,
    ) -> Result<Arc<PrefixContents>> {
        self.contents.get(&tree, || {
            let root = self.writer.root();
            let dir = root.require_tree(tree)?;
            if !root.is_pristine(tree) {
                let problem = Diagnostic::error(format!(
                    "the files of {name} have changed since it was built"
                ));
                Err(problem.help(format!(
                    "`gpudist verify {name}` names them, and `--repair` builds it again"
                )))?;
            }
            Ok(Arc::new(PrefixContents::of(site.map_or(&dir, |site| site.path.as_ref()))))
        })
    }

    /// The paths of the files that the tree shares with its prefix, each with a copy as it was built.
    pub fn restored_files(&self, tree: TreeDigest) -> Result<Vec<(String, PathBuf)>> {
        self.restored.get(&tree, || {
            stored_file::restore_all(&self.writer.root().require_tree(tree)?, self.scratch.path())
        })
    }

    /// The file in which launchers remember the digests of files, from one build to the next.
    pub fn digest_memo(&self) -> Result<PathBuf> {
        let dir = self.writer.root().state_dir();
        fs_err::create_dir_all(&dir)?;
        fs_err::File::options().create(true).append(true).open(dir.join(DIGESTS))?;
        Ok(fs_err::canonicalize(dir.join(DIGESTS))?)
    }

    /// Without namespaces: puts a copy of `input`, relocated, where the build looks for it.
    pub fn place(&self, layout: &BuildLayout, input: &Input) -> Result<()> {
        let mut placed = self.placed.lock().unwrap_or_else(PoisonError::into_inner);
        if placed.get(&input.name) != Some(&input.tree) {
            let dir = layout.placeholder(input.name.as_str());
            files::remove(Path::new(&dir))?;
            if let Some(site) = &input.site {
                fs_err::create_dir_all(&layout.parent)?;
                fs_err::os::unix::fs::symlink(&site.path, dir)?;
                placed.insert(input.name.clone(), input.tree);
                return Ok(());
            }
            fs_err::create_dir_all(&dir)?;
            let prefix_of = |name: &Name| Some(layout.prefix(name.as_str()));
            let relocation = Relocation { parent: placeholder::parent(), prefix_of: &prefix_of };
            self.writer.root().instantiate(input.tree, Path::new(&dir), &relocation)?;
            if input.name == *"cuda" {
                redirect_nvcc(&Path::new(&dir).join("bin/nvcc"))?;
            }
            placed.insert(input.name.clone(), input.tree);
        }
        Ok(())
    }

    /// Without namespaces: `name` is about to be built at its placeholder.
    pub fn displace(&self, name: &Name) {
        self.placed.lock().unwrap_or_else(PoisonError::into_inner).remove(name);
    }
}

impl Drop for SharedResources<'_> {
    /// Without namespaces: the relocated copies of the inputs would stay until the root's next writer.
    fn drop(&mut self) {
        let staging = format!("{}/{}", self.plain_root, RootPath::Staging.name());
        let Some(parent) = placeholder::parent_under(&staging) else { return };
        for name in self.placed.get_mut().unwrap_or_else(PoisonError::into_inner).keys() {
            let _ = files::remove(&Path::new(&parent).join(placeholder::tail(name.as_str())));
        }
    }
}

/// Several builds share one copy of CUDA, so its nvcc becomes a script that finds the caller's shim.
fn redirect_nvcc(nvcc: &Path) -> Result<()> {
    let Some(path) = nvcc.to_str().filter(|_| nvcc.exists()) else { return Ok(()) };
    let real = format!("{path}{REAL_NVCC_ENDING}");
    // The root's name, as builds see it, needs no quoting.
    let script = format!(
        "#!/usr/bin/env bash\nexec -a {path} \"${{{NVCC_SHIM_VARIABLE}:-{real}}}\" \"$@\"\n"
    );
    files::open_directories(&nvcc.with_file_name(""));
    fs_err::rename(nvcc, real)?;
    Ok(files::StagedFile::write(&nvcc.with_file_name(""), 0o755, script.as_bytes())?
        .replace(nvcc)?)
}
