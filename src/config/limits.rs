use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::model::ByteSize;

/// The budget of cores and memory.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct LimitSettings {
    /// As `--jobs`.
    pub jobs: Option<usize>,
    /// As `--memory`.
    pub memory: Option<ByteSize>,
    /// A shared `history.json`, read for the files that this root has not compiled yet.
    pub history: Option<PathBuf>,
}
