//! What a package is built from. Where bytes come from is never hashed; what they are always is.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Address, ContentDigest, Encoder};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    pub origin: SourceOrigin,
    /// The sub-tree to take, relative to the source's top. Empty for all of it.
    pub from: String,
    /// Where it goes, relative to the source directory. Empty for the top.
    pub into: String,
    /// The name under which CMake's FetchContent is handed this source.
    pub fetchcontent: Option<String>,
    /// Where the spec names one. Otherwise the file's name decides, and then its content.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub format: Option<SourceFormat>,
}

/// How a source's file is unpacked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SourceFormat {
    /// A tar file with any compression, or a zip file. A lone top directory is stripped.
    Archive,
    Conda,
    Wheel,
    Deb,
    /// It stays as it is, even if it is an archive.
    File,
}

impl SourceFormat {
    /// The format that a file's ending promises.
    pub fn of_name(file_name: &str) -> Option<Self> {
        let name = file_name.to_ascii_lowercase();
        let found = ENDINGS.iter().find(|(_, ends)| ends.iter().any(|end| name.ends_with(end)));
        found.map(|(format, _)| *format)
    }

    /// As specs and hashes spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Archive => "archive",
            Self::Conda => "conda",
            Self::Wheel => "wheel",
            Self::Deb => "deb",
            Self::File => "file",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SourceOrigin {
    Download(Download),
    Git {
        urls: Vec<Address>,
        commit: String,
        submodules: bool,
    },
    /// A file, or the files of a directory, beside the spec.
    Local {
        path: PathBuf,
        files: Vec<LocalFile>,
    },
}

/// One pinned file, and the routes to it, which are tried in the order of these fields.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Download {
    pub sha256: ContentDigest,
    pub urls: Vec<Address>,
    /// `SUBDIR/FILE` in conda-forge.
    pub conda: Option<String>,
    /// The file name of a wheel or source distribution.
    pub pypi: Option<String>,
    /// `SUITE/FILE`: a source archive, a patch series or a `.deb`.
    pub debian: Option<String>,
}

const ENDINGS: [(SourceFormat, &[&str]); 4] = [
    (SourceFormat::Conda, &[".conda"]),
    (SourceFormat::Wheel, &[".whl"]),
    (SourceFormat::Deb, &[".deb"]),
    (
        SourceFormat::Archive,
        &[
            ".tar", ".tar.gz", ".tgz", ".tar.xz", ".txz", ".tar.bz2", ".tbz2", ".tbz", ".tar.zst",
            ".tzst", ".zip",
        ],
    ),
];

impl Download {
    /// The name that the file goes by. Its ending says how to unpack it.
    pub fn file_name(&self) -> &str {
        let registry = self.conda.as_ref().or(self.pypi.as_ref()).or(self.debian.as_ref());
        let urls = self.urls.iter().map(Address::public);
        let mut names = registry.map(String::as_str).into_iter().chain(urls).map(|address| {
            let path = address.split(['?', '#']).next().unwrap_or(address);
            path.rsplit('/').next().unwrap_or(path)
        });
        // A mirror may serve an archive under a name without an ending.
        let archive = names.clone().find(|name| SourceFormat::of_name(name).is_some());
        archive.or_else(|| names.next()).unwrap_or("")
    }

    /// The format that its registry or name promises.
    pub fn format(&self) -> Option<SourceFormat> {
        let of_registry = self.conda.as_ref().map(|_| SourceFormat::Conda);
        of_registry.or_else(|| SourceFormat::of_name(self.file_name()))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LocalFile {
    /// Relative to the source's directory; the bare file name where the source is one file.
    pub path: String,
    pub kind: LocalKind,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LocalKind {
    File { sha256: ContentDigest, executable: bool },
    Link { target: String },
}

impl Source {
    /// All of `origin`, at the top of the source directory.
    pub fn whole(origin: SourceOrigin) -> Self {
        Self { origin, from: String::new(), into: String::new(), fetchcontent: None, format: None }
    }

    /// Its name, if it is one file.
    pub fn file_name(&self) -> Option<&str> {
        match &self.origin {
            SourceOrigin::Download(download) => Some(download.file_name()),
            SourceOrigin::Local { files, .. } if files.len() == 1 => Some(&files[0].path),
            _ => None,
        }
    }

    /// All of the origin that can change what is unpacked.
    pub(super) fn identity(&self) -> String {
        match &self.origin {
            SourceOrigin::Download(download) => match self.format.or(download.format()) {
                Some(SourceFormat::File) | None => {
                    format!("file {:?} sha256:{}", download.file_name(), download.sha256)
                }
                Some(format) => format!("{} sha256:{}", format.name(), download.sha256),
            },
            SourceOrigin::Git { commit, submodules, .. } => {
                format!("git {commit}{}", if *submodules { " with submodules" } else { "" })
            }
            SourceOrigin::Local { files, .. } => {
                let mut encoder = Encoder::new("local source");
                for file in files {
                    encoder.add(&file.path);
                    match &file.kind {
                        LocalKind::File { sha256, executable } => {
                            encoder.add(if *executable { "program" } else { "file" }).add(sha256.0)
                        }
                        LocalKind::Link { target } => encoder.add("link").add(target),
                    };
                }
                format!("path {}", ContentDigest::from(encoder))
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Patch {
    /// As the spec names it. For a patch in the source, its path from the source directory.
    pub name: String,
    pub text: PatchText,
    /// Where it applies, relative to the source directory. Empty for the top.
    pub dir: String,
    /// The N of `-pN`, where the spec gives it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub strip: Option<u8>,
    pub reason: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PatchText {
    /// One of ours. `sha256` is of the bytes that [`Patch::normalize`] gives.
    File {
        path: PathBuf,
        sha256: ContentDigest,
    },
    InSource,
}

impl Patch {
    /// Undoes what an editor or git on Windows does to a whole patch: a BOM, and CRLF on every line.
    /// A patch of files that have CRLF themselves has plain header lines, and is left alone.
    pub fn normalize(bytes: &[u8]) -> Vec<u8> {
        let bytes = bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(bytes);
        let lines = || bytes.split_inclusive(|&byte| byte == b'\n');
        if !lines().all(|line| line.ends_with(b"\r\n") || !line.ends_with(b"\n")) {
            return bytes.into();
        }
        let mut plain = Vec::with_capacity(bytes.len());
        for line in lines() {
            match line.strip_suffix(b"\r\n") {
                Some(line) => plain.extend(line.iter().chain(b"\n")),
                None => plain.extend(line),
            }
        }
        plain
    }
}
