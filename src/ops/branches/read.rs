//! The stacks of many branches, and the order of what they hold.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use anyhow::Result;

use crate::{
    model::{Diagnostic, Name, Refused, Version},
    spec::{Settings, Spec, Stack},
    workspace::{
        log,
        revision::{Revision, StackRepository},
    },
};

pub struct Branch<'a> {
    pub revision: Revision<'a>,
    /// Its specs may have been read from another branch, so their local sources say nothing.
    pub stack: Stack,
}

impl Branch<'_> {
    /// `None` also for a spec whose version cannot be read.
    pub fn package(&self, name: &str) -> Option<(&Spec, &Version)> {
        let spec = self.stack.spec(name)?;
        Some((spec, spec.version()?))
    }
}

/// Specs by their package and by git's ids of their file and their patch directory in each layer.
/// Branches share most of their specs, and each is read once.
type KnownSpecs = HashMap<(Name, Vec<Option<String>>), Arc<Spec>>;

/// No `names` means every branch that has the stack, and HEAD if it is on none.
pub fn read_branches<'a>(
    repository: &'a StackRepository,
    names: &[String],
    warnings: &mut Vec<Diagnostic>,
) -> Result<Vec<Branch<'a>>> {
    let (mut branches, mut known) = (Vec::new(), KnownSpecs::new());
    let revisions = match names {
        [] => every_branch(repository)?,
        _ => names.iter().map(|name| repository.revision(name)).collect::<Result<_>>()?,
    };
    for revision in revisions {
        match read_stack(&revision, &mut known) {
            Some(Ok(stack)) => {
                let unreadable = stack.specs.values().filter(|spec| spec.version().is_none());
                let warning = |spec: &Arc<Spec>| {
                    let path = repository.relative(&spec.path).display();
                    Diagnostic::warning(format!("{}:{path} cannot be read", revision.name))
                };
                warnings.extend(unreadable.map(warning));
                branches.push(Branch { revision, stack });
            }
            None if names.is_empty() => {}
            None => return Err(revision.no_stack().refuse().into()),
            Some(Err(cause)) if names.is_empty() => {
                warnings
                    .push(Diagnostic::warning(format!("{} is left out: {cause}", revision.name)));
            }
            Some(Err(refused)) => return Err(refused.into()),
        }
    }
    Ok(branches)
}

fn read_stack(revision: &Revision<'_>, known: &mut KnownSpecs) -> Option<Result<Stack, Refused>> {
    let dir = revision.stack_dir()?;
    let layers = Settings::load(revision, &dir, &mut Vec::new()).layers;
    let unread = RefCell::new(Vec::new());
    let stack = Stack::load_reusing(revision, &dir, |name| {
        let paths = layers
            .iter()
            .flat_map(|it| [it.spec_path(name.as_str()), it.patches.join(name.as_str())]);
        let key = (name.clone(), paths.map(|path| revision.object_id(&path)).collect());
        let found = known.get(&key).cloned();
        unread.borrow_mut().extend(found.is_none().then_some(key));
        found
    });
    let spec = |name: &Name| stack.as_ref().ok()?.specs.get(name).cloned();
    known.extend(unread.take().into_iter().filter_map(|key| spec(&key.0).map(|spec| (key, spec))));
    Some(stack)
}

/// The name of the branch that is checked out, or `HEAD`.
pub fn current_branch(repository: &StackRepository) -> String {
    let name = repository.git.text(["symbolic-ref", "--quiet", "HEAD"]).unwrap_or_default();
    name.strip_prefix("refs/heads/").unwrap_or("HEAD").into()
}

/// The local branches, and the remote ones that have no local branch of their name.
fn every_branch(repository: &StackRepository) -> Result<Vec<Revision<'_>>> {
    let format = "--format=%(if)%(symref)%(then)%(else)%(objectname) %(refname)%(end)";
    let list = ["for-each-ref", "--sort=version:refname", format, "refs/heads", "refs/remotes"];
    let listed = repository.git.text(list)?;
    let under = |dir: &'static str| {
        let refs = listed.lines().filter_map(|line| line.split_once(' '));
        refs.filter_map(move |(commit, name)| Some((commit, name.strip_prefix(dir)?)))
    };
    let local: HashSet<_> = under("refs/heads/").map(|(_, name)| name).collect();
    let remote = under("refs/remotes/")
        .filter(|(_, name)| name.split_once('/').is_none_or(|(_, short)| !local.contains(short)));
    let revision = |(commit, name): (&str, &str)| {
        let mut revision = repository.at(commit);
        revision.name = name.into();
        revision
    };
    let detached = (current_branch(repository) == "HEAD").then(|| repository.revision("HEAD"));
    let branches = under("refs/heads/").chain(remote).map(revision);
    Ok(detached.transpose()?.into_iter().chain(branches).collect())
}

/// Each spec that `packages` have had on the way to `branches`, oldest first.
pub fn past_specs(
    repository: &StackRepository,
    branches: &[Branch<'_>],
    packages: &[&Name],
) -> Result<BTreeMap<Name, Vec<Spec>>> {
    let specs = branches
        .iter()
        .flat_map(|it| packages.iter().filter_map(|name| it.stack.spec(name.as_str())));
    let specs = specs.filter(|spec| spec.path.starts_with(repository.git.dir()));
    let names: BTreeMap<_, _> = specs.map(|spec| (spec.path.clone(), &spec.name)).collect();
    let mut past = BTreeMap::<_, Vec<_>>::new();
    if names.is_empty() {
        return Ok(past);
    }
    let tips: Vec<_> = branches.iter().map(|branch| branch.revision.commit.as_str()).collect();
    let mut read = BTreeSet::new();
    for file in log::all_contents(&repository.git, &tips, &Vec::from_iter(names.keys().cloned()))? {
        let (Some(&name), Some(blob)) = (names.get(&file.path), file.blob) else { continue };
        if read.insert((name, blob.clone())) {
            let spec = Spec::parse(name.clone(), String::new(), repository.blob(&blob)?.to_vec());
            past.entry(name.clone()).or_default().push(spec);
        }
    }
    Ok(past)
}

/// Each package's versions on `branches`, oldest first. History is read only for the packages
/// whose versions have no order of their own.
pub fn version_orders(
    repository: &StackRepository,
    branches: &[Branch<'_>],
) -> Result<BTreeMap<Name, Vec<Version>>> {
    let mut held = BTreeMap::<&Name, BTreeSet<&Version>>::new();
    for spec in branches.iter().flat_map(|branch| branch.stack.specs.values()) {
        if let Some(version) = spec.version() {
            held.entry(&spec.name).or_default().insert(version);
        }
    }
    let is_unordered = |all: &BTreeSet<&Version>| {
        all.iter().any(|a| all.iter().any(|b| a.release_order(b).is_none()))
    };
    let unordered: Vec<_> =
        held.iter().filter(|(_, all)| is_unordered(all)).map(|(name, _)| *name).collect();
    let past = past_specs(repository, branches, &unordered)?;
    let order = |(name, versions): (&Name, BTreeSet<&Version>)| {
        let history = past.get(name).into_iter().flatten().filter_map(Spec::version);
        let history = history.filter(|it| versions.contains(it)).chain(versions.iter().copied());
        (name.clone(), Version::oldest_first(history).into_iter().cloned().collect())
    };
    Ok(held.into_iter().map(order).collect())
}
