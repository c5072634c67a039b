//! Runs commands in a build's environment.

use std::{collections::BTreeMap, io::Write, process::Stdio};

use anyhow::{Context, Result};

use super::{
    build::PackageBuild,
    environment,
    isolation::Isolation,
    launchers, mounts, settings, shims, short_paths,
    step_output::{self, RunningStep},
};
use crate::{
    launcher::gate,
    model::WorkDir,
    sys::sandbox::{self, Mount, SandboxedCommand},
};

#[derive(Clone)]
pub(super) struct CommandRunner<'a> {
    pub build: &'a PackageBuild<'a>,
    pub env: BTreeMap<String, String>,
    mounts: Option<Vec<Mount>>,
}

impl<'a> CommandRunner<'a> {
    /// Writes the shims and settings, and puts the inputs in reach. `grants` is the grant server's socket.
    pub fn prepare(build: &'a PackageBuild<'a>, grants: Option<&str>) -> Result<Self> {
        fs_err::create_dir_all(build.output())?;
        short_paths::link(build)?;
        shims::write(build)?;
        launchers::prepare(build, grants)?;
        let settings = settings::write(build)?;
        let mounts = match build.layout.isolation {
            Isolation::Namespaces => Some(mounts::of(build)?),
            Isolation::None => mounts::link_in_place(build).map(|()| None)?,
        };
        Ok(Self { build, env: environment::variables(build, &settings)?, mounts })
    }

    pub fn command(&self, command: Vec<String>, dir: WorkDir) -> SandboxedCommand {
        let (mut env, dir) = (self.env.clone(), self.build.work_dir(dir));
        // So that a shell keeps to this name of the directory, should it go through a link.
        env.insert("PWD".into(), dir.clone());
        gate::preload(&mut env, &self.build.layout.support);
        let mounts = self.mounts.clone();
        SandboxedCommand {
            command,
            dir: dir.into(),
            env,
            mounts,
            interactive: false,
            has_proxy: true,
        }
    }

    /// Runs `job` to its end, with its output in `log`. Returns its exit code.
    pub fn run(
        &self,
        job: &SandboxedCommand,
        step: RunningStep,
        log: &mut impl Write,
    ) -> Result<u8> {
        let (reader, writer) = std::io::pipe()?;
        let mut child = {
            let mut helper = job.helper(&self.build.layout.dir.join("job.json"))?;
            helper.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
            helper.spawn().context("cannot start the build")?
        };
        let logged = step_output::copy_to_log(self.build, step, child.id(), reader, log);
        if logged.is_err() {
            sandbox::end(&mut child, job);
        }
        let status = child.wait()?;
        logged.map(|()| sandbox::exit_code(status))
    }
}
