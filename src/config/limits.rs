use std::{num::NonZero, path::PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::model::ByteSize;

/// The budget of cores and memory, and the limit on a silent step.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct LimitSettings {
    /// As `--jobs`.
    pub jobs: Option<usize>,
    /// As `--memory`.
    pub memory: Option<ByteSize>,
    /// A shared `history.json`, read for the files that this root has not compiled yet.
    pub history: Option<PathBuf>,
    /// A build step that prints nothing for this long fails. By default there is no limit.
    pub max_silent_seconds: Option<NonZero<u32>>,
}
