//! `[[source]]` and `[[patch]]`, resolved.

use super::render::{Renderer, UsedAt};
use crate::{
    model::{
        Address, ContentDigest, Diagnostic, Download, LocalKind, Name, Patch, PatchText, Source,
        SourceOrigin,
    },
    spec::{At, LocalSource, OneOrMany, SourceEntry, value_error},
};

impl Renderer<'_> {
    pub fn sources(&mut self) -> Vec<Source> {
        let spec = self.node.spec;
        let mut sources = Vec::new();
        for (entry, local) in spec.written.source.iter().zip(&spec.local_sources) {
            if !self.is_well_formed(entry) || !self.graph.allows(self.id, entry.when.as_ref()) {
                continue;
            }
            let fetchcontent = entry.fetchcontent.as_ref().map(|name| self.fetchcontent(name));
            let into = match (&entry.into, &fetchcontent) {
                (None, Some(name)) => format!("_deps/{name}"),
                (into, _) => self.inner_path(into.as_ref()),
            };
            let from = self.inner_path(entry.from.as_ref());
            let is_tree =
                entry.git.is_some() || local.as_ref().is_some_and(|it| it.files.len() != 1);
            if let Some(format) = entry.format.as_ref().filter(|_| is_tree) {
                self.refuse(format, "only a source that is one file has a `format`", "remove it");
            }
            if let Some(origin) = self.origin(entry, local.as_ref()) {
                let format = entry.format.as_deref().copied();
                sources.push(Source { origin, from, into, fetchcontent, format });
            }
        }
        sources
    }

    pub fn patches(&mut self) -> Vec<Patch> {
        let spec = self.node.spec;
        let mut patches = Vec::new();
        for (entry, file) in spec.written.patch.iter().zip(&spec.patch_files) {
            if entry.file.is_some() == entry.source_file.is_some() && !spec.incomplete {
                let help = "write `file` for one of yours, or `source-file` for one in the source";
                self.refuse(entry, "a patch needs exactly one of `file` and `source-file`", help);
            }
            if !self.graph.allows(self.id, entry.when.as_ref()) {
                continue;
            }
            let (name, text) = match (file, &entry.source_file) {
                (Some(file), _) => (
                    file.name.clone(),
                    PatchText::File { path: file.path.clone(), sha256: file.sha256 },
                ),
                (None, Some(name)) => (self.inner_path(Some(name)), PatchText::InSource),
                (None, None) => continue,
            };
            let dir = self.inner_path(entry.dir.as_ref());
            patches.push(Patch {
                name,
                text,
                dir,
                strip: entry.strip,
                reason: entry.reason.clone(),
            });
        }
        patches
    }

    /// Whether the keys make one kind of source, pinned. It is checked even where `when` is false.
    fn is_well_formed(&mut self, entry: &At<SourceEntry>) -> bool {
        let SourceEntry { url, conda, pypi, debian, sha256, git, commit, submodules, path, .. } =
            entry.get();
        let is_download = url.is_some() || [conda, pypi, debian].iter().any(|name| name.is_some());
        let kinds =
            [is_download, git.is_some(), path.is_some()].iter().filter(|&&kind| kind).count();
        let (message, help) = if kinds == 0 {
            (
                "this source says nothing of where it is",
                "give it url, git, path, conda, pypi or debian",
            )
        } else if kinds > 1 {
            ("this source mixes a download, `git` and `path`", "give each its own [[source]]")
        } else if is_download && sha256.is_none() {
            (
                "this source has no `sha256` checksum",
                "add sha256 = \"…\", as `sha256sum` prints it for the file",
            )
        } else if git.is_some() && commit.is_none() {
            (
                "this git source has no `commit`",
                "add its full id, as `git ls-remote URL TAG` prints it",
            )
        } else if git.is_some() && sha256.is_some() {
            ("a git source takes no `sha256`", "remove it: the commit pins the content")
        } else if git.is_none() && (commit.is_some() || submodules.is_some()) {
            (
                "`commit` and `submodules` go with `git`",
                "remove them, or write `git` for the address",
            )
        } else {
            return true;
        };
        if !self.node.spec.incomplete || is_download {
            self.refuse(entry, message, help);
        }
        false
    }

    fn origin(&mut self, entry: &SourceEntry, local: Option<&LocalSource>) -> Option<SourceOrigin> {
        let sha256 = entry.sha256.as_ref().and_then(|written| self.checksum(written));
        if let (Some(git), Some(commit)) = (&entry.git, &entry.commit) {
            if ![40, 64].contains(&commit.len()) || !commit.chars().all(|c| c.is_ascii_hexdigit()) {
                let help =
                    "write all 40 digits, as `git ls-remote URL TAG` prints them: names can move";
                self.refuse(commit, format!("{:?} is not a full commit id", commit.get()), help);
            }
            let is_address = |url: &str| !url.is_empty() && !url.starts_with('-');
            return Some(SourceOrigin::Git {
                urls: self.addresses(git, is_address, "write what `git clone` takes"),
                commit: commit.to_ascii_lowercase(),
                submodules: entry.submodules.as_deref() == Some(&true),
            });
        }
        if entry.path.is_some() {
            let LocalSource { path, files, .. } = local?;
            if let (Some(written), Some(pinned)) = (&entry.sha256, sha256) {
                self.check_local_pin(written, pinned, local?);
            }
            return Some(SourceOrigin::Local { path: path.clone(), files: files.clone() });
        }
        let is_url = |url: &str| {
            ["https://", "http://", "file://"].iter().any(|scheme| url.starts_with(scheme))
        };
        let help =
            "start it with https://, http:// or file://; for a file beside the spec, write `path`";
        Some(SourceOrigin::Download(Download {
            urls: entry.url.as_ref().map_or(Vec::new(), |urls| self.addresses(urls, is_url, help)),
            conda: self.registry_file(entry.conda.as_ref(), "SUBDIR/FILE"),
            pypi: self.registry_file(entry.pypi.as_ref(), "FILE"),
            debian: self.registry_file(entry.debian.as_ref(), "SUITE/FILE"),
            sha256: sha256?,
        }))
    }

    fn checksum(&mut self, written: &At<String>) -> Option<ContentDigest> {
        let parsed = written.parse::<ContentDigest>();
        parsed
            .map_err(|cause| self.findings.report(value_error(&cause).at(self.place(written))))
            .ok()
    }

    fn check_local_pin(
        &mut self,
        written: &At<String>,
        pinned: ContentDigest,
        local: &LocalSource,
    ) {
        let message =
            match local.files.first().map(|file| &file.kind).filter(|_| !local.is_directory) {
                Some(LocalKind::File { sha256, .. }) if *sha256 == pinned => return,
                Some(LocalKind::File { sha256, .. }) => {
                    format!("{} has the checksum {sha256}, not {pinned}", local.path.display())
                }
                _ => "a directory takes no `sha256`".into(),
            };
        self.refuse(written, message, "remove `sha256`: a `path` source is hashed by its content");
    }

    fn addresses(
        &mut self,
        written: &At<OneOrMany>,
        is_sound: fn(&str) -> bool,
        help: &str,
    ) -> Vec<Address> {
        let place = self.place(written);
        let render = |url: &String| self.render(url, &place, UsedAt::Planning).text().to_string();
        let urls: Vec<_> = written.items().iter().map(render).map(Address::from).collect();
        if urls.is_empty() {
            self.refuse(written, "the list of addresses is empty", help);
        }
        for url in urls.iter().filter(|url| !is_sound(url.expose())) {
            self.refuse(written, format!("{url:?} is not an address"), help);
        }
        urls
    }

    /// These names reach a client's command line, so none may read as an option.
    fn registry_file(&mut self, written: Option<&At<String>>, form: &str) -> Option<String> {
        let name = self.literal(written?);
        let is_word = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.+~!:%=".contains(c))
        };
        if name.split('/').count() != form.split('/').count() || !name.split('/').all(is_word) {
            let error =
                Diagnostic::error(format!("{name:?} does not name one file of the registry"));
            let help = format!("write \"{form}\", with the file's whole name");
            self.findings.report(error.at(self.place(written?)).help(help));
        }
        Some(name)
    }

    fn fetchcontent(&mut self, written: &At<String>) -> String {
        let name = self.literal(written);
        if name.parse::<Name>().is_err() {
            let help = "write the name that the project gives to FetchContent_Declare";
            self.refuse(written, format!("{name:?} is not a FetchContent name"), help);
        }
        name
    }
}
