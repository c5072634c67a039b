//! The conda client, and the addresses at which its settings have conda-forge.

use std::{env, path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};
use regex_lite::{Captures, Regex};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    config::SourceSettings,
    model::{Address, Diagnostic},
    sys::{child, host},
};

pub const CHANNEL: &str = "conda-forge";

pub struct CondaClient {
    program: PathBuf,
    /// Whether it is conda or mamba 1, which share their options. mamba 2 shares micromamba's.
    pub is_conda: bool,
    /// In the order to try them.
    pub channels: Vec<Address>,
}

#[derive(Deserialize)]
struct CondaInfo {
    /// One address for each channel and subdir, those of `CONDA_CHANNELS` first.
    channels: Vec<String>,
    conda_version: Option<String>,
    #[serde(default, alias = "populated config files")]
    config_files: Vec<PathBuf>,
}

/// The client to run, or why there is none.
pub fn conda_program(settings: &SourceSettings) -> Result<PathBuf, Diagnostic> {
    let on_path = || ["micromamba", "mamba", "conda"].into_iter().find_map(host::find);
    // A shell set up by `conda init` has the client as a function, and these variables.
    let of_shell = || ["MAMBA_EXE", "CONDA_EXE"].into_iter().find_map(env::var_os);
    let program = settings.conda_client.clone().or_else(on_path).or(of_shell().map(Into::into));
    program.ok_or_else(|| {
        Diagnostic::error("none of micromamba, mamba and conda is installed")
            .help(
                "install micromamba, which is one file and needs no root (see \"Micromamba \
                 Installation\" in mamba's manual)",
            )
            .help(SourceSettings::how_to_add(
                "or add the address of conda-forge or a mirror",
                "conda-channel = \"https://MIRROR/conda-forge\"",
            ))
    })
}

impl CondaClient {
    pub fn find(settings: &SourceSettings) -> Result<Self> {
        let program = conda_program(settings)?;
        let unreadable = format!("{} does not say where {CHANNEL} is", program.display());
        let mut client = Self { program, is_conda: false, channels: Vec::new() };
        let mut command = client.command();
        command
            .args(["info", "--json"])
            .env("CONDA_CHANNELS", CHANNEL)
            .env_remove("MAMBA_CHANNELS");
        let info: CondaInfo =
            serde_json::from_slice(&child::output(&mut command)?).context(unreadable.clone())?;
        client.is_conda = info.conda_version.is_some();
        let mut channels = client.mirrors();
        if channels.is_empty() {
            channels = info.conda_forge();
        }
        ensure!(!channels.is_empty(), unreadable);
        let written = written_addresses(&info.config_files);
        client.channels = channels.iter().map(|channel| with_secrets(channel, &written)).collect();
        Ok(client)
    }

    /// The client, which neither asks a question, nor reports a failure to its makers.
    pub fn command(&self) -> Command {
        let mut command = child::command(&self.program);
        command.env("CONDA_REPORT_ERRORS", "false").env("CONDA_NUMBER_CHANNEL_NOTICES", "0");
        command.env("CONDA_NOTIFY_OUTDATED_CONDA", "false");
        command.env("CONDA_REGISTER_ENVS", "false").env("MAMBA_REGISTER_ENVS", "false");
        command
    }

    /// `mirrored_channels`, which only mamba 2 has, and `info` leaves out.
    fn mirrors(&self) -> Vec<String> {
        let ask = || {
            let arguments = ["config", "list", "--json", "mirrored_channels"];
            let answer = child::output(self.command().args(arguments)).ok()?;
            let answer: Value = serde_json::from_slice(&answer).ok()?;
            serde_json::from_value(answer["mirrored_channels"][CHANNEL].clone()).ok()
        };
        (!self.is_conda).then(ask).flatten().unwrap_or_default()
    }
}

impl CondaInfo {
    /// A mirror that the settings list among their channels, and then what the bare name stands for.
    fn conda_forge(&self) -> Vec<String> {
        let without_subdir =
            |url: &String| Some(url.trim_end_matches('/').rsplit_once('/')?.0.to_owned());
        let mut all: Vec<_> = self.channels.iter().filter_map(without_subdir).collect();
        all.dedup();
        let Some((named, listed)) = all.split_first() else { return all };
        let is_mirror = |url: &&String| *url != named && url.ends_with(&format!("/{CHANNEL}"));
        listed.iter().filter(is_mirror).chain([named]).cloned().collect()
    }
}

/// The addresses with secrets in the client's variables and settings files.
fn written_addresses(files: &[PathBuf]) -> Vec<Address> {
    let variables = env::vars_os().filter_map(|(name, value)| {
        let is_setting =
            ["CONDA_", "MAMBA_"].iter().any(|it| name.to_string_lossy().starts_with(it));
        value.into_string().ok().filter(|_| is_setting)
    });
    let texts = variables.chain(files.iter().filter_map(|file| std::fs::read_to_string(file).ok()));
    let [comment, variable, address] =
        [r"(?m)(^|\s)#.*$", r"\$\{(\w+)\}|\$(\w+)", r#"https?://[^\s"',\]}]+"#]
            .map(|pattern| Regex::new(pattern).expect("the pattern is valid"));
    let value = |found: &Captures<'_>| {
        let name = found.get(1).or(found.get(2)).map_or("", |name| name.as_str());
        env::var(name).unwrap_or_else(|_| found[0].into())
    };
    let mut addresses = Vec::new();
    for text in texts {
        let text = comment.replace_all(&text, "");
        let text = variable.replace_all(&text, value);
        addresses.extend(address.find_iter(&text).map(|it| Address::from(it.as_str()).join("")));
    }
    addresses.retain(Address::has_secret);
    addresses
}

/// Clients leave out or mask the password and token of a `channel` that they print, and add none to
/// a file's address that they are given. So those come from where the settings have them `written`.
fn with_secrets(channel: &str, written: &[Address]) -> Address {
    let unmasked = channel.replace("/t/<TOKEN>/", "/").replace("/t/*****/", "/");
    let channel = Address::from(unmasked).join("");
    let below =
        |base: &Address| Some((channel.public().strip_prefix(base.public())?, base.clone()));
    let nearest = written.iter().filter_map(below).min_by_key(|(rest, _)| rest.len());
    nearest.map_or(channel.clone(), |(rest, base)| base.join(rest))
}
