//! Trees into a repository, and out of one into a root.

use std::{io::Seek, path::Path};

use anyhow::{Context, Result, bail};

use super::{
    Archive, Repository,
    compress::{CompressedFile, write_tar},
    transport::Existing,
};
use crate::{
    model::{ByteSize, ContentDigest, Diagnostic, Event, Events, TreeDigest},
    store::{RootPath, RootWriter, tree::TreeListing},
    sys::{archive, files, parallel},
};

pub struct Upload {
    pub archive: Archive,
    /// False if the repository had it already.
    pub sent: bool,
}

impl Repository {
    /// On a server only the size is checked, since the digest would take a download.
    pub fn holds(&self, archive: &Archive) -> Result<bool> {
        let (path, size) = (archive.path(), archive.size.0);
        let has_size = self.transport.size(&path)? == Some(size);
        if !has_size || !self.is_local() {
            return Ok(has_size);
        }
        let file = self.transport.fetch(&path, size, Path::new(""), drop)?;
        Ok(ContentDigest::of_reader(file)? == archive.sha256)
    }

    /// Publishes the tree in `dir`, which messages call `what`. It is compressed in `scratch`.
    pub fn upload(
        &self,
        what: &str,
        (dir, tree): (&Path, TreeDigest),
        scratch: &Path,
        events: &Events,
    ) -> Result<Upload> {
        // Prefixes share their files with trees, so an edit there would be published for good.
        if TreeListing::scan(dir)?.digest() != tree {
            let problem = Diagnostic::error(format!("{what} has changed since it was built"));
            bail!(problem.help("run `gpudist verify --repair`"));
        }
        let file = CompressedFile::new(scratch, |tar| write_tar(dir, tar))
            .with_context(|| format!("cannot make the archive of {what}"))?;
        Ok(Upload { archive: file.archive, sent: self.send(what, &file, events)? })
    }

    /// False if the repository had it already.
    pub fn send(&self, what: &str, compressed: &CompressedFile, events: &Events) -> Result<bool> {
        let CompressedFile { file, archive } = compressed;
        if self.holds(archive)? {
            return Ok(false);
        }
        let total = Some(archive.size.0);
        events.send(Event::Transferring { file: what.into(), done: 0, total });
        let written = self.transport.write_file(&archive.path(), file, Existing::Replace);
        let size = written.is_ok().then_some(archive.size);
        events.send(Event::Transferred { file: what.into(), size });
        written.map(|()| true)
    }

    /// Adds a tree to the root. A download that stops is kept there, and the next call resumes it.
    pub fn download(
        &self,
        what: &str,
        (archive, tree): (&Archive, TreeDigest),
        writer: &RootWriter,
        events: &Events,
    ) -> Result<()> {
        let downloads = writer.root().path(RootPath::Downloads);
        fs_err::create_dir_all(&downloads)?;
        let partial = downloads.join(archive.sha256.to_string());
        let file = self.fetch(what, archive, &partial, events)?;
        let staging = writer.staging()?;
        files::drop_default_acl(staging.path());
        let added = unpack(file, staging.path())
            .and_then(|()| writer.add_expected_tree(staging.path(), tree));
        let address = self.transport.address(&archive.path());
        added.with_context(|| format!("cannot unpack {what} from {address}"))?;
        files::remove(&partial)
    }

    /// The archive's file, once its digest is right.
    pub(super) fn fetch(
        &self,
        what: &str,
        archive: &Archive,
        partial: &Path,
        events: &Events,
    ) -> Result<CompressedFile> {
        let (path, size) = (archive.path(), archive.size.0);
        let resumed = partial.metadata().is_ok_and(|held| held.len() > 0);
        let progress =
            |done| events.send(Event::Transferring { file: what.into(), done, total: Some(size) });
        let fetched = self.transport.fetch(&path, size, partial, progress);
        if !self.is_local() {
            let size = fetched.is_ok().then_some(archive.size);
            events.send(Event::Transferred { file: what.into(), size });
        }
        let mut file = fetched?;
        file.rewind()?;
        let found = file.metadata()?.len();
        let fault = if found < size {
            format!("is truncated: it has {found} of its {size} bytes")
        } else if found > size {
            format!("has more than the {size} bytes that were signed")
        } else if ContentDigest::of_reader(&file)? != archive.sha256 {
            "does not have the digest that was signed".into()
        } else {
            file.rewind()?;
            return Ok(CompressedFile { file, archive: *archive });
        };
        files::remove(partial)?;
        if resumed {
            // The fault may lie in the part that an earlier run kept.
            return self.fetch(what, archive, partial, events);
        }
        let message = format!("the archive of {what}, {}, {fault}", self.transport.address(&path));
        bail!(Diagnostic::error(message).help("try another mirror, or tell its publisher"))
    }
}

fn unpack(file: CompressedFile, dir: &Path) -> Result<()> {
    let mut limits = archive::UnpackLimits::default();
    limits.size = ByteSize::min(limits.size, file.archive.unpacked);
    let tar = file.decompress()?;
    parallel::read_ahead(tar, |tar| archive::unpack_tar(tar, dir, limits))
}
