//! The client is asked once where it finds conda-forge, and is then given each file as an explicit
//! list of one, for which it reads no index and solves nothing.

use std::{
    env,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    config::SourceSettings,
    model::Diagnostic,
    sys::{child, host},
};

const CHANNEL: &str = "conda-forge";

#[derive(Default)]
pub struct Conda {
    client: OnceLock<Result<CondaClient, Diagnostic>>,
}

struct CondaClient {
    program: PathBuf,
    channel_url: String,
}

impl Conda {
    pub fn fetch(&self, settings: &SourceSettings, address: &str, dir: &Path) -> Result<PathBuf> {
        let (_, file) = super::split(address).context("it is not of the form SUBDIR/FILE")?;
        let client = self.client(settings)?;

        let (list, packages) = (dir.join("explicit.txt"), dir.join("pkgs"));
        fs_err::write(&list, format!("@EXPLICIT\n{}/{address}\n", client.channel_url))?;
        let mut command = child::command(&client.program);
        command.args(["create", "--yes", "--download-only", "--prefix"]);
        command.arg(dir.join("env")).arg("--file").arg(list);
        command.env("CONDA_PKGS_DIRS", &packages).env_remove("MAMBA_PKGS_DIRS");
        command.env("CONDA_REGISTER_ENVS", "false").env("MAMBA_REGISTER_ENVS", "false");
        child::output(&mut command)?;
        super::find_file(&packages, |name| name == file).context("the client did not keep the file")
    }

    /// The builds of the package and version that `address` names, each as `BUILD.conda`. Those most
    /// like its own come first, and of those the newest.
    pub fn builds(&self, settings: &SourceSettings, address: &str) -> Result<Vec<String>> {
        let (subdir, file) = super::split(address).context("it is not of the form SUBDIR/FILE")?;
        let [own, version, name] = file.rsplitn(3, '-').collect::<Vec<_>>()[..] else {
            bail!("{file} is not of the form NAME-VERSION-BUILD");
        };
        let mut command = child::command(&self.client(settings)?.program);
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

impl CondaClient {
    fn find(settings: &SourceSettings) -> Result<Self> {
        let on_path = || ["micromamba", "mamba", "conda"].into_iter().find_map(host::find);
        // A shell set up by `conda init` has the client as a function, and these variables.
        let of_shell = || ["MAMBA_EXE", "CONDA_EXE"].into_iter().find_map(env::var_os);
        let program = settings.conda_client.clone().or_else(on_path).or(of_shell().map(Into::into));
        let program = program.ok_or_else(|| {
            Diagnostic::error("none of micromamba, mamba and conda is installed").help(
                "install micromamba, which is one file and needs no root (see \"Micromamba \
                 Installation\" in mamba's manual),\nor set `conda-channel` under [sources] in the \
                 site config to the address of conda-forge or a mirror",
            )
        })?;

        #[derive(Deserialize)]
        struct CondaInfo {
            /// One address for each channel and subdir, those of `CONDA_CHANNELS` first.
            channels: Vec<String>,
        }
        let mut command = child::command(&program);
        command
            .args(["info", "--json"])
            .env("CONDA_CHANNELS", CHANNEL)
            .env_remove("MAMBA_CHANNELS");
        let unreadable = || format!("{} does not say where {CHANNEL} is", program.display());
        let info: CondaInfo =
            serde_json::from_slice(&child::output(&mut command)?).with_context(unreadable)?;
        let first =
            info.channels.first().and_then(|url| url.trim_end_matches('/').rsplit_once('/'));
        let channel_url = first.with_context(unreadable)?.0.into();
        Ok(Self { program, channel_url })
    }
}
