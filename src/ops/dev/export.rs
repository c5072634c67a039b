//! `dev export`: commits to patch files, and those into the spec.
//!
//! Each file is replaced whole, and patches before the spec that names them, so the stack is valid
//! whenever a kill comes. The next export finishes the job.

use std::{
    cell::OnceCell,
    path::{Path, PathBuf},
};

use anyhow::Result;
use serde::Serialize;
use toml_edit::{Item, Table};

use super::{find, refusal};
use crate::{
    model::{ContentDigest, Diagnostic, Patch, PatchText},
    spec::{edit, meaning},
    sys::files,
    workspace::{
        Context,
        work_tree::{PatchSeries, SeriesEntry, WorkTree, text_digest},
    },
};

const START_ANEW: &str = "start a new work tree, and cherry-pick your commits into it";

#[derive(Debug, Default, Serialize)]
pub struct Exported {
    pub spec: PathBuf,
    pub added: Vec<PathBuf>,
    /// Patches whose commits were amended.
    pub rewritten: Vec<PathBuf>,
    /// Patches that left the spec with their commits. Their files stay.
    pub removed: Vec<String>,
}

pub fn export(context: &Context, name: &str) -> Result<Exported> {
    let stack = context.stack()?;
    let dev = find(&context.root()?, name)?;
    let plan = context.plan(&stack, &[name.into()])?;
    let recipe = &plan.get(name).ok_or_else(|| stack.unknown_package(name).refuse())?.recipe;
    let applied = &recipe.patches;
    let tree = WorkTree::at(&dev.dir);
    let lost = |what: &str| refusal(format!("{} has lost {what}", dev.dir.display()), START_ANEW);
    let series = tree.series()?.ok_or_else(|| lost("its list of patches"))?.settled(recipe);
    let commits = tree
        .commits(&series.upstream)?
        .ok_or_else(|| lost("the commit of the unpatched sources"))?;
    if !series.has_patches_of(recipe)
        || stack.spec_path(name).map(|path| files::resolve(&path)).transpose()?.as_ref()
            != Some(&dev.spec)
    {
        let message = format!("{} has other patches than this stack applies", dev.dir.display());
        return Err(refusal(message, START_ANEW));
    }

    let replayed = OnceCell::new();
    let require_unchanged = |at: usize| {
        let (entry, patch) = (&series.patches[at], &applied[at]);
        let is_unchanged = match (entry.text, text_digest(patch)) {
            (None, Some(_)) => {
                let diffs = replayed.get_or_init(|| replay(&tree, &series.upstream, applied));
                diffs.get(at) == Some(&entry.diff)
            }
            (then, now) => then == now,
        };
        if is_unchanged { Ok(()) } else { Err(changed_on_both_sides(name, patch, &dev.dir)) }
    };

    let mut exported = Exported { spec: dev.spec.clone(), ..Exported::default() };
    let (mut writes, mut entries) = (Vec::new(), Vec::<SeriesEntry>::new());
    for commit in &commits {
        let mut entry = SeriesEntry::of(&tree, commit, "")?;
        let is_taken = |file: &String| entries.iter().any(|earlier| earlier.file == *file);
        let is_same = |old: &SeriesEntry| {
            (old.subject == entry.subject || old.diff == entry.diff) && !is_taken(&old.file)
        };
        if let Some(at) = series.patches.iter().position(is_same) {
            entry.file = series.patches[at].file.clone();
            entry.text = series.patches[at].text;
            if entry.diff != series.patches[at].diff {
                let (path, text) = (
                    file_of(&applied[at])?,
                    text_of(&tree, commit, &applied[at].dir, applied[at].strip)?,
                );
                entry.text = Some(ContentDigest::of(Patch::normalize(&text)));
                if entry.text != text_digest(&applied[at]) {
                    require_unchanged(at)?;
                }
                // A patch that is a link stays one.
                writes.push((files::resolve(&path)?, text));
                exported.rewritten.push(path);
            }
        } else if !tree.changed_paths(commit)?.is_empty() {
            let dir = stack.patch_dir(&dev.name);
            let text = text_of(&tree, commit, "", None)?;
            let is_free = |file: &String| {
                let path = dir.join(file);
                let is_same = || std::fs::read(&path).is_ok_and(|found| found == text);
                (path.symlink_metadata().is_err() || is_same()) && !is_taken(file)
            };
            let stem = stem_of(&entry.subject);
            let numbered = (2..).map(|number| format!("{stem}-{number}.patch"));
            let mut names = [format!("{stem}.patch")].into_iter().chain(numbered);
            entry.file = names.find(is_free).unwrap_or_default();
            entry.text = Some(ContentDigest::of(Patch::normalize(&text)));
            writes.push((files::resolve(&dir.join(&entry.file))?, text));
            exported.added.push(dir.join(&entry.file));
        } else {
            continue;
        }
        entries.push(entry);
    }

    let before = fs_err::read_to_string(&dev.spec)?;
    let text = with_patches(&before, &series.patches, &entries)?;
    for (at, old) in series.patches.iter().enumerate() {
        if entries.iter().all(|entry| entry.file != old.file) {
            require_unchanged(at)?;
            exported.removed.push(old.file.clone());
        }
    }
    writes.extend((text != before).then(|| (dev.spec.clone(), text.into_bytes())));
    let series = PatchSeries { exporting: Some(entries.clone()), ..series };
    tree.save(&series)?;
    writes.iter().try_for_each(|(path, text)| files::write_durably(path, text))?;
    tree.save(&PatchSeries { patches: entries, exporting: None, ..series })?;
    if tree.is_dirty()? {
        let warning = Diagnostic::warning(format!(
            "{} has changes that are not committed",
            dev.dir.display()
        ));
        context
            .events
            .report(warning.help("only commits are exported: commit them, and export again"));
    }
    Ok(exported)
}

/// The digests of the commits that `patches` give today, as far as they apply. For a tree that has
/// no record of its patch files, that shows which are still the same.
fn replay(tree: &WorkTree, upstream: &str, patches: &[Patch]) -> Vec<ContentDigest> {
    let diffs = || -> Result<_> {
        let scratch = tempfile::tempdir()?;
        let clone = tree.clone_at(upstream, scratch.path())?;
        Ok(patches.iter().map_while(|patch| Some(clone.commit_patch(patch).ok()?.diff)).collect())
    };
    diffs().unwrap_or_default()
}

fn changed_on_both_sides(name: &str, patch: &Patch, tree: &Path) -> anyhow::Error {
    let (patch, tree) = (&patch.name, tree.display());
    refusal(
        format!("{patch} has changed in the stack, and so has its commit in {tree}"),
        format!("run `gpudist dev stop {name}`, start a new tree, and cherry-pick your commits"),
    )
}

fn file_of(patch: &Patch) -> Result<PathBuf> {
    match &patch.text {
        PatchText::File { path, .. } => Ok(path.clone()),
        PatchText::InSource => Err(refusal(
            format!(
                "the commit of {} has changed, and that patch comes with the sources",
                patch.name
            ),
            "make the change in a commit of its own",
        )),
    }
}

/// The commit's message, then its diff from `dir`.
fn text_of(tree: &WorkTree, commit: &str, dir: &str, strip: Option<u8>) -> Result<Vec<u8>> {
    let subject = tree.message(commit, "%s")?;
    let is_outside = |path: &&String| !std::path::Path::new(path).starts_with(dir);
    if let Some(outside) = tree.changed_paths(commit)?.iter().find(is_outside) {
        let message =
            format!("the commit {subject:?} changes {outside}, and its patch applies in {dir}");
        return Err(refusal(message, "make that change in a commit of its own"));
    }
    let diff = tree.diff_for_level(commit, dir, strip.unwrap_or(1).into())?;
    if diff.split(|&byte| byte == b'\n').any(|line| line.starts_with(b"Binary files ")) {
        let message =
            format!("the commit {subject:?} changes a binary file, which a patch cannot hold");
        return Err(refusal(
            message,
            "take the file out of the commit, and give it to the spec as a [[source]]",
        ));
    }
    // Indented, so that no line of the message reads as part of the diff.
    let mut message = tree.message(commit, "%s%n%n%w(0,2,2)%b")?;
    // GNU patch would apply an indented diff, so one that a message quotes is refused.
    if ["+++ ", "diff --git ", "********", "< ", "> "].iter().any(|mark| message.contains(mark)) {
        message = message.replace("\n  ", "\n| ");
    }
    Ok([message.trim_end().as_bytes(), b"\n\n", &diff].concat())
}

fn stem_of(subject: &str) -> String {
    let lower = subject.trim_end_matches(".patch").to_ascii_lowercase();
    let words: Vec<_> = lower
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .take(8)
        .collect();
    if words.is_empty() { "change".into() } else { words.join("-").chars().take(80).collect() }
}

/// `spec` with the patches `new` in place of `old`. Each keeps its conditions and comments, and its
/// place too for as long as the order holds. Patches that do not apply here stay.
fn with_patches(spec: &str, old: &[SeriesEntry], new: &[SeriesEntry]) -> Result<String> {
    if old.iter().map(|it| &it.file).eq(new.iter().map(|it| &it.file)) {
        return Ok(spec.into());
    }
    let mut remaining = old.iter();
    let in_order = new.iter().take_while(|it| remaining.any(|old| old.file == it.file)).count();
    let (staying, moving) = new.split_at(in_order);
    let is_of = |table: &Table, entry: &SeriesEntry| {
        let file = table.get("file").or(table.get("source-file")).and_then(Item::as_str);
        file == Some(&entry.file)
    };
    Ok(edit::edit(spec, |document| {
        let leaves = |table: &Table| {
            old.iter().any(|it| is_of(table, it)) && !staying.iter().any(|it| is_of(table, it))
        };
        let all = document.get("patch").map(meaning::tables).unwrap_or_default();
        let (left, mut tables): (Vec<_>, Vec<_>) = all.into_iter().partition(leaves);
        tables.extend(moving.iter().map(|entry| {
            let written = left.iter().find(|table| is_of(table, entry)).cloned();
            written.unwrap_or_else(|| {
                Table::from_iter([("file", &entry.file), ("reason", &entry.subject)])
            })
        }));
        edit::set_tables(document.as_table_mut(), "patch", tables);
    })?)
}
