//! What a command found when it looked, and whether that still holds.

pub mod digests;
pub mod files;
pub mod state;
pub mod variables;

use self::{
    digests::DigestMemo,
    files::FileFacts,
    variables::{VariableUse, Variables},
};
use super::{
    settings::{FileOrigin, LauncherSettings},
    wire,
};
use crate::model::{ContentDigest, Encoder, TreeDigest};

/// What facts are held against.
pub struct Surroundings<'a> {
    pub settings: &'a LauncherSettings,
    pub variables: Variables,
    pub digests: DigestMemo,
}

pub struct Facts {
    variables: VariableUse,
    /// The names of the libraries that its programs loaded, as fields.
    libraries: Vec<u8>,
    /// Of the variables' values, and of where the loader's cache has the libraries.
    digest: ContentDigest,
    groups: Vec<FactGroup>,
}

/// The facts about one area's files.
pub struct FactGroup {
    pub top: String,
    pub origin: FileOrigin,
    pub files: FileFacts,
}

impl Facts {
    pub fn new(
        variables: VariableUse,
        libraries: Vec<u8>,
        groups: Vec<FactGroup>,
        now: &Surroundings,
    ) -> Self {
        Self { digest: digest_of(&variables, &libraries, now), variables, libraries, groups }
    }

    pub fn hold(&self, now: &Surroundings) -> bool {
        let group_holds = |FactGroup { top, origin, files }: &FactGroup| {
            let is_same_tree = matches!(origin, FileOrigin::Tree(_))
                && now.settings.area_of(top.as_bytes()) == (top.as_str(), *origin);
            is_same_tree || files.first_change(&now.digests).is_none()
        };
        self.digest == digest_of(&self.variables, &self.libraries, now)
            && self.groups.iter().all(group_holds)
    }

    /// Adds what was found, leaving out which trees it was found in.
    pub fn feed(&self, encoder: &mut Encoder) {
        encoder.add(self.digest.0);
        self.groups.iter().for_each(|group| _ = encoder.add(&group.files.0));
    }

    pub fn of_host(&self) -> impl Iterator<Item = &FileFacts> {
        self.of_origin(FileOrigin::Host)
    }

    pub fn of_origin(&self, origin: FileOrigin) -> impl Iterator<Item = &FileFacts> {
        let groups = self.groups.iter().filter(move |group| group.origin == origin);
        groups.map(|group| &group.files)
    }

    pub fn encode(&self) -> Vec<u8> {
        let groups = self.groups.iter().map(|FactGroup { top, origin, files }| {
            let origin: &[u8] = match origin {
                FileOrigin::Build => b"build",
                FileOrigin::Host => b"host",
                FileOrigin::Tree(tree) => &tree.0,
            };
            wire::join([top.as_bytes(), origin, &files.0])
        });
        let (variables, groups) = (self.variables.encode(), wire::join(groups));
        wire::join([&variables[..], &self.libraries, &self.digest.0, &groups])
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let [variables, libraries, digest, groups] = wire::exactly(bytes)?;
        let groups = wire::fields(groups).map(|group| {
            let [top, origin, files] = wire::exactly(group)?;
            let origin = match origin {
                b"build" => FileOrigin::Build,
                b"host" => FileOrigin::Host,
                tree => FileOrigin::Tree(TreeDigest(tree.try_into().ok()?)),
            };
            let top = str::from_utf8(top).ok()?.into();
            Some(FactGroup { top, origin, files: FileFacts(files.into()) })
        });
        Some(Self {
            variables: VariableUse::decode(variables),
            libraries: libraries.into(),
            digest: ContentDigest(digest.try_into().ok()?),
            groups: groups.collect::<Option<_>>()?,
        })
    }
}

fn digest_of(variables: &VariableUse, libraries: &[u8], now: &Surroundings) -> ContentDigest {
    let mut encoder = Encoder::new("surroundings");
    now.variables.feed(&mut encoder, |name| variables.includes(name));
    // The file changes whenever any library is installed, so only these libraries' paths count.
    let listed = std::fs::read("/etc/ld.so.cache").unwrap_or_default();
    for name in wire::fields(libraries) {
        let ending = [b"/", name, b"\0"].concat();
        for at in memchr::memmem::find_iter(&listed, &ending) {
            let start = memchr::memrchr(0, &listed[..at]).unwrap_or(0);
            encoder.add(&listed[start..at + ending.len()]);
        }
    }
    encoder.into()
}
