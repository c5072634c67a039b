use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::model::Address;

/// Binary caches, and the keys that they are trusted by.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct RemoteSettings {
    /// Binary caches to try in order, unless `--cache` says.
    pub caches: Vec<String>,
    /// Public key files, unless `--trust` says.
    pub trust: Vec<PathBuf>,
    /// The server of `s3://` addresses, unless `AWS_ENDPOINT_URL` says. By default Amazon's.
    pub s3_endpoint: Option<Address>,
    /// The region of `s3://` addresses, unless `AWS_REGION` says. By default `us-east-1`.
    pub s3_region: Option<String>,
}
