//! Trees and sources into a repository, and out of one.

use std::{fs::File, io::Seek, path::Path};

use anyhow::{Context, Result, bail};

use super::{
    Archive, PublishedSource, Repository,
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

/// A file of a repository, as a manifest describes it.
struct SignedFile {
    path: String,
    sha256: ContentDigest,
    size: ByteSize,
}

impl From<&Archive> for SignedFile {
    fn from(&Archive { sha256, size, .. }: &Archive) -> Self {
        Self { path: format!("archives/{sha256}.tar.zst"), sha256, size }
    }
}

impl From<&PublishedSource> for SignedFile {
    fn from(&PublishedSource { sha256, size, .. }: &PublishedSource) -> Self {
        Self { path: format!("sha256/{sha256}"), sha256, size }
    }
}

impl Repository {
    pub fn holds(&self, archive: &Archive) -> Result<bool> {
        self.holds_file(&archive.into())
    }

    pub fn holds_source(&self, source: &PublishedSource) -> Result<bool> {
        self.holds_file(&source.into())
    }

    /// On a server only the size is checked, since the digest would take a download.
    fn holds_file(&self, SignedFile { path, sha256, size }: &SignedFile) -> Result<bool> {
        let has_size = self.transport.size(path)? == Some(size.0);
        if !has_size || !self.is_local() {
            return Ok(has_size);
        }
        let file = self.transport.fetch(path, size.0, Path::new(""), drop)?;
        Ok(ContentDigest::of_reader(file)? == *sha256)
    }

    /// False if the repository had it already.
    fn send_file(
        &self,
        what: &str,
        signed: &SignedFile,
        file: &File,
        events: &Events,
    ) -> Result<bool> {
        if self.holds_file(signed)? {
            return Ok(false);
        }
        events.send(Event::Transferring { file: what.into(), done: 0, total: Some(signed.size.0) });
        let written = self.transport.write_file(&signed.path, file, Existing::Replace);
        let size = written.is_ok().then_some(signed.size);
        events.send(Event::Transferred { file: what.into(), size });
        written.map(|()| true)
    }

    pub fn upload_source(
        &self,
        source: &PublishedSource,
        file: &File,
        events: &Events,
    ) -> Result<()> {
        self.send_file(&source.name, &source.into(), file, events).map(drop)
    }

    /// The source's file, once its digest is right. From a server, it is completed in `partial`.
    pub fn download_source(
        &self,
        source: &PublishedSource,
        partial: &Path,
        events: &Events,
    ) -> Result<File> {
        self.fetch_file(&source.name, &source.into(), partial, events)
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
        self.send_file(what, &archive.into(), file, events)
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
        let address = self.transport.address(&SignedFile::from(archive).path);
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
        let file = self.fetch_file(what, &archive.into(), partial, events)?;
        Ok(CompressedFile { file, archive: *archive })
    }

    fn fetch_file(
        &self,
        what: &str,
        archive: &SignedFile,
        partial: &Path,
        events: &Events,
    ) -> Result<File> {
        let (path, size) = (archive.path.clone(), archive.size.0);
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
            return Ok(file);
        };
        files::remove(partial)?;
        if resumed {
            // The fault may lie in the part that an earlier run kept.
            return self.fetch_file(what, archive, partial, events);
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
