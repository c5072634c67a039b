//! A command's output, on its way to the log and the progress display.

use std::io::{BufRead, BufReader, Read, Write};

use anyhow::Result;

use super::build::PackageBuild;
use crate::{grants::ninja_log::NinjaLog, model::Event};

/// A longer line is logged in pieces.
const LINE_LIMIT: u64 = 4 << 20;

/// Reads `output` to its end.
pub fn copy_to_log(
    build: &PackageBuild<'_>,
    output: impl Read,
    mut ninja: NinjaLog,
    log: &mut impl Write,
) -> Result<()> {
    let (mut reader, mut line) = (BufReader::new(output), Vec::new());
    while reader.by_ref().take(LINE_LIMIT).read_until(b'\n', &mut line)? > 0 {
        if let Some((done, total)) = progress(&line) {
            let package = build.recipe.name.clone();
            build.shared.events.send(Event::Steps { package, done, total });
        }
        log.write_all(build.shorten_paths(&ninja.pass(&line)).as_bytes())?;
        line.clear();
    }
    Ok(log.write_all(build.shorten_paths(&ninja.finish()).as_bytes())?)
}

/// The count in ninja's `[12/340]`, or in the `[ 42%]` of CMake's makefiles.
fn progress(line: &[u8]) -> Option<(u64, u64)> {
    let end = line.iter().take(20).position(|&byte| byte == b']')?;
    let count = str::from_utf8(line[..end].strip_prefix(b"[")?).ok()?.trim();
    let (done, total) =
        count.split_once('/').or_else(|| Some((count.strip_suffix('%')?, "100")))?;
    Some((done.parse().ok()?, total.parse().ok()?))
}
