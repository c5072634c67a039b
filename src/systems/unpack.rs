//! No build: the sources are the prefix.

use super::interface::{BuildKey, BuildSystem, BuildTable};
use crate::model::{Recipe, Step, WorkDir};

pub struct Unpack;

impl BuildSystem for Unpack {
    fn keys(&self) -> &'static [BuildKey] {
        &[]
    }

    fn steps(&self, _: &Recipe, _: &BuildTable) -> Vec<Step> {
        Vec::new()
    }

    fn work_dir(&self) -> WorkDir {
        WorkDir::Prefix
    }
}
