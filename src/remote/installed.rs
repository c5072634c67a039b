//! The releases that a root holds: `releases/NAME/PLATFORM.json`, the manifest as it was signed.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Manifest, ManifestStack, Signed};
use crate::{
    model::{Name, Platform, ReleaseName},
    store::{RootPath, RootWriter},
    sys::files,
};

pub struct InstalledRelease {
    pub manifest: Manifest,
    /// The packages that were asked for, unless it is installed whole.
    pub chosen: Option<Vec<Name>>,
}

/// `PLATFORM.packages`, which lies beside the manifest of a release that is installed in part.
#[derive(Serialize, Deserialize)]
struct ChosenPackages {
    format: u32,
    packages: Vec<Name>,
}

impl ChosenPackages {
    const FORMAT: u32 = 1;

    fn file(manifest: &Path) -> PathBuf {
        manifest.with_extension("packages")
    }
}

fn entries(dir: &Path) -> Result<Vec<PathBuf>> {
    if !fs_err::exists(dir)? || !dir.is_dir() {
        return Ok(Vec::new());
    }
    let paths = fs_err::read_dir(dir)?.map(|entry| Ok(entry?.path()));
    let mut paths = paths.collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

fn signature_of(manifest: &Path) -> PathBuf {
    manifest.with_added_extension("minisig")
}

impl InstalledRelease {
    /// The names of the releases in the root `dir`.
    pub fn names(dir: &Path) -> Result<Vec<ReleaseName>> {
        let name = |path: &PathBuf| path.file_name()?.to_str()?.parse().ok();
        let mut names = Vec::new();
        for name in entries(&RootPath::Releases.under(dir))?.iter().filter_map(name) {
            if !Self::manifest_files(dir, &name)?.is_empty() {
                names.push(name);
            }
        }
        Ok(names)
    }

    /// A file with no signature beside it is not ours.
    fn manifest_files(dir: &Path, name: &ReleaseName) -> Result<Vec<PathBuf>> {
        let mut files = entries(&Self::directory(dir, name))?;
        files.retain(|file| file.extension().is_some_and(|extension| extension == "json"));
        files.retain(|file| signature_of(file).exists());
        Ok(files)
    }

    /// Each platform of `name` in the root `dir`.
    pub fn read(dir: &Path, name: &ReleaseName) -> Result<Vec<Self>> {
        let files = Self::manifest_files(dir, name)?;
        let read = |file: PathBuf| {
            let manifest = Manifest::parse(&file.display().to_string(), &fs_err::read(&file)?)?;
            let chosen: Option<ChosenPackages> =
                files::read_json(&ChosenPackages::file(&file), ChosenPackages::FORMAT)?;
            Ok(Self { manifest, chosen: chosen.map(|it| it.packages) })
        };
        files.into_iter().map(read).collect()
    }

    /// Its manifest, with any chosen packages as the targets.
    pub fn into_manifest(mut self) -> Manifest {
        if let (Some(stack), Some(chosen)) = (&mut self.manifest.stack, self.chosen) {
            stack.targets = chosen;
        }
        self.manifest
    }

    fn directory(root: &Path, name: &ReleaseName) -> PathBuf {
        RootPath::Releases.under(root).join(name.as_str())
    }

    pub fn file(root: &Path, name: &ReleaseName, platform: &Platform) -> PathBuf {
        Self::directory(root, name).join(format!("{platform}.json"))
    }

    /// The last step of installing: the release now counts as installed.
    pub fn write(
        writer: &RootWriter,
        name: &ReleaseName,
        signed: &Signed,
        chosen: Option<Vec<Name>>,
    ) -> Result<()> {
        let file = Self::file(writer.root().dir(), name, &signed.manifest.platform);
        match chosen {
            Some(packages) => {
                let chosen = ChosenPackages { format: ChosenPackages::FORMAT, packages };
                files::write_json(&ChosenPackages::file(&file), &chosen)?
            }
            None => files::remove(&ChosenPackages::file(&file))?,
        }
        files::write_whole(&signature_of(&file), &signed.signature)?;
        files::write_whole(&file, &signed.bytes)
    }

    /// Removes the release's manifests, so that nothing keeps its packages.
    pub fn forget(writer: &RootWriter, name: &ReleaseName) -> Result<()> {
        let root = writer.root().dir();
        for file in Self::manifest_files(root, name)? {
            files::remove(&file)?;
            files::remove(&signature_of(&file))?;
            files::remove(&ChosenPackages::file(&file))?;
        }
        // It fails, as it should, if someone has put other files there.
        let _ = std::fs::remove_dir(Self::directory(root, name));
        Ok(())
    }
}

impl Manifest {
    pub fn stack(&self) -> Result<&ManifestStack> {
        self.stack.as_ref().ok_or_else(|| anyhow::anyhow!("{} is not a release", self.subject))
    }
}
