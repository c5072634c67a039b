//! docs/walkthrough.md and the README's spec, used as they are written.

use std::{os::unix::fs::symlink, path::Path};

use crate::support::{CHECKOUT, GPUDIST, World};

/// Each fenced block of `page`: its language and its text.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
}

/// Asserts that the lines of `shown` come in `output` in that order. `…` stands for any text.
#[track_caller]
fn assert_shows(output: &str, shown: &str) {
    let mut lines = output.lines();
    for line in shown.lines() {
        let pattern = format!("^{}$", regex_lite::escape(line).replace('…', ".*"));
        let pattern = regex_lite::Regex::new(&pattern).unwrap();
        assert!(lines.any(|it| pattern.is_match(it)), "the page shows {line:?}, but:\n{output}");
    }
}

#[test]
fn the_walkthrough_runs_and_prints_what_it_shows() {
    let world = World::new();
    std::fs::remove_dir_all(world.path("specs")).unwrap();
    symlink(GPUDIST, world.path("tools/bin/gpudist")).unwrap();
    world.write("home/directory", world.dir.to_str().unwrap());
    let page = world.read(Path::new(CHECKOUT).join("docs/walkthrough.md"));
    let mut output = String::new();
    for (language, text) in blocks(&page) {
        match language {
            "sh" => {
                let in_one_shell = format!("cd \"$(< ~/directory)\"\n{text}pwd > ~/directory");
                output = world.sh(&format!("exec 2>&1\n{in_one_shell}"));
            }
            _ => assert_shows(&output, text),
        }
    }
    assert_eq!(world.sh("git -C demo diff --name-only main release-1"), "specs/hello.toml");
    assert_eq!(world.sh("gpudist --root their-root --release 1.0 run -- hello"), "Helo, world");
}

#[test]
fn the_readmes_spec_is_the_shipped_one() {
    let world = World::new();
    world.write("specs/stack.toml", format!("[stack]\nextends = \"{CHECKOUT}/specs\"\n"));
    let shipped = world.hash("re2");
    let page = world.read(Path::new(CHECKOUT).join("README.md"));
    world.spec("re2", blocks(&page).find(|(language, _)| *language == "toml").unwrap().1);
    assert_eq!(world.hash("re2"), shipped);
}
