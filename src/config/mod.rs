//! The site's settings. None of them is in any hash.

mod doctor;
mod limits;
mod remote;
mod rules;
mod slurm;
mod sources;

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::model::ByteSize;

pub use doctor::*;
pub use limits::*;
pub use remote::*;
pub use rules::*;
pub use slurm::*;
pub use sources::*;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct Site {
    /// Where packages are installed, unless `--root` or `GPUDIST_ROOT` says.
    pub root: Option<PathBuf>,
    /// A read-only root to reuse, unless `--upstream` says.
    pub upstream: Option<PathBuf>,
    /// Whether builds run in namespaces.
    pub sandbox: SandboxChoice,
    pub compile_cache: CompileCacheSettings,
    pub sources: SourceSettings,
    pub limits: LimitSettings,
    pub rules: RuleSettings,
    pub doctor: DoctorSettings,
    pub remote: RemoteSettings,
    pub slurm: SlurmSettings,
}

impl Site {
    /// The settings that name files, which are relative to the config file.
    pub fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let Self { root, upstream, compile_cache, sources, limits, remote, slurm, .. } = self;
        let single = [
            root,
            upstream,
            &mut compile_cache.dir,
            &mut sources.dir,
            &mut sources.debian_keyring,
            &mut limits.history,
            &mut slurm.scratch,
        ];
        single.into_iter().flatten().chain(&mut remote.trust)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SandboxChoice {
    #[default]
    Auto,
    Require,
    Off,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct CompileCacheSettings {
    /// By default `gpudist/compiles` in the user's cache directory.
    pub dir: Option<PathBuf>,
    /// By default 20 GiB.
    pub max_size: Option<ByteSize>,
}
