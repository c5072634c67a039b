//! The compile cache, in CPU time: one hit beside ccache's, and all of abseil beside plain ninja.

use anyhow::{Context, Result, ensure};

use super::{Bench, Target, ample, measure::once, pack, shipped::Overlay};
use crate::{
    command::json,
    tools::{Registry, Tool},
};

const CCACHE: Tool = Tool { name: "ccache", from: Registry::Conda(&["ccache=4.14"]) };
const HITS: usize = 500;

/// The C++ library's headers, and 600 of the project's own in ten directories. Both caches then
/// serve that file in turns, inside one build. ccache has its defaults, which include its inode cache.
const HIT_SPEC: &str = r##"
[package]
version = "1"

[build]
system = "script"
host-tools = ["ccache"]
script = '''
echo '#include <bits/stdc++.h>' > a.cc
for n in {1..600}; do
  mkdir -p include$((n % 10))
  printf "int function_${n}_%d(int first, int second);\n" {1..150} > include$((n % 10))/$n.h
  echo "#include <$n.h>" >> a.cc
done
arguments="$(echo -Iinclude{0..9}) -std=c++17 -MD -c a.cc"
ours() { $CXX $arguments; }
theirs() { CCACHE_DIR=$BUILD/ccache ccache $GCC_ROOT/bin/g++ $arguments; }
# ccache trusts no file that is newer than this.
sleep 3
ours; theirs
tr ' ' '\n' < a.d | grep -c / > $PREFIX/headers
TIMEFORMAT='%3U %3S'
for round in {1..10}; do
  for cache in ours theirs; do
    { time for hit in {1..50}; do $cache; done; } 2>> $PREFIX/$cache
  done
done
CCACHE_DIR=$BUILD/ccache ccache --print-stats | grep -w direct_cache_hit | cut -f2 > $PREFIX/hits
'''
"##;

/// Gives the benchmark's builds an empty cache of this name.
fn use_cache(bench: &Bench, name: &str) -> Result<()> {
    fs_err::create_dir_all(bench.dir.join("gpudist"))?;
    let config = format!("[compile-cache]\ndir = \"../{name}\"\n");
    Ok(fs_err::write(bench.dir.join("gpudist/config.toml"), config)?)
}

pub fn hit(bench: &mut Bench) -> Result<()> {
    let overlay = Overlay::new(bench)?;
    use_cache(bench, "compiles")?;
    fs_err::write(overlay.dir.join("timed.toml"), HIT_SPEC)?;
    let path = format!("{}:/usr/bin:/bin", CCACHE.install()?.display());
    let mut build = overlay.gpudist(bench, "root");
    let report = json(build.env("PATH", path).args(["build", "timed"]))?;
    let timed = report["packages"].as_array().and_then(|all| all.last()?["prefix"].as_str());
    let prefix = timed.context("the report names no prefix")?;
    let sum = |file: &str| -> Result<f64> {
        let numbers = fs_err::read_to_string(format!("{prefix}/{file}"))?;
        Ok(numbers.split_whitespace().map(str::parse::<f64>).sum::<Result<_, _>>()?)
    };
    ensure!(report["compiles"]["cached"] == HITS, "gpudist missed: {}", report["compiles"]);
    ensure!(sum("hits")? == HITS as f64, "ccache had {} direct hits", sum("hits")?);
    let [ours, theirs] = [sum("ours")?, sum("theirs")?].map(|seconds| seconds * 1e3 / HITS as f64);
    println!(
        "  a hit with {} headers: {ours:.1} ms, and {theirs:.1} ms with ccache",
        sum("headers")?
    );
    bench.judge("CPU time over ccache's", ours / theirs, Target::AtMost(0.5));
    Ok(())
}

pub fn abseil(bench: &mut Bench) -> Result<()> {
    let overlay = Overlay::new(bench)?;
    let source = ample::abseil_source(bench, &overlay)?;
    use_cache(bench, "compiles")?;
    let build = |root: &str| {
        let mut build = overlay.gpudist(bench, root);
        build.args(["build", "timed"]);
        build
    };
    // The two run at the same time, so that a machine's other load slows both alike.
    let cores = std::thread::available_parallelism()?.get();
    let mut ninja = overlay.plain_cmake(bench, &source, "plain", ample::DEFINES, cores)?;
    let (plain, cold) = std::thread::scope(|scope| {
        let plain = scope.spawn(|| once(&mut ninja));
        let cold = once(&mut build("cold"));
        (plain.join().expect("measuring does not panic"), cold)
    });
    let (plain, cold) = (plain?.cpu_seconds, cold?.cpu_seconds);
    let warm = once(&mut build("warm"))?.cpu_seconds;
    println!(
        "  CPU time: {plain:.1} s with cmake and ninja, {cold:.1} s cold, {warm:.2} s with nothing to compile"
    );
    bench.judge("cold over plain ninja", cold / plain, Target::AtMost(1.03));
    bench.judge("nothing to compile, in % of cold", warm / cold * 100.0, Target::AtMost(4.0));
    pack::abseil(bench, &overlay, &source, cold)
}
