use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::model::{Arch, Range, Severity, Version};

/// Compatibility facts. The built-in table has this form too, and the site's rows go before its rows.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct RuleSettings {
    pub cuda: Vec<CudaFacts>,
    pub arch: Vec<ArchFacts>,
    pub cudnn: Vec<CudnnFacts>,
    pub conflict: Vec<KnownConflict>,
    /// For each CUDA major, the oldest driver that runs its device code.
    pub driver_floor: BTreeMap<Version, Version>,
    /// For each CUDA release, the driver that came with it: the oldest sure to compile its PTX.
    pub bundled_driver: BTreeMap<Version, Version>,
    /// Rules that do not apply here, each with the reason.
    pub waive: BTreeMap<String, String>,
}

/// What the nvcc of one CUDA minor takes.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct CudaFacts {
    /// Such as "12.4".
    pub version: Version,
    /// The oldest and the newest major.
    pub gcc: [u64; 2],
    /// The oldest and the newest major.
    pub clang: Option<[u64; 2]>,
    /// The newest C++ dialect.
    pub cxx: u64,
    /// The oldest C++ dialect that its Thrust, CUB and libcu++ take.
    pub cccl_cxx: Option<u64>,
    /// The keys of this row that only warn.
    #[serde(default)]
    pub unverified: Vec<String>,
}

/// The CUDA minors that compile for an arch.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct ArchFacts {
    pub arch: Arch,
    pub first: Option<Version>,
    pub last: Option<Version>,
    /// Its name after `last`.
    pub renamed: Option<Arch>,
    /// The keys of this row that only warn.
    #[serde(default)]
    pub unverified: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct CudnnFacts {
    /// The first and the last minor that this row is about.
    pub versions: [Version; 2],
    pub cuda_majors: Vec<u64>,
    pub oldest_arch: u16,
    /// The newest that its makers list. A newer one only warns.
    pub newest_arch: Option<u16>,
    /// The keys of this row that only warn.
    #[serde(default)]
    pub unverified: Vec<String>,
}

/// A combination that is known not to work.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct KnownConflict {
    /// The name that waives it; "site" by default.
    pub rule: Option<String>,
    pub when: KnownCondition,
    pub reason: String,
    pub link: Option<String>,
    #[serde(default)]
    pub severity: Severity,
    /// There is no conflict while the spec of this package has a patch.
    pub unless_patched: Option<String>,
}

/// Entries that must all hold.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct KnownCondition {
    /// As `uname -m` spells it.
    pub cpu: Option<String>,
    /// Holds if any arch's number is in it.
    pub archs: Option<Range>,
    /// Holds if any package asks nvcc for such a C++ dialect.
    pub cxx: Option<Range>,
    /// Planned packages, and the toolchain as `gcc` or `clang`, and `glibc`.
    #[serde(flatten)]
    pub versions: BTreeMap<String, Range>,
}
