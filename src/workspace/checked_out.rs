//! The note that `checkout` leaves above a stack, of the release that it came from.

use std::{collections::BTreeMap, path::Path};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    model::{Name, PackageHash},
    remote::Manifest,
    sys::files,
};

const FILE: &str = ".gpudist-checkout.json";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct CheckedOutRelease {
    format: u32,
    pub packages: BTreeMap<Name, PackageHash>,
}

impl CheckedOutRelease {
    pub fn write(release: &Manifest, dir: &Path) -> Result<()> {
        let records = release.packages.iter().map(|package| &package.record);
        let packages = records.map(|record| (record.recipe.name.clone(), record.hash)).collect();
        files::write_json(&dir.join(FILE), &Self { format: FORMAT, packages })
    }

    /// The nearest note that can be read. `stack_dir` is absolute.
    pub fn above(stack_dir: &Path) -> Option<Self> {
        stack_dir.ancestors().find_map(|dir| files::read_json(&dir.join(FILE), FORMAT).ok()?)
    }
}
