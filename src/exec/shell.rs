//! A shell, or one command, in a build's own environment.

use std::fmt::Write;

use anyhow::Result;

use super::{PackageBuilder, Task, build::PackageBuild};
use crate::{
    model::{System, WorkDir},
    sys::{files, sandbox},
};

impl PackageBuilder<'_> {
    /// Whether the task's build directory is still there.
    pub fn has_kept(&self, task: &Task) -> Result<bool> {
        Ok(PackageBuild::new(self, task)?.is_kept())
    }

    /// Runs `command`, or else bash, and returns its exit code. Without a kept directory, it unpacks one.
    pub fn shell(&self, task: &Task, command: &[String]) -> Result<u8> {
        let build = PackageBuild::new(self, task)?;
        if !build.is_kept() {
            files::remove(&build.layout.dir)?;
            build.unpack()?;
        }
        let mut setting = build.prepare_commands(None)?;
        let mut steps = Vec::new();
        for step in &build.recipe.steps {
            let mut script = format!(
                "#!/bin/sh\ncd {} || exit\nexec",
                shlex::try_quote(&build.work_dir(step.dir))?
            );
            for word in build.command_of(step) {
                write!(script, " {}", shlex::try_quote(&word)?)?;
            }
            let name = format!("gpudist-{}", step.name);
            let path = build.layout.dir.join("bin").join(&name);
            files::remove(&path)?;
            super::shims::write_program(&path, &script)?;
            steps.push(name);
        }
        let mut command = command.to_vec();
        if command.is_empty() {
            command = ["bash", "--norc"].map(String::from).into();
            setting.env.insert("PS1".into(), format!("({}) \\W$ ", build.recipe.name));
            setting.env.extend(std::env::var("TERM").map(|term| ("TERM".into(), term)));
            let (seen, real) = (&build.layout.support, build.layout.dir.display());
            self.events
                .note(format!("{seen} is {real}; these run the steps: {}", steps.join(", ")));
        }
        let dir = match build.recipe.system {
            Some(System::Cmake) => WorkDir::Build,
            Some(System::Unpack) => WorkDir::Prefix,
            _ => WorkDir::Project,
        };
        let job =
            sandbox::SandboxedCommand { interactive: true, ..build.job(&setting, command, dir) };
        sandbox::run_interactive(&mut job.helper(&build.layout.dir.join("job.json"))?)
    }
}
