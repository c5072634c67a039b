//! `--help`, as snapshots in tests/snapshots.

use std::path::Path;

use crate::support::{CHECKOUT, World, assert_snapshot, snapshot_file};

/// The first word of each indented line above the options.
fn commands(help: &str) -> Vec<&str> {
    let listed = help.lines().take_while(|line| !line.ends_with("ptions:"));
    listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next()).collect()
}

#[test]
fn commands_are_grouped_by_job() {
    World::new().run("--help").ok().stdout_is(snapshot_file("help.txt"));
}

#[test]
fn each_command_has_its_help_and_a_row_in_the_manual() {
    let world = World::new();
    let manual = world.read(Path::new(CHECKOUT).join("docs/commands.md"));
    let mut all = String::new();
    for command in commands(&world.run("--help").ok().stdout) {
        assert!(manual.contains(&format!("| `{command}")), "docs/commands.md lacks {command}");
        let help = world.run(&format!("{command} --help")).ok().stdout;
        let own = help.split("Global options:").next().unwrap();
        all += &format!("$ gpudist {command} --help\n{own}");
    }
    assert_snapshot(&all, snapshot_file("help-commands.txt"));
}
