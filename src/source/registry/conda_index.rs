//! What conda-forge lists of some packages, from the client or from a channel's own index.

use std::{
    collections::BTreeMap,
    fmt,
    io::{BufReader, Read, Seek},
};

use anyhow::{Context, Result, anyhow};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor},
};

use super::conda_client::{CHANNEL, CondaClient};
use crate::{
    model::{Address, split_conda_name},
    sys::{child, http::HttpClient, retry::Retry},
};

/// Far above conda-forge's largest index.
const MAX_INDEX_SIZE: u64 = 4 << 30;
const NOARCH: &str = "noarch";

/// One file of the channel.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ListedBuild {
    pub name: String,
    pub version: String,
    pub subdir: String,
    #[serde(rename = "fn")]
    pub file: String,
    pub build_number: u64,
    pub timestamp: Option<u64>,
    /// Each as `NAME [VERSIONS [BUILD]]`.
    pub depends: Vec<String>,
}

/// The builds of `names` for `subdir` and for every platform. Perhaps others too.
pub fn search(client: &CondaClient, subdir: &str, names: &[&str]) -> Result<Vec<ListedBuild>> {
    let mut builds = search_once(client, subdir, names)?;
    // An old client may heed only the first of several names.
    for name in names.iter().skip(1) {
        if builds.iter().all(|build| build.name != *name) {
            builds.extend(search_once(client, subdir, &[name]).unwrap_or_default());
        }
    }
    Ok(builds)
}

fn search_once(client: &CondaClient, subdir: &str, names: &[&str]) -> Result<Vec<ListedBuild>> {
    #[derive(Deserialize)]
    struct MambaAnswer {
        result: MambaResult,
    }
    #[derive(Deserialize)]
    struct MambaResult {
        #[serde(default)]
        pkgs: Vec<ListedBuild>,
    }
    let mut command = client.command();
    command.args(["search", "--json", "--override-channels", "--channel", CHANNEL]);
    if client.is_conda && names.len() > 1 {
        // conda takes one query, and reads the whole index for each.
        let escaped = names.join("|").replace('.', r"\.").replace('+', r"\+");
        command.arg(format!("*[name='^({escaped})$']"));
    } else {
        command.args(names);
    }
    if subdir != NOARCH {
        command.env("CONDA_SUBDIR", subdir).env("MAMBA_PLATFORM", subdir);
    }
    let answer = child::output(&mut command)?;
    let of_mamba = serde_json::from_slice(&answer).map(|it: MambaAnswer| it.result.pkgs);
    let of_conda = |_| {
        let by_name: BTreeMap<String, Vec<ListedBuild>> = serde_json::from_slice(&answer)?;
        serde_json::Result::Ok(by_name.into_values().flatten().collect())
    };
    of_mamba.or_else(of_conda).context("cannot read what the conda client found")
}

/// As [`search`], from the indexes at `channel`.
pub fn read(
    http: &HttpClient,
    channel: &Address,
    subdir: &str,
    names: &[&str],
) -> Result<Vec<ListedBuild>> {
    let mut builds = Vec::new();
    for subdir in (subdir != NOARCH).then_some(subdir).into_iter().chain([NOARCH]) {
        let text = BufReader::new(open_index(http, channel, subdir)?.take(MAX_INDEX_SIZE));
        (IndexFilter { subdir, names, builds: &mut builds })
            .deserialize(&mut serde_json::Deserializer::from_reader(text))
            .with_context(|| format!("cannot read the index of {}", channel.join(subdir)))?;
    }
    Ok(builds)
}

fn open_index(http: &HttpClient, channel: &Address, subdir: &str) -> Result<Box<dyn Read>> {
    let mut file = tempfile::tempfile()?;
    let mut download = |name: &str| {
        let address = channel.join(&format!("{subdir}/{name}"));
        http.download(&address, &mut file, MAX_INDEX_SIZE, |_, _| ()).map_err(|it| (address, it))
    };
    let is_compressed = match download("repodata.json.zst") {
        Err((_, error)) if error.retry == Retry::Never => download("repodata.json").map(|()| false),
        tried => tried.map(|()| true),
    };
    let is_compressed =
        is_compressed.map_err(|(address, error)| anyhow!("cannot read {address}: {error}"))?;
    file.rewind()?;
    Ok(if is_compressed { Box::new(zstd::Decoder::new(file)?) } else { Box::new(file) })
}

/// Keeps the wanted records as an index streams by, since a whole one has hundreds of megabytes.
struct IndexFilter<'a> {
    subdir: &'a str,
    names: &'a [&'a str],
    builds: &'a mut Vec<ListedBuild>,
}

impl<'de> DeserializeSeed<'de> for IndexFilter<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for IndexFilter<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an index of conda packages")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let Self { subdir, names, builds } = self;
        while let Some(key) = map.next_key::<String>()? {
            if key == "packages" || key == "packages.conda" {
                map.next_value_seed(IndexFilter { subdir, names, builds })?;
            } else if split_conda_name(&key).is_some_and(|[name, ..]| names.contains(&name)) {
                builds.push(ListedBuild { file: key, subdir: subdir.into(), ..map.next_value()? });
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}
