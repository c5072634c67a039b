//! Commits from git, each with the files that it changes.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsStr,
    io::{self, Seek, Write},
    iter::Peekable,
    os::unix::ffi::OsStrExt,
    path::PathBuf,
    rc::Rc,
};

use anyhow::{Context, Result};

use super::revision::StackRepository;
use crate::{
    backport::{ChangedFile, Commit, RefLog, Revisions, short_id},
    model::Diagnostic,
    spec::StackFiles,
    sys::{child, git::Git, parallel},
};

/// Fewer are not worth another git.
const COMMITS_PER_PROCESS: usize = 250;
const MAX_PROCESSES: usize = 4;
const LIST_CHANGES: [&str; 5] = ["-r", "-z", "--raw", "--no-renames", "--ignore-submodules"];
/// Nothing for a link such as `origin/HEAD`.
const BRANCH_NAME: &str = "--format=%(if)%(symref)%(then)%(else)%(refname:short)%(end)";

impl Revisions for StackRepository {
    fn files(&self, commit: &str) -> Box<dyn StackFiles + '_> {
        Box::new(self.at(commit))
    }

    fn blobs(&self, ids: &[&str]) -> io::Result<Vec<Rc<[u8]>>> {
        self.prefetch(ids.iter().copied())?;
        ids.iter().map(|id| self.blob(id)).collect()
    }
}

/// The branch `from` since its merge base with HEAD.
pub fn since_merge_base(
    repository: &StackRepository,
    from: &str,
    picks: Vec<Commit>,
) -> Result<RefLog> {
    let git = &repository.git;
    let tip = repository.revision(from)?;
    if !tip.has_stack_in_place() {
        return Err(tip.no_stack().refuse().into());
    }
    let Ok(base) = git.text(["merge-base", "HEAD", &tip.commit]) else {
        return Err(no_common_history(git, from).refuse().into());
    };
    let commits = commits_between(git, from, &base, &tip.commit)?;
    Ok(RefLog { name: from.into(), base, tip: tip.commit, commits, picks })
}

/// A branch that holds `pick`, from the pick's parent on.
pub fn since_pick(repository: &StackRepository, pick: Commit) -> Result<RefLog> {
    let picks = vec![pick];
    let name = branch_holding(repository, &picks)?;
    let (base, tip) = (picks[0].parent.clone(), repository.revision(&name)?.commit);
    let commits = commits_between(&repository.git, &name, &base, &tip)?;
    Ok(RefLog { name, base, tip, commits, picks })
}

/// What `name` changed: a commit against its first parent, or a range `OLD..NEW` as a whole.
pub fn pick(repository: &StackRepository, name: &str) -> Result<Commit> {
    let git = &repository.git;
    let (parent, id) = match name.split_once("..") {
        Some((old, new)) => range_ends(repository, old, new)?,
        None => {
            let id = repository.revision(name)?.commit;
            (first_parent(git, &id)?, id)
        }
    };
    let listed = git.bytes(["diff-tree"].iter().chain(&LIST_CHANGES).chain([&&*parent, &&*id]))?;
    let changes = changed_files(git, &mut records(&listed))?;
    Ok(Commit { id, parent, on_main_line: false, changes })
}

/// The commit that the range starts from, and its last one.
fn range_ends(repository: &StackRepository, old: &str, new: &str) -> Result<(String, String)> {
    if let Some(new) = new.strip_prefix('.') {
        let refusal = Diagnostic::error(format!("`{old}...{new}` holds the commits of both sides"));
        return Err(refusal.help(format!("write two dots: {old}..{new}")).refuse().into());
    }
    let git = &repository.git;
    let commit = |name: &str| {
        anyhow::Ok(repository.revision(if name.is_empty() { "HEAD" } else { name })?.commit)
    };
    let (first, last) = (commit(old)?, commit(new)?);
    match git.text(["merge-base", &first, &last]) {
        Ok(start) if start == last => {
            let refusal = Diagnostic::error(format!("the range {old}..{new} holds no commit"));
            Err(refusal
                .help("write OLD..NEW, where OLD is the commit before the first")
                .refuse()
                .into())
        }
        Ok(start) => Ok((start, last)),
        Err(_) if is_shallow(git) => Err(too_shallow(&format!("the start of {old}..{new}"))),
        Err(_) => Ok((empty_tree(git)?, last)),
    }
}

fn first_parent(git: &Git, commit: &str) -> Result<String> {
    if let Ok(parent) = git.text(["rev-parse", "--verify", "--quiet", &format!("{commit}^")]) {
        return Ok(parent);
    }
    // The oldest commit of a shallow clone passes for a root, but its object names a parent.
    let object = git.text(["cat-file", "commit", commit])?;
    match object.lines().nth(1).is_some_and(|line| line.starts_with("parent ")) {
        true => Err(too_shallow(&format!("the parent of {}", short_id(commit)))),
        false => empty_tree(git),
    }
}

fn empty_tree(git: &Git) -> Result<String> {
    git.text(["hash-object", "-t", "tree", "/dev/null"])
}

/// The branch whose rules and upgrades go with `picks`: the main one if it holds them all, or else
/// the one of those that do which was last committed to.
pub fn branch_holding(repository: &StackRepository, picks: &[Commit]) -> Result<String> {
    let git = &repository.git;
    let holding = |pick: &Commit| {
        let list = ["for-each-ref", "--sort=-committerdate", BRANCH_NAME, "--contains", &pick.id];
        let names = git.text(list.into_iter().chain(["refs/heads", "refs/remotes"]))?;
        anyhow::Ok(Vec::from_iter(names.lines().filter(|it| !it.is_empty()).map(String::from)))
    };
    let all = picks.iter().map(holding).collect::<Result<Vec<_>>>()?;
    let common = || all[0].iter().filter(|name| all.iter().all(|names| names.contains(name)));
    let default = git.text(["symbolic-ref", "--quiet", "--short", "refs/remotes/origin/HEAD"]).ok();
    let is_main = |name: &&String| {
        Some(*name) == default.as_ref()
            || matches!(name.rsplit('/').next(), Some("main" | "master"))
    };
    match (common().find(is_main).or_else(|| common().next()), picks) {
        (Some(name), _) => Ok(name.clone()),
        (None, [only]) => Ok(short_id(&only.id).into()),
        (None, _) => {
            let refusal = Diagnostic::error("no one branch holds all the picks");
            Err(refusal.help("name the branch whose rules count with --from").refuse().into())
        }
    }
}

pub fn is_ancestor(git: &Git, commit: &str, of: &str) -> bool {
    git.bytes(["merge-base", "--is-ancestor", commit, of]).is_ok()
}

/// Parents before children.
fn commits_between(git: &Git, from: &str, base: &str, tip: &str) -> Result<Vec<Commit>> {
    let listed =
        git.text(["rev-list", "--topo-order", "--reverse", "--parents", tip, &format!("^{base}")])?;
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
        std::iter::successors(Some(tip), |id| parents.get(*id).map(String::as_str)).collect();
    commits.iter_mut().for_each(|commit| commit.on_main_line = main_line.contains(&*commit.id));

    let processes = parallel::cores().min(MAX_PROCESSES);
    let share = commits.len().div_ceil(processes).max(COMMITS_PER_PROCESS);
    parallel::try_map(commits.chunks_mut(share), processes, |commits| read_changes(git, commits))?;
    Ok(commits)
}

fn is_shallow(git: &Git) -> bool {
    git.text(["rev-parse", "--is-shallow-repository"]).is_ok_and(|answer| answer == "true")
}

fn too_shallow(lacked: &str) -> anyhow::Error {
    let refusal = Diagnostic::error(format!("this clone is shallow, and lacks {lacked}"));
    refusal.help("run `git fetch --unshallow`").refuse().into()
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

/// Git answers each `COMMIT PARENT` with the commit's id, and then its changed files.
fn read_changes(git: &Git, commits: &mut [Commit]) -> Result<()> {
    let mut pairs = tempfile::tempfile()?;
    let lines: String =
        commits.iter().map(|commit| format!("{} {}\n", commit.id, commit.parent)).collect();
    pairs.write_all(lines.as_bytes())?;
    pairs.rewind()?;
    let mut command = git.command();
    command.args(["diff-tree", "--stdin", "--always"]).args(LIST_CHANGES);
    let output = command.env("GIT_FLUSH", "0").stdin(pairs).output().context("cannot run git")?;
    anyhow::ensure!(
        output.status.success(),
        "git diff-tree failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );

    let mut records = records(&output.stdout);
    for commit in commits {
        let id = records.next().filter(|id| *id == commit.id.as_bytes());
        id.context("cannot read git's list of changes")?;
        commit.changes = changed_files(git, &mut records)?;
    }
    Ok(())
}

/// Each content that `paths` have had in the history of `commits`, oldest first.
pub fn all_contents(git: &Git, commits: &[&str], paths: &[PathBuf]) -> Result<Vec<ChangedFile>> {
    let mut list = git.command();
    list.args(["--literal-pathspecs", "rev-list", "--date-order", "--reverse", "--full-history"]);
    let mut ids = tempfile::tempfile()?;
    ids.write_all(&child::output(list.args(commits).arg("--").args(paths))?)?;
    ids.rewind()?;
    let mut command = git.command();
    command.args(["--literal-pathspecs", "diff-tree", "--stdin", "--root", "-m", "--no-commit-id"]);
    let output = command.args(LIST_CHANGES).arg("--").args(paths).stdin(ids).output()?;
    anyhow::ensure!(
        output.status.success(),
        "git diff-tree failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    changed_files(git, &mut records(&output.stdout))
}

fn records(output: &[u8]) -> Peekable<impl Iterator<Item = &[u8]>> {
    output.split(|&byte| byte == 0).filter(|record| !record.is_empty()).peekable()
}

/// Each file is two records: `:MODE MODE ID ID STATUS`, and its path.
fn changed_files<'a>(
    git: &Git,
    records: &mut Peekable<impl Iterator<Item = &'a [u8]>>,
) -> Result<Vec<ChangedFile>> {
    let mut changes = Vec::new();
    while let Some(fields) = records.next_if(|record| record.starts_with(b":")) {
        let path = git.dir().join(OsStr::from_bytes(records.next().context("git named no file")?));
        let id = str::from_utf8(fields)?.split(' ').nth(3);
        let blob = id.filter(|id| id.bytes().any(|digit| digit != b'0')).map(Into::into);
        changes.push(ChangedFile { path, blob });
    }
    Ok(changes)
}
