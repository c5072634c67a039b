//! What a conda package says of itself in its `info` directory.

use anyhow::Result;

use super::{Fetcher, conda_prefix, merge};
use crate::{
    model::Source,
    sys::archive::{self, ArchiveFormat, UnpackLimits},
};

#[derive(Clone, Debug, Default)]
pub struct CondaContents {
    pub summary: Option<String>,
    /// From the top of the package.
    pub paths: Vec<String>,
}

impl Fetcher {
    /// Fetches the package, and unpacks no more of it than it must.
    pub fn conda_contents(&self, source: &Source) -> Result<CondaContents> {
        let dir = tempfile::tempdir()?;
        let (file, limits) = (self.open(source)?, UnpackLimits::default());
        archive::unpack(file, ArchiveFormat::CondaInfo, dir.path(), limits)?;
        let about = conda_prefix::read_info(dir.path(), "about.json")?;
        let mut paths = conda_prefix::listed_paths(dir.path())?;
        // Old packages have only this list.
        let older = std::fs::read_to_string(merge::locate(dir.path(), "info/files".as_ref())?);
        paths.extend(older.unwrap_or_default().lines().map(String::from));
        paths.sort();
        paths.dedup();
        Ok(CondaContents { summary: about["summary"].as_str().map(String::from), paths })
    }
}
