//! What runs in a job: the local executor, in a root of its own on the node's scratch disk.

use std::{
    ffi::OsString,
    path::Path,
    process::ExitCode,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{Result, bail};

use super::job::{BuildWork, JobDirectory, JobEvent, JobResult, JobWork, NodeLoad, copy_dir};
use crate::{
    config::{LimitSettings, SourceSettings},
    exec::{BuiltTree, Isolation, PackageBuilder},
    grants::files as saved,
    launcher::cache::{loose, store::EntryStore},
    model::{Action, CompileCounts, Diagnostic, Event, Events, Host, UnmetNeed},
    schedule::trace::AttemptOutcome,
    source::Fetcher,
    store::{Root, RootPath},
    sys::{files, host, host::HostPrograms, sandbox},
    testing::{LocalRunner, TestRunner},
};

/// The first argument that makes this program a worker. `job.sh` gives it.
pub const ENTRY: &str = "__job";
/// How often counts that change all the time are written to the shared disk.
const EVENT_INTERVAL: Duration = Duration::from_secs(2);

pub fn main(arguments: &[OsString]) -> Result<ExitCode> {
    let [dir, scratch] = arguments else { bail!("{ENTRY} is for gpudist's own use") };
    let (job, scratch) = (JobDirectory { dir: dir.into() }, files::resolve(scratch.as_ref())?);
    let order = job.read_work()?;
    end_if_withdrawn(job.clone());
    let node = std::env::var("SLURMD_NODENAME").unwrap_or_else(|_| host::name());
    let place = format!("job {} on {node}", std::env::var("SLURM_JOB_ID").unwrap_or_default());
    job.append_event(&JobEvent::Phase(format!("started as {place}")))?;
    let result = match order {
        JobWork::Build(order) => build(&job, *order, &scratch),
        JobWork::Test { case, keep_failed } => {
            LocalRunner { keep_failed }.run(&case).map(|mut ran| {
                ran.kept = ran.kept.map(|dir| format!("{node}:{dir}"));
                JobResult::Tested(ran)
            })
        }
    };
    let mut result = result.unwrap_or_else(|error| JobResult::Failed {
        problem: Diagnostic::from_error(&error).into(),
        compiles: CompileCounts::default(),
        out_of_memory: false,
    });
    if let JobResult::Failed { problem, .. } = &mut result {
        problem.notes.insert(0, ("ran as".into(), place));
    }
    job.write_result(&result)?;
    Ok(ExitCode::from(u8::from(!result.is_success())))
}

/// So that a job which could not be cancelled holds no node for nothing.
fn end_if_withdrawn(job: JobDirectory) {
    std::thread::spawn(move || {
        while !matches!(job.description(), Ok(None)) {
            std::thread::sleep(Duration::from_secs(5));
        }
        std::process::exit(1);
    });
}

fn build(job: &JobDirectory, order: BuildWork, scratch: &Path) -> Result<JobResult> {
    let BuildWork { mut task, layers, sources, sandboxed, max_silent_seconds } = order;
    let recipe = task.action.recipe.clone();
    let (own, real) = (scratch.join("root"), layers[0].clone());
    let events = events(job.clone());
    let settings = SourceSettings { dir: Some(sources.clone()), ..Default::default() };
    let fetcher = Fetcher::new(scratch.into(), settings, true, events.clone());
    if !recipe.sources.iter().all(|source| fetcher.is_cached(source)) {
        let message = format!("the node does not see the source cache, {}", sources.display());
        bail!(Diagnostic::error(message).help("set `dir` under [sources] to a shared directory"));
    }
    check_node(&task.action, sandboxed, scratch)?;
    if let Some(cache) = &mut task.compile_cache {
        if !cache.dir.is_dir() {
            cache.dir = scratch.join("compiles");
            fs_err::create_dir_all(&cache.dir)?;
        }
        // Whatever is not added is compiled.
        _ = loose::add_to(&EntryStore::new(cache.dir.clone()), &job.pack());
    }

    let writer = Root::on_top_of(&own, layers)?.lock(&events)?;
    let isolation = if sandboxed { Isolation::Namespaces } else { Isolation::None };
    let limits = LimitSettings { max_silent_seconds, ..LimitSettings::default() };
    let builder = PackageBuilder::new(&writer, fetcher.into(), isolation, &limits, events.clone())?;
    let scheduler = builder.start_grants(&job.state_dir(), events.clone())?;
    scheduler.expect(std::slice::from_ref(&recipe));
    let made = builder.make(&task, Some(&scheduler));
    scheduler.finish()?;
    let BuiltTree { tree, compiles, host_files } = made;

    let work = RootPath::Work.under(&own).join(recipe.name.as_str());
    if work.exists()
        && let Err(error) = copy_dir(&work, &job.work())
    {
        let message = format!("the build directory of {} is not kept: {error}", recipe.name);
        events.report(Diagnostic::warning(message));
        files::remove(&job.work())?;
    }
    match tree {
        Ok(tree) => {
            copy_dir(&writer.root().require_tree(tree)?, &job.tree())?;
            let compiled = RootPath::Compiled.under(&own).join(task.action.key().to_string());
            if compiled.exists()
                && let Err(error) = copy_dir(&compiled, &job.compiled())
            {
                events.warn(&error.context(format!("{} will have no pack", recipe.name)));
                files::remove(&job.compiled())?;
            }
            Ok(JobResult::Built { tree, compiles, host_files })
        }
        Err(error) => {
            let mut problem = Diagnostic::from_error(&error);
            for text in problem.notes.iter_mut().map(|(_, it)| it).chain([&mut problem.message]) {
                *text = text.replace(&*own.to_string_lossy(), &real.to_string_lossy());
            }
            let trace = saved::load_trace(&job.state_dir().join(saved::TRACE));
            // A step that is no compile shows a kill only by its status.
            let out_of_memory = problem.exit_status == Some(128 + libc::SIGKILL as u8)
                || trace.is_ok_and(|trace| {
                    trace.attempts().any(|(_, it)| it.outcome == AttemptOutcome::GaveUp)
                });
            Ok(JobResult::Failed { problem: problem.into(), compiles, out_of_memory })
        }
    }
}

/// The hash was made on another machine, and must hold for this one.
fn check_node(action: &Action, sandboxed: bool, scratch: &Path) -> Result<()> {
    let recipe = &action.recipe;
    let choose = "choose other nodes with `partition` or `constraint` under [slurm]";
    let machine = HostPrograms::new(scratch);
    for (name, digest) in &recipe.host_programs {
        if digest.is_some() && machine.program(name).map(|program| program.digest) != *digest {
            let message = format!("the node's `{name}` is not the one that the hash covers");
            bail!(Diagnostic::error(message).help(format!("give the stack its own, or {choose}")));
        }
    }
    for tool in &recipe.host_tools {
        let message = match machine.tool(tool) {
            None => format!("the node has no `{tool}`"),
            Some(found) if Some(&found) == recipe.host_tool_digests.get(tool) => continue,
            Some(_) => format!("the node's `{tool}` is not the one that the hash covers"),
        };
        bail!(Diagnostic::error(message).help(choose));
    }
    let sites = action.inputs.iter().filter_map(|input| Some((&input.name, input.site.as_ref()?)));
    let mut unmet = UnmetNeed::all([&**recipe], &machine);
    unmet.extend(sites.filter_map(|(name, site)| UnmetNeed::of_site(name, site, &machine)));
    if let Some(need) = unmet.first() {
        bail!(Diagnostic::error(format!("on the node, {}", need.message())).help(choose));
    }
    if sandboxed && let Some(denial) = sandbox::denial(scratch)? {
        let help = format!("set `sandbox = \"off\"` in the config, or {choose}");
        bail!(Diagnostic::error(format!("the node denies namespaces ({denial})")).help(help));
    }
    Ok(())
}

fn events(job: JobDirectory) -> Events {
    let last_written = [const { Mutex::new(None::<Instant>) }; 2];
    Events::new(move |event| {
        let is_due = |kind: usize| {
            let mut last = last_written[kind].lock().unwrap_or_else(PoisonError::into_inner);
            last.take_if(|last| last.elapsed() >= EVENT_INTERVAL);
            last.is_none().then(|| *last = Some(Instant::now())).is_some()
        };
        let event = match event {
            Event::Phase { phase, .. } => JobEvent::Phase(phase),
            Event::Auditing { .. } => JobEvent::Auditing,
            Event::Note(text) => JobEvent::Note(text),
            Event::Diagnostic(problem) => JobEvent::Problem(problem.into()),
            Event::Steps { done, total, .. } if is_due(0) => JobEvent::Steps { done, total },
            Event::Load { cores, memory, .. } if is_due(1) => {
                JobEvent::Load(NodeLoad { cores, memory })
            }
            _ => return,
        };
        _ = job.append_event(&event);
    })
}
