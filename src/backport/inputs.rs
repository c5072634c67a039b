//! What a backport is given: the two branches, and what the user asks for.

use std::{cell::RefCell, collections::BTreeSet, path::Path};

use super::history::{RefHistory, StackFileRole};
use crate::{
    model::{Diagnostic, Name, Version},
    spec::{FileContent, Spec, Stack, StackFiles},
};

/// The command line, less the picks, which are in the history.
#[derive(Default)]
pub struct BackportRequest<'a> {
    /// Each as `PACKAGE`, `PACKAGE@VERSION`, `PACKAGE/PATCH` or `flags.NAME`.
    pub names: &'a [String],
    /// Fields that get their value: `flags.NAME`, `gpu.archs` or `PACKAGE.FIELD`.
    pub take: &'a [String],
    /// Fields that keep the branch's value.
    pub keep: &'a [String],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MergeSide {
    Ours,
    Theirs,
}

pub struct BackportInputs<'a> {
    /// The work tree's files, and its stack.
    pub files: &'a dyn StackFiles,
    pub branch: &'a Stack,
    pub history: &'a RefHistory<'a>,
    pub request: &'a BackportRequest<'a>,
    /// The arguments of `--take` and `--keep` that decided something.
    pub used_decisions: RefCell<BTreeSet<String>>,
}

impl BackportInputs<'_> {
    /// As the user calls the other branch.
    pub fn from(&self) -> &str {
        &self.history.log.name
    }

    pub fn branch_version(&self, name: &Name) -> Option<&Version> {
        self.branch.spec(name.as_str()).and_then(Spec::version)
    }

    pub fn decision(&self, field: &str) -> Option<MergeSide> {
        let lists = [(self.request.take, MergeSide::Theirs), (self.request.keep, MergeSide::Ours)];
        let (_, side) =
            lists.into_iter().find(|(list, _)| list.iter().any(|given| given == field))?;
        self.used_decisions.borrow_mut().insert(field.into());
        Some(side)
    }

    /// Whether `edit` would change the file at `path` of `files`.
    pub fn changes(&self, files: &dyn StackFiles, path: &Path, edit: &Option<FileContent>) -> bool {
        match (edit, self.history.role(path)) {
            // A spec that is a link, or executable, stays so.
            (Some(content), StackFileRole::Spec(_) | StackFileRole::StackFile(_)) => {
                files.read(path, u64::MAX).ok().as_ref() != Some(&content.bytes)
            }
            _ => files.content(path, false).ok().flatten() != *edit,
        }
    }
}

/// `text` as one word of a shell command.
pub fn quoted(text: &str) -> String {
    shlex::try_quote(text).map_or(text.into(), Into::into)
}

/// `refusal`, with the two ways to decide about `field`.
pub fn with_choice(refusal: Diagnostic, field: &str) -> Diagnostic {
    refusal.help(format!("choose with --take {0} or --keep {0}", quoted(field)))
}
