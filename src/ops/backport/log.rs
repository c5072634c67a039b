//! The other branch's commits since the merge base, each with the files that it changes.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsStr,
    io::{self, Seek, Write},
    os::unix::ffi::OsStrExt,
    rc::Rc,
};

use anyhow::{Context, Result};

use crate::{
    backport::{Commit, RefHistory, Revisions, SpecChange},
    model::Diagnostic,
    ops::diff::no_stack,
    spec::StackFiles,
    sys::{git::Git, parallel},
    workspace::revision::StackRepository,
};

/// Fewer are not worth another git.
const COMMITS_PER_PROCESS: usize = 250;
const MAX_PROCESSES: usize = 4;

impl Revisions for StackRepository {
    fn files(&self, commit: &str) -> Box<dyn StackFiles + '_> {
        Box::new(self.at(commit))
    }

    fn blobs(&self, ids: &[&str]) -> io::Result<Vec<Rc<[u8]>>> {
        self.prefetch(ids.iter().copied())?;
        ids.iter().map(|id| self.blob(id)).collect()
    }
}

pub fn history<'a>(repository: &'a StackRepository, from: &str) -> Result<RefHistory<'a>> {
    let git = &repository.git;
    let tip = repository.revision(from)?;
    if !tip.has_stack_in_place() {
        return Err(no_stack(&tip).refuse().into());
    }
    let Ok(base) = git.text(["merge-base", "HEAD", &tip.commit]) else {
        return Err(no_common_history(git, from).refuse().into());
    };
    let listed = git.text([
        "rev-list",
        "--topo-order",
        "--reverse",
        "--parents",
        &format!("{base}..{}", tip.commit),
    ])?;
    let mut commits = Vec::new();
    for mut ids in listed.lines().map(|line| line.split(' ')) {
        let id = ids.next().context("git listed no commit")?.to_owned();
        match ids.next() {
            Some(parent) => commits.push(Commit {
                id,
                parent: parent.into(),
                on_main_line: false,
                changes: Vec::new(),
            }),
            None if is_shallow(git) => return Err(no_common_history(git, from).refuse().into()),
            // The root of a history that was merged in: the merge has all that it brought.
            None => {}
        }
    }
    let parents: HashMap<_, _> =
        commits.iter().map(|commit| (commit.id.clone(), commit.parent.clone())).collect();
    let main_line: HashSet<_> =
        std::iter::successors(Some(&tip.commit), |id| parents.get(*id)).collect();
    commits.iter_mut().for_each(|commit| commit.on_main_line = main_line.contains(&commit.id));

    let processes = parallel::cores().min(MAX_PROCESSES);
    let share = commits.len().div_ceil(processes).max(COMMITS_PER_PROCESS);
    parallel::try_map(commits.chunks_mut(share), processes, |commits| read_changes(git, commits))?;
    Ok(RefHistory::new(from.into(), base, tip.commit.clone(), commits, repository))
}

fn is_shallow(git: &Git) -> bool {
    git.text(["rev-parse", "--is-shallow-repository"]).is_ok_and(|answer| answer == "true")
}

fn no_common_history(git: &Git, from: &str) -> Diagnostic {
    if is_shallow(git) {
        Diagnostic::error(format!(
            "this clone is shallow, and lacks part of {from} since the merge base"
        ))
        .help("run `git fetch --unshallow`")
    } else {
        Diagnostic::error(format!("HEAD and {from} have no commit in common"))
            .help("backport from the branch that this one was cut from")
    }
}

/// Git answers each `COMMIT PARENT` with the commit's id, and then for each file with
/// `:MODE MODE ID ID STATUS` and its path, all ended by NULs.
fn read_changes(git: &Git, commits: &mut [Commit]) -> Result<()> {
    let mut pairs = tempfile::tempfile()?;
    let lines: String =
        commits.iter().map(|commit| format!("{} {}\n", commit.id, commit.parent)).collect();
    pairs.write_all(lines.as_bytes())?;
    pairs.rewind()?;
    let mut command = git.command();
    command.args([
        "diff-tree",
        "--stdin",
        "--always",
        "-r",
        "-z",
        "--raw",
        "--no-renames",
        "--ignore-submodules",
    ]);
    let output = command.env("GIT_FLUSH", "0").stdin(pairs).output().context("cannot run git")?;
    anyhow::ensure!(
        output.status.success(),
        "git diff-tree failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );

    let mut records =
        output.stdout.split(|&byte| byte == 0).filter(|record| !record.is_empty()).peekable();
    for commit in commits {
        records
            .next()
            .filter(|id| *id == commit.id.as_bytes())
            .context("cannot read git's list of changes")?;
        while let Some(fields) = records.next_if(|record| record.starts_with(b":")) {
            let path = records.next().context("git named no file")?;
            let blob = str::from_utf8(fields)?
                .split(' ')
                .nth(3)
                .filter(|id| id.bytes().any(|digit| digit != b'0'));
            commit.changes.push(SpecChange {
                path: git.dir().join(OsStr::from_bytes(path)),
                blob: blob.map(Into::into),
            });
        }
    }
    Ok(())
}
