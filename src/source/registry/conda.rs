//! The client is asked once where it finds conda-forge, and is then given each file as an explicit
//! list of one, for which it reads no index and solves nothing.

use std::{
    path::{Path, PathBuf},
    sync::OnceLock,
};

use anyhow::{Context, Result, anyhow};

use super::{
    conda_client::{CHANNEL, CondaClient},
    names::{find_file, split},
};
use crate::{config::SourceSettings, model::Diagnostic, sys::child};

#[derive(Default)]
pub struct Conda {
    client: OnceLock<Result<CondaClient, Diagnostic>>,
}

impl Conda {
    pub fn fetch(&self, settings: &SourceSettings, address: &str, dir: &Path) -> Result<PathBuf> {
        let (_, file) = split(address).context("it is not of the form SUBDIR/FILE")?;
        let client = self.client(settings)?;
        let (list, packages) = (dir.join("explicit.txt"), dir.join("pkgs"));
        let mut failures = Vec::new();
        for channel in &client.channels {
            fs_err::write(&list, format!("@EXPLICIT\n{}\n", channel.join(address).expose()))?;
            let mut command = client.command();
            // Miniconda would ask for the terms of its default channels to be accepted.
            command.args(["create", "--yes", "--override-channels", "--channel", CHANNEL]);
            command.args(client.is_conda.then_some("--no-default-packages"));
            command.args(["--download-only", "--prefix"]).arg(dir.join("env"));
            command.env("CONDA_PKGS_DIRS", &packages).env_remove("MAMBA_PKGS_DIRS");
            match child::output(command.arg("--file").arg(&list)) {
                Ok(_) => {
                    let kept = find_file(&packages, |name| name == file);
                    return kept.context("the client did not keep the file");
                }
                Err(error) => failures.push(format!("{error:#}")),
            }
        }
        Err(anyhow!(failures.join("\n")))
    }

    pub fn client(&self, settings: &SourceSettings) -> Result<&CondaClient, Diagnostic> {
        let find = || CondaClient::find(settings).map_err(|error| Diagnostic::from_error(&error));
        self.client.get_or_init(find).as_ref().map_err(Clone::clone)
    }
}
