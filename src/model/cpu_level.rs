use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A level of the x86-64 psABI, as `-march` spells it.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum CpuLevel {
    #[serde(rename = "x86-64")]
    Baseline,
    #[serde(rename = "x86-64-v2")]
    V2,
    #[serde(rename = "x86-64-v3")]
    V3,
    #[serde(rename = "x86-64-v4")]
    V4,
}

/// What each level adds to the one before, as `/proc/cpuinfo` spells it.
const FLAGS: [(CpuLevel, &str); 4] = [
    (CpuLevel::Baseline, "lm sse2"),
    (CpuLevel::V2, "cx16 lahf_lm popcnt pni sse4_1 sse4_2 ssse3"),
    (CpuLevel::V3, "abm avx avx2 bmi1 bmi2 f16c fma movbe xsave"),
    (CpuLevel::V4, "avx512bw avx512cd avx512dq avx512f avx512vl"),
];

impl CpuLevel {
    /// The highest level of a CPU with these flags. `None` if it is no x86-64.
    pub fn of_flags(flags: &str) -> Option<Self> {
        let has = |flag| flags.split_whitespace().any(|present| present == flag);
        let reached = FLAGS.iter().take_while(|(_, needed)| needed.split(' ').all(has));
        reached.last().map(|(level, _)| *level)
    }
}

impl fmt::Display for CpuLevel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
