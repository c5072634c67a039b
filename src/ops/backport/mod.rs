//! `backport`: the git, disk and network around [`crate::backport`].

mod transaction;

use std::{
    ffi::OsString,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context as _, Result};
use serde::Serialize;

use self::transaction::Transaction;
pub use crate::backport::{BackportRequest, LeftBehind, LeftKind, StepReport, short_id};
use crate::{
    backport,
    backport::{Backport, BackportReport, Commit, RefHistory, StepKind, quoted},
    model::{ContentDigest, Diagnostic, Name, Recipe, Refused, placeholder},
    source::{PatchError, apply_patch},
    spec,
    spec::{EditedFiles, Edits, FileKind, StackFiles},
    sys::child,
    workspace::{Context, files, files::DiskFiles, log, revision::StackRepository},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BackportMode {
    DryRun,
    Write,
    Commit,
}

#[derive(Serialize)]
pub struct BackportOutcome {
    pub from: String,
    #[serde(flatten)]
    pub report: BackportReport,
    /// Those written or deleted, from the top of the repository.
    pub files: Vec<PathBuf>,
    /// The packages whose patches were not tried on their sources.
    pub unverified: Vec<Name>,
    pub written: bool,
    pub commit: Option<String>,
    #[serde(skip)]
    pub warnings: Vec<Diagnostic>,
}

/// Without `from`, the other branch is one that holds the picks.
pub fn backport(
    context: &Context,
    from: Option<&str>,
    picks: &[String],
    request: &BackportRequest<'_>,
    mode: BackportMode,
) -> Result<BackportOutcome> {
    let repository = StackRepository::open(&context.stack_dir()?)?;
    let transaction = (mode != BackportMode::DryRun)
        .then(|| Transaction::begin(&repository, &context.events))
        .transpose()?;
    let picked =
        picks.iter().map(|name| log::pick(&repository, name)).collect::<Result<Vec<_>>>()?;
    let from =
        &from.map_or_else(|| log::branch_holding(&repository, &picked), |it| Ok(it.into()))?;
    let (present, picked): (Vec<_>, Vec<_>) =
        picked.into_iter().partition(|pick| log::is_ancestor(&repository.git, &pick.id, "HEAD"));
    let log = log::since_merge_base(&repository, from, picked)?;
    let work_tree = BranchFiles(&repository);
    let branch = spec::load(&work_tree, &repository.stack_dir)?;
    let history = RefHistory::new(log, &branch.settings.layers, &repository);
    let Backport { mut report, edits, to_verify, mut reasons, mut warnings } =
        backport::backport(&work_tree, &branch, &history, &context.request(&[], true), request)?;
    warnings.extend(present.iter().map(|pick| {
        Diagnostic::warning(format!("{} is in this branch's history already", short_id(&pick.id)))
    }));
    for edit in report.left.iter_mut().filter(|left| left.kind == LeftKind::LaterEdit) {
        edit.command = Some(pick_command(context, from, &edit.revision));
    }

    reasons.extend(dirty_files(&repository, &edits)?);
    if mode == BackportMode::Commit && !edits.is_empty() {
        if repository.git.text(["rev-parse", "--verify", "--quiet", "MERGE_HEAD"]).is_ok() {
            reasons.push(
                Diagnostic::error("a merge is under way").help("finish it, or leave out --commit"),
            );
        }
        warnings.extend(left_uncommitted(&repository)?);
    }
    let mut unverified = Vec::new();
    for recipe in &to_verify {
        if mode == BackportMode::DryRun || context.options.offline {
            unverified.push(recipe.name.clone());
            continue;
        }
        match try_patches(context, recipe, &edits) {
            Ok(failure) => {
                reasons.extend(failure.map(|it| with_later_edits(it, &recipe.name, &report)))
            }
            Err(_) if !reasons.is_empty() => {}
            Err(error) => {
                return Err(error.context(format!(
                    "cannot verify the patches of {} (--offline skips this)",
                    recipe.name
                )));
            }
        }
    }
    if !reasons.is_empty() {
        return Err(Refused(reasons).into());
    }
    let (written, mut commit) = (transaction.is_some() && !edits.is_empty(), None);
    if let Some(transaction) = transaction.filter(|_| written) {
        let message = (mode == BackportMode::Commit)
            .then(|| commit_message(&repository, from, &history.log.picks, &report));
        commit = transaction.apply(&edits, message.as_deref())?;
    }
    let files = edits.keys().map(|path| repository.relative(path).into()).collect();
    Ok(BackportOutcome { from: from.into(), report, files, unverified, written, commit, warnings })
}

fn pick_command(context: &Context, from: &str, commit: &str) -> String {
    let stack = context.options.stack.as_ref();
    let stack =
        stack.map_or(String::new(), |dir| format!(" --stack {}", quoted(&dir.to_string_lossy())));
    format!("gpudist backport{stack} --from {} --pick {}", quoted(from), short_id(commit))
}

/// A patch that no longer applies is often mended in a commit after the upgrade.
fn with_later_edits(refusal: Diagnostic, package: &Name, report: &BackportReport) -> Diagnostic {
    let edits =
        report.left.iter().filter(|it| it.kind == LeftKind::LaterEdit && *package == *it.name);
    edits.fold(refusal, |refusal, LeftBehind { revision, changes, .. }| {
        let (commit, changes) = (short_id(revision), changes.join(", "));
        refusal.help(format!("a later edit may mend it: --pick {commit} changes {changes}"))
    })
}

/// The disk, with files named from the top of the repository.
struct BranchFiles<'a>(&'a StackRepository);

impl StackFiles for BranchFiles<'_> {
    fn read(&self, path: &Path, limit: u64) -> io::Result<Vec<u8>> {
        DiskFiles.read(path, limit)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<OsString>> {
        DiskFiles.list(dir)
    }

    fn kind(&self, path: &Path, follow_links: bool) -> io::Result<FileKind> {
        DiskFiles.kind(path, follow_links)
    }

    fn digest(&self, path: &Path) -> io::Result<ContentDigest> {
        DiskFiles.digest(path)
    }

    fn show(&self, path: &Path) -> String {
        self.0.relative(path).display().to_string()
    }
}

/// The backport was judged on the work tree, and its commit will hold only its own edits.
fn left_uncommitted(repository: &StackRepository) -> Result<Option<Diagnostic>> {
    let mut status = repository.git.command();
    status.args(["--literal-pathspecs", "--no-optional-locks", "status", "--short", "--"]);
    let listed = child::output(status.arg(&repository.stack_dir))?;
    let warning =
        Diagnostic::warning("the commit leaves out other changes to the specs, and may need them");
    Ok((!listed.is_empty())
        .then(|| warning.note("not committed", String::from_utf8_lossy(listed.trim_ascii()))))
}

/// A file is overwritten only if git can bring it back.
fn dirty_files(repository: &StackRepository, edits: &Edits) -> Result<Vec<Diagnostic>> {
    let (inside, outside): (Vec<_>, Vec<_>) =
        edits.keys().partition(|path| path.starts_with(repository.git.dir()));
    let mut reasons: Vec<_> = outside
        .into_iter()
        .map(|path| {
            Diagnostic::error(format!(
                "{} would change, and is outside the repository",
                path.display()
            ))
            .help("backport in the repository that holds it")
        })
        .collect();
    for paths in inside.chunks(500) {
        let mut status = repository.git.command();
        status.args([
            "--literal-pathspecs",
            "--no-optional-locks",
            "status",
            "--porcelain",
            "-z",
            "--no-renames",
        ]);
        status.args(["--untracked-files=all", "--ignored", "--"]).args(paths);
        let listed = child::output(&mut status)?;
        for record in listed.split(|&byte| byte == 0).filter_map(|record| record.get(3..)) {
            let message =
                format!("{} has changes that are not committed", String::from_utf8_lossy(record));
            reasons.push(
                Diagnostic::error(message)
                    .help("commit or stash them: the backport must write this file"),
            );
        }
    }
    Ok(reasons)
}

/// Applies the patches of `recipe` to its sources, as both will be after `edits`.
/// `Some` is a patch that does not apply.
fn try_patches(
    context: &Context,
    recipe: &Arc<Recipe>,
    edits: &Edits,
) -> Result<Option<Diagnostic>> {
    fs_err::create_dir_all(&context.cache_dir)?;
    let scratch = tempfile::Builder::new().prefix("backport-").tempdir_in(&context.cache_dir)?;
    let edited = EditedFiles { files: &DiskFiles, edits };
    let mirror =
        |path: &Path| scratch.path().join("files").join(path.strip_prefix("/").unwrap_or(path));
    let copy = |path: &Path, follow_links: bool| -> Result<()> {
        let content = edited
            .content(path, follow_links)?
            .with_context(|| format!("{} is gone", path.display()))?;
        Ok(files::write(&mirror(path), &content)?)
    };
    let mut recipe = Recipe::clone(recipe);
    for (path, files) in recipe.local_paths_mut() {
        match edited.kind(path, true)? {
            FileKind::Directory => {
                files.iter().try_for_each(|it| copy(&path.join(&it.path), false))?
            }
            _ => copy(path, true)?,
        }
        *path = mirror(path);
    }
    let src = scratch.path().join("src");
    fs_err::create_dir(&src)?;
    context.fetcher().stage(&recipe, &src, &placeholder::of(&recipe.name))?;
    match recipe.patches.iter().try_for_each(|patch| apply_patch(patch, &src)) {
        Err(error) if error.is::<PatchError>() => {
            let mut reason = Diagnostic::from_error(&error);
            reason.message = format!(
                "a patch does not apply to {} {}: {}",
                recipe.name, recipe.version, reason.message
            );
            Ok(Some(reason))
        }
        other => other.map(|()| None),
    }
}

fn commit_message(
    repository: &StackRepository,
    from: &str,
    picks: &[Commit],
    report: &BackportReport,
) -> String {
    let named = report.steps.iter().filter(|step| step.named && !step.picked);
    let named = named.map(|step| match (&step.patch, &step.to) {
        (Some(patch), _) => format!("{}/{patch}", step.name),
        (None, Some(version)) if step.kind != StepKind::Setting => {
            format!("{} {version}", step.name)
        }
        _ => step.name.clone(),
    });
    let subjects: Vec<_> =
        named.chain(picks.iter().map(|pick| short_id(&pick.id).into())).collect();
    let mut message = format!("Backport {} from {from}\n\n", subjects.join(", "));
    for Commit { parent, id, .. } in picks {
        let subject =
            repository.git.text(["log", "-1", "--no-show-signature", "--format=%s", id, "--"]);
        let range = format!("{}..{}", short_id(parent), short_id(id));
        message += &format!("Picks {range}: {}\n\n", subject.unwrap_or_default());
    }
    for step in &report.steps {
        let (old, new) =
            (step.from.as_deref().unwrap_or("absent"), step.to.as_deref().unwrap_or("absent"));
        let change = match (&step.patch, &step.source) {
            (Some(patch), _) => format!("{new} and {patch}"),
            (_, Some(source)) => format!("{new} at {source}"),
            _ => format!("{old} -> {new}"),
        };
        message += &format!("- {}: {change}\n  from {}\n", step.name, step.revision);
        for cause in step.because.iter().filter(|_| !step.named) {
            message += &format!("  because {cause}\n");
        }
    }
    for rule in &report.rules {
        message += &format!("- the conflict of {rule}\n");
    }
    message
}
