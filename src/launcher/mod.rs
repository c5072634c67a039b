//! What runs inside a build: the compiler shim, with the compile cache and the grants' client. It
//! starts without tokio or clap.
//!
//! A command goes from [`shim`] to `launch`, which asks the [`cache`]. On a miss, `granted` runs it
//! under the [`observer`], whose log becomes the [`facts`] of a new entry. A build's other
//! commands wait for their grants at the [`gate`].

mod arguments;
pub mod cache;
mod compiler_call;
pub mod debug_flags;
mod exit_cause;
pub mod facts;
pub mod gate;
mod granted;
pub mod invocation;
pub mod journal;
mod launch;
pub mod observer;
pub mod portable;
pub mod protocol;
pub mod reads;
pub mod settings;
pub mod shim;
pub mod short_search;
mod stderr;
mod wire;

use std::{ffi::OsString, process::ExitCode};

use crate::sys::sandbox;

/// Plays the part that `entry` names in a build, if it names one.
pub fn dispatch(entry: &str, arguments: &[OsString]) -> Option<anyhow::Result<ExitCode>> {
    Some(match entry {
        shim::ENTRY => shim::main(arguments),
        sandbox::ENTRY => sandbox::helper_main(arguments).map(ExitCode::from),
        _ => return None,
    })
}
