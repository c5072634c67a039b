//! One spec, with the digests of the patches and local sources that it names.

use std::{
    io,
    ops::Range,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
};

use super::{
    At, CARRIED_BASE, Layer, PatchEntry, SpecFile, StackFiles, local,
    parse::{MAX_FILE_LEN, Parsed, parse},
    template,
};
use crate::model::{ContentDigest, Diagnostic, LocalFile, Name, Patch, Place, SourceFile, Version};

const MAX_PATCH_LEN: u64 = 64 << 20;

#[derive(Clone, Debug)]
pub struct Spec {
    pub name: Name,
    pub path: PathBuf,
    /// The index of its stack in [`super::Settings::layers`].
    pub layer: usize,
    pub file: Arc<SourceFile>,
    /// As much as could be understood.
    pub written: SpecFile,
    /// They refuse only the plans that hold this package.
    pub problems: Vec<Diagnostic>,
    /// Whether `written` lacks a faulty value, so that errors about its absence would mislead.
    pub incomplete: bool,
    /// One for each `[[patch]]`: `None` for a `source-file`, and where a problem was reported.
    pub patch_files: Vec<Option<PatchFile>>,
    /// One for each `[[source]]`: `None` for all but a `path` that could be read.
    pub local_sources: Vec<Option<LocalSource>>,
}

#[derive(Clone, Debug)]
pub struct PatchFile {
    pub name: String,
    pub path: PathBuf,
    pub sha256: ContentDigest,
}

#[derive(Clone, Debug)]
pub struct LocalSource {
    pub path: PathBuf,
    pub is_directory: bool,
    pub files: Vec<LocalFile>,
}

impl LocalSource {
    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        let full = |file: &LocalFile| match self.is_directory {
            true => self.path.join(&file.path),
            false => self.path.clone(),
        };
        self.files.iter().map(full)
    }
}

impl Spec {
    /// Reads `NAME.toml` of `layers[layer]`. `None` if that is a directory.
    pub fn load(
        files: &dyn StackFiles,
        layers: &[Layer],
        layer: usize,
        name: Name,
    ) -> Option<Self> {
        let path = layers[layer].spec_path(name.as_str());
        let shown = files.show(&path);
        let parsed = match files.read(&path, MAX_FILE_LEN + 1) {
            Ok(bytes) => parse(shown, bytes),
            Err(error) if error.kind() == io::ErrorKind::IsADirectory => return None,
            Err(error) => {
                let problem = Diagnostic::error(format!("cannot read {shown}: {error}"));
                Parsed::failed(Arc::new(SourceFile { path: shown, text: String::new() }), problem)
            }
        };
        let mut spec = Self::from_parsed(name, path, layer, parsed);
        spec.read_named_files(files, &layers[layer..]);
        Some(spec)
    }

    /// A spec from its bytes alone, with none of the files that it names.
    pub fn parse(name: Name, shown: String, bytes: Vec<u8>) -> Self {
        Self::from_parsed(name, PathBuf::new(), 0, parse(shown, bytes))
    }

    /// The spec of [`CARRIED_BASE`], for a stack that has none of that name.
    pub fn carried_base() -> &'static Self {
        static SPEC: LazyLock<Spec> = LazyLock::new(|| {
            let name = CARRIED_BASE.parse().expect("it is a name");
            let bytes = include_bytes!("../../specs/gpudist-base.toml");
            let mut spec = Spec::parse(name, format!("{CARRIED_BASE}.toml"), bytes.into());
            spec.local_sources.resize(spec.written.source.len(), None);
            spec
        });
        &SPEC
    }

    fn from_parsed(name: Name, path: PathBuf, layer: usize, parsed: Parsed<SpecFile>) -> Self {
        let Parsed { file, value: written, mut problems, incomplete } = parsed;
        if written.package.is_none() && problems.is_empty() {
            let missing = Diagnostic::error("`[package]` is missing").at(Place::new(&file, 0..0));
            problems.push(missing.help("add:\n[package]\nversion = \"…\""));
        }
        let (patch_files, local_sources) = Default::default();
        Self { name, path, layer, file, written, problems, incomplete, patch_files, local_sources }
    }

    /// `None` only where a problem was reported.
    pub fn version(&self) -> Option<&Version> {
        self.written.package.as_ref().map(|package| package.version.get())
    }

    pub fn place(&self, span: Range<usize>) -> Place {
        Place::new(&self.file, span)
    }

    pub fn version_place(&self) -> Place {
        self.place(self.written.package.as_ref().map_or(0..0, |package| package.version.span()))
    }

    /// The spec itself, its patches and its local sources, whether or not their conditions hold.
    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        let patches = self.patch_files.iter().flatten().map(|patch| patch.path.clone());
        let sources = self.local_sources.iter().flatten().flat_map(LocalSource::paths);
        std::iter::once(self.path.clone()).chain(patches).chain(sources)
    }

    /// `layers` starts with the spec's own.
    fn read_named_files(&mut self, files: &dyn StackFiles, layers: &[Layer]) {
        for entry in &self.written.patch {
            let read = self.read_patch(files, layers, entry);
            self.patch_files.push(read.unwrap_or_else(|problem| {
                self.problems.push(problem);
                None
            }));
        }
        for entry in &self.written.source {
            let read = self.read_local_source(files, &layers[0].dir, entry.path.as_ref());
            self.local_sources.push(read.unwrap_or_else(|problem| {
                self.problems.push(problem);
                None
            }));
        }
    }

    /// Files are read before options are known, so their names take the version and nothing else.
    fn file_name(&self, written: Option<&At<String>>) -> Result<Option<At<String>>, Diagnostic> {
        let Some(written) = written else { return Ok(None) };
        let filled = match self.version() {
            Some(version) => template::fill_version(written, version).map_err(|name| {
                Diagnostic::error(format!("the name of a file cannot hold `{{{{{name}}}}}`"))
                    .at(self.place(written.span()))
                    .help("only {{version}} works here; choose between files with `when`")
            })?,
            None if written.contains("{{") => return Ok(None),
            None => written.get().clone(),
        };
        Ok(Some(At::new(written.span(), filled)))
    }

    fn read_patch(
        &self,
        files: &dyn StackFiles,
        layers: &[Layer],
        entry: &PatchEntry,
    ) -> Result<Option<PatchFile>, Diagnostic> {
        let Some(name) = self.file_name(entry.file.as_ref())? else { return Ok(None) };
        let error = |message: String| Diagnostic::error(message).at(self.place(name.span()));
        let dir_of = |layer: &Layer| layer.patches.join(self.name.as_str());
        let own_dir = dir_of(&layers[0]);
        if name.is_empty() || name.starts_with('/') || name.split('/').any(|part| part == "..") {
            return Err(error(format!(
                "the patch {:?} is outside {}",
                *name,
                files.show(&own_dir)
            ))
            .help("put the file in that directory, and give its name alone"));
        }
        for path in layers.iter().map(|layer| dir_of(layer).join(name.get())) {
            match files.read(&path, MAX_PATCH_LEN + 1) {
                Ok(bytes) if bytes.len() as u64 > MAX_PATCH_LEN => {
                    return Err(error(format!("{} is larger than 64 MiB", files.show(&path)))
                        .help("pin it as a source, and apply it with `source-file`"));
                }
                Ok(bytes) => {
                    let sha256 = ContentDigest::of(Patch::normalize(&bytes));
                    return Ok(Some(PatchFile { name: name.into_inner(), path, sha256 }));
                }
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                Err(cause) => {
                    return Err(error(format!("cannot read {}: {cause}", files.show(&path))));
                }
            }
        }
        let there = files.list(&own_dir).unwrap_or_default();
        let missing = format!("the patch {} does not exist", files.show(&own_dir.join(name.get())));
        let there = there.iter().filter_map(|name| name.to_str());
        Err(error(missing).suggest(&name, there, "put the file there, or remove this [[patch]]"))
    }

    fn read_local_source(
        &self,
        files: &dyn StackFiles,
        dir: &Path,
        written: Option<&At<String>>,
    ) -> Result<Option<LocalSource>, Diagnostic> {
        let Some(name) = self.file_name(written)? else { return Ok(None) };
        let path = files.join(dir, &name);
        match local::list(files, &path) {
            Ok((files, is_directory)) => Ok(Some(LocalSource { path, is_directory, files })),
            Err(cause) => {
                let there = files.list(dir).unwrap_or_default();
                let there = there.iter().filter_map(|near| near.to_str());
                let message = format!("cannot read the source {}: {cause}", files.show(&path));
                Err(Diagnostic::error(message).at(self.place(name.span())).suggest(
                    &name,
                    there.filter(|near| *near != name.as_str()),
                    "`path` names a file or a directory, relative to the spec",
                ))
            }
        }
    }
}
