//! A `dev` work tree's commits, and which patch each of them is.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    model::{ContentDigest, Diagnostic, Name, Patch, PatchText, Recipe},
    source,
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
    /// What `patches` is to become. An export notes it before it changes the stack, so that after a
    /// kill its own changes can be told from other people's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exporting: Option<Vec<SeriesEntry>>,
}

impl PatchSeries {
    pub const FORMAT: u32 = 1;

    pub fn has_patches_of(&self, recipe: &Recipe) -> bool {
        are_patches_of(&self.patches, recipe)
    }

    /// Takes in as much of a killed export as has reached the recipe.
    pub fn settled(mut self, recipe: &Recipe) -> Self {
        let Some(new) = self.exporting.take() else { return self };
        let listed = if are_patches_of(&new, recipe) { &new } else { &self.patches };
        let settle = |entry: &SeriesEntry| {
            let text = recipe.patches.iter().find(|it| it.name == entry.file).and_then(text_digest);
            let written = new.iter().find(|it| it.file == entry.file && it.text == text);
            let old = || self.patches.iter().find(|it| it.file == entry.file);
            written.or_else(old).unwrap_or(entry).clone()
        };
        self.patches = listed.iter().map(settle).collect();
        self
    }
}

fn are_patches_of(entries: &[SeriesEntry], recipe: &Recipe) -> bool {
    recipe.patches.iter().map(|it| &it.name).eq(entries.iter().map(|it| &it.file))
}

/// `None` for a patch that comes with the sources.
pub fn text_digest(patch: &Patch) -> Option<ContentDigest> {
    match patch.text {
        PatchText::File { sha256, .. } => Some(sha256),
        PatchText::InSource => None,
    }
}

/// A commit is known by its subject, since amending and rebasing keep that.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeriesEntry {
    pub file: String,
    pub subject: String,
    pub diff: ContentDigest,
    /// Of the patch file, when it was last applied or exported. 0.1.0 did not record it.
    #[serde(default)]
    pub text: Option<ContentDigest>,
}

impl SeriesEntry {
    pub fn of(tree: &WorkTree, commit: &str, file: &str) -> Result<Self> {
        let diff = ContentDigest::of(tree.diff(commit, "")?);
        Ok(Self { file: file.into(), subject: tree.message(commit, "%s")?, diff, text: None })
    }
}

pub struct WorkTree(Git);

impl WorkTree {
    pub fn at(dir: &Path) -> Self {
        Self(Git::at(dir))
    }

    pub fn init(dir: &Path) -> Result<Self> {
        Git::at(dir).bytes(["-c", "init.defaultBranch=main", "init", "--quiet"])?;
        files::write_whole(&dir.join(".git/info/exclude"), b"/compile_commands.json\n/.cache/\n")?;
        Self::without_conversions(dir)
    }

    /// A patch must hold the bytes that are built, whatever the project's or the user's settings.
    fn without_conversions(dir: &Path) -> Result<Self> {
        let attributes = b"* -text -filter -ident -working-tree-encoding\n";
        files::write_whole(&dir.join(".git/info/attributes"), attributes)?;
        Ok(Self::at(dir))
    }

    /// A throwaway tree in the empty `dir`, at one of this tree's commits.
    pub fn clone_at(&self, commit: &str, dir: &Path) -> Result<Self> {
        let mut clone = self.0.command();
        child::output(clone.args(["clone", "--quiet", "--shared", "--no-checkout", "."]).arg(dir))?;
        let tree = Self::without_conversions(dir)?;
        tree.0.bytes(["reset", "--quiet", "--hard", commit])?;
        Ok(tree)
    }

    pub fn commit_patch(&self, patch: &Patch) -> Result<SeriesEntry> {
        source::apply_patch(patch, self.0.dir())?;
        let body = patch.reason.as_deref().unwrap_or("");
        let commit = self.commit_all(&format!("{}\n\n{body}", patch.name))?;
        Ok(SeriesEntry { text: text_digest(patch), ..SeriesEntry::of(self, &commit, &patch.name)? })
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
        files::write_durably(&self.series_file(), &serde_json::to_vec(series)?)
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
        self.diff_for_level(commit, dir, 1)
    }

    /// As [`Self::diff`], for `patch -pSTRIP`.
    pub fn diff_for_level(&self, commit: &str, dir: &str, strip: usize) -> Result<Vec<u8>> {
        let relative =
            if dir.is_empty() { "--no-relative".into() } else { format!("--relative={dir}/") };
        let diff = self.0.bytes([
            "diff-tree",
            "-p",
            "-r",
            "--no-renames",
            &relative,
            &format!("--src-prefix={}", "a/".repeat(strip)),
            &format!("--dst-prefix={}", "b/".repeat(strip)),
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
    let series = WorkTree::at(dir).series().ok()??.settled(recipe);
    let mut pairs = series.patches.iter().zip(&recipe.patches);
    let is_edited = pairs.any(|(it, patch)| it.text.is_some() && it.text != text_digest(patch));
    let what = match series.sources == recipe.sources_digest() {
        true => (is_edited || !series.has_patches_of(recipe)).then_some("patches")?,
        false => "sources",
    };
    let (name, dir) = (&recipe.name, dir.display());
    let message = format!("{name} is built from {dir}, which lacks a change to the spec's {what}");
    let help =
        format!("run `gpudist dev stop {name}`, start a new tree, and cherry-pick your commits");
    Some(Diagnostic::warning(message).help(help))
}
