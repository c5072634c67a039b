//! Abseil with ample memory: a whole `gpudist build` beside plain CMake and ninja.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::{
    Bench, Target,
    measure::{median, once},
    shipped::Overlay,
};
use crate::command::{checkout, output};

const ROUNDS: usize = 3;
/// As in the shipped spec.
pub const DEFINES: &str = "-DBUILD_SHARED_LIBS=ON -DBUILD_TESTING=OFF -DCMAKE_CXX_STANDARD=17 \
    -DABSL_PROPAGATE_CXX_STD=ON";

/// Writes abseil's spec as `timed`, and returns the directory of its unpacked source.
pub fn abseil_source(bench: &Bench, overlay: &Overlay) -> Result<PathBuf> {
    // Under names of their own, so that the upstream root cannot supply them.
    let spec = fs_err::read_to_string(checkout().join("specs/abseil.toml"))?;
    let (sources, _) = spec.split_once("[build]").context("abseil's spec has no [build]")?;
    fs_err::write(overlay.dir.join("timed.toml"), &spec)?;
    fs_err::write(
        overlay.dir.join("source.toml"),
        format!("{sources}[build]\nsystem = \"unpack\"\n"),
    )?;
    output(overlay.gpudist(bench, "root").args(["build", "source"]))?;
    overlay.prefix(bench, "source")
}

pub fn run(bench: &mut Bench) -> Result<()> {
    let overlay = Overlay::new(bench)?;
    let source = abseil_source(bench, &overlay)?;

    let cores = std::thread::available_parallelism()?.get();
    let (mut plain, mut ours) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        // ninja's own default is two jobs more than the cores.
        let name = format!("plain{round}");
        plain.push(once(&mut overlay.plain_cmake(bench, &source, &name, DEFINES, cores + 2)?)?);
        let mut build = overlay.gpudist(bench, &format!("root{round}"));
        ours.push(once(build.args(["build", "timed", "--no-compile-cache"]))?);
    }
    let (plain, ours) = (median(plain).seconds, median(ours).seconds);
    println!("  cmake and ninja: {plain:.1} s\n  gpudist, no history: {ours:.1} s");
    bench.judge("time over plain ninja's", ours / plain, Target::AtMost(1.03));
    Ok(())
}
