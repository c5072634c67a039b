//! One solve by the conda client, which installs nothing.
//!
//! What the stack holds goes in as a channel of its own, before conda-forge, whose records have no
//! dependencies. So the client takes those versions as given, and nothing that they were built on.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::conda_client::CondaClient;
use crate::{
    model::{Address, ContentDigest, secrets},
    sys::child,
};

/// conda's names for a request that has no solution.
const UNSOLVABLE: [&str; 4] = [
    "LibMambaUnsatisfiableError",
    "UnsatisfiableError",
    "PackagesNotFoundError",
    "ResolvePackageNotFound",
];
/// It depends on all that is given. Asked for Python by name, mamba would add pip.
const STACK: &str = "gpudist-stack";
const QUOTED_LINES: usize = 12;

/// A package as a channel's index has it.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct CondaRecord {
    pub name: String,
    pub version: String,
    pub build: String,
    pub build_number: u64,
    pub subdir: String,
    #[serde(rename = "fn")]
    pub file: String,
    #[serde(skip_serializing)]
    pub sha256: Option<String>,
    #[serde(skip_serializing)]
    pub license: Option<String>,
    /// Each as `NAME [VERSIONS [BUILD]]`.
    pub depends: Vec<String>,
    /// What others must be, if they are installed.
    pub constrains: Vec<String>,
}

impl CondaRecord {
    pub fn checksum(&self) -> Option<ContentDigest> {
        self.sha256.as_ref()?.parse().ok()
    }
}

pub struct CondaRequest<'a> {
    pub match_specs: &'a [String],
    /// Each is in the solution, and no other package of its name.
    pub given: &'a [CondaRecord],
    pub subdir: &'a str,
    /// The versions of the virtual packages, such as `GLIBC`. An empty one is absent.
    pub machine: &'a [(&'a str, String)],
    /// Where the client keeps the indexes. It never has a package, since conda would then leave
    /// that one's checksum and dependencies out of its answer.
    pub index_cache: &'a Path,
}

pub enum CondaSolution {
    Found(Vec<CondaRecord>),
    /// With the client's explanation.
    Impossible(String),
}

pub fn solve(
    client: &CondaClient,
    channel: &Address,
    request: &CondaRequest<'_>,
) -> Result<CondaSolution> {
    let scratch = tempfile::tempdir()?;
    let given = scratch.path().join("stack");
    write_channel(&given, request)?;
    fs_err::create_dir_all(request.index_cache)?;

    let mut command = client.command();
    command.args(["create", "--yes", "--dry-run", "--json", "--no-pin", "--override-channels"]);
    command.args(["--strict-channel-priority", "--channel"]).arg(&given).arg("--channel");
    match channel.expose().trim_end_matches('/').rsplit_once('/') {
        // Other users can read the arguments.
        Some((alias, name)) if channel.has_secret() => {
            command.env("CONDA_CHANNEL_ALIAS", alias).env_remove("MAMBA_CHANNEL_ALIAS").arg(name)
        }
        _ => command.arg(channel.expose()),
    };
    command.args(client.is_conda.then_some("--no-default-packages"));
    command.arg("--prefix").arg(scratch.path().join("env"));
    command.args(request.match_specs).arg(STACK);
    command.env("CONDA_PKGS_DIRS", request.index_cache).env_remove("MAMBA_PKGS_DIRS");
    command.env("CONDA_SUBDIR", request.subdir).env("MAMBA_PLATFORM", request.subdir);
    for client in ["CONDA", "MAMBA"] {
        command.env(format!("{client}_ADD_PIP_AS_PYTHON_DEPENDENCY"), "false");
    }
    command.envs(request.machine.iter().map(|(name, it)| (format!("CONDA_OVERRIDE_{name}"), it)));

    let output = command.output().context("cannot run the conda client")?;
    let answer: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    if let Some(explanation) = why_impossible(&answer) {
        let lines = explanation.lines().filter(|line| !line.trim().is_empty()).take(QUOTED_LINES);
        return Ok(CondaSolution::Impossible(secrets::hide(&Vec::from_iter(lines).join("\n"))));
    }
    ensure!(output.status.success(), child::failure(&command, &output));
    let actions = ["FETCH", "LINK"].iter().filter_map(|kind| answer["actions"][kind].as_array());
    let mut records = BTreeMap::new();
    for record in actions.flatten().filter(|record| record["fn"].is_string()) {
        let record =
            CondaRecord::deserialize(record).context("cannot read the client's solution")?;
        records.insert(record.name.clone(), record);
    }
    ensure!(records.remove(STACK).is_some(), "the conda client gave no solution, and no reason");
    Ok(CondaSolution::Found(records.into_values().collect()))
}

fn why_impossible(answer: &Value) -> Option<String> {
    if let Some(problems) = answer["solver_problems"].as_array() {
        return Some(Vec::from_iter(problems.iter().filter_map(Value::as_str)).join("\n"));
    }
    let is_unsolvable = UNSOLVABLE.contains(&answer["exception_name"].as_str()?);
    is_unsolvable.then(|| answer["message"].as_str().unwrap_or_default().into())
}

fn write_channel(dir: &Path, request: &CondaRequest<'_>) -> Result<()> {
    let depends = request.given.iter().map(|record| record.name.clone()).collect();
    let [name, version, build] = [STACK, "1", "0"].map(String::from);
    let stack = [CondaRecord { name, version, build, depends, ..CondaRecord::default() }];
    for (subdir, records) in [(request.subdir, request.given), ("noarch", &stack)] {
        let entry = |record: &CondaRecord| {
            let file = format!("{}-{}-{}.tar.bz2", record.name, record.version, record.build);
            (file.clone(), CondaRecord { subdir: subdir.into(), file, ..record.clone() })
        };
        let packages: BTreeMap<_, _> = records.iter().map(entry).collect();
        let index = json!({"info": {"subdir": subdir}, "packages": packages});
        fs_err::create_dir_all(dir.join(subdir))?;
        fs_err::write(dir.join(subdir).join("repodata.json"), index.to_string())?;
    }
    Ok(())
}
