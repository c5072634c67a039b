//! The compiler shim and its protocol. It starts without tokio or clap.
//!
//! A compile goes: [`shim`], [`cache`], ccache, [`granted`], [`compiler`]. So a hit waits for nothing.

pub mod arguments;
pub mod cache;
pub mod compiler;
pub mod granted;
pub mod invocation;
mod killed;
pub mod portable;
pub mod protocol;
pub mod shadow;
pub mod shim;

use std::{ffi::OsString, process::ExitCode};

use crate::sys::sandbox;

/// Plays the part that `entry` names in a build, if it names one.
pub fn dispatch(entry: &str, arguments: &[OsString]) -> Option<anyhow::Result<ExitCode>> {
    Some(match entry {
        shim::ENTRY => shim::main(arguments),
        cache::ENTRY => cache::miss_main(arguments),
        compiler::ENTRY => compiler::nvcc_main(arguments),
        sandbox::ENTRY => sandbox::helper_main(arguments).map(ExitCode::from),
        _ => return None,
    })
}
