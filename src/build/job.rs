//! One package whose dependencies are there, from its tree to its prefix.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use anyhow::Result;

use super::{executor::Executor, host_files, needs::BinarySource, packs::PackRequest};
use crate::{
    exec::Task,
    model::{
        ActionKey, CompileCounts, Encoder, Mark, Name, PackageHash, PackageOutcome, Platform,
        Record, TreeDigest,
    },
    plan::Planned,
    store::{Installed, Root, RootWriter},
};

pub(super) enum Method<'a> {
    Make(Box<Task>, ActionKey, Option<PackRequest<'a>>),
    Reuse(TreeDigest, ActionKey),
    Download(&'a dyn BinarySource),
}

/// It holds all that it needs, so that it can run on a thread of its own.
pub(super) struct PackageJob<'a> {
    pub package: Planned,
    pub platform: Platform,
    pub method: Method<'a>,
    pub marks: BTreeSet<Mark>,
    pub dependencies: BTreeMap<Name, PackageHash>,
    /// Of the packages that its files may name.
    pub prefixes: BTreeMap<Name, PathBuf>,
    /// Whether a dependency may be replaced when the host changes.
    pub follows_host: bool,
    /// What has its hash now: an earlier `dev` result, or one whose marks will not do.
    pub present: Option<Installed>,
}

/// A marked result is remembered apart, so that it satisfies no clean key.
fn marked(key: ActionKey, marks: &BTreeSet<Mark>) -> ActionKey {
    if marks.is_empty() {
        return key;
    }
    let mut encoder = Encoder::new("marked action");
    encoder.add(key.0);
    marks.iter().for_each(|mark| _ = encoder.add(mark.to_string()));
    encoder.into()
}

/// The tree that the action made before, clean or with these marks, and whether it was clean.
pub(super) fn earlier_result(
    root: &Root,
    key: ActionKey,
    marks: &BTreeSet<Mark>,
) -> Option<(TreeDigest, bool)> {
    let clean = root.result_of(key).map(|tree| (tree, true));
    clean.or_else(|| Some((root.result_of(marked(key, marks))?, false)))
}

impl PackageJob<'_> {
    pub fn run(
        self,
        writer: &RootWriter,
        executor: &dyn Executor,
        compiles: &mut CompileCounts,
        steps_done: &dyn Fn(),
    ) -> Result<(Installed, PackageOutcome)> {
        let Self {
            package,
            platform,
            method,
            marks,
            dependencies,
            prefixes,
            follows_host,
            present,
        } = self;
        let record = |tree, action| Record {
            format: Record::FORMAT,
            hash: package.hash,
            tree,
            action,
            marks: marks.clone(),
            dependencies: dependencies.clone(),
            recipe: package.recipe.clone(),
        };
        let (record, outcome) = match method {
            Method::Download(binaries) => {
                let record = binaries.record(&package)?;
                writer.remember(record.action, record.tree)?;
                (record, PackageOutcome::Downloaded)
            }
            Method::Reuse(tree, key) => (record(tree, key), PackageOutcome::Reused),
            Method::Make(mut task, key, pack) => {
                if let Some(pack) = pack {
                    task.from_pack = pack.fetch(&task, &platform, writer.root())?;
                }
                let made = executor.make(&task, steps_done);
                *compiles = made.compiles;
                let tree = made.tree?;
                // No key covers a work tree's files.
                if task.work_tree.is_none() {
                    if follows_host || !made.host_files.0.is_empty() {
                        host_files::save(writer.root(), key, tree, made.host_files)?;
                    }
                    writer.remember(marked(key, &marks), tree)?;
                }
                (record(tree, key), PackageOutcome::Built)
            }
        };
        let is_same = |present: &Installed| {
            (present.tree, present.action, &present.marks)
                == (record.tree, record.action, &record.marks)
        };
        if let Some(present) = present.filter(is_same) {
            let did_work = compiles.run + compiles.cached > 0;
            return Ok((present, if did_work { outcome } else { PackageOutcome::Installed }));
        }
        Ok((writer.install(&record, &platform, &|name| prefixes.get(name).cloned())?, outcome))
    }
}
