//! Finds the sources that move with the version, and pins each anew.

use anyhow::{Result, bail};
use serde::Serialize;

use super::debian;
use crate::{
    model::{Address, ContentDigest, Diagnostic, Download, Recipe, Severity, Version},
    ops::upstream::{
        DebianVersions,
        spelling::{replace_whole, respell, usual_tags},
    },
    plan::PackageOptions,
    source::Fetcher,
    spec::{
        At, SourceEntry, Spec, Stack,
        edit::SourceEdit,
        template::{self, Piece},
    },
};

#[derive(Clone, Debug, Serialize)]
pub struct Pinned {
    /// The file, or the tag.
    pub source: String,
    /// Its checksum, or its commit.
    pub pin: String,
}

pub struct Repin<'a> {
    pub stack: &'a Stack,
    pub spec: &'a Spec,
    /// At the old version.
    pub recipe: &'a Recipe,
    /// With the secret values that the recipe lacks.
    pub options: PackageOptions,
    pub new: &'a Version,
    pub fetcher: &'a Fetcher,
    /// Whether to pin every download, moved or not.
    pub refresh: bool,
    /// For the first git source, in place of a tag's.
    pub commit: Option<&'a str>,
    pub edits: Vec<SourceEdit>,
    pub pinned: Vec<Pinned>,
    pub warnings: Vec<Diagnostic>,
}

impl Repin<'_> {
    pub fn all(&mut self) -> Result<()> {
        let spec = self.spec;
        let mut is_first_git = true;
        for (index, entry) in spec.written.source.iter().enumerate() {
            let mut ranges = entry.when.iter().flat_map(|when| &when.packages);
            if ranges.any(|(name, range)| **name == spec.name && !range.contains(self.new)) {
                continue;
            }
            if entry.git.is_some() {
                self.git(index, entry, std::mem::take(&mut is_first_git))?;
            } else if entry.path.is_none() {
                self.download(index, entry)?;
            }
        }
        Ok(())
    }

    fn fill(&self, text: &str, version: &Version) -> String {
        let value = |name: &str| {
            let option = || Some(self.options.get(name.strip_prefix("options.")?)?.to_string());
            let of_other = || {
                let other = self.stack.spec(&name[..name.find(".version")?])?;
                let version =
                    if other.name == self.spec.name { version } else { other.version()? };
                template::version_value(&name[other.name.as_str().len() + 1..], version)
            };
            template::version_value(name, version).or_else(option).or_else(of_other)
        };
        let piece = |piece| match piece {
            Piece::Literal(text) | Piece::Unclosed(text) => text.to_owned(),
            Piece::Name(name) => value(name).unwrap_or_else(|| format!("{{{{{name}}}}}")),
        };
        template::pieces(text).map(piece).collect()
    }

    fn download(&mut self, index: usize, entry: &At<SourceEntry>) -> Result<()> {
        let old = &self.recipe.version;
        let one = |written: &Option<At<String>>| Vec::from_iter(written.as_deref().cloned());
        let urls = entry.url.as_ref().map_or(Vec::new(), |urls| urls.items().into());
        let keys = [
            ("url", urls),
            ("conda", one(&entry.conda)),
            ("pypi", one(&entry.pypi)),
            ("debian", one(&entry.debian)),
        ];

        let mut addresses = <[Vec<String>; 4]>::default();
        let (mut has_moved, mut stale) = (false, Vec::new());
        let mut not_in_debian = None;
        for ((key, mut values), addresses) in keys.into_iter().zip(&mut addresses) {
            for written in &mut values {
                let before = self.fill(written, old);
                if self.fill(written, self.new) == before {
                    *written = respell(written, old, self.new);
                }
                if self.fill(written, self.new) == before {
                    stale.push(before);
                } else {
                    has_moved = true;
                    if key == "conda" {
                        *written = self.with_conda_build(written)?;
                    } else if key == "debian" {
                        not_in_debian = self.find_debian_file(&before, written, entry).err();
                    }
                }
                addresses.push(self.fill(written, self.new));
            }
            self.edits.push(SourceEdit { index, key, values });
        }
        if !has_moved && !self.refresh {
            return Ok(());
        }
        for address in stale.iter().filter(|_| has_moved) {
            addresses.iter_mut().for_each(|list| list.retain(|other| other != address));
            let address = Address::from(address.as_str());
            let message = format!("{address} does not name the version, and may be the old file");
            let warning = Diagnostic::warning(message).at(self.spec.place(entry.span()));
            self.warnings.push(warning.help("change that address, or remove it"));
        }

        let [urls, mut conda, mut pypi, mut debian] = addresses;
        let (conda, pypi, debian) = (conda.pop(), pypi.pop(), debian.pop());
        let urls = urls.into_iter().map(Address::from).collect();
        let download = Download { sha256: ContentDigest([0; 32]), urls, conda, pypi, debian };
        let not_in_debian = not_in_debian.map(|error| self.placed(&error, entry));
        let pin = self.fetcher.pin(&download).map_err(|error| match &not_in_debian {
            Some(cause) if download.urls.is_empty() => cause.clone(),
            _ => self.placed(&error, entry),
        })?;
        let as_warning = |cause| Diagnostic { severity: Severity::Warning, ..cause };
        self.warnings.extend(not_in_debian.map(as_warning));
        self.record(index, "sha256", download.file_name().into(), pin.to_string());
        Ok(())
    }

    /// Each version of a conda package has build strings of its own.
    fn with_conda_build(&mut self, written: &str) -> Result<String> {
        let builds = self.fetcher.conda_builds(&self.fill(written, self.new))?;
        let (Some((start, _)), [best, others @ ..]) = (written.rsplit_once('-'), &builds[..])
        else {
            return Ok(written.into());
        };
        let chosen = format!("{start}-{best}");
        if !others.is_empty() && chosen != written {
            let message = format!("{} is one of several builds", self.fill(&chosen, self.new));
            let help = "to take another, write it in the spec, and bump again with --refresh";
            self.warnings
                .push(Diagnostic::warning(message).note("others", others.join(", ")).help(help));
        }
        Ok(chosen)
    }

    /// Makes `written` name the successor of the file `old`, in whichever suite has one.
    fn find_debian_file(
        &mut self,
        old: &str,
        written: &mut String,
        entry: &At<SourceEntry>,
    ) -> Result<()> {
        let Some(versions) = DebianVersions::of(old, &self.recipe.version) else { return Ok(()) };
        let found = debian::find(self.fetcher, &versions, self.new)?;
        if found.is_short_lived && entry.url.is_none() {
            let message = format!("Debian drops {} when its package moves on", found.address);
            let help = "keep the source cache, or add a `url` that has the same bytes";
            self.warnings.push(Diagnostic::warning(message).help(help));
        }
        if self.fill(written, self.new) != found.address {
            *written = match written.contains("{{version}}") {
                true => replace_whole(&found.address, self.new.as_str(), "{{version}}"),
                false => found.address,
            };
        }
        Ok(())
    }

    /// A repository moves if it is the first source, or its commit has a tag for the old version.
    fn git(&mut self, index: usize, entry: &At<SourceEntry>, is_first: bool) -> Result<()> {
        if let Some(commit) = self.commit.filter(|_| is_first) {
            self.record(index, "commit", "the given commit".into(), commit.into());
            return Ok(());
        }
        let old = &self.recipe.version;
        if old.to_string() == self.new.to_string() {
            return Ok(());
        }
        let urls = entry.git.iter().flat_map(|urls| urls.items());
        let urls: Vec<_> = urls.map(|url| self.fill(url, self.new).into()).collect();
        let tags = self.fetcher.tags(&urls).map_err(|error| self.placed(&error, entry))?;
        let is_pinned =
            |id: &str| entry.commit.as_ref().is_some_and(|it| it.eq_ignore_ascii_case(id));
        let old_tags = tags.iter().filter(|(_, id)| is_pinned(id));
        let moved = old_tags.map(|(tag, _)| (tag, respell(tag, old, self.new)));
        let mut wanted: Vec<_> =
            moved.filter(|(old, new)| *old != new).map(|(_, new)| new).collect();
        if index == 0 {
            wanted.extend(usual_tags(self.spec.name.as_str(), self.new));
        }
        match wanted.iter().find_map(|tag| tags.get_key_value(tag)) {
            Some((tag, commit)) => {
                self.record(index, "commit", format!("tag {tag}"), commit.clone())
            }
            None if wanted.is_empty() => {}
            None => bail!(
                Diagnostic::error(format!("the repository has no tag for {}", self.new))
                    .at(self.spec.place(entry.span()))
                    .note("tried", wanted.join(", "))
                    .help("check the version, or give the commit with --commit")
            ),
        }
        Ok(())
    }

    fn record(&mut self, index: usize, key: &'static str, source: String, pin: String) {
        self.edits.push(SourceEdit { index, key, values: vec![pin.clone()] });
        self.pinned.push(Pinned { source, pin });
    }

    fn placed(&self, error: &anyhow::Error, entry: &At<SourceEntry>) -> Diagnostic {
        Diagnostic::from_error(error).at(self.spec.place(entry.span()))
    }
}
