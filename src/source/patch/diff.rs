//! What a patch says of one file, whatever its format.

use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileMode {
    File,
    Program,
    Link,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum FileAction {
    #[default]
    Change,
    Create,
    Delete,
    RenameFrom(PathBuf),
    CopyFrom(PathBuf),
}

#[derive(Clone, Debug, Default)]
pub struct FileDiff {
    /// Where it starts in the patch.
    pub line: usize,
    /// The names that may stand for its file, as in `diff -u x.orig x`. There is at least one.
    pub names: Vec<PathBuf>,
    /// The old and new names of its header, before stripping, less `/dev/null`.
    pub unstripped: Vec<PathBuf>,
    pub action: FileAction,
    pub old_mode: Option<FileMode>,
    pub new_mode: Option<FileMode>,
    pub hunks: Vec<Hunk>,
    pub is_gits: bool,
}

/// Lines keep their endings.
#[derive(Clone, Debug, Default)]
pub struct Hunk {
    /// Where it starts in the patch.
    pub line: usize,
    /// How many lines of the file come before it.
    pub old_start: usize,
    pub new_start: usize,
    pub old: Vec<Vec<u8>>,
    pub new: Vec<Vec<u8>>,
    /// Lines of context before the first change, and after the last.
    pub leading: usize,
    pub trailing: usize,
    /// The patch ended early, and the missing lines were taken to be empty.
    pub is_padded: bool,
}

impl FileDiff {
    pub fn reversed(&self) -> Self {
        let (names, action) = match &self.action {
            FileAction::Create => (self.names.clone(), FileAction::Delete),
            FileAction::Delete => (self.names.clone(), FileAction::Create),
            FileAction::RenameFrom(old) => {
                (vec![old.clone()], FileAction::RenameFrom(self.names[0].clone()))
            }
            // Undoing a copy needs only the copy to be as the patch leaves it.
            FileAction::Change | FileAction::CopyFrom(_) => {
                (self.names.clone(), FileAction::Change)
            }
        };
        let hunks = self.hunks.iter().map(Hunk::reversed).collect();
        let (old_mode, new_mode) = (self.new_mode, self.old_mode);
        Self { names, action, hunks, old_mode, new_mode, unstripped: Vec::new(), ..*self }
    }
}

impl Hunk {
    pub fn reversed(&self) -> Self {
        let (old, new) = (self.new.clone(), self.old.clone());
        Self { old, new, old_start: self.new_start, new_start: self.old_start, ..*self }
    }

    /// Adds a line, whose `sign` is that of a unified diff.
    pub fn push(&mut self, sign: u8, text: Vec<u8>) {
        let has_change = self.old.len().max(self.new.len()) > self.leading;
        match sign {
            b' ' if has_change => self.trailing += 1,
            b' ' => self.leading += 1,
            _ => self.trailing = 0,
        }
        self.old.extend((sign != b'+').then(|| text.clone()));
        self.new.extend((sign != b'-').then_some(text));
    }

    /// Whether it is all of a file that was empty or absent.
    pub fn starts_from_nothing(&self) -> bool {
        self.old.is_empty() && self.old_start == 0
    }
}
