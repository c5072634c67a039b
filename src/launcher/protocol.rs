//! What launcher and grant server say to each other: lines of JSON on a Unix socket.
//!
//! The launcher sends a [`GrantRequest`] and gets [`GrantReply::Run`]. After each attempt it sends a
//! [`UsageReport`], and the reply says whether to run again. Only the grant server knows whether it
//! killed the attempt itself, so the launcher shows nothing before that reply. Closing the
//! connection gives the grant back.

use std::{
    fs::File,
    io,
    os::fd::AsRawFd,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::invocation::{InvocationKind, Language};
use crate::model::{ByteSize, JobExit};

/// Set below a launcher that holds a grant. All that its compiler starts runs on that grant.
pub const GRANTED_VARIABLE: &str = "GPUDIST_GRANTED";
/// All that a cancelled launcher prints, and `gate.c` too.
pub const CANCELLED: &str = "gpudist: not run, since another command has failed\n";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GrantRequest {
    pub kind: InvocationKind,
    pub language: Option<Language>,
    pub is_probe: bool,
    /// The absolute path of the first source, or of a link's output.
    pub file: String,
    pub sources: usize,
    pub archs: usize,
    /// Whether it takes `--threads`.
    pub is_nvcc: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GrantReply {
    Run {
        threads: usize,
    },
    /// The last attempt's result is the compiler's true verdict.
    Done,
    /// It was killed again with nothing else running. The package fails.
    GiveUp,
    /// Another command has failed the package, so this one need not run.
    Cancelled,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct UsageReport {
    pub exit: JobExit,
    /// The peak of the largest single process, which sampling may have missed.
    pub largest_process: ByteSize,
    pub cpu_millis: u64,
}

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).expect("messages hold only strings and numbers");
    line.push(b'\n');
    line
}

/// Calls `act` with a path to `socket` that fits a socket address, which holds 108 bytes.
pub fn with_short_path<T>(
    socket: &Path,
    act: impl FnOnce(&Path) -> io::Result<T>,
) -> io::Result<T> {
    match (socket.parent(), socket.file_name()) {
        (Some(dir), Some(name)) if socket.as_os_str().len() > 100 => {
            let dir = File::open(dir)?;
            act(&PathBuf::from(format!("/proc/self/fd/{}", dir.as_raw_fd())).join(name))
        }
        _ => act(socket),
    }
}
