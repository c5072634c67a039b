//! The fixed paths that a build sees, which hold no hash, version or root.
//!
//! Each package's prefix is a placeholder of [`LEN`] bytes: `/gpudist/FILLER/FILLER-NAME`. It is
//! longer than the 256 bytes up to which GCC splits a copied literal, so a search always finds it,
//! and any real prefix up to that length fits in its place.
//!
//! Where that is too long, a shorter [`Form`] has less filler in its directory, which in a build is
//! a link to the long one.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Name;

pub const LEN: usize = 320;
/// Everything that gpudist puts in a sandbox is under this directory.
pub const BASE: &str = "/gpudist";
/// The token that filler repeats. Finding it outside a whole placeholder means a split or cut path.
pub const FILLER: &str = "_gpudist_pad";
/// The length of the last component, which ends in `-NAME`.
const TAIL_LEN: usize = Name::MAX_LEN + 2;

/// Where a build with many inputs has a short link to each. No tree may keep such a path.
pub const SHORT_LINKS: &str = "/gpudist/in/";

/// How a prefix takes the place of a longer placeholder in a binary, where no offset may move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Padding {
    /// Before it, so that the string keeps its length, which code may have compiled in.
    Slashes,
    /// At the string's end, which is what conda's packages are made for.
    Nuls,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Form {
    pub len: usize,
    pub padding: Padding,
}

/// The longest first. Trees hold these, so none may change.
pub const FORMS: [Form; 7] = [
    Form { len: LEN, padding: Padding::Slashes },
    Form { len: 255, padding: Padding::Nuls },
    Form { len: 248, padding: Padding::Nuls },
    Form { len: 240, padding: Padding::Slashes },
    Form { len: 215, padding: Padding::Nuls },
    Form { len: 200, padding: Padding::Slashes },
    Form { len: 160, padding: Padding::Slashes },
];

/// The length of a package's own prefix while it builds: the longest form within what its spec allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "usize")]
#[schemars(inline, description = "")]
pub struct PrefixLength(pub usize);

impl TryFrom<usize> for PrefixLength {
    type Error = &'static str;

    fn try_from(most: usize) -> Result<Self, Self::Error> {
        let form = FORMS.iter().find(|form| form.padding == Padding::Slashes && form.len <= most);
        form.map(|form| Self(form.len))
            .ok_or("a prefix needs 160 bytes at least, since it holds a hash")
    }
}

/// A whole placeholder in some bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Occurrence {
    pub start: usize,
    pub form: Form,
    pub name: Name,
}

impl Occurrence {
    pub fn end(&self) -> usize {
        self.start + self.form.len
    }
}

fn filler(len: usize) -> String {
    let mut filler = FILLER.repeat(len.div_ceil(FILLER.len()));
    filler.truncate(len);
    filler
}

/// The directory that holds every placeholder of a layout under `base`, with its final slash.
/// `None` if `base` leaves no room.
pub fn parent_under(base: &str) -> Option<String> {
    let room = (LEN - TAIL_LEN - 2).checked_sub(base.len()).filter(|&room| room > 0)?;
    Some(format!("{base}/{}/", filler(room)))
}

/// The directory that holds every canonical placeholder, with its final slash.
pub fn parent() -> &'static str {
    static PARENT: std::sync::LazyLock<String> =
        std::sync::LazyLock::new(|| parent_under(BASE).expect("the base is short"));
    &PARENT
}

/// The last component of `name`'s placeholder.
pub fn tail(name: &str) -> String {
    format!("{}-{name}", filler((TAIL_LEN - 1).saturating_sub(name.len())))
}

/// The canonical prefix of `name`.
pub fn of(name: &Name) -> String {
    format!("{}{}", parent(), tail(name.as_str()))
}

/// `path`, which starts with a long placeholder or is their directory, in the form of `len` bytes.
/// `None` for any other path, and where the directory has too little filler to lose.
pub fn shortened(path: &str, len: usize) -> Option<String> {
    let (parent, rest) = path.split_at_checked(LEN - TAIL_LEN - 1)?;
    let kept = parent.get(..len.checked_sub(TAIL_LEN + 1)?)?;
    let is_filler = kept.len() > parent.rfind('/')? && kept.rsplit('/').next()?.starts_with(FILLER);
    (is_filler && rest.starts_with('/')).then(|| format!("{kept}{rest}"))
}

/// Each whole placeholder in `bytes`, of any form. `parent` is the directory of the long ones.
pub fn occurrences(parent: &str, bytes: &[u8]) -> impl Iterator<Item = Occurrence> {
    let parent = parent.trim_end_matches('/').as_bytes();
    let filler_start = memchr::memrchr(b'/', parent).map_or(0, |slash| slash + 1);
    let common = &parent[..parent.len().min(filler_start + FILLER.len())];
    memchr::memmem::find_iter(bytes, common).filter_map(move |start| {
        let is_here = |form: &Form| {
            let (dir, rest) = bytes.get(start..start + form.len)?.split_at(form.len - TAIL_LEN - 1);
            let found = str::from_utf8(rest.strip_prefix(b"/")?).ok()?;
            let name = found.split_once('-')?.1;
            let name = (parent.starts_with(dir) && tail(name) == found).then_some(name)?;
            Some(Occurrence { start, form: *form, name: name.parse().ok()? })
        };
        FORMS.iter().find_map(is_here)
    })
}

/// The canonical placeholder that `bytes` begin with.
pub fn at_start(bytes: &[u8]) -> Option<Occurrence> {
    occurrences(parent(), &bytes[..bytes.len().min(LEN)]).next().filter(|found| found.start == 0)
}

/// Each long canonical placeholder in `bytes`: its offset, and the package that it stands for.
pub fn find_all(bytes: &[u8]) -> impl Iterator<Item = (usize, Name)> {
    find_all_under(parent(), bytes)
}

/// As [`find_all`], for the placeholders in the directory `parent`.
pub fn find_all_under(parent: &str, bytes: &[u8]) -> impl Iterator<Item = (usize, Name)> {
    let long = occurrences(parent, bytes).filter(|found| found.form.len == LEN);
    long.map(|found| (found.start, found.name))
}

/// `bytes` with each placeholder in `parent` replaced by what `with` gives, or kept on `None`.
pub fn replace_under(
    parent: &str,
    bytes: &[u8],
    mut with: impl FnMut(&Name) -> Option<String>,
) -> Vec<u8> {
    let mut replaced = Vec::with_capacity(bytes.len());
    let mut done = 0;
    for found in occurrences(parent, bytes) {
        if let Some(replacement) = with(&found.name) {
            replaced.extend_from_slice(&bytes[done..found.start]);
            replaced.extend_from_slice(replacement.as_bytes());
            done = found.end();
        }
    }
    replaced.extend_from_slice(&bytes[done..]);
    replaced
}

/// `bytes` with each `LINKS/NAME` replaced by the placeholder of `NAME`. `links` ends in a slash.
pub fn without_short_links(links: &str, bytes: &[u8]) -> Vec<u8> {
    let (mut replaced, mut done) = (Vec::with_capacity(bytes.len()), 0);
    for start in memchr::memmem::find_iter(bytes, links) {
        let rest = &bytes[start + links.len()..];
        let in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"-_.+".contains(byte);
        let name = String::from_utf8_lossy(&rest[..rest.iter().take_while(in_name).count()]);
        if let Ok(name) = name.parse::<Name>() {
            replaced.extend_from_slice(&bytes[done..start]);
            replaced.extend_from_slice(of(&name).as_bytes());
            done = start + links.len() + name.as_str().len();
        }
    }
    replaced.extend_from_slice(&bytes[done..]);
    replaced
}

/// `text` for people: each placeholder becomes `$NAME_ROOT`.
pub fn abbreviate(text: &str) -> String {
    let variable = |name: &Name| Some(format!("${}", name.root_variable()));
    String::from_utf8_lossy(&replace_under(parent(), text.as_bytes(), variable)).into_owned()
}
