//! A `dev` work tree's commits, and which patch each of them is.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    model::{ContentDigest, Diagnostic, Name, Recipe},
    sys::{child, files, git::Git},
};

#[derive(Debug, Serialize, Deserialize)]
pub struct PatchSeries {
    pub format: u32,
    pub package: Name,
    /// The commit of the unpatched sources.
    pub upstream: String,
    /// The spec's, when the tree was made.
    pub sources: ContentDigest,
    pub patches: Vec<SeriesEntry>,
}

impl PatchSeries {
    pub const FORMAT: u32 = 1;

    pub fn has_patches_of(&self, recipe: &Recipe) -> bool {
        recipe.patches.iter().map(|it| &it.name).eq(self.patches.iter().map(|it| &it.file))
    }
}

/// A commit is known by its subject, since amending and rebasing keep that.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeriesEntry {
    pub file: String,
    pub subject: String,
    pub diff: ContentDigest,
}

impl SeriesEntry {
    pub fn of(tree: &WorkTree, commit: &str, file: &str) -> Result<Self> {
        let diff = ContentDigest::of(tree.diff(commit, "")?);
        Ok(Self { file: file.into(), subject: tree.message(commit, "%s")?, diff })
    }
}

pub struct WorkTree(Git);

impl WorkTree {
    pub fn at(dir: &Path) -> Self {
        Self(Git::at(dir))
    }

    pub fn init(dir: &Path) -> Result<Self> {
        let git = Git::at(dir);
        git.bytes(["-c", "init.defaultBranch=main", "init", "--quiet"])?;
        // A patch must hold the bytes that are built, whatever the project's or the user's settings.
        files::write_whole(
            &dir.join(".git/info/attributes"),
            b"* -text -filter -ident -working-tree-encoding\n",
        )?;
        files::write_whole(&dir.join(".git/info/exclude"), b"/compile_commands.json\n/.cache/\n")?;
        Ok(Self(git))
    }

    pub fn commit_all(&self, message: &str) -> Result<String> {
        self.0.bytes(["add", "--all", "--force"])?;
        let mut commit = self.0.command();
        for role in ["AUTHOR", "COMMITTER"] {
            commit
                .env(format!("GIT_{role}_NAME"), "gpudist")
                .env(format!("GIT_{role}_EMAIL"), "gpudist@localhost");
        }
        commit.args([
            "-c",
            "core.hooksPath=/dev/null",
            "-c",
            "gc.auto=0",
            "-c",
            "maintenance.auto=false",
        ]);
        child::output(commit.args([
            "commit",
            "--quiet",
            "--no-gpg-sign",
            "--allow-empty",
            "-m",
            message,
        ]))?;
        self.0.text(["rev-parse", "HEAD"])
    }

    fn series_file(&self) -> PathBuf {
        self.0.dir().join(".git/gpudist.json")
    }

    pub fn series(&self) -> Result<Option<PatchSeries>> {
        if self.0.dir().is_dir() {
            files::read_json(&self.series_file(), PatchSeries::FORMAT)
        } else {
            Ok(None)
        }
    }

    pub fn save(&self, series: &PatchSeries) -> Result<()> {
        files::write_json(&self.series_file(), series)
    }

    /// Those after `upstream`, oldest first. `None` if it is no ancestor of `HEAD`.
    pub fn commits(&self, upstream: &str) -> Result<Option<Vec<String>>> {
        let listed = self.0.text(["rev-list", "--first-parent", "--reverse", "HEAD"])?;
        let mut commits = listed.lines().skip_while(|commit| *commit != upstream).map(String::from);
        Ok(commits.next().map(|_| commits.collect()))
    }

    pub fn message(&self, commit: &str, format: &str) -> Result<String> {
        self.0.text(["log", "-1", "--no-show-signature", &format!("--format={format}"), commit])
    }

    /// Against the first parent, within `dir`, and without the lines that name git's objects.
    pub fn diff(&self, commit: &str, dir: &str) -> Result<Vec<u8>> {
        let relative =
            if dir.is_empty() { "--no-relative".into() } else { format!("--relative={dir}/") };
        let diff = self.0.bytes([
            "diff-tree",
            "-p",
            "-r",
            "--no-renames",
            &relative,
            &format!("{commit}^"),
            commit,
        ])?;
        let lines = diff.split_inclusive(|&byte| byte == b'\n');
        Ok(lines.filter(|line| !line.starts_with(b"index ")).flatten().copied().collect())
    }

    pub fn changed_paths(&self, commit: &str) -> Result<Vec<String>> {
        let listed =
            self.0.text(["diff-tree", "-r", "-z", "--name-only", &format!("{commit}^"), commit])?;
        Ok(listed.split_terminator('\0').map(String::from).collect())
    }

    pub fn is_dirty(&self) -> Result<bool> {
        // Not every new file, since a project may build in its source directory.
        let mut new = self.0.command();
        new.args(["ls-files", "--others", "--exclude-standard", "--"]);
        new.args(
            ["c", "cc", "cpp", "cxx", "cu", "h", "hpp", "cuh", "cmake", "py"]
                .map(|it| format!("*.{it}")),
        );
        let changed = self.0.bytes(["status", "--porcelain", "--untracked-files=no"])?;
        Ok(!changed.is_empty() || !child::output(&mut new)?.is_empty())
    }

    pub fn has_unexported_work(&self) -> Result<bool> {
        let Some(series) = self.series()? else { return Ok(false) };
        let commits = self.commits(&series.upstream)?.unwrap_or_default();
        let diffs = commits.iter().map(|commit| Ok(ContentDigest::of(self.diff(commit, "")?)));
        let diffs: Vec<_> = diffs.collect::<Result<_>>()?;
        Ok(self.is_dirty()? || !diffs.iter().eq(series.patches.iter().map(|entry| &entry.diff)))
    }
}

/// A warning if the spec's sources or patches are no longer those of the work tree in `dir`.
pub fn drift(recipe: &Recipe, dir: &Path) -> Option<Diagnostic> {
    let series = WorkTree::at(dir).series().ok()??;
    let what = match series.sources == recipe.sources_digest() {
        true => (!series.has_patches_of(recipe)).then_some("patches")?,
        false => "sources",
    };
    let (name, dir) = (&recipe.name, dir.display());
    let message = format!("{name} is built from {dir}, which lacks a change to the spec's {what}");
    let help =
        format!("run `gpudist dev stop {name}`, start a new tree, and cherry-pick your commits");
    Some(Diagnostic::warning(message).help(help))
}
