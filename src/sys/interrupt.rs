//! Ctrl-C and its kin, for work that must be finished, undone or cancelled first.
//!
//! A signal that was ignored when gpudist started, as under `nohup`, stays ignored.

use std::{
    ffi::c_int,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use anyhow::Result;
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM},
    flag,
    iterator::Signals,
    low_level::emulate_default_handler,
};

struct Handler {
    signal: c_int,
    /// A handler cannot be taken away again, so this makes it act as if there were none.
    is_fatal: Arc<AtomicBool>,
    has_arrived: Arc<AtomicBool>,
}

static HANDLERS: LazyLock<Vec<Handler>> = LazyLock::new(|| {
    let install = |signal| {
        let (is_fatal, has_arrived) = (Arc::new(AtomicBool::new(true)), Arc::default());
        flag::register_conditional_default(signal, is_fatal.clone())
            .and_then(|_| flag::register(signal, Arc::clone(&has_arrived)))
            .expect("these signals can be handled");
        Handler { signal, is_fatal, has_arrived }
    };
    let signals = [SIGINT, SIGTERM, SIGHUP, SIGQUIT];
    signals.into_iter().filter(|&signal| !is_ignored(signal)).map(install).collect()
});

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and with no new action the call only reads.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// While it lives, these signals are noted, and end only child processes.
pub struct Deferred {
    were_fatal: Vec<bool>,
}

impl Deferred {
    pub fn start() -> Self {
        Self { were_fatal: HANDLERS.iter().map(|it| it.is_fatal.swap(false, SeqCst)).collect() }
    }

    pub fn has_arrived(&self) -> bool {
        HANDLERS.iter().any(|handler| handler.has_arrived.load(SeqCst))
    }
}

impl Drop for Deferred {
    fn drop(&mut self) {
        for (handler, &was_fatal) in HANDLERS.iter().zip(&self.were_fatal) {
            handler.is_fatal.store(was_fatal, SeqCst);
        }
    }
}

/// From now on Ctrl-C runs `clean_up` on a thread of its own, which must end by calling [`die`].
/// A second Ctrl-C ends the program at once.
pub fn on_ctrl_c(clean_up: impl FnOnce() + Send + 'static) -> Result<()> {
    let Some(handler) = HANDLERS.iter().find(|it| it.signal == SIGINT) else { return Ok(()) };
    let mut signals = Signals::new([SIGINT])?;
    handler.is_fatal.store(false, SeqCst);
    std::thread::spawn(move || {
        signals.forever().next();
        handler.is_fatal.store(true, SeqCst);
        clean_up();
    });
    Ok(())
}

/// Ends the program by SIGINT, since a shell stops its loop only for a death by that signal.
pub fn die() {
    _ = emulate_default_handler(SIGINT);
}
