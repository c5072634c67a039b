//! The hashes that packages had before: in the stack's git history, and in a checked-out release.
//!
//! They come from planning each earlier commit, so a publisher's own commits need not be known here.

use std::{
    collections::{BTreeSet, HashMap},
    ops::Range,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use crate::{
    model::{Name, PackageHash, path::normalize},
    plan::{PlanRequest, resolve_stack},
    spec::{self, Stack},
    workspace::{
        Context, Selection, checked_out::CheckedOutRelease, files::DiskFiles,
        revision::StackRepository,
    },
};

/// The commits that changed the stack, newest first. The first few nearly always have the answer.
const BATCHES: [Range<usize>; 3] = [0..3, 3..20, 20..100];

type Hashes = HashMap<Name, PackageHash>;

/// It reads each part only when a package first needs it.
pub(super) struct Ancestry<'a> {
    context: &'a Context,
    stack_dir: Option<PathBuf>,
    packages: Vec<String>,
    on_disk: OnceLock<Vec<Hashes>>,
    in_git: [OnceLock<Vec<Hashes>>; BATCHES.len()],
}

impl<'a> Ancestry<'a> {
    pub fn new(context: &'a Context, selection: &Selection) -> Self {
        let planned = selection.plan.packages().iter();
        Self {
            context,
            stack_dir: selection.stack_dir.clone(),
            packages: planned.map(|package| package.recipe.name.to_string()).collect(),
            on_disk: OnceLock::new(),
            in_git: Default::default(),
        }
    }

    /// The nearest first. The specs as they are come first, since `dev` and `--set` move a hash.
    pub fn hashes(&self, package: &Name) -> impl Iterator<Item = PackageHash> {
        let on_disk = self.on_disk.get_or_init(|| self.plan(self.current_stack()));
        let in_git = self.in_git.iter().zip(BATCHES).flat_map(move |(batch, commits)| {
            batch.get_or_init(|| self.plan_commits(commits).unwrap_or_default())
        });
        let released = self
            .stack_dir
            .iter()
            .filter_map(move |dir| CheckedOutRelease::above(dir)?.packages.get(package).copied());
        let planned = on_disk.iter().chain(in_git);
        planned.filter_map(move |hashes| hashes.get(package).copied()).chain(released)
    }

    fn current_stack(&self) -> Option<Stack> {
        spec::load(&DiskFiles, self.stack_dir.as_ref()?).ok()
    }

    /// `None` where there is no git, repository or commit.
    fn plan_commits(&self, commits: Range<usize>) -> Option<Vec<Hashes>> {
        let repository = StackRepository::open(self.stack_dir.as_ref()?).ok()?;
        let dirs = directories(&self.current_stack()?, repository.git.dir());
        let (skip, count) = (commits.start, commits.len());
        let list = format!("--literal-pathspecs rev-list --skip={skip} -n{count} HEAD --");
        let arguments = list.split(' ').map(PathBuf::from).chain(dirs);
        let listed = repository.git.text(arguments).ok()?;
        let plan = |commit| self.plan(repository.at(commit).stack().ok().flatten());
        Some(listed.lines().flat_map(plan).collect())
    }

    /// With this command's `--set` and `--archs`, and then as a publisher without them would.
    fn plan(&self, stack: Option<Stack>) -> Vec<Hashes> {
        let Some(stack) = stack else { return Vec::new() };
        let mut targets = self.packages.clone();
        targets.retain(|name| stack.spec(name).is_some());
        let ours = self.context.request(&targets, false);
        let plain = PlanRequest { sets: &[], archs: None, ..self.context.request(&targets, false) };
        let plain = (!ours.sets.is_empty() || ours.archs.is_some()).then_some(plain);
        let hashes = |request: PlanRequest| {
            let plan = resolve_stack(&stack, &request, &[]).plan;
            plan.packages().iter().map(|it| (it.recipe.name.clone(), it.hash)).collect()
        };
        [ours].into_iter().chain(plain).map(hashes).collect()
    }
}

/// The outermost directories under `top` that hold the stack's files.
fn directories(stack: &Stack, top: &Path) -> Vec<PathBuf> {
    let files = stack.files();
    let all: BTreeSet<_> = files.iter().filter_map(|file| file.parent().map(normalize)).collect();
    let mut dirs = Vec::from_iter(all.into_iter().filter(|dir| dir.starts_with(top)));
    dirs.dedup_by(|inner, outer| inner.starts_with(outer));
    dirs
}
