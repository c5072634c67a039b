//! The client is asked once where it finds conda-forge, and is then given each file as an explicit
//! list of one, for which it reads no index and solves nothing.

use std::{
    path::{Path, PathBuf},
    sync::OnceLock,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;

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

    /// The builds of the package and version that `address` names, each as `BUILD.conda`. Those most
    /// like its own come first, and of those the newest.
    pub fn builds(&self, settings: &SourceSettings, address: &str) -> Result<Vec<String>> {
        let (subdir, file) = split(address).context("it is not of the form SUBDIR/FILE")?;
        let [own, version, name] = file.rsplitn(3, '-').collect::<Vec<_>>()[..] else {
            bail!("{file} is not of the form NAME-VERSION-BUILD");
        };
        let mut command = self.client(settings)?.command();
        command.args(["search", "--json", "--override-channels", "--channel", CHANNEL]);
        command.arg(format!("{name}=={version}"));
        if subdir != "noarch" {
            command.env("CONDA_SUBDIR", subdir).env("MAMBA_PLATFORM", subdir);
        }
        let answer: Value = serde_json::from_slice(&child::output(&mut command)?)?;
        // mamba's form, and conda's.
        let records = answer.pointer("/result/pkgs").or(answer.get(name)).and_then(Value::as_array);
        let start = format!("{name}-{version}-");
        let records = records.into_iter().flatten().filter(|record| record["subdir"] == subdir);
        let mut builds: Vec<_> = records
            .filter_map(|record| {
                let build = record["fn"].as_str()?.strip_prefix(&start)?;
                // `cuda120_py311h1234567_2`: a variant, a hash of its pins, and a number.
                let shares = |end| {
                    build.rsplit_once(end).map(|it| it.0) == own.rsplit_once(end).map(|it| it.0)
                };
                let age = (record["build_number"].as_u64(), record["timestamp"].as_u64());
                Some(((build == own, shares('_'), shares('h'), age), build.to_owned()))
            })
            .collect();
        ensure!(!builds.is_empty(), "{CHANNEL} has no {name} {version} for {subdir}");
        builds.sort();
        Ok(builds.into_iter().rev().map(|(_, build)| build).collect())
    }

    fn client(&self, settings: &SourceSettings) -> Result<&CondaClient, Diagnostic> {
        let find = || CondaClient::find(settings).map_err(|error| Diagnostic::from_error(&error));
        self.client.get_or_init(find).as_ref().map_err(Clone::clone)
    }
}
