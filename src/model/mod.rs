//! The vocabulary that every other module shares. Nothing here does I/O.

mod action;
mod address;
mod arch;
mod base;
mod capacity;
mod compile;
mod conda;
mod cpu_level;
mod diagnostic;
mod digest;
mod event;
mod fields;
mod host;
pub mod libraries;
mod name;
pub mod path;
pub mod placeholder;
mod platform;
mod provided;
pub mod python;
mod recipe;
mod record;
mod requirements;
pub mod secrets;
mod size;
mod source;
mod text;
mod version;
mod waiver;
mod wheel;

pub use action::{Action, Input};
pub use address::{Address, Login};
pub use arch::{Arch, Archs, Ptx, Tested};
pub use base::{BASIC_PROGRAMS, Base};
pub use capacity::Capacity;
pub use compile::{CompileCounts, JobExit};
pub use conda::{CONDA_PREFIX, CondaFile, conda_files, conda_version, split_conda_name};
pub use cpu_level::CpuLevel;
pub use diagnostic::{Diagnostic, Label, Place, Refused, Severity, SourceFile, suggest};
pub use digest::{ActionKey, ContentDigest, Encoder, PackageHash, SCHEME, TreeDigest};
pub use event::{Event, Events, PackageOutcome};
pub use fields::FieldChange;
pub use host::{DirectoryContent, Host, HostProgram};
pub use name::{Name, ReleaseName};
pub use platform::Platform;
pub use provided::{Provided, Registry};
pub use recipe::{
    About, Advice, Better, BuildStepKind, Compiler, Env, FORTRAN, Metric, OptionValue, Recipe,
    Resources, SiteDirectory, Step, System, Test, Toolchain, WorkDir,
};
pub use record::{Mark, Record};
pub use requirements::UnmetNeed;
pub use size::ByteSize;
pub use source::{
    Download, LocalFile, LocalKind, Patch, PatchText, Source, SourceFormat, SourceOrigin,
};
pub use text::{Text, Variable};
pub use version::{Range, Version};
pub use waiver::{FindingKind, Waiver};
pub use wheel::WheelName;

/// The one time that builds see, in seconds since 1970. It is after 1980, where zip's times begin.
pub const EPOCH: u64 = 946_684_800;

/// Makes a type with `FromStr<Err = String>` and `Display` a string in JSON and TOML.
macro_rules! serde_as_string {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = <String as serde::Deserialize>::deserialize(deserializer)?;
                text.parse().map_err(serde::de::Error::custom)
            }
        }

        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "type": "string" })
            }
        }
    };
}
pub(crate) use serde_as_string;
