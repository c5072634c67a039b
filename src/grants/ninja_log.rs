//! Ends a failed ninja build early.
//!
//! After an error ninja waits for every command that it has started, and most of those only wait
//! for a grant. They are cancelled, and what ninja then says of them is kept out of the log.

use super::PackageSession;
use crate::launcher::protocol::CANCELLED;

/// ninja reports a failure as this and the target, then the command, then its output.
const FAILED: &[u8] = b"FAILED: ";

pub struct NinjaLog<'a> {
    session: &'a PackageSession,
    /// The start of a report that may turn out to be of a cancelled command.
    held: Vec<u8>,
    expects_command: bool,
}

impl<'a> NinjaLog<'a> {
    pub fn new(session: &'a PackageSession) -> Self {
        Self { session, held: Vec::new(), expects_command: false }
    }

    /// Takes one line of output, and returns what to log now.
    pub fn pass(&mut self, line: &[u8]) -> Vec<u8> {
        if line.starts_with(FAILED) {
            self.session.cancel_waiting();
            self.expects_command = true;
            return std::mem::replace(&mut self.held, line.into());
        }
        self.held.extend(line);
        if std::mem::take(&mut self.expects_command) {
            return Vec::new();
        }
        let held = std::mem::take(&mut self.held);
        if line == CANCELLED.as_bytes() { Vec::new() } else { held }
    }

    /// What is left to log once the output has ended.
    pub fn finish(self) -> Vec<u8> {
        self.held
    }
}
