//! The random names in a configure step's probes.
//!
//! An entry holds a fixed name of the same length in place of each, so that the next run finds it.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

use memchr::memmem;

/// What comes before a name, its fixed start, and how many random characters follow.
const FORMS: [(&str, &str, usize); 3] =
    [("", "cmTC_", 5), ("CMakeScratch/", "TryCompile-", 6), ("meson-private/", "tmp", 8)];

/// Pairs of a name in this run and its fixed form.
#[derive(Default)]
pub struct ProbeNames(Vec<(Vec<u8>, Vec<u8>)>);

impl ProbeNames {
    pub fn find_in<'a>(words: impl Iterator<Item = &'a OsStr> + Clone) -> Self {
        let pairs = FORMS.into_iter().filter_map(|(before, start, length)| {
            let marker = format!("{before}{start}");
            let random = words.clone().find_map(|word| {
                let at = memmem::find(word.as_bytes(), marker.as_bytes())? + marker.len();
                word.as_bytes()[at..].get(..length)
            })?;
            let with = |end: &[u8]| [start.as_bytes(), end].concat();
            Some((with(random), with(&b"\x01?\x01?\x01?\x01?"[..length])))
        });
        Self(pairs.collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn to_fixed(&self, bytes: Vec<u8>) -> Vec<u8> {
        self.0.iter().fold(bytes, |bytes, (random, fixed)| replace(bytes, random, fixed))
    }

    pub fn to_this_run(&self, bytes: Vec<u8>) -> Vec<u8> {
        self.0.iter().fold(bytes, |bytes, (random, fixed)| replace(bytes, fixed, random))
    }
}

fn replace(mut bytes: Vec<u8>, old: &[u8], new: &[u8]) -> Vec<u8> {
    for at in memmem::find_iter(&bytes, old).collect::<Vec<_>>() {
        bytes[at..at + old.len()].copy_from_slice(new);
    }
    bytes
}
