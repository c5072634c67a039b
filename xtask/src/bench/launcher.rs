//! What the shim and its grant add to one compile.

use anyhow::Result;

use super::{Bench, Target};
use crate::command::output;

/// The same compile with and without the shim, in turns, timed in microseconds inside one build.
const SPEC: &str = r#"
[package]
version = "1"

[build]
system = "script"
script = '''
echo 'int x;' > x.c
for round in {1..400}; do
  start=${EPOCHREALTIME/.}
  LD_PRELOAD= /usr/bin/cc -S x.c
  middle=${EPOCHREALTIME/.}
  $CC -S x.c
  echo $((middle - start)) $((${EPOCHREALTIME/.} - middle)) >> "$PREFIX/times"
done
'''
"#;

pub fn run(bench: &mut Bench) -> Result<()> {
    let (stack, root) = (bench.dir.join("specs"), bench.dir.join("root"));
    fs_err::create_dir_all(&stack)?;
    fs_err::write(stack.join("stack.toml"), "[stack]\nname = \"shim\"\ntoolchain = \"host\"\n")?;
    fs_err::write(stack.join("timed.toml"), SPEC)?;
    output(bench.command(&stack, &root).args(["build", "--no-compile-cache"]))?;
    let prefix = output(bench.command(&stack, &root).args(["path", "timed"]))?;
    let times = fs_err::read_to_string(format!("{}/times", prefix.trim_end()))?;
    let times = times.split_whitespace().map(str::parse).collect::<Result<Vec<f64>, _>>()?;
    let [bare, launched] = [0, 1].map(|column| {
        let mut column: Vec<_> = times.iter().skip(column).step_by(2).collect();
        column.sort_by(|a, b| a.total_cmp(b));
        column[column.len() / 2] / 1000.0
    });
    println!("  median compile: {bare:.2} ms bare, {launched:.2} ms through the launcher");
    bench.judge("added to a compile, ms", launched - bare, Target::AtMost(3.0));
    Ok(())
}
