//! A task from its sources to a stored tree.

use std::io::Write;

use anyhow::Result;

use super::{
    CompileCache, CompileCounts, PackageBuilder, Task,
    build::{CommandContext, PackageBuild},
    diagnose,
    diagnose::{FailedStep, STEP_MARK},
    expect,
};
use crate::{
    grants::{GrantServer, PackageSession, ninja_log::NinjaLog},
    model::{Diagnostic, Event, Step, System, TreeDigest},
    sys::files,
};

/// A `dev` build directory that has this file is not configured again.
const CONFIGURED: &str = "configured";

#[derive(Debug)]
pub struct BuiltTree {
    pub tree: Result<TreeDigest>,
    pub compiles: CompileCounts,
}

impl PackageBuilder<'_> {
    /// Builds a task whose sources are fetched. With no scheduler, compiles wait for no grant.
    pub fn make(&self, task: &Task, scheduler: Option<&GrantServer>) -> BuiltTree {
        self.make_telling(task, scheduler, &|| ())
    }

    /// As [`Self::make`], and calls `steps_done` once only auditing and storing are left.
    pub fn make_telling(
        &self,
        task: &Task,
        scheduler: Option<&GrantServer>,
        steps_done: &dyn Fn(),
    ) -> BuiltTree {
        let mut compiles = CompileCounts::default();
        let tree = PackageBuild::new(self, task).and_then(|mut build| {
            if let Some(scheduler) = scheduler {
                build.layout.queue = scheduler.queue(&build.recipe.name);
            }
            build.make(scheduler, &mut compiles, steps_done)
        });
        BuiltTree { tree, compiles }
    }
}

impl PackageBuild<'_> {
    fn phase(&self, phase: &str, session: Option<&PackageSession>) {
        session.inspect(|session| session.phase(phase));
        let package = self.recipe.name.clone();
        self.builder.events.send(Event::Phase { package, phase: phase.into() });
    }

    fn make(
        &self,
        scheduler: Option<&GrantServer>,
        compiles: &mut CompileCounts,
        steps_done: &dyn Fn(),
    ) -> Result<TreeDigest> {
        let Self { task, recipe, layout, .. } = self;
        if let Some(dir) = task.log.parent() {
            fs_err::create_dir_all(dir)?;
        }
        let mut log = fs_err::File::create(&task.log)?;
        writeln!(log, "{} {}", recipe.name, recipe.version)?;
        let resumes = task.work_tree.is_some() && self.is_kept();
        if !resumes {
            files::remove(&layout.dir)?;
            fs_err::create_dir_all(&layout.dir)?;
        }
        let (socket, hits) = (layout.dir.join("grants"), layout.dir.join("hits"));
        files::remove(&hits)?;
        let (src, build) = (layout.inside("src"), layout.inside("build"));
        let open =
            |scheduler: &GrantServer| scheduler.open(recipe, &socket, src.as_ref(), build.as_ref());
        let session = scheduler.map(open).transpose()?;
        let tree = self.work(resumes, session.as_ref(), &mut log).and_then(|()| {
            steps_done();
            self.phase("audit", session.as_ref());
            self.finish()
        });
        if let Some(counted) = session.map(PackageSession::finish) {
            (compiles.run, compiles.retried) = (counted.run, counted.retried);
        }
        compiles.cached = hits.metadata().map_or(0, |found| found.len());
        task.compile_cache.iter().filter(|_| compiles.run > 0).for_each(CompileCache::trim);
        match &tree {
            Err(error) => _ = writeln!(log, "{STEP_MARK}failed: {error:#}"),
            Ok(_) if task.work_tree.is_some() || task.keep_build => {}
            Ok(_) => files::remove(&layout.dir)?,
        }
        tree
    }

    fn work(
        &self,
        resumes: bool,
        session: Option<&PackageSession>,
        log: &mut fs_err::File,
    ) -> Result<()> {
        if !self.recipe.sources.is_empty() {
            self.phase("unpack", session);
        }
        if resumes { self.empty_output() } else { self.unpack() }?;
        if !self.recipe.steps.is_empty() {
            let setting =
                self.prepare_commands(session.map(|_| self.layout.inside("grants")).as_deref())?;
            self.judge(
                diagnose::empty_submodules(self.recipe, &self.source_dir()).into_iter().collect(),
            )?;
            self.probe_nvcc(&setting, log)?;
            for step in &self.recipe.steps {
                self.step(step, &setting, session, log)?;
            }
        }
        Ok(())
    }

    fn step(
        &self,
        step: &Step,
        setting: &CommandContext,
        session: Option<&PackageSession>,
        log: &mut fs_err::File,
    ) -> Result<()> {
        let Self { task, recipe, layout, .. } = self;
        let (configures, configured) = (step.name == "configure", layout.dir.join(CONFIGURED));
        if configures && configured.exists() {
            return Ok(());
        }
        self.phase(&step.name, session);
        let mut job = self.job(setting, self.command_of(step), step.dir);
        let quoted = shlex::try_join(job.command.iter().map(String::as_str))?;
        // On one line, so that no line of a script reads as its output.
        writeln!(
            log,
            "{STEP_MARK}{} {}",
            step.name,
            self.shorten_paths(quoted.as_bytes()).replace('\n', "\\n")
        )?;
        if let [shell, .., script] = &mut job.command[..]
            && shell == "bash"
        {
            script.insert_str(0, diagnose::NAME_FAILED_COMMAND);
        }
        let stops_at_errors =
            job.command[0] == "ninja" && !job.command.iter().any(|word| word.starts_with("-k"));
        let code = self.run(&job, NinjaLog::new(session.filter(|_| stops_at_errors)), log)?;
        self.export_compile_commands()?;
        if let Some(verdict) = session.and_then(PackageSession::verdict) {
            return Err(verdict.into());
        }
        let build_dir = layout.dir.join("build");
        if configures {
            let in_source = |seen: &str| {
                self.source_dir().join(seen.trim_start_matches(&layout.inside("src/")))
            };
            self.judge(
                diagnose::silent_download(recipe, &build_dir, in_source).into_iter().collect(),
            )?;
        }
        if code != 0 {
            let failure = diagnose::failure(&self.failed(), &step.name, code);
            writeln!(log, "exit status {code}")?;
            return Err(failure.into());
        }
        if configures && recipe.system == Some(System::Cmake) {
            self.judge(expect::check(recipe, &build_dir, &task.log)?)?;
        }
        if configures {
            fs_err::write(configured, "")?;
        }
        Ok(())
    }

    pub(super) fn failed(&self) -> FailedStep<'_> {
        let root = self.builder.writer.root();
        let inputs = self.task.action.inputs.iter().filter(|input| input.toolchain.is_none());
        FailedStep {
            recipe: self.recipe,
            log: &self.task.log,
            build_dir: self.layout.dir.join("build"),
            dependencies: inputs.filter_map(|it| Some((&it.name, root.tree(it.tree)?))).collect(),
        }
    }

    /// Reports the findings, and fails with the last error among them.
    pub(super) fn judge(&self, mut findings: Vec<Diagnostic>) -> Result<()> {
        let last = findings.iter().rposition(Diagnostic::is_error).map(|at| findings.remove(at));
        findings.into_iter().for_each(|finding| self.builder.events.report(finding));
        last.map_or(Ok(()), |error| Err(error.into()))
    }
}
