//! A panic on any thread ends the program.
//!
//! A thread that died alone would leave the others waiting for its message, or for the grant that
//! it held. Ending at once is as safe as a kill: child processes die with us, every prefix is whole
//! or absent, and the next build adopts the Slurm jobs.

use crate::model::Diagnostic;

/// From now on, a panic is given to `report`, which returns the exit status. It must take no lock
/// that other code holds while it could panic.
pub fn exit_on_panic(report: impl Fn(Diagnostic) -> u8 + Send + Sync + 'static) {
    std::panic::set_hook(Box::new(move |panic| {
        let message = panic.payload_as_str().unwrap_or("a panic");
        let mut problem = Diagnostic::error(format!("a bug in gpudist: {message}"));
        if let Some(place) = panic.location() {
            problem = problem.note("at", place.to_string());
        }
        let backtrace = std::backtrace::Backtrace::capture();
        if backtrace.status() == std::backtrace::BacktraceStatus::Captured {
            problem = problem.note("backtrace", format!("\n{backtrace}"));
        }
        let help = "please report it; what was finished is kept, and the command can be run again";
        std::process::exit(report(problem.help(help)).into());
    }));
}

/// Lets a test make the thread that passes here panic. A release build has no such points.
pub fn test_point(name: &str) {
    if cfg!(debug_assertions) && std::env::var_os("__GPUDIST_PANIC_AT").is_some_and(|at| at == name)
    {
        panic!("a test asked for a panic at `{name}`");
    }
}
