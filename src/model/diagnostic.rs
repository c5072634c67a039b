//! Errors as data: a cause, its places, and the fix. Only `cli` renders them.
//!
//! An error that is a [`Refused`] exits with 2. Any other, a lone [`Diagnostic`] too, exits with 1.

use std::{fmt, ops::Range, sync::Arc};

use super::Name;

/// A file that a user wrote, kept so that errors can quote it.
#[derive(Debug, PartialEq, Eq)]
pub struct SourceFile {
    /// As it is shown to the user.
    pub path: String,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub file: Arc<SourceFile>,
    /// In bytes.
    pub span: Range<usize>,
}

impl Place {
    pub fn new(file: &Arc<SourceFile>, span: Range<usize>) -> Self {
        Self { file: file.clone(), span }
    }

    pub fn line(&self) -> usize {
        self.file.text.bytes().take(self.span.start).filter(|&byte| byte == b'\n').count() + 1
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file.path, self.line())
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    serde::Serialize,
    serde::Deserialize,
    schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    #[default]
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Label {
    pub place: Place,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    /// The first is the main place.
    pub labels: Vec<Label>,
    /// Pairs such as `("needed by", "a -> b")` and `("help", …)`. A value may span lines.
    pub notes: Vec<(String, String)>,
    /// Of the build step whose failure this is.
    pub exit_status: Option<u8>,
}

impl Diagnostic {
    /// `error`, made to name the package that it is about.
    pub fn of_package(name: &Name, error: &anyhow::Error) -> Self {
        let mut problem = Self::from_error(error);
        if !problem.message.split([' ', ':', '\'', ',']).any(|word| word == name.as_str()) {
            problem.message = format!("{name}: {}", problem.message);
        }
        problem
    }

    pub fn new(severity: Severity, message: impl Into<String>) -> Self {
        Self {
            severity,
            message: message.into(),
            labels: Vec::new(),
            notes: Vec::new(),
            exit_status: None,
        }
    }

    pub fn error(message: impl Into<String>) -> Self {
        Self::new(Severity::Error, message)
    }

    pub fn warning(message: impl Into<String>) -> Self {
        Self::new(Severity::Warning, message)
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    pub fn at(self, place: Place) -> Self {
        self.label(place, "")
    }

    pub fn label(mut self, place: Place, text: impl Into<String>) -> Self {
        self.labels.push(Label { place, text: text.into() });
        self
    }

    pub fn note(mut self, kind: &str, text: impl Into<String>) -> Self {
        self.notes.push((kind.into(), text.into()));
        self
    }

    pub fn help(self, text: impl Into<String>) -> Self {
        self.note("help", text)
    }

    /// Helps with the candidate nearest to `written`, or else with `otherwise`.
    pub fn suggest<'a>(
        self,
        written: &str,
        candidates: impl IntoIterator<Item = &'a str>,
        otherwise: impl Into<String>,
    ) -> Self {
        match suggest(written, candidates) {
            Some(nearest) => self.help(format!("did you mean `{nearest}`?")),
            None => self.help(otherwise),
        }
    }

    /// This diagnostic as refused input.
    pub fn refuse(self) -> Refused {
        Refused(vec![self])
    }

    /// Any error as a diagnostic, keeping the places and help of one that it holds.
    pub fn from_error(error: &anyhow::Error) -> Self {
        let mut found = error.downcast_ref::<Self>().cloned().unwrap_or_else(|| Self::error(""));
        found.message = format!("{error:#}");
        found
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Diagnostic {}

/// The input was refused, for all of these reasons, and nothing was built.
#[derive(Clone, Debug)]
pub struct Refused(pub Vec<Diagnostic>);

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let messages: Vec<_> = self.0.iter().map(|problem| problem.message.as_str()).collect();
        f.write_str(&messages.join("; "))
    }
}

impl std::error::Error for Refused {}

/// The candidate that `written` most likely misspells.
pub fn suggest<'a>(
    written: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let written = written.to_lowercase();
    let tolerance = (written.len() / 3).clamp(1, 4);
    candidates
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(written.len()) <= tolerance)
        .map(|candidate| (strsim::osa_distance(&written, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= tolerance)
        .min()
        .map(|(_, candidate)| candidate)
}
