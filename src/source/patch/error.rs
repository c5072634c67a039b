//! Why a patch does not apply, and what to do about it.

use std::fmt;

use crate::model::Diagnostic;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum PatchErrorKind {
    /// The source already has all of its changes.
    AlreadyApplied,
    /// It would apply if some of its context were ignored.
    NeedsFuzz,
    /// It would apply if the patch and the file had the same line endings.
    LineEndings,
    /// The lines or files that it changes are different, or gone.
    Conflict,
    /// Its names are, or may be, meant for another strip level.
    StripLevel,
    /// It is not a patch that gpudist can read.
    Malformed,
}

/// Why a patch does not apply. Find it with `anyhow::Error::downcast_ref`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PatchError {
    pub kind: PatchErrorKind,
    /// The line of the patch.
    pub line: usize,
    pub cause: String,
}

impl PatchError {
    pub(super) fn new(kind: PatchErrorKind, line: usize, cause: impl Into<String>) -> Self {
        Self { kind, line, cause: cause.into() }
    }

    /// This error under a diagnostic that names the patch and the fix.
    pub(super) fn of_patch(self, name: &str) -> anyhow::Error {
        use PatchErrorKind::*;
        let (verdict, help) = match self.kind {
            AlreadyApplied => ("is already applied", "remove it, or limit it with `when`"),
            NeedsFuzz => {
                ("needs fuzz", "make it again against this version; fuzz can misplace a change")
            }
            LineEndings => (
                "has other line endings than its file",
                "make it again with `git diff`; for a `path` source, turn off git's core.autocrlf",
            ),
            Conflict => {
                ("does not apply", "make it again against this version, or limit it with `when`")
            }
            StripLevel => (
                "needs a strip level",
                "give its [[patch]] the N of patch's -pN, as `strip = N`; in a series, write -pN",
            ),
            Malformed => ("cannot be read", "make it with `git diff` or `diff -ruN`"),
        };
        anyhow::Error::new(self)
            .context(Diagnostic::error(format!("patch {name} {verdict}")).help(help))
    }
}

impl fmt::Display for PatchError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => f.write_str(&self.cause),
            line => write!(f, "at its line {line}, {}", self.cause),
        }
    }
}

impl std::error::Error for PatchError {}
