//! What each stack last built in a root: the baseline of `why`, and what `gc` keeps.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Root, RootPath, RootWriter};
use crate::{
    model::{ContentDigest, Name, PackageHash, Platform},
    sys::files,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KnownStack {
    pub format: u32,
    /// The directory of its `stack.toml`.
    pub dir: PathBuf,
    pub platform: Platform,
    pub packages: BTreeMap<Name, PackageHash>,
    /// What builds set out to make and have not been seen to finish. One that was killed cannot
    /// say how far it came.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub started: BTreeMap<Name, PackageHash>,
}

impl KnownStack {
    pub const FORMAT: u32 = 1;
}

impl Root {
    pub fn known_stack_file(&self, dir: &Path, platform: &Platform) -> PathBuf {
        let key = ContentDigest::of(dir.as_os_str().as_encoded_bytes());
        self.path(RootPath::Stacks).join(format!("{}-{platform}.json", key.short()))
    }

    pub fn known_stack(&self, dir: &Path, platform: &Platform) -> Result<Option<KnownStack>> {
        files::read_json(&self.known_stack_file(dir, platform), KnownStack::FORMAT)
    }

    pub fn known_stacks(&self) -> Result<Vec<KnownStack>> {
        let files = RootPath::Stacks.made_under(self.dir())?;
        files.iter().filter_map(|it| files::read_json(it, KnownStack::FORMAT).transpose()).collect()
    }
}

impl RootWriter {
    /// Changes what is noted of the stack in `dir`, which is known from then on.
    pub fn note_stack(
        &self,
        dir: &Path,
        platform: &Platform,
        change: impl FnOnce(&mut KnownStack),
    ) -> Result<()> {
        let before = self.root().known_stack(dir, platform)?;
        let mut stack = before.clone().unwrap_or_else(|| KnownStack {
            format: KnownStack::FORMAT,
            dir: dir.into(),
            platform: platform.clone(),
            packages: BTreeMap::new(),
            started: BTreeMap::new(),
        });
        change(&mut stack);
        if before.as_ref() == Some(&stack) {
            return Ok(());
        }
        files::write_json(&self.root().known_stack_file(dir, platform), &stack)
    }
}
