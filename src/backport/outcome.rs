//! What one step does to the files.

use std::path::Path;

use toml_edit::DocumentMut;

use super::{
    inputs::{quoted, with_choice},
    merge::{FieldConflict, FieldConflictKind},
};
use crate::{
    model::{Diagnostic, FieldChange, Version},
    spec::{Edits, FileContent, StackFiles, edit},
};

#[derive(Default)]
pub struct StepOutcome {
    pub edits: Edits,
    /// Why the step cannot be made unasked. The edits take their side meanwhile.
    pub obstacles: Vec<Diagnostic>,
    /// For a step on a package: its version before and after.
    pub versions: [Option<Version>; 2],
    /// For a step on `stack.toml`: the fields that it changes.
    pub settings: Vec<FieldChange>,
    /// What a pick changed there and does not bring: fields of `stack.toml`, or a package.
    pub withheld: Vec<String>,
}

impl StepOutcome {
    /// Edits the TOML file at `path` of `files`. Nothing happens to one that cannot be read.
    pub fn edit(
        &mut self,
        files: &dyn StackFiles,
        path: &Path,
        change: impl FnOnce(&mut DocumentMut),
    ) {
        let text = files.read(path, u64::MAX).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        if let Some(text) = text.and_then(|text| edit::edit(&text, change).ok()) {
            self.edits.insert(path.into(), Some(FileContent::plain(text)));
        }
    }
}

/// How a refusal speaks of one merge.
pub struct ConflictWording<'a> {
    /// A package, or `stack.toml`.
    pub subject: &'a str,
    /// What goes before a field in `--take` and `--keep`.
    pub prefix: String,
    /// The branch's file.
    pub file: &'a str,
    /// The other branch, or the picked commit.
    pub from: &'a str,
}

impl ConflictWording<'_> {
    pub fn refusal(&self, conflict: &FieldConflict) -> Diagnostic {
        let (Self { subject, prefix, file, from }, field) = (self, &conflict.field);
        let argument = format!("{prefix}{field}");
        let with_values = |message: String| {
            let [ours, theirs] = differing_lines(&conflict.ours, &conflict.theirs);
            Diagnostic::error(message)
                .note("file", *file)
                .note("here", ours)
                .note(&format!("on {from}"), theirs)
        };
        match conflict.kind {
            FieldConflictKind::BothChanged => with_choice(
                with_values(format!("both sides changed `{field}` of {subject}")),
                &argument,
            ),
            FieldConflictKind::NeedsEarlier => {
                let what =
                    if field == "version" { "the sources".into() } else { format!("`{field}`") };
                let message = format!(
                    "{from} changes {what} of {subject}, after a change that this branch lacks"
                );
                with_choice(with_values(message).help("pick that change as well"), &argument)
            }
            FieldConflictKind::BranchPatch => {
                let patch = field.trim_start_matches("patch.");
                Diagnostic::error(format!("only this branch has the patch {patch}")).help(format!(
                    "carry it over with --keep {0}, or drop it with --take {0}",
                    quoted(&argument)
                ))
            }
        }
    }
}

/// Two scripts less the lines that both start and end with, each from a new line.
fn differing_lines(ours: &str, theirs: &str) -> [String; 2] {
    if !ours.contains('\n') && !theirs.contains('\n') {
        return [ours.into(), theirs.into()];
    }
    let [ours, theirs] = [ours, theirs].map(|text| Vec::from_iter(text.lines()));
    let head = ours.iter().zip(&theirs).take_while(|(a, b)| a == b).count();
    let ends = ours[head..].iter().rev().zip(theirs[head..].iter().rev());
    let tail = ends.take_while(|(a, b)| a == b).count();
    let (head, tail) = (head.saturating_sub(1), tail.saturating_sub(1));
    [ours, theirs].map(|lines| format!("\n{}", lines[head..lines.len() - tail].join("\n")))
}
