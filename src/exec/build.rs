//! One package's build directory, and the commands that run in it.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{BufRead, BufReader, Read, Write},
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
};

use anyhow::{Context, Result};
use fs_err::os::unix::fs::symlink;

use super::{
    Ccache, Isolation, PackageBuilder, Task, host_tools, host_tools::HostTools, layout::BuildLayout,
};
use crate::{
    grants::ninja_log::NinjaLog,
    model::{Event, Input, Recipe, Step, System, WorkDir, placeholder},
    source,
    store::environment::PrefixContents,
    sys::{
        files,
        sandbox::{self, Mount, SandboxedCommand},
    },
};

/// Says which action a kept directory was unpacked for.
const UNPACKED: &str = "unpacked";

pub(super) struct PackageBuild<'a> {
    pub builder: &'a PackageBuilder<'a>,
    pub task: &'a Task,
    pub recipe: &'a Arc<Recipe>,
    pub layout: BuildLayout,
    pub tools: Arc<HostTools>,
    /// Dependencies before dependents.
    pub inputs: Vec<(&'a Input, Arc<PrefixContents>)>,
}

/// What every command of a build is given.
pub(super) struct CommandContext {
    pub env: BTreeMap<String, String>,
    pub mounts: Option<Vec<Mount>>,
}

impl<'a> PackageBuild<'a> {
    pub fn new(builder: &'a PackageBuilder<'a>, task: &'a Task) -> Result<Self> {
        let recipe = &task.action.recipe;
        let inputs = task.action.inputs.iter().map(|input| Ok((input, builder.offers(input)?)));
        Ok(Self {
            builder,
            task,
            recipe,
            layout: builder.layout(task)?,
            tools: builder.tools(&host_tools::wanted(recipe))?,
            inputs: inputs.collect::<Result<_>>()?,
        })
    }

    pub fn output(&self) -> PathBuf {
        self.layout.output(self.recipe.name.as_str())
    }

    pub fn source_dir(&self) -> PathBuf {
        self.task.work_tree.clone().unwrap_or_else(|| self.layout.dir.join("src"))
    }

    fn stamp(&self) -> String {
        format!("{} {} {:?}", self.task.action.key(), self.layout.support, self.task.work_tree)
    }

    /// Whether the directory is left from a build of this very action.
    pub fn is_kept(&self) -> bool {
        let found = std::fs::read_to_string(self.layout.dir.join(UNPACKED));
        found.is_ok_and(|found| found == self.stamp())
    }

    /// Fills a new directory. A kept one would miss changes, since all mtimes are the same.
    pub fn unpack(&self) -> Result<()> {
        let Self { recipe, layout, .. } = self;
        for dir in ["src", "build", "tmp", "bin"] {
            fs_err::create_dir_all(layout.dir.join(dir))?;
        }
        self.empty_output()?;
        if self.task.work_tree.is_none() && !recipe.sources.is_empty() {
            let is_unpack = recipe.system == Some(System::Unpack);
            let dir = if is_unpack { self.output() } else { self.source_dir() };
            self.builder.fetcher.stage(recipe, &dir, &layout.prefix(recipe.name.as_str()))?;
            for patch in &recipe.patches {
                source::apply_patch(patch, &dir)?;
            }
            source::fix_times(&dir)?;
        }
        Ok(fs_err::write(layout.dir.join(UNPACKED), self.stamp())?)
    }

    pub fn empty_output(&self) -> Result<()> {
        self.builder.displace(&self.recipe.name);
        files::remove(&self.output())?;
        Ok(fs_err::create_dir_all(self.output())?)
    }

    /// Writes the shims and settings, and puts the inputs in reach. `grants` is the grant server's socket.
    pub fn prepare_commands(&self, grants: Option<&str>) -> Result<CommandContext> {
        fs_err::create_dir_all(self.output())?;
        self.write_shims(grants)?;
        self.write_cmake_settings()?;
        let mounts = match self.layout.isolation {
            Isolation::Namespaces => Some(self.mounts()?),
            Isolation::None => self.link_in_place().map(|()| None)?,
        };
        Ok(CommandContext { env: self.environment()?, mounts })
    }

    /// The action's inputs, and the stack's ccache.
    fn packages(&self) -> impl Iterator<Item = &Input> {
        let for_cache = match self.task.compile_cache.as_ref().map(|cache| &cache.ccache) {
            Some(Ccache::Package(inputs)) => inputs.as_slice(),
            _ => &[],
        };
        let mut seen = BTreeSet::new();
        self.task
            .action
            .inputs
            .iter()
            .chain(for_cache)
            .filter(move |input| seen.insert(&input.name))
    }

    fn mounts(&self) -> Result<Vec<Mount>> {
        let layout = &self.layout;
        let writable = |from: PathBuf, at: String| Mount::Writable { from, at: at.into() };
        let read_only = |from: PathBuf, at: String| Mount::ReadOnly { from, at: at.into() };
        let mut host = self.tools.mounts.clone();
        let mut mounts = vec![
            writable(layout.dir.clone(), layout.support.clone()),
            read_only(self.builder.program(), layout.inside("gpudist")),
            read_only(self.tools.dir.clone(), layout.inside("host")),
            Mount::Empty { at: layout.parent.clone().into() },
            writable(self.output(), layout.prefix(self.recipe.name.as_str())),
        ];
        mounts.extend(self.task.work_tree.clone().map(|dir| writable(dir, layout.inside("src"))));
        if let Some(cache) = &self.task.compile_cache {
            mounts.push(writable(cache.dir.clone(), layout.inside("cache")));
            if let Ccache::Host(ccache) = &cache.ccache {
                host_tools::add_mounts_for(ccache, &mut host);
            }
        }
        for input in self.packages() {
            let tree = self.builder.writer.root().require_tree(input.tree)?;
            mounts.push(read_only(tree, layout.prefix(input.name.as_str())));
        }
        Ok([vec![writable(layout.dir.join("tmp"), "/tmp".into())], host, mounts].concat())
    }

    fn link_in_place(&self) -> Result<()> {
        let cache = self.task.compile_cache.as_ref().map(|cache| cache.dir.clone());
        let links = [
            ("gpudist", Some(self.builder.program())),
            ("host", Some(self.tools.dir.clone())),
            ("src", self.task.work_tree.clone()),
            ("cache", cache),
        ];
        for (name, target) in links {
            if let Some(target) = target {
                files::remove(&self.layout.dir.join(name))?;
                symlink(target, self.layout.dir.join(name))?;
            }
        }
        self.packages().try_for_each(|input| self.builder.place(&self.layout, input))
    }

    pub fn work_dir(&self, dir: WorkDir) -> String {
        match dir {
            WorkDir::Project if self.recipe.subdir.is_empty() => self.layout.inside("src"),
            WorkDir::Project => self.layout.inside(&format!("src/{}", self.recipe.subdir)),
            WorkDir::Build => self.layout.inside("build"),
            WorkDir::Prefix => self.layout.prefix(self.recipe.name.as_str()),
        }
    }

    pub fn command_of(&self, step: &Step) -> Vec<String> {
        let flag = if self.recipe.system == Some(System::Cmake) { "-D" } else { "" };
        let fill = |text| self.layout.fill(text);
        let defines =
            step.defines.iter().map(|(key, value)| format!("{flag}{key}={}", fill(value)));
        step.command.iter().map(fill).chain(defines).collect()
    }

    pub fn job(
        &self,
        setting: &CommandContext,
        command: Vec<String>,
        dir: WorkDir,
    ) -> SandboxedCommand {
        let (mut env, dir) = (setting.env.clone(), self.work_dir(dir));
        // So that a shell keeps to this name of the directory, should it go through a link.
        env.insert("PWD".into(), dir.clone());
        SandboxedCommand {
            command,
            dir: dir.into(),
            env,
            mounts: setting.mounts.clone(),
            interactive: false,
        }
    }

    /// Runs `job` to its end, with its output in `log`. Returns its exit code.
    pub fn run(
        &self,
        job: &SandboxedCommand,
        mut ninja: NinjaLog,
        log: &mut impl Write,
    ) -> Result<u8> {
        /// A longer line is logged in pieces.
        const LINE_LIMIT: u64 = 4 << 20;
        let (reader, writer) = std::io::pipe()?;
        let mut child = {
            let mut helper = job.helper(&self.layout.dir.join("job.json"))?;
            helper.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
            helper.spawn().context("cannot start the build")?
        };
        let (mut reader, mut line) = (BufReader::new(reader), Vec::new());
        let mut logged = Ok(());
        while logged.is_ok() && reader.by_ref().take(LINE_LIMIT).read_until(b'\n', &mut line)? > 0 {
            if let Some((done, total)) = progress(&line) {
                self.builder.events.send(Event::Steps {
                    package: self.recipe.name.clone(),
                    done,
                    total,
                });
            }
            logged = log.write_all(self.shorten_paths(&ninja.pass(&line)).as_bytes());
            line.clear();
        }
        if logged.is_err() {
            sandbox::end(&mut child, job);
        }
        let status = child.wait()?;
        logged?;
        log.write_all(self.shorten_paths(&ninja.finish()).as_bytes())?;
        Ok(sandbox::exit_code(status))
    }

    /// With each prefix as the variable that holds it, and a work tree's files by their real paths.
    pub fn shorten_paths(&self, text: &[u8]) -> String {
        let variable = |name: &crate::model::Name| Some(format!("${}", name.root_variable()));
        let short = placeholder::replace_under(&self.layout.parent, text, variable);
        let short = String::from_utf8_lossy(&short);
        match self.task.work_tree.as_deref().and_then(Path::to_str) {
            Some(real) => short.replace(&self.layout.inside("src"), real),
            None => short.into_owned(),
        }
    }
}

/// The count in ninja's `[12/340]`, or in the `[ 42%]` of CMake's makefiles.
fn progress(line: &[u8]) -> Option<(u64, u64)> {
    let end = line.iter().take(20).position(|&byte| byte == b']')?;
    let count = str::from_utf8(line[..end].strip_prefix(b"[")?).ok()?.trim();
    let (done, total) =
        count.split_once('/').or_else(|| Some((count.strip_suffix('%')?, "100")))?;
    Some((done.parse().ok()?, total.parse().ok()?))
}
