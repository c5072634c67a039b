//! Ctrl-C cancels our jobs. Any other end, such as a dropped connection, leaves them to be adopted.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

use super::queue::SlurmQueue;

/// A signal handler lasts as long as the process, so one serves every queue.
static QUEUES: Mutex<Vec<Weak<SlurmQueue>>> = Mutex::new(Vec::new());

pub(super) fn guard(queue: &Arc<SlurmQueue>) -> Result<()> {
    let mut queues = QUEUES.lock().unwrap_or_else(PoisonError::into_inner);
    if queues.is_empty() {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let mut interrupts = runtime.block_on(async { signal(SignalKind::interrupt()) })?;
        std::thread::spawn(move || {
            runtime.block_on(interrupts.recv());
            cancel_and_end();
        });
    }
    queues.push(Arc::downgrade(queue));
    Ok(())
}

fn cancel_and_end() {
    // SAFETY: this restores the default action, so that a second Ctrl-C ends us at once.
    unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
    let known = QUEUES.lock().unwrap_or_else(PoisonError::into_inner);
    let queues: Vec<_> = known.iter().filter_map(Weak::upgrade).collect();
    let _halted: Vec<_> = queues.iter().map(|queue| queue.abandon()).collect();
    // SAFETY: the call has no preconditions. A shell stops its loop only for a death by signal.
    unsafe { libc::raise(libc::SIGINT) };
}
