//! Versions as addresses and tags spell them.

use crate::model::Version;

const SEPARATORS: [char; 3] = ['.', '-', '_'];

/// What may stand between the parts of `version`, where `None` is its own spelling.
fn separators(version: &str) -> impl Iterator<Item = Option<&'static str>> {
    // `123` is more likely chance than `1.2.3`.
    let none = (spell(version, Some("")).len() >= 6).then_some(Some(""));
    [None, Some("."), Some("_"), Some("-")].into_iter().chain(none)
}

fn spell(version: &str, separator: Option<&str>) -> String {
    separator.map_or(version.into(), |separator| version.replace(SEPARATORS, separator))
}

/// `text` with each mention of `old` turned into `new`: `1.2.3`, `1_2_3`, `1-2-3`, or `20240702`
/// for `2024-07-02`.
pub fn respell(text: &str, old: &Version, new: &Version) -> String {
    let (old, new) = (old.as_str(), new.as_str());
    let mut respelt =
        separators(old).map(|it| replace_whole(text, &spell(old, it), &spell(new, it)));
    respelt.find(|respelt| respelt != text).unwrap_or_else(|| text.into())
}

/// Where `version` starts in `text`, and is not part of a longer number, a word or an address's host.
fn mentions<'a>(text: &'a str, version: &'a str) -> impl Iterator<Item = usize> {
    let host_end = text.find("://").map_or(0, |scheme| {
        text[scheme + 3..].find('/').map_or(text.len(), |slash| scheme + 3 + slash)
    });
    text.match_indices(version).map(|(start, _)| start).filter(move |&start| {
        let end = start + version.len();
        let is_part =
            matches!(text.as_bytes()[..start], [.., b'0'..=b'9'] | [.., b'0'..=b'9', b'.'])
                || matches!(text.as_bytes()[end..], [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..]);
        // A bare number follows a letter in `re2`, and in `v2`, where it is a version.
        let is_in_word = !version.contains(SEPARATORS)
            && text[..start].ends_with(|c: char| c.is_ascii_alphabetic() && c != 'v');
        start >= host_end && !is_part && !is_in_word
    })
}

/// Replaces each whole mention of `old`.
pub fn replace_whole(text: &str, old: &str, new: &str) -> String {
    let (mut replaced, mut done) = (String::new(), 0);
    for start in mentions(text, old) {
        replaced.extend([&text[done..start], new]);
        done = start + old.len();
    }
    replaced + &text[done..]
}

/// How one tag or file name holds a version, by which the versions of its likes are read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VersionPattern {
    before: String,
    after: String,
    separator: Option<&'static str>,
    /// A version as the spec spells them.
    model: Version,
}

impl VersionPattern {
    /// `None` if `text` does not mention `version`.
    pub fn find(text: &str, version: &Version) -> Option<Self> {
        separators(version.as_str()).find_map(|separator| {
            let spelt = spell(version.as_str(), separator);
            let start = mentions(text, &spelt).next()?;
            let (before, after) = (text[..start].into(), text[start + spelt.len()..].into());
            Some(Self { before, after, separator, model: version.clone() })
        })
    }

    /// As [`Self::find`], to read a registry's versions, which have nothing around them.
    pub fn bare(text: &str, version: &Version) -> Option<Self> {
        Some(Self { before: String::new(), after: String::new(), ..Self::find(text, version)? })
    }

    pub fn read(&self, text: &str) -> Option<Version> {
        let spelt = text.strip_prefix(&self.before)?.strip_suffix(&self.after)?;
        let model = self.model.as_str();
        let version = match self.separator {
            None => spelt.into(),
            Some("") => {
                let mut digits = spelt.chars();
                let next = |c| if SEPARATORS.contains(&c) { Some(c) } else { digits.next() };
                model.chars().map(next).collect::<Option<String>>()? + digits.as_str()
            }
            Some(separator) => spelt.replace(separator, model.matches(SEPARATORS).next()?),
        };
        let starts_with_digit = |text: &str| text.starts_with(|c: char| c.is_ascii_digit());
        version.parse().ok().filter(|_| starts_with_digit(&version) == starts_with_digit(model))
    }
}

/// The tags that projects usually give a release.
pub fn usual_tags(name: &str, version: &Version) -> Vec<String> {
    ["v", "", &format!("{name}-"), &format!("{name}-v"), "release-"]
        .map(|start| format!("{start}{version}"))
        .into()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(128) })]

        #[test]
        fn a_pattern_reads_the_version_that_respelling_writes(
            [old, new] in prop::array::uniform2("20[0-9]{2}\\.[0-9]{2}\\.[0-9]{2}"),
            before in "|v|tool-|lib/",
            after in "|\\.tar\\.gz|-src\\.zip",
            separator in "[._-]?",
        ) {
            let text = format!("{before}{}{after}", old.replace('.', &separator));
            let (old, new): (Version, Version) = (old.parse().unwrap(), new.parse().unwrap());
            let pattern = VersionPattern::find(&text, &old).unwrap();
            prop_assert_eq!(pattern.read(&respell(&text, &old, &new)), Some(new));
        }
    }

    #[test]
    fn only_whole_mentions_move() {
        for (old, new, before, after) in [
            ("1.2", "1.3", "https://x.org/v1.2/a-1.2.tar.gz", "https://x.org/v1.3/a-1.3.tar.gz"),
            ("1.2", "1.3", "a-11.2-1.2.1-0.1.2-1.20.zip", "a-11.2-1.2.1-0.1.2-1.20.zip"),
            ("1.82.0", "1.83.0", "boost_1_82_0.tar.gz", "boost_1_83_0.tar.gz"),
            ("2024-07-02", "2025-08-12", "re2_20240702.orig", "re2_20250812.orig"),
            ("1.2.3", "1.2.4", "build-123.zip", "build-123.zip"),
            ("2", "3", "http://host-2:2/re2/v2.zip", "http://host-2:2/re2/v3.zip"),
        ] {
            assert_eq!(respell(before, &old.parse().unwrap(), &new.parse().unwrap()), after);
        }
    }
}
