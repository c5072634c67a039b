//! A directory in the OCI image layout.

use std::{
    io::{self, BufWriter, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    model::{ContentDigest, Diagnostic, EPOCH, Events},
    sys::{archive::TarWriter, files, lock},
};

const MARKER: &str = "oci-layout";
const INDEX: &str = "index.json";
const BLOBS: &str = "blobs/sha256";
const SCRATCH: &str = ".gpudist-staging";
const TAG: &str = "org.opencontainers.image.ref.name";

pub type LayerTar<'a> = TarWriter<&'a mut dyn Write>;

pub struct Blob {
    /// The end of its media type.
    kind: &'static str,
    pub digest: ContentDigest,
    pub size: u64,
}

impl Blob {
    pub fn descriptor(&self) -> Value {
        let (digest, size) = (format!("sha256:{}", self.digest), self.size);
        json!({ "mediaType": media_type(self.kind), "digest": digest, "size": size })
    }
}

pub fn media_type(kind: &str) -> String {
    format!("application/vnd.oci.image.{kind}")
}

pub struct ImageLayout {
    dir: PathBuf,
    _lock: std::fs::File,
}

impl ImageLayout {
    /// `dir` is new, empty, or a layout already.
    pub fn open(dir: &Path, events: &Events) -> Result<Self> {
        let marker = dir.join(MARKER);
        let is_empty = files::is_empty_dir(dir);
        if dir.exists() && !is_empty && !marker.is_file() {
            let message = format!("{} exists, and is not an OCI image layout", dir.display());
            bail!(Diagnostic::error(message).help("give --output a new directory").refuse());
        }
        fs_err::create_dir_all(dir)?;
        let waiting = || events.note(format!("waiting for another export to {}", dir.display()));
        let mut lock = lock::exclusive(&marker, waiting)?;
        if lock.metadata()?.len() == 0 {
            lock.write_all(br#"{"imageLayoutVersion":"1.0.0"}"#)?;
        }
        let layout = Self { dir: dir.into(), _lock: lock };
        files::remove(&layout.scratch())?;
        fs_err::create_dir_all(layout.scratch())?;
        fs_err::create_dir_all(dir.join(BLOBS))?;
        Ok(layout)
    }

    /// A directory that lasts as long as `self`.
    pub fn scratch(&self) -> PathBuf {
        self.dir.join(SCRATCH)
    }

    fn add<T>(
        &self,
        kind: &'static str,
        write: impl FnOnce(&mut dyn Write) -> Result<T>,
    ) -> Result<(Blob, T)> {
        let mut names = tempfile::Builder::new();
        let file =
            names.permissions(PermissionsExt::from_mode(0o666)).tempfile_in(self.scratch())?;
        let mut output = Hashed::new(file.as_file());
        let result = write(&mut output)?;
        let blob = Blob { kind, digest: output.digest(), size: file.as_file().metadata()?.len() };
        file.as_file().sync_data()?;
        file.persist(self.dir.join(BLOBS).join(blob.digest.to_string()))?;
        Ok((blob, result))
    }

    pub fn add_json(&self, kind: &'static str, value: &Value) -> Result<Blob> {
        let bytes = serde_json::to_vec(value)?;
        Ok(self.add(kind, |output| Ok(output.write_all(&bytes)?))?.0)
    }

    /// Also returns the digest of the tar file. It is gzip, since not every tool reads zstd.
    pub fn add_layer(
        &self,
        fill: impl FnOnce(&mut LayerTar<'_>) -> Result<()>,
    ) -> Result<(Blob, ContentDigest)> {
        self.add("layer.v1.tar+gzip", |output| {
            let mut compressor = GzEncoder::new(output, Compression::default());
            let mut plain = Hashed::new(&mut compressor);
            let mut buffered = BufWriter::with_capacity(256 << 10, &mut plain);
            let mut tar = TarWriter::new(&mut buffered as &mut dyn Write, EPOCH);
            fill(&mut tar)?;
            tar.finish()?;
            drop(buffered);
            let digest = plain.digest();
            compressor.finish()?;
            Ok(digest)
        })
    }

    /// Makes `tag` name the manifest. Other tags stay, and so do all blobs.
    pub fn set_tag(&self, tag: &str, manifest: &Blob) -> Result<()> {
        let path = self.dir.join(INDEX);
        let mut index = json!({ "schemaVersion": 2, "mediaType": media_type("index.v1+json") });
        if path.exists() {
            let damaged = || format!("{} is damaged", path.display());
            index =
                Value::Object(serde_json::from_slice(&fs_err::read(&path)?).with_context(damaged)?);
        }
        let mut manifests = index["manifests"].as_array().cloned().unwrap_or_default();
        manifests.retain(|other| other["annotations"][TAG] != tag);
        let mut descriptor = manifest.descriptor();
        descriptor["annotations"] = json!({ TAG: tag });
        manifests.push(descriptor);
        index["manifests"] = manifests.into();
        files::sync(&[self.dir.join(BLOBS)])?;
        files::write_json(&path, &index)
    }
}

impl Drop for ImageLayout {
    fn drop(&mut self) {
        // The next export tries again.
        let _ = files::remove(&self.scratch());
    }
}

struct Hashed<W> {
    inner: W,
    hasher: Sha256,
}

impl<W> Hashed<W> {
    fn new(inner: W) -> Self {
        Self { inner, hasher: Sha256::new() }
    }

    fn digest(self) -> ContentDigest {
        ContentDigest(self.hasher.finalize().into())
    }
}

impl<W: Write> Write for Hashed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner.write(bytes).inspect(|&written| self.hasher.update(&bytes[..written]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
