//! Results go to stdout; progress and diagnostics to stderr.

use std::{
    fmt,
    io::{self, Write},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::{diagnostics, progress::Progress};
use crate::model::{Diagnostic, Event, Events};

pub struct Console {
    pub json: bool,
    progress: Arc<Mutex<Progress>>,
    has_printed: AtomicBool,
}

/// Stdout was closed, as by `head`.
#[derive(Debug)]
pub struct PipeClosed;

impl fmt::Display for PipeClosed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("standard output was closed")
    }
}

impl std::error::Error for PipeClosed {}

impl Console {
    pub fn new(json: bool) -> Self {
        Self { json, progress: Arc::new(Mutex::new(Progress::new())), has_printed: false.into() }
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn events(&self) -> Events {
        let progress = self.progress.clone();
        Events::new(move |event| {
            progress.lock().unwrap_or_else(PoisonError::into_inner).show(event)
        })
    }

    /// Clears the live display.
    pub fn end_progress(&self) {
        self.progress().end();
    }

    /// A line on stderr.
    pub fn say(&self, line: impl Into<String>) {
        self.progress().show(Event::Note(line.into()));
    }

    pub fn report<'a>(&self, problems: impl IntoIterator<Item = &'a Diagnostic>) {
        problems.into_iter().for_each(|problem| self.say(diagnostics::render(problem)));
    }

    /// Prints `data` with `--json`, and otherwise what `text` gives.
    pub fn result(&self, data: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        let mut output = if self.json { serde_json::to_string(data)? } else { text() };
        if !output.is_empty() && !output.ends_with('\n') {
            output.push('\n');
        }
        self.copy(output.as_bytes())
    }

    /// Bytes to stdout, as they are.
    pub fn copy(&self, mut bytes: impl io::Read) -> Result<()> {
        self.end_progress();
        self.has_printed.store(true, Ordering::Relaxed);
        let mut stdout = io::stdout().lock();
        match io::copy(&mut bytes, &mut stdout).and_then(|_| stdout.flush()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(PipeClosed.into()),
            other => Ok(other?),
        }
    }

    /// Ends a command with these problems. With `--json`, stdout gets them if it has no result.
    pub fn fail_with(&self, problems: &[Diagnostic]) {
        self.report(problems);
        let errors = problems.iter().filter(|problem| problem.is_error()).count();
        if errors > 1 {
            self.say(format!("refused for {errors} errors"));
        }
        if self.json && !self.has_printed.load(Ordering::Relaxed) {
            let _ =
                self.result(&json!({ "diagnostics": diagnostics::to_json(problems) }), String::new);
        }
    }
}
