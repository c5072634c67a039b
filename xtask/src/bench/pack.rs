//! What a release of abseil saves another user, who has an empty compile cache.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use super::{Bench, Target, measure::once, shipped::Overlay, trace::Trace};
use crate::command::{json, output};

/// Most of abseil's libraries need the one that has this file, so they are linked again.
const PATCHED: &str = "absl/strings/str_cat.cc";

/// The overlay's `timed` was built from `source` in the root `cold`, in so many seconds of CPU time.
pub fn abseil(bench: &mut Bench, overlay: &Overlay, source: &Path, cold: f64) -> Result<()> {
    let dir = bench.dir.clone();
    let gpudist = |root: &str, arguments: &str| {
        let mut command = overlay.gpudist(bench, root);
        command.current_dir(&dir).args(arguments.split(' '));
        command
    };
    output(&mut gpudist("cold", "keygen key"))?;
    let release = "release r1 timed --allow uncommitted --to repo --key key";
    let released = json(&mut gpudist("cold", release))?;
    let package = released["packages"].as_array().and_then(|all| all.last());
    let sizes = package.and_then(|it| Some((it["pack"]["size"].as_f64()?, it["size"].as_f64()?)));
    let (pack, archive) = sizes.context("the release has no pack")?;

    add_patch(bench, overlay, source)?;
    let cache = dir.join("another user's cache");
    fs_err::write(dir.join("user.toml"), format!("[compile-cache]\ndir = {cache:?}\n"))?;
    let build = "build timed --config user.toml --cache repo --trust key.pub";
    let patched = once(&mut gpudist("user", build))?.cpu_seconds;
    let trace = Trace::of(&dir.join("user"))?;
    let is_source = |it: &&Value| {
        it["file"].as_str().is_some_and(|file| file.contains("absl/") && file.ends_with(".cc"))
    };
    let compiled = trace.attempts().filter(is_source).count();

    println!("  the pack has {:.2} MB, and the archive {:.2} MB", pack / 1e6, archive / 1e6);
    println!(
        "  another user's patch: {patched:.2} s, with {} links and probes",
        trace.attempts().count() - compiled
    );
    anyhow::ensure!(compiled > 0, "the patched file was not compiled");
    bench.judge("files compiled for that patch", compiled as f64, Target::AtMost(1.0));
    bench.judge("that build, in % of cold", patched / cold * 100.0, Target::AtMost(8.0));
    bench.judge("the pack over the archive", pack / archive, Target::AtMost(3.0));
    Ok(())
}

/// It adds a header with a function, and includes that in one file.
fn add_patch(bench: &Bench, overlay: &Overlay, source: &Path) -> Result<()> {
    let text = fs_err::read_to_string(source.join(PATCHED))?;
    let context: String = text.lines().take(3).map(|line| format!(" {line}\n")).collect();
    let patch = format!(
        "--- /dev/null\n+++ b/absl/strings/added.h\n@@ -0,0 +1 @@\n+int Added() {{ return 1; }}\n\
         --- a/{PATCHED}\n+++ b/{PATCHED}\n@@ -1,3 +1,4 @@\n+#include \"absl/strings/added.h\"\n{context}"
    );
    fs_err::create_dir_all(bench.dir.join("patches/timed"))?;
    fs_err::write(bench.dir.join("patches/timed/add.patch"), patch)?;
    let file = overlay.dir.join("timed.toml");
    let spec = fs_err::read_to_string(&file)? + "\n[[patch]]\nfile = \"add.patch\"\n";
    Ok(fs_err::write(file, spec)?)
}
