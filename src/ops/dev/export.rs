//! `dev export`: commits to patch files, and those into the spec.

use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use toml_edit::{Item, Table};

use super::{find, refusal};
use crate::{
    model::{Diagnostic, Patch, PatchText},
    spec::{edit, meaning},
    sys::files,
    workspace::{
        Context,
        work_tree::{PatchSeries, SeriesEntry, WorkTree},
    },
};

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
    let lost = |what: &str| {
        refusal(
            format!("{} has lost {what}", dev.dir.display()),
            "start a new work tree, and cherry-pick your commits into it",
        )
    };
    let series = tree.series()?.ok_or_else(|| lost("its list of patches"))?;
    let commits = tree
        .commits(&series.upstream)?
        .ok_or_else(|| lost("the commit of the unpatched sources"))?;
    if !series.has_patches_of(recipe)
        || stack.spec_path(name).map(|path| files::resolve(&path)).transpose()?.as_ref()
            != Some(&dev.spec)
    {
        return Err(lost("step with the patches that this stack applies"));
    }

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
            if entry.diff != series.patches[at].diff {
                let path = file_of(&applied[at])?;
                writes.push((path.clone(), text_of(&tree, commit, &applied[at].dir)?));
                exported.rewritten.push(path);
            }
        } else if !tree.changed_paths(commit)?.is_empty() {
            let dir = stack.patch_dir(&dev.name);
            let text = text_of(&tree, commit, "")?;
            let is_free = |file: &String| {
                std::fs::read(dir.join(file)).map_or(true, |found| found == text) && !is_taken(file)
            };
            let stem = stem_of(&entry.subject);
            let numbered = (2..).map(|number| format!("{stem}-{number}.patch"));
            let mut names = [format!("{stem}.patch")].into_iter().chain(numbered);
            entry.file = names.find(is_free).unwrap_or_default();
            writes.push((dir.join(&entry.file), text));
            exported.added.push(dir.join(&entry.file));
        } else {
            continue;
        }
        entries.push(entry);
    }

    let before = fs_err::read_to_string(&dev.spec)?;
    let text = with_patches(&before, &series.patches, &entries)?;
    let is_gone = |old: &&SeriesEntry| entries.iter().all(|entry| entry.file != old.file);
    exported.removed = series.patches.iter().filter(is_gone).map(|old| old.file.clone()).collect();
    writes.iter().try_for_each(|(path, text)| files::write_whole(path, text))?;
    if text != before {
        files::write_whole(&dev.spec, text.as_bytes())?;
    }
    tree.save(&PatchSeries { patches: entries, ..series })?;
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
fn text_of(tree: &WorkTree, commit: &str, dir: &str) -> Result<Vec<u8>> {
    let subject = tree.message(commit, "%s")?;
    let is_outside = |path: &&String| !std::path::Path::new(path).starts_with(dir);
    if let Some(outside) = tree.changed_paths(commit)?.iter().find(is_outside) {
        let message =
            format!("the commit {subject:?} changes {outside}, and its patch applies in {dir}");
        return Err(refusal(message, "make that change in a commit of its own"));
    }
    let diff = tree.diff(commit, dir)?;
    if diff.split(|&byte| byte == b'\n').any(|line| line.starts_with(b"Binary files ")) {
        let message =
            format!("the commit {subject:?} changes a binary file, which a patch cannot hold");
        return Err(refusal(
            message,
            "take the file out of the commit, and give it to the spec as a [[source]]",
        ));
    }
    // Indented, so that no line of the message reads as part of the diff.
    let message = tree.message(commit, "%s%n%n%w(0,2,2)%b")?;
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
