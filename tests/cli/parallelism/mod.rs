//! Budgets, kills and history, with the real GCC. Its `-wrapper` option runs a script of ours in
//! place of each stage, and that script takes memory or dies as if the kernel had killed it.

mod budget;
mod commands;
mod group_kill;
mod kills;
mod report;

use serde_json::Value;

use crate::support::{Ran, World};

/// `stage` runs first, with `$name` the stage's program and `$file` its source. `once KEY` holds the
/// first time that the build asks about KEY.
fn package(world: &World, system: &str, stage: &str, files: &[(&str, &str)], more: &str) {
    let script = format!(
        r#"#!/bin/bash
name=${{1##*/}} file=
for word; do [[ -z $file && $word == *.c ]] && file=${{word##*/}}; done
once() {{ mkdir "$TMPDIR/once-$1" 2>/dev/null; }}
{stage}
exec "$@"
"#
    );
    world.project("app", system, &[], files);
    world.write_program("specs/app/stage", &script);
    let flags = r#"["-wrapper", "{{src}}/stage"]"#;
    world.append("specs/app.toml", &format!("cflags = {flags}\n{more}\n"));
}

fn scripted(world: &World, stage: &str, script: &str) {
    let files = [("a.c", "int a;\n"), ("b.c", "int b;\n"), ("main.c", MAIN)];
    package(world, "script", stage, &files, &format!("script = '''\n{script}\n'''"));
}

fn retried(build: &Ran) -> u64 {
    build.json()["compiles"]["retried"].as_u64().unwrap()
}

fn report(world: &World) -> Value {
    world.run("report --json").ok().json()
}

const MAIN: &str = "#include <stdio.h>\nint main(void) { return puts(\"works\") < 0; }\n";
const KILL_EACH_COMPILE_ONCE: &str =
    r#"[[ $name == cc1 ]] && once "$file" && { echo "half a warning" >&2; kill -9 $$; }"#;
