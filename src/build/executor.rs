//! Where packages are built: on this machine, or in Slurm jobs.

use crate::{
    exec::{BuiltTree, PackageBuilder, Task},
    grants::GrantServer,
    model::Name,
    slurm,
};

/// Where tasks become trees in the root.
pub(super) trait Executor: Sync {
    fn takes(&self, package: &Name) -> bool;
    /// How many tasks it takes at once.
    fn slots(&self) -> usize;
    /// It may call `steps_done` once it has room for another task.
    fn make(&self, task: &Task, steps_done: &dyn Fn()) -> BuiltTree;
    /// The build has failed, so tasks that have not begun need not.
    fn stop(&self) {}
}

pub(super) struct LocalExecutor<'a> {
    pub builder: &'a PackageBuilder<'a>,
    pub scheduler: &'a GrantServer,
}

impl Executor for LocalExecutor<'_> {
    fn takes(&self, _: &Name) -> bool {
        true
    }

    fn slots(&self) -> usize {
        self.builder.budget().cores
    }

    fn make(&self, task: &Task, steps_done: &dyn Fn()) -> BuiltTree {
        self.builder.make_telling(task, Some(self.scheduler), steps_done)
    }
}

impl Executor for slurm::SlurmExecutor<'_> {
    fn takes(&self, package: &Name) -> bool {
        self.packages().contains(package)
    }

    fn slots(&self) -> usize {
        self.max_jobs()
    }

    fn make(&self, task: &Task, _: &dyn Fn()) -> BuiltTree {
        slurm::SlurmExecutor::make(self, task)
    }

    fn stop(&self) {
        slurm::SlurmExecutor::stop(self);
    }
}
