//! `stack.toml` as it is written. The doc comments are the descriptions in its JSON schema.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{At, Conflict, format::NumberOrText, value::ValueTable};
use crate::model::{CpuLevel, Name, OptionValue, Platform, Ptx, Tested};

/// What all specs of a gpudist stack share.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StackFile {
    pub stack: StackTable,
    pub gpu: GpuTable,
    /// Groups of flags and single values, which specs use as `{{flags.NAME}}`.
    pub flags: ValueTable,
    /// Per package: values in place of its options' defaults.
    pub options: BTreeMap<At<Name>, BTreeMap<At<String>, OptionValue>>,
    /// Combinations that are known not to work. These see every spec.
    pub conflict: Vec<Conflict>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct StackTable {
    pub name: Option<String>,
    /// A spec with a [toolchain] table, or "host", which is the default.
    pub toolchain: Option<At<Name>>,
    /// A spec with a [base] table, which builds see as /usr, or "host". By default "gpudist-base".
    pub base: Option<At<Name>>,
    /// The oldest CPU that must run what is compiled. By default the compiler's own baseline.
    pub cpu_level: Option<At<CpuLevel>>,
    /// Whether packages are compiled with debug information, unless they say. False by default.
    pub debug: Option<bool>,
    /// Such as "el8_amd64_gcc12". Derived from the toolchain when absent.
    pub platform: Option<At<Platform>>,
    /// What a bare command works on. Every spec when absent.
    pub default: Option<Vec<At<Name>>>,
    /// A patch lives at PATCHES/PACKAGE/FILE. "../patches" by default.
    pub patches: Option<String>,
    /// Host programs that builds may run, beyond the POSIX basics.
    pub host_tools: Option<Vec<At<String>>>,
    /// Packages whose versions `backport` never moves unasked.
    pub frozen: Option<Vec<At<Name>>>,
    /// The stack that this one overlays.
    pub extends: Option<At<String>>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GpuTable {
    /// Each as 90, "90", "9.0", "sm_90" or "90a".
    pub archs: Option<At<Vec<At<NumberOrText>>>>,
    pub ptx: Option<Ptx>,
    /// `doctor` warns where an older CUDA or cuDNN would load.
    #[serde(default)]
    pub tested: Tested,
}
