//! The one loop that tries again after a failure of the network.

use std::{thread, time::Duration};

/// Whether, and when, another attempt is worth making.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    Never,
    /// After a pause that doubles with each failure.
    Soon,
    /// After the time that the server asked for.
    After(Duration),
    /// The attempt got further than any before it, so the count of failures starts again.
    Progressed,
}

/// Runs `attempt` until it succeeds, its error says [`Retry::Never`], or `retries` further
/// attempts have failed.
pub fn retry<T, E>(
    retries: u32,
    mut attempt: impl FnMut() -> Result<T, (E, Retry)>,
) -> Result<T, E> {
    let mut failures = 0;
    loop {
        let (error, when) = match attempt() {
            Ok(done) => return Ok(done),
            Err(failure) => failure,
        };
        if when == Retry::Progressed {
            failures = 0;
        }
        if when == Retry::Never || failures >= retries {
            return Err(error);
        }
        thread::sleep(match when {
            Retry::After(pause) => pause,
            _ => Duration::from_millis(250 << failures.min(6)),
        });
        failures += 1;
    }
}
