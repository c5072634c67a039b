//! The releases that a root holds: `releases/NAME/PLATFORM.json`, the manifest as it was signed.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Manifest, ManifestStack, Signed};
use crate::{
    model::{Platform, ReleaseName},
    store::RootWriter,
    sys::files,
};

pub struct InstalledRelease {
    pub manifest: Manifest,
}

fn entries(dir: &Path) -> Result<Vec<PathBuf>> {
    if !fs_err::exists(dir)? {
        return Ok(Vec::new());
    }
    let paths = fs_err::read_dir(dir)?.map(|entry| Ok(entry?.path()));
    let mut paths = paths.collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

impl InstalledRelease {
    /// The names of the releases in the root `dir`.
    pub fn names(dir: &Path) -> Result<Vec<ReleaseName>> {
        let name = |path: &PathBuf| path.file_name()?.to_str()?.parse().ok();
        Ok(entries(&dir.join("releases"))?.iter().filter_map(name).collect())
    }

    /// Each platform of `name` in the root `dir`.
    pub fn read(dir: &Path, name: &ReleaseName) -> Result<Vec<Self>> {
        let mut files = entries(&Self::directory(dir, name))?;
        files.retain(|file| file.extension().is_some_and(|extension| extension == "json"));
        let read = |file: PathBuf| {
            let manifest = Manifest::parse(&file.display().to_string(), &fs_err::read(&file)?)?;
            Ok(Self { manifest })
        };
        files.into_iter().map(read).collect()
    }

    pub fn directory(root: &Path, name: &ReleaseName) -> PathBuf {
        root.join(format!("releases/{name}"))
    }

    pub fn file(root: &Path, name: &ReleaseName, platform: &Platform) -> PathBuf {
        Self::directory(root, name).join(format!("{platform}.json"))
    }

    /// The last step of installing: the release now counts as installed.
    pub fn write(writer: &RootWriter, name: &ReleaseName, signed: &Signed) -> Result<()> {
        let file = Self::file(writer.root().dir(), name, &signed.manifest.platform);
        files::write_whole(&file.with_added_extension("minisig"), &signed.signature)?;
        files::write_whole(&file, &signed.bytes)
    }
}

impl Manifest {
    pub fn stack(&self) -> Result<&ManifestStack> {
        self.stack.as_ref().ok_or_else(|| anyhow::anyhow!("{} is not a release", self.subject))
    }
}
