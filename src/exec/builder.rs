//! The executor's interface.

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
    grants::GrantServer,
    model::{CompileCounts, Events},
    schedule::Capacity,
    source::Fetcher,
    store::RootWriter,
};

pub struct PackageBuilder<'a>(SharedResources<'a>);

impl<'a> PackageBuilder<'a> {
    pub fn new(
        writer: &'a RootWriter,
        fetcher: &'a Fetcher,
        isolation: Isolation,
        capacity: Capacity,
        events: Events,
    ) -> Result<Self> {
        SharedResources::new(writer, fetcher, isolation, capacity, events).map(Self)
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
        let mut compiles = CompileCounts::default();
        let tree = PackageBuild::new(&self.0, task).and_then(|mut build| {
            if let Some(server) = server {
                build.layout.queue = server.queue(&build.recipe.name);
            }
            pipeline::make(&build, server, &mut compiles, steps_done)
        });
        BuiltTree { tree, compiles }
    }

    /// Whether the task's build directory is still there.
    pub fn has_kept(&self, task: &Task) -> Result<bool> {
        Ok(directory::is_kept(&PackageBuild::new(&self.0, task)?))
    }

    /// Runs `command`, or else bash, in the task's build, and returns its exit code.
    pub fn shell(&self, task: &Task, command: &[String]) -> Result<u8> {
        shell::run(PackageBuild::new(&self.0, task)?, command)
    }
}
