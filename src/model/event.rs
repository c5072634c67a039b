//! What long operations report as they go. Only `cli` shows it.

use std::{fmt, sync::Arc, time::Duration};

use super::{ByteSize, Diagnostic, Name, Severity, Version};

#[derive(Clone, Debug)]
pub enum Event {
    /// A line for the user, such as who holds a lock.
    Note(String),
    Diagnostic(Diagnostic),
    /// This many packages are about to be made.
    Planned {
        packages: usize,
    },
    /// Repeats for one `file` until its `Transferred`.
    Transferring {
        file: String,
        done: u64,
        total: Option<u64>,
    },
    /// `size` is `None` if the transfer failed.
    Transferred {
        file: String,
        size: Option<ByteSize>,
    },
    /// A package entered a phase, such as `unpack` or `configure`.
    Phase {
        package: Name,
        phase: String,
    },
    /// A package's steps are over, and its tree is being checked and stored.
    Auditing {
        package: Name,
    },
    /// The build tool's own count of its steps.
    Steps {
        package: Name,
        done: u64,
        total: u64,
    },
    /// What is in use, of the budget.
    Load {
        cores: (usize, usize),
        memory: (ByteSize, ByteSize),
        time_left: Option<Duration>,
    },
    Finished {
        package: Name,
        version: Version,
        outcome: PackageOutcome,
        elapsed: Duration,
    },
}

/// What became of a package.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum PackageOutcome {
    /// It was already there.
    Installed,
    Built,
    /// Its inputs came out identical, so an earlier tree serves under the new hash.
    Reused,
    Downloaded,
    Failed,
    Skipped,
}

impl fmt::Display for PackageOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Installed => "installed",
            Self::Built => "built",
            Self::Reused => "reused",
            Self::Downloaded => "downloaded",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
        })
    }
}

/// Where events go. It is cheap to clone, and any thread may use it.
#[derive(Clone)]
pub struct Events(Arc<dyn Fn(Event) + Send + Sync>);

impl Events {
    pub fn new(receive: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self(Arc::new(receive))
    }

    pub fn ignored() -> Self {
        Self::new(drop)
    }

    pub fn send(&self, event: Event) {
        (self.0)(event);
    }

    pub fn note(&self, text: impl Into<String>) {
        self.send(Event::Note(text.into()));
    }

    /// Reports an error that does not stop the command.
    pub fn warn(&self, error: &anyhow::Error) {
        self.report(Diagnostic { severity: Severity::Warning, ..Diagnostic::from_error(error) });
    }

    pub fn report(&self, diagnostic: Diagnostic) {
        self.send(Event::Diagnostic(diagnostic));
    }
}
