use super::{ContentDigest, CpuLevel, Version};

/// What planning needs to know of the machine. It is asked only for what a stack uses, and by
/// default has none of the things that a stack can do without.
pub trait Host {
    /// As `uname -m` spells it.
    fn cpu(&self) -> &str;
    fn glibc(&self) -> Option<Version>;
    /// `cc`, `c++`, `cmake` or `ninja`; `None` where the machine lacks it.
    fn program(&self, name: &str) -> Option<HostProgram>;

    /// `None` for a CPU that is no x86-64.
    fn cpu_level(&self) -> Option<CpuLevel> {
        None
    }

    /// The content of any program on `PATH`, which is not run.
    fn tool(&self, _name: &str) -> Option<ContentDigest> {
        None
    }

    /// What a site package's directory holds, or why it cannot be read.
    fn directory(&self, _path: &str) -> Result<DirectoryContent, String> {
        Err("no such directory".into())
    }
}

#[derive(Clone, Debug)]
pub struct DirectoryContent {
    pub digest: ContentDigest,
    /// The names in its `bin`.
    pub programs: Vec<String>,
}

/// A host program that counts in hashes by its content.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct HostProgram {
    /// For a compiler, this covers its stages, assembler and linker too.
    pub digest: ContentDigest,
    /// `gcc` or `clang` for a compiler; otherwise the program's name.
    pub family: String,
    pub version: Option<Version>,
}
