//! The coordinator's side of a build on the cluster. Only it fetches and commits.

use std::{
    collections::HashSet,
    num::NonZero,
    path::{Path, PathBuf},
    sync::{Arc, atomic::Ordering},
};

use anyhow::{Result, anyhow};

use super::{
    NodeLoads,
    job::{BuildWork, JobDescription, JobDirectory, JobEvent, JobResult, JobWork, NodeLoad},
    queue::SlurmQueue,
    sizing::{MinimumSizes, is_worth_a_job},
    submission::Submission,
};
use crate::{
    config::{LimitSettings, SlurmSettings},
    exec::{BuiltTree, Isolation, Task},
    grants::{GrantServer, files as saved},
    launcher::{
        cache::{loose, store::EntryStore},
        facts::{digests::DigestMemo, files::FileFacts},
    },
    model::{Diagnostic, Event, Events, LocalKind, Name, Recipe},
    schedule::cluster::{Allocation, Interruption},
    store::{RootPath, RootWriter, build_dir},
    sys::files,
};

/// What jobs have in common with the packages that are built here.
pub struct SharedSetup<'a> {
    pub writer: &'a RootWriter,
    pub scheduler: &'a GrantServer,
    pub isolation: Isolation,
    /// The source cache.
    pub sources: PathBuf,
    pub loads: NodeLoads,
    pub max_silent_seconds: Option<NonZero<u32>>,
    pub events: Events,
}

pub struct SlurmExecutor<'a> {
    shared: SharedSetup<'a>,
    queue: Arc<SlurmQueue>,
    minimums: MinimumSizes,
    packages: HashSet<Name>,
    /// The jobs that earlier coordinators left.
    inherited: Vec<(JobDirectory, JobDescription)>,
}

impl<'a> SlurmExecutor<'a> {
    /// Takes those of `recipes` that are worth a job.
    pub fn open<'r>(
        shared: SharedSetup<'a>,
        settings: &SlurmSettings,
        recipes: impl IntoIterator<Item = &'r Recipe>,
    ) -> Result<Self> {
        let root = shared.writer.root();
        let queue = SlurmQueue::open(root.jobs_dir(), settings.clone(), shared.events.clone())?;
        let mut inherited = Vec::new();
        for job in queue.jobs() {
            match job.description()? {
                Some(description) => inherited.push((job, description)),
                None => files::remove(&job.dir)?,
            }
        }
        let gets_job = |recipe: &&Recipe| {
            inherited.iter().any(|(_, description)| description.package == recipe.name)
                || is_worth_a_job(recipe, &shared.scheduler.history_of(&recipe.name), settings)
        };
        let packages = recipes.into_iter().filter(gets_job).map(|it| it.name.clone()).collect();
        let minimums = MinimumSizes::load(root.state_dir().join("slurm.json"))?;
        Ok(Self { shared, queue, minimums, packages, inherited })
    }

    pub fn packages(&self) -> &HashSet<Name> {
        &self.packages
    }

    pub fn max_jobs(&self) -> usize {
        self.queue.settings.max_jobs.get().into()
    }

    /// Jobs that have not started are cancelled, and their tasks end as [`super::Withdrawn`].
    pub fn stop(&self) {
        self.queue.is_stopping.store(true, Ordering::Relaxed);
    }

    /// Builds a task whose sources are fetched, and puts its tree in the root.
    pub fn make(&self, task: &Task) -> BuiltTree {
        let made = self.run(task);
        self.shared.loads.set(&task.action.recipe.name, NodeLoad::default());
        made.unwrap_or_else(|error| BuiltTree {
            tree: Err(error),
            compiles: Default::default(),
            host_files: Default::default(),
        })
    }

    fn run(&self, task: &Task) -> Result<BuiltTree> {
        let (recipe, queue) = (&task.action.recipe, &self.queue);
        let package = recipe.name.clone();
        let history = self.shared.scheduler.history_of(&package);
        let size = self.minimums.size(recipe, &history, &queue.settings, queue.ceiling);
        let key = format!("{} {:?}", task.action.key(), self.shared.isolation);
        let submission = BuildSubmission { builds: self, task, first_size: size };

        let of_package =
            self.inherited.iter().filter(|(_, description)| description.package == package);
        // One that still waits may be held up by the very settings that have changed since.
        let serves = |(job, description): &&(JobDirectory, JobDescription)| {
            description.key == key
                && (description.arguments == queue.arguments || job.output().exists())
        };
        let (mut same, outdated): (Vec<_>, Vec<_>) = of_package.partition(serves);
        let arguments = queue.arguments.clone();
        let adopted = same.pop();
        let outdated: Vec<_> = outdated.iter().chain(&same).map(|(job, _)| job.clone()).collect();
        if !outdated.is_empty() {
            // Should this fail, their workers end once their directories are gone.
            _ = queue.cancel(&outdated);
            outdated.iter().for_each(|job| _ = files::remove(&job.dir));
        }
        let Some((job, description)) = adopted else {
            return queue.run(
                &submission,
                JobDescription { package, key, arguments, size, retries: 0 },
                None,
            );
        };
        queue.events.note(format!("{package}: adopting the job {}", job.name()));
        queue.run(
            &submission,
            JobDescription { retries: 0, arguments, ..description.clone() },
            Some(job.clone()),
        )
    }
}

struct BuildSubmission<'a> {
    builds: &'a SlurmExecutor<'a>,
    task: &'a Task,
    first_size: Allocation,
}

impl BuildSubmission<'_> {
    fn package(&self) -> &Name {
        &self.task.action.recipe.name
    }

    /// Takes the trace, the compiles' results and the kept build directory, to where a local build leaves them.
    fn keep_records(&self, job: &JobDirectory) -> Result<()> {
        let SharedSetup { writer, scheduler, .. } = &self.builds.shared;
        self.salvage(job);
        if let Ok(trace) = saved::load_trace(&job.state_dir().join(saved::TRACE)) {
            scheduler.add_trace(trace);
        }
        if job.compiled().exists() {
            writer.keep_compiled(self.task.action.key(), &job.compiled())?;
        }
        let kept = writer.root().path(RootPath::Work).join(self.package().as_str());
        build_dir::remove(&kept)?;
        if job.work().exists() {
            build_dir::make_room(&kept)?;
            fs_err::create_dir_all(&kept)?;
            fs_err::rename(job.work(), kept)?;
        }
        Ok(())
    }
}

impl Submission for BuildSubmission<'_> {
    type Done = BuiltTree;

    fn prepare(&self, job: &JobDirectory) -> Result<JobWork> {
        let SharedSetup { writer, scheduler, isolation, sources, .. } = &self.builds.shared;
        saved::save_history(&job.state_dir(), &scheduler.history_of(self.package()))?;
        let mut task = self.task.clone();
        if let Some(cache) = task.compile_cache.as_ref().filter(|_| !task.from_pack.is_empty()) {
            let store = EntryStore::new(cache.dir.clone());
            loose::take_from(&store, task.from_pack.iter().copied(), &job.pack())?;
        }
        enclose_files(Arc::make_mut(&mut task.action.recipe), &job.dir.join("files"))?;
        Ok(JobWork::Build(Box::new(BuildWork {
            task,
            layers: writer.root().layers().map(Into::into).collect(),
            sources: std::path::absolute(sources)?,
            sandboxed: *isolation == Isolation::Namespaces,
            max_silent_seconds: self.builds.shared.max_silent_seconds,
        })))
    }

    fn show(&self, event: JobEvent) {
        let (SharedSetup { events, loads, .. }, package) =
            (&self.builds.shared, self.package().clone());
        match event {
            JobEvent::Phase(phase) => events.send(Event::Phase { package, phase }),
            JobEvent::Auditing => events.send(Event::Auditing { package }),
            JobEvent::Note(text) => events.note(text),
            JobEvent::Steps { done, total } => events.send(Event::Steps { package, done, total }),
            JobEvent::Load(load) => loads.set(&package, load),
            JobEvent::Problem(problem) => events.report(problem.into()),
        }
    }

    fn salvage(&self, job: &JobDirectory) {
        let SharedSetup { scheduler, events, loads, .. } = &self.builds.shared;
        loads.set(self.package(), NodeLoad::default());
        if let Ok(history) =
            saved::load_history(&job.state_dir(), &LimitSettings::default(), events)
        {
            scheduler.learn(history);
        }
    }

    fn collect(
        &self,
        job: &JobDirectory,
        result: JobResult,
        size: Allocation,
    ) -> Result<BuiltTree, Interruption> {
        let SlurmExecutor { shared, minimums, queue, .. } = self.builds;
        let mut host_files = FileFacts::default();
        let (tree, compiles) = match result {
            JobResult::Built { tree, compiles, host_files: on_node } => {
                // If the node's files are not this machine's, no later build here could judge them.
                if on_node.first_change(&DigestMemo::default()).is_none() {
                    host_files = on_node;
                }
                match shared.writer.add_expected_tree(&job.tree(), tree) {
                    // Only a fault of the root's disk is one that another job would meet again.
                    Err(error) if job.tree().exists() && is_from_disk(&error) => {
                        (Err(error), compiles)
                    }
                    Err(_) => return Err(Interruption::Vanished),
                    Ok(tree) => (Ok(tree), compiles),
                }
            }
            JobResult::Failed { out_of_memory: true, .. } if size.memory < queue.ceiling.memory => {
                return Err(Interruption::OutOfMemory);
            }
            JobResult::Failed { problem, compiles, .. } => {
                (Err(Diagnostic::from(problem).into()), compiles)
            }
            JobResult::Tested(_) => {
                (Err(anyhow!("a build was answered as a test")), Default::default())
            }
        };
        let raised = || minimums.raise(self.package(), self.first_size, size);
        if let Err(error) = self.keep_records(job).and_then(|()| raised()) {
            shared.events.warn(&error);
        }
        Ok(BuiltTree { tree, compiles, host_files })
    }
}

fn is_from_disk(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| cause.is::<std::io::Error>())
}

/// Copies the patches and local sources to `dir`, since nodes need not see the specs.
fn enclose_files(recipe: &mut Recipe, dir: &Path) -> Result<()> {
    let copy = |from: &Path, to: &Path| -> Result<()> {
        fs_err::create_dir_all(to.parent().unwrap_or(to))?;
        Ok(fs_err::copy(from, to).map(drop)?)
    };
    for (number, (path, files)) in recipe.local_paths_mut().enumerate() {
        let home = dir.join(format!("file-{number}")).join(path.file_name().unwrap_or_default());
        if path.is_dir() {
            fs_err::create_dir_all(&home)?;
            let mut plain = files.iter().filter(|it| matches!(it.kind, LocalKind::File { .. }));
            plain.try_for_each(|file| copy(&path.join(&file.path), &home.join(&file.path)))?;
        } else {
            copy(path, &home)?;
        }
        *path = home;
    }
    Ok(())
}
