//! Runs a recipe's steps, on its base, or else with the host's system directories and tools in reach.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    process::Stdio,
};

use anyhow::{Context, Result, bail};
use fs_err::os::unix::fs::symlink;
use tempfile::TempDir;
use walkdir::WalkDir;

use super::{environment, layout::StepPaths, package::Format1Package, toolchain, unpack::unpack};
use crate::{
    exec::host_tools::HostTools,
    model::{Compiler, Diagnostic, Name, Step, System, WorkDir, placeholder},
    source::Fetcher,
    store::{Root, relocate::Relocation, stored_file},
    sys::{
        archive, files,
        sandbox::{self, Mount, SandboxedCommand},
    },
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Compilers {
    Given,
    Withheld,
}

pub struct StepRunner<'a> {
    package: &'a Format1Package,
    root: &'a Root,
    compilers: Compilers,
    paths: StepPaths,
    /// `paths.support`, on the disk.
    support: PathBuf,
    /// The prefix, on the disk.
    output: PathBuf,
    /// Without namespaces: it holds a link that gives the scratch directory a short and plain name.
    alias: Option<TempDir>,
}

impl<'a> StepRunner<'a> {
    pub fn new(
        package: &'a Format1Package,
        root: &'a Root,
        scratch: &Path,
        (has_namespaces, cores): (bool, usize),
        compilers: Compilers,
    ) -> Result<Self> {
        let (mut paths, support) = (StepPaths::in_sandbox(cores), scratch.join("support"));
        let (mut output, mut alias) = (scratch.join("prefix"), None);
        if !has_namespaces {
            let link = alias.insert(tempfile::tempdir_in("/tmp")?).path().join("gpudist");
            symlink(scratch, &link)?;
            let link = link.display().to_string();
            paths.support = format!("{link}/support");
            paths.tmp = paths.inside("tmp");
            paths.parent = placeholder::parent_under(&link).context("the path is too long")?;
            let prefix = paths.prefix(package.recipe.name.as_str());
            output = scratch.join(Path::new(&prefix).strip_prefix(&link)?);
        }
        fs_err::create_dir_all(output.with_file_name(""))?;
        archive::create_dir(&output)?;
        archive::create_dir(&support)?;
        for dir in ["src", "build", "tmp", "bin"] {
            archive::create_dir(&support.join(dir))?;
        }
        Ok(Self { package, root, compilers, paths, support, output, alias })
    }

    /// Where the sources are unpacked.
    pub fn sources(&self) -> PathBuf {
        match self.package.recipe.system {
            Some(System::Unpack | System::Wheel | System::Conda) => self.output.clone(),
            _ => self.support.join("src"),
        }
    }

    /// They name the prefix by its placeholder, as in a sandbox.
    pub fn unpack(&self, fetcher: &Fetcher) -> Result<()> {
        let recipe = &self.package.recipe;
        unpack(recipe, fetcher, &self.sources(), &placeholder::of(&recipe.name))
    }

    /// Returns the directory of what the steps installed.
    pub fn run(self, log: &Path) -> Result<PathBuf> {
        let recipe = &self.package.recipe;
        if recipe.steps.is_empty() {
            return Ok(self.output);
        }
        let tools = HostTools::link(self.support.with_file_name("host"), &self.host_programs())?;
        let env = self.prepare(&tools)?;
        let mounts = match self.alias {
            None => Some(self.mounts(&tools)?),
            Some(_) => self.link_in_place(&tools).map(|()| None)?,
        };
        fs_err::create_dir_all(log.with_file_name(""))?;
        let output = fs_err::File::create(log)?.into_file();
        for step in &recipe.steps {
            let mut helper = self
                .command(step, env.clone(), mounts.clone())
                .helper(&self.support.join("job"))?;
            helper.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output.try_clone()?);
            let code = sandbox::exit_code(helper.status()?);
            if code != 0 {
                let message =
                    format!("its {} step failed, with exit status {code}", step.kind.name());
                bail!(Diagnostic::error(message).note("log", log.display().to_string()));
            }
        }
        files::open_directories(&self.output);
        if self.alias.is_some() {
            self.respell(&self.output, &self.paths, &StepPaths::in_sandbox(1))?;
        }
        Ok(self.output)
    }

    fn host_programs(&self) -> BTreeSet<String> {
        let recipe = &self.package.recipe;
        let mut wanted = recipe.host_tools.clone();
        let is_given = |name: &&String| {
            self.compilers == Compilers::Given
                || !["cc", "c++", "gfortran"].contains(&name.as_str())
        };
        wanted.extend(recipe.host_programs.keys().filter(is_given).cloned());
        let base = self.package.base.iter().filter_map(|base| base.recipe.as_base.as_ref());
        wanted.extend(base.flat_map(|base| base.programs.iter().cloned()));
        if recipe.compiler == Some(Compiler::Host) {
            wanted.extend(toolchain::BINUTILS.map(String::from));
        }
        wanted
    }

    /// Writes the shims and settings, and returns the variables.
    fn prepare(&self, tools: &HostTools) -> Result<BTreeMap<String, String>> {
        let Self { package, paths, support, .. } = self;
        let (mut env, bin) =
            (environment::variables(package, paths, support)?, support.join("bin"));
        if package.recipe.compiler.is_some() {
            env.extend(toolchain::link_binutils(package, paths, &bin)?);
            match self.compilers {
                Compilers::Given => {
                    env.extend(toolchain::write_shims(package, paths, &bin, &tools.found)?);
                }
                // These hide the toolchain's own programs, which are on `PATH` too.
                Compilers::Withheld => {
                    for name in ["cc", "gcc", "c++", "g++", "gfortran", "nvcc"] {
                        symlink(paths.inside("host/false"), bin.join(name))?;
                    }
                }
            }
        }
        fs_err::write(support.join("init.cmake"), toolchain::cmake_settings(package, paths)?)?;
        for (file, text) in package.recipe.steps.iter().flat_map(|step| &step.files) {
            fs_err::write(support.join(Path::new(file).file_name().unwrap_or_default()), &**text)?;
        }
        let own = package.recipe.build_env.iter();
        env.extend(own.map(|(variable, value)| (variable.clone(), paths.fill(value))));
        Ok(env)
    }

    fn mounts(&self, tools: &HostTools) -> Result<Vec<Mount>> {
        let paths = &self.paths;
        let writable = |from: PathBuf, at: String| Mount::Writable { from, at: at.into() };
        let read_only = |from: PathBuf, at: String| Mount::ReadOnly { from, at: at.into() };
        let mut mounts = vec![writable(self.support.join("tmp"), paths.tmp.clone())];
        let support = writable(self.support.clone(), paths.support.clone());
        if let Some(base) = &self.package.base {
            symlink("/usr/bin", self.support.join("host"))?;
            mounts.extend([Mount::Base { usr: base.dir.join("usr") }, support]);
        } else {
            mounts.extend(tools.mounts.iter().cloned().chain([support]));
            mounts.push(read_only(std::env::current_exe()?, paths.inside("gpudist")));
            mounts.push(read_only(tools.dir.clone(), paths.inside("host")));
        }
        mounts.extend([
            Mount::Empty { at: paths.parent.clone().into() },
            writable(self.output.clone(), paths.prefix(self.package.recipe.name.as_str())),
        ]);
        for input in &self.package.inputs {
            mounts.push(read_only(fs_err::canonicalize(&input.dir)?, paths.prefix(input.name())));
            let scratch = self.support.parent().unwrap_or(&self.support);
            for (path, copy) in stored_file::restore_all(&input.dir, scratch)? {
                mounts.push(read_only(copy, format!("{}/{path}", paths.prefix(input.name()))));
            }
        }
        Ok(mounts)
    }

    /// Without namespaces: puts everything where the steps look for it.
    fn link_in_place(&self, tools: &HostTools) -> Result<()> {
        symlink(std::env::current_exe()?, self.support.join("gpudist"))?;
        symlink(&tools.dir, self.support.join("host"))?;
        let prefix_of = |name: &Name| Some(self.paths.prefix(name.as_str()));
        let relocation = Relocation { parent: placeholder::parent(), prefix_of: &prefix_of };
        for input in &self.package.inputs {
            let dir = PathBuf::from(self.paths.prefix(input.name()));
            if input.recipe.site.is_some() {
                symlink(&input.dir, dir)?;
            } else {
                fs_err::create_dir(&dir)?;
                self.root.instantiate(input.tree, &dir, &relocation)?;
            }
        }
        let prefixes_only =
            StepPaths { support: self.paths.support.clone(), ..StepPaths::in_sandbox(1) };
        self.respell(&self.sources(), &prefixes_only, &self.paths)?;
        crate::source::fix_times(&self.sources())
    }

    fn command(
        &self,
        step: &Step,
        mut env: BTreeMap<String, String>,
        mounts: Option<Vec<Mount>>,
    ) -> SandboxedCommand {
        let (recipe, paths) = (&self.package.recipe, &self.paths);
        let dir = match step.dir {
            WorkDir::Project if recipe.subdir.is_empty() => paths.inside("src"),
            WorkDir::Project => paths.inside(&format!("src/{}", recipe.subdir)),
            WorkDir::Build => paths.inside("build"),
            WorkDir::Prefix => paths.prefix(recipe.name.as_str()),
        };
        env.insert("PWD".into(), dir.clone());
        let flag = if recipe.system == Some(System::Cmake) { "-D" } else { "" };
        let defines =
            step.defines.iter().map(|(key, it)| format!("{flag}{key}={}", paths.fill(it)));
        let command = step.command.iter().map(|word| paths.fill(word)).chain(defines).collect();
        SandboxedCommand {
            command,
            dir: dir.into(),
            env,
            mounts,
            interactive: false,
            has_proxy: false,
        }
    }

    /// Without namespaces: rewrites the paths in the files and links under `dir`. Placeholders keep
    /// their length, so only text has the support directory changed too.
    fn respell(&self, dir: &Path, old: &StepPaths, new: &StepPaths) -> Result<()> {
        const LONGEST_TEXT: usize = 16 << 20;
        let prefix_of = |name: &Name| Some(new.prefix(name.as_str()));
        let relocation = Relocation { parent: &old.parent, prefix_of: &prefix_of };
        let respelled = |text: &str| relocation.text(text).replace(&old.support, &new.support);
        let copy = self.support.join("respelled");
        for entry in WalkDir::new(dir).into_iter().collect::<Result<Vec<_>, _>>()? {
            let path = entry.path();
            if entry.file_type().is_symlink() {
                let target = fs_err::read_link(path)?;
                symlink(target.to_str().map(respelled).map_or(target, PathBuf::from), &copy)?;
            } else if entry.file_type().is_file() {
                let bytes = crate::finish::runpath::elf::map_file(path)?;
                let is_short_text = bytes.len() < LONGEST_TEXT && !bytes.contains(&0);
                match is_short_text.then(|| str::from_utf8(&bytes).ok()).flatten() {
                    Some(text) => fs_err::write(&copy, respelled(text))?,
                    None if placeholder::find_all_under(&old.parent, &bytes).next().is_none() => {
                        continue;
                    }
                    None => _ = relocation.file(path, &copy)?,
                }
                fs_err::set_permissions(&copy, fs_err::metadata(path)?.permissions())?;
            } else {
                continue;
            }
            fs_err::rename(&copy, path)?;
        }
        Ok(())
    }
}
