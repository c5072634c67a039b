//! Where a compiler's warnings go.
//!
//! A result from a pack has lost them. That is harmless if they were only to be shown, but a
//! configure script may take a silent compile to mean that a flag is supported.

use std::{
    fs::{self, Metadata},
    os::unix::fs::{FileTypeExt, MetadataExt},
};

/// They show what each command printed, and draw nothing from it.
const BUILD_TOOLS: [&str; 3] = ["ninja", "ninja-build", "samu"];
/// The sandbox's helper, which gives a step its log.
const FIRST_PROCESS: u32 = 1;

/// Whether this process's standard error goes to the step's log, to ninja or to `/dev/null`.
pub fn is_only_shown() -> bool {
    let Ok(ours) = fs::metadata("/proc/self/fd/2") else { return false };
    if ours.file_type().is_char_device() {
        return true;
    }
    !ours.is_file() && ends_at_log_or_build_tool(&ours).unwrap_or(false)
}

/// The nearest ancestor that has another standard error is the one that redirected ours.
fn ends_at_log_or_build_tool(ours: &Metadata) -> Option<bool> {
    let mut process = std::os::unix::process::parent_id();
    while process != FIRST_PROCESS {
        let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        let theirs = fs::metadata(format!("/proc/{process}/fd/2")).ok()?;
        if (theirs.dev(), theirs.ino()) != (ours.dev(), ours.ino()) {
            return Some(BUILD_TOOLS.contains(&field("Name:")?));
        }
        process = field("PPid:")?.parse().ok()?;
    }
    Some(true)
}
