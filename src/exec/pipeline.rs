//! A task from its sources to a stored tree.

use std::{io::Write, time::SystemTime};

use anyhow::Result;

use super::{
    autoreconf,
    build::PackageBuild,
    compile_commands, configured,
    dev_readers::SkippedCommand,
    diagnose::{self, FailedStep, ParallelFailure, STEP_MARK},
    directory, finish, launchers, native, probe,
    runner::CommandRunner,
    step_output::RunningStep,
};
use crate::{
    grants::{GrantServer, PackageSession},
    launcher::{
        facts::files::FileFacts,
        gate::{self, CommandRole},
        reads,
    },
    model::{BuildStepKind, CompileCounts, Event, Step, TreeDigest},
    store,
    systems::{self, StepTool},
};

fn phase(build: &PackageBuild<'_>, phase: &str, session: Option<&PackageSession>) {
    session.inspect(|session| session.phase(phase));
    let package = build.recipe.name.clone();
    build.shared.events.send(Event::Phase { package, phase: phase.into() });
}

pub fn make(
    build: &PackageBuild<'_>,
    server: Option<&GrantServer>,
    compiles: &mut CompileCounts,
    host_files: &mut FileFacts,
    steps_done: &dyn Fn(),
) -> Result<TreeDigest> {
    match make_once(build, server, compiles, host_files, steps_done) {
        Err(error) if error.is::<SkippedCommand>() => {
            let (name, first) = (&build.recipe.name, *compiles);
            let cause = build.shorten_paths(error.to_string().as_bytes());
            build.shared.events.note(format!("{name} starts afresh: {cause}"));
            directory::discard(build)?;
            let tree = make_once(build, server, compiles, host_files, steps_done);
            compiles.run += first.run;
            tree
        }
        outcome => outcome,
    }
}

fn make_once(
    build: &PackageBuild<'_>,
    server: Option<&GrantServer>,
    compiles: &mut CompileCounts,
    host_files: &mut FileFacts,
    steps_done: &dyn Fn(),
) -> Result<TreeDigest> {
    let PackageBuild { task, recipe, layout, .. } = build;
    if let Some(dir) = task.log.parent() {
        fs_err::create_dir_all(dir)?;
    }
    let mut log = fs_err::File::create(&task.log)?;
    writeln!(log, "{} {}", recipe.name, recipe.version)?;
    let resumes = directory::resume(build)? && launchers::resume(build)?;
    if !resumes {
        store::build_dir::create(&layout.dir)?;
    }
    let socket = layout.dir.join("grants");
    let (src, build_dir) = (layout.inside("src"), layout.inside("build"));
    let open =
        |server: &GrantServer| server.open(recipe, &socket, src.as_ref(), build_dir.as_ref());
    let session = server.map(open).transpose()?;
    build.dev_sources().map_or(Ok(()), |sources| sources.note_unfinished())?;
    let tree = unpack_and_run(build, resumes, session.as_ref(), &mut log).and_then(|()| {
        steps_done();
        session.as_ref().inspect(|session| session.phase("audit"));
        build.shared.events.send(Event::Auditing { package: recipe.name.clone() });
        finish::store_tree(build)
    });
    build.dev_sources().map_or(Ok(()), |sources| sources.note_finished())?;
    native::warning(build).into_iter().for_each(|warning| build.shared.events.report(warning));
    if let Some(counted) = session.map(PackageSession::finish) {
        (compiles.run, compiles.retried) = (counted.run, counted.retried);
    }
    let concluded = launchers::conclude(build, tree.is_ok(), &mut log)
        .map(|journal| (compiles.cached, *host_files) = (journal.cached, journal.host_files));
    let tree = tree.and_then(|tree| concluded.map(|()| tree));
    match &tree {
        Err(error) => _ = writeln!(log, "{STEP_MARK}failed: {error:#}"),
        Ok(_) if task.work_tree.is_some() || task.keep_build => {}
        Ok(_) => build.shared.writer.warn_if_left(store::build_dir::remove(&layout.dir)),
    }
    tree
}

fn unpack_and_run(
    build: &PackageBuild<'_>,
    resumes: bool,
    session: Option<&PackageSession>,
    log: &mut fs_err::File,
) -> Result<()> {
    if !build.recipe.sources.is_empty() {
        phase(build, "unpack", session);
    }
    if resumes { directory::empty_output(build) } else { directory::unpack(build) }?;
    if !build.recipe.steps.is_empty() {
        let runner = CommandRunner::prepare(
            build,
            session.map(|_| build.layout.inside("grants")).as_deref(),
        )?;
        build.report(
            diagnose::empty_submodules(build.recipe, &build.source_dir()).into_iter().collect(),
        )?;
        probe::check_nvcc(&runner, log)?;
        let outcome = run_steps(&runner, session, log);
        let in_source = |inside: &str| {
            build.source_dir().join(inside.trim_start_matches(&build.layout.inside("src/")))
        };
        let build_dir = build.layout.dir.join("build");
        let downloads =
            diagnose::tried_downloads(build.recipe, &build.task.log, &build_dir, in_source);
        build.report(downloads.into_iter().collect()).and(outcome)?;
        super::debug_info::split(&runner, log)?;
    }
    Ok(())
}

fn run_steps(
    runner: &CommandRunner<'_>,
    session: Option<&PackageSession>,
    log: &mut fs_err::File,
) -> Result<()> {
    let build = runner.build;
    let (configuring, rest) = build
        .recipe
        .steps
        .split_at(build.recipe.steps.partition_point(|step| step.kind.configures()));
    if !configuring.is_empty() && !directory::is_configured(build) {
        for step in configuring {
            if step.kind == BuildStepKind::Configure
                && let Some(first) = autoreconf::step(build)?
            {
                run_step(runner, &first, session, log)?;
            }
            run_step(runner, step, session, log)?;
        }
        build.report(configured::check(build)?)?;
        directory::note_configured(build)?;
    }
    run_build_steps(runner, rest, session, log)?;
    autoreconf::check_up_to_date(build)
}

/// In a resumed build, the error is a [`SkippedCommand`] if what they left may be stale.
fn run_build_steps(
    runner: &CommandRunner<'_>,
    steps: &[Step],
    session: Option<&PackageSession>,
    log: &mut fs_err::File,
) -> Result<()> {
    let build = runner.build;
    if !directory::is_resumable(build) {
        return steps.iter().try_for_each(|step| run_step(runner, step, session, log));
    }
    let (mut runner, mut outcome, mut failed_step) = (runner.clone(), Ok(()), None);
    reads::add_to(&mut runner.env, &build.layout.support, &directory::real_path(build)?);
    for (index, step) in steps.iter().enumerate() {
        reads::note_step(&build.layout.dir, index)?;
        outcome = run_step(&runner, step, session, log);
        if outcome.is_err() {
            failed_step = Some(index);
            break;
        }
    }
    match directory::readers(build)?.and_then(|readers| readers.skipped(failed_step)) {
        Some(skipped) => Err(skipped.into()),
        None => outcome,
    }
}

fn run_step(
    runner: &CommandRunner<'_>,
    step: &Step,
    session: Option<&PackageSession>,
    log: &mut fs_err::File,
) -> Result<()> {
    let build = runner.build;
    let (name, tool) = (step.kind.name(), systems::tool_of(build.recipe, step));
    phase(build, name, session);
    let mut job = runner.command(build.command_of(step), step.dir);
    let quoted = shlex::try_join(job.command.iter().map(String::as_str))?;
    // On one line, so that no line of a script reads as its output.
    writeln!(
        log,
        "{STEP_MARK}{name} {}",
        build.shorten_paths(quoted.as_bytes()).replace('\n', "\\n")
    )?;
    if let (StepTool::Bash, Some(script)) = (tool, job.command.last_mut()) {
        script.insert_str(0, diagnose::NAME_FAILED_COMMAND);
    }
    if session.is_some() {
        let role = match tool {
            StepTool::Bash => CommandRole::ScriptStep,
            // As they would say themselves, but for a static program, which loads no gate.
            StepTool::Make | StepTool::Ninja => CommandRole::ToolCommand,
            StepTool::Other => CommandRole::Step,
        };
        gate::add_to(&mut job.env, role, &build.layout.support);
    }
    let started = SystemTime::now();
    let stops_at_errors =
        tool == StepTool::Ninja && !job.command.iter().any(|word| word.starts_with("-k"));
    let code = runner.run(&job, RunningStep { name, session, stops_at_errors }, log)?;
    compile_commands::export(build)?;
    if let Some(verdict) = session.and_then(PackageSession::verdict) {
        return Err(verdict.into());
    }
    if code != 0 {
        let is_parallel = build.layout.queue > 1 && !step.kind.configures();
        let in_parallel = session.filter(|_| is_parallel).map(|session| {
            let compile = session.first_failed_compile().map(ParallelFailure::Compile);
            compile.unwrap_or(ParallelFailure::OtherCommand(started))
        });
        let failure = diagnose::failure(&FailedStep { in_parallel, ..build.failed() }, name, code);
        writeln!(log, "exit status {code}")?;
        return Err(failure.into());
    }
    Ok(())
}
