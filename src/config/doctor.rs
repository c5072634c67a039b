use schemars::JsonSchema;
use serde::Deserialize;

/// What `doctor` warns about.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct DoctorSettings {
    /// Warn when the CUDA or cuDNN that loads is not the one compiled against. On by default.
    pub warn_mismatch: bool,
    /// Warn when it is older than the stack's `[gpu] tested`. On by default.
    pub warn_untested: bool,
}

impl Default for DoctorSettings {
    fn default() -> Self {
        Self { warn_mismatch: true, warn_untested: true }
    }
}
