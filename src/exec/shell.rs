//! A shell, or one command, in a build's own environment.

use std::fmt::Write;

use anyhow::Result;

use super::{build::PackageBuild, directory, runner::CommandRunner, shims};
use crate::{
    store::build_dir,
    sys::{files, sandbox},
    systems,
};

/// Runs `command`, or else bash, and returns its exit code. Without a kept directory, it unpacks one.
pub fn run(mut build: PackageBuild<'_>, command: &[String]) -> Result<u8> {
    build.mounted_source = build.task.work_tree.clone();
    let build = &build;
    if !directory::is_kept(build) {
        build_dir::create(&build.layout.dir)?;
        directory::unpack(build)?;
    }
    if let Some(sources) = build.dev_sources() {
        // The next `dev` build must not depend on what is done here by hand.
        sources.note_unfinished()?;
        directory::forget_configured(build)?;
    }
    let mut runner = CommandRunner::prepare(build, None)?;
    let mut steps = Vec::new();
    for step in &build.recipe.steps {
        let mut script =
            format!("#!/bin/sh\ncd {} || exit\nexec", shlex::try_quote(&build.work_dir(step.dir))?);
        for word in build.command_of(step) {
            write!(script, " {}", shlex::try_quote(&word)?)?;
        }
        let name = format!("gpudist-{}", step.kind.name());
        let path = build.layout.dir.join("bin").join(&name);
        files::remove(&path)?;
        shims::write_program(&path, &script)?;
        steps.push(name);
    }
    let mut command = command.to_vec();
    if command.is_empty() {
        command = ["bash", "--norc"].map(String::from).into();
        runner.env.insert("PS1".into(), format!("({}) \\W$ ", build.recipe.name));
        runner.env.extend(std::env::var("TERM").map(|term| ("TERM".into(), term)));
        let (inside, real) = (&build.layout.support, build.layout.dir.display());
        build
            .shared
            .events
            .note(format!("{inside} is {real}; these run the steps: {}", steps.join(", ")));
    }
    let dir = systems::of_recipe(build.recipe).work_dir();
    let job = sandbox::SandboxedCommand { interactive: true, ..runner.command(command, dir) };
    sandbox::run_interactive(&mut job.helper(&build.layout.dir.join("job.json"))?)
}
