//! The executor's interface.

use std::{path::Path, sync::Arc};

use anyhow::Result;

use super::{
    build::PackageBuild,
    directory,
    isolation::Isolation,
    pipeline,
    shared::SharedResources,
    shell,
    task::{BuiltTree, Task},
};
use crate::{
    config::LimitSettings,
    grants::GrantServer,
    model::{CompileCounts, Events},
    source::Fetcher,
    store::RootWriter,
    sys::limits::{self, Budget},
};

pub struct PackageBuilder<'a> {
    shared: SharedResources<'a>,
    budget: Budget,
}

impl<'a> PackageBuilder<'a> {
    pub fn new(
        writer: &'a RootWriter,
        fetcher: Arc<Fetcher>,
        isolation: Isolation,
        limits: &LimitSettings,
        events: Events,
    ) -> Result<Self> {
        let budget = limits::budget(limits);
        let shared = SharedResources::new(
            writer,
            fetcher,
            isolation,
            budget.capacity(),
            limits.clone(),
            events,
        )?;
        Ok(Self { shared, budget })
    }

    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    pub fn fetcher(&self) -> &Arc<Fetcher> {
        &self.shared.fetcher
    }

    /// A server that shares out this builder's budget. `state_dir` keeps its history and trace.
    pub fn start_grants(&self, state_dir: &Path, events: Events) -> Result<GrantServer> {
        GrantServer::start(self.budget.clone(), &self.shared.limits, state_dir, events)
    }

    /// Builds a task whose sources are fetched. With no server, compiles wait for no grant.
    pub fn make(&self, task: &Task, server: Option<&GrantServer>) -> BuiltTree {
        self.make_telling(task, server, &|| ())
    }

    /// As [`Self::make`], and calls `steps_done` once only auditing and storing are left.
    pub fn make_telling(
        &self,
        task: &Task,
        server: Option<&GrantServer>,
        steps_done: &dyn Fn(),
    ) -> BuiltTree {
        let (mut compiles, mut host_files) = (CompileCounts::default(), Default::default());
        let tree = PackageBuild::new(&self.shared, task).and_then(|mut build| {
            if let Some(server) = server.filter(|_| !build.recipe.is_serial) {
                build.layout.queue = server.queue(&build.recipe.name);
            }
            pipeline::make(&build, server, &mut compiles, &mut host_files, steps_done)
        });
        if let Some(server) = server {
            let name = &task.action.recipe.name;
            server.note_result(name, tree.is_ok(), compiles.run, compiles.cached);
        }
        BuiltTree { tree, compiles, host_files }
    }

    /// Whether the task's build directory is still there.
    pub fn has_kept(&self, task: &Task) -> Result<bool> {
        Ok(directory::is_kept(&PackageBuild::new(&self.shared, task)?))
    }

    /// Runs `command`, or else bash, in the task's build, and returns its exit code.
    pub fn shell(&self, task: &Task, command: &[String]) -> Result<u8> {
        shell::run(PackageBuild::new(&self.shared, task)?, command)
    }
}
