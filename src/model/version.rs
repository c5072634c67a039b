use std::{cmp::Ordering, fmt, str::FromStr, sync::Arc};

use super::name::is_plain_word;

/// A version as its makers spell it. It is safe as a file name, and orders by its numeric parts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Version(Arc<str>);

/// A run of digits or of letters. The variants' order is their order in a version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Part<'a> {
    /// An index into [`PRE_RELEASES`].
    PreRelease(usize),
    /// Digits without leading zeros, so that length orders them first. A missing part reads as 0.
    Number(usize, &'a str),
    Word(&'a str),
}

const ZERO: Part<'static> = Part::Number(0, "");

/// The spellings of each stage before a release, the earliest first. Debian's `~` alone is before all.
const PRE_RELEASES: [&[&str]; 5] = [
    &[],
    &["dev", "snapshot", "nightly"],
    &["a", "alpha"],
    &["b", "beta"],
    &["c", "rc", "pre", "preview", "prerelease"],
];

/// `1.2` and `rc1` of `1.2rc1`.
struct Parts<'a> {
    release: Vec<Part<'a>>,
    suffix: Vec<Part<'a>>,
}

impl Parts<'_> {
    fn is_pre_release(&self) -> bool {
        matches!(self.suffix.first(), Some(Part::PreRelease(_)))
    }
}

/// Compares the first `count` parts, or with `None` all.
fn compare(ours: &[Part<'_>], theirs: &[Part<'_>], count: Option<usize>) -> Ordering {
    let order_at = |at| ours.get(at).unwrap_or(&ZERO).cmp(theirs.get(at).unwrap_or(&ZERO));
    let mut orders = (0..count.unwrap_or(ours.len().max(theirs.len()))).map(order_at);
    orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

impl Version {
    pub const MAX_LEN: usize = 100;

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The numeric parts, in order.
    pub fn numbers(&self) -> impl Iterator<Item = u64> {
        self.0.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok())
    }

    pub fn major(&self) -> u64 {
        self.numbers().next().unwrap_or(0)
    }

    /// `12.4` of `12.4.1`.
    pub fn major_minor(&self) -> String {
        self.0.split('.').take(2).collect::<Vec<_>>().join(".")
    }

    fn parts(&self) -> Parts<'_> {
        let mut rest = match self.0.strip_prefix(['v', 'V']) {
            Some(rest) if rest.starts_with(|c: char| c.is_ascii_digit()) => rest,
            _ => &self.0,
        };
        let mut parts = Parts { release: Vec::new(), suffix: Vec::new() };
        // What follows `+` names a build, as in `2.6.0+cu124`.
        let mut is_local = false;
        while let Some(start) = rest.find(|c: char| c.is_ascii_alphanumeric()) {
            let (separator, text) = rest.split_at(start);
            let numeric = text.starts_with(|c: char| c.is_ascii_digit());
            let end =
                text.find(|c: char| !c.is_ascii_alphanumeric() || c.is_ascii_digit() != numeric);
            let word;
            (word, rest) = text.split_at(end.unwrap_or(text.len()));
            is_local |= separator.contains('+');
            let is_first = parts.release.is_empty() && parts.suffix.is_empty();
            // A letter without a number is a later release, as in `1.1.1w` and `2024a`.
            let is_numbered =
                rest.trim_start_matches(['.', '-', '_']).starts_with(|c: char| c.is_ascii_digit());
            let may_be_stage =
                !is_local && (word.len() > 1 || !is_first && (is_numbered || separator == "~"));
            let stage = PRE_RELEASES.iter().position(|names| {
                may_be_stage && names.iter().any(|name| name.eq_ignore_ascii_case(word))
            });
            if separator.contains('~') && stage.is_none() {
                parts.suffix.push(Part::PreRelease(0));
            }
            let digits = word.trim_start_matches('0');
            let part = match stage {
                Some(stage) => Part::PreRelease(stage),
                None if numeric => Part::Number(digits.len(), digits),
                None => Part::Word(word),
            };
            // A name such as `develop-20230621` counts as a release, later than any number.
            let is_release =
                parts.suffix.is_empty() && !is_local && (numeric || is_first && stage.is_none());
            if is_release { parts.release.push(part) } else { parts.suffix.push(part) }
        }
        parts
    }

    /// Equal for two spellings of one version, such as `1.0rc1` and `1.0.0-RC.1`.
    fn compare(&self, other: &Self) -> Ordering {
        let (ours, theirs) = (self.parts(), other.parts());
        compare(&ours.release, &theirs.release, None)
            .then_with(|| compare(&ours.suffix, &theirs.suffix, None))
    }

    pub fn is_pre_release(&self) -> bool {
        self.parts().is_pre_release()
    }

    /// Unlike `>`, it does not hold for another spelling of the same version.
    pub fn is_newer_than(&self, other: &Self) -> bool {
        self.compare(other).is_gt()
    }

    /// Compares at the precision of `bound`: 12.3.2 equals the bound 12.3.
    pub fn compare_to_bound(&self, bound: &Self) -> Ordering {
        let (ours, bound) = (self.parts(), bound.parts());
        if !bound.suffix.is_empty() {
            return compare(&ours.release, &bound.release, None)
                .then_with(|| compare(&ours.suffix, &bound.suffix, Some(bound.suffix.len())));
        }
        let is_before = ours.is_pre_release() && ours.release.len() <= bound.release.len();
        compare(&ours.release, &bound.release, Some(bound.release.len())).then(if is_before {
            Ordering::Less
        } else {
            Ordering::Equal
        })
    }

    /// Which is the newer, if their spelling says so. It does not for commit ids, or for two
    /// schemes, such as `develop-20230621` and `1.1.0`.
    pub fn release_order(&self, other: &Self) -> Option<Ordering> {
        let words = |version| Self::as_str(version).split(['-', '_', '.', '+', '~']);
        let differ_in_an_id = (words(self).zip(words(other)).find(|(a, b)| a != b))
            .is_some_and(|(a, b)| is_commit_id(a) || is_commit_id(b));
        (self.scheme() == other.scheme() && !differ_in_an_id).then(|| self.cmp(other))
    }

    fn scheme(&self) -> VersionScheme<'_> {
        let Parts { release, suffix } = self.parts();
        match release.first().or(suffix.first()).copied().unwrap_or(ZERO) {
            word @ (Part::Word(_) | Part::PreRelease(_)) => VersionScheme::Named(word),
            Part::Number(4, year) if ("1990".."2100").contains(&year) => VersionScheme::Year,
            Part::Number(7.., _) => VersionScheme::Timestamp,
            Part::Number(..) => VersionScheme::Counter,
        }
    }

    /// Each version once, oldest first. Two that have no order keep that of `history`.
    pub fn oldest_first<'a>(history: impl IntoIterator<Item = &'a Self>) -> Vec<&'a Self> {
        let mut sorted = Vec::<&Self>::new();
        for version in history {
            let is_not_older =
                |known: &&Self| known.release_order(version).is_some_and(Ordering::is_ge);
            if !sorted.contains(&version) {
                sorted
                    .insert(sorted.iter().position(is_not_older).unwrap_or(sorted.len()), version);
            }
        }
        sorted
    }
}

/// What a version starts with.
#[derive(PartialEq)]
enum VersionScheme<'a> {
    Counter,
    Year,
    Timestamp,
    Named(Part<'a>),
}

/// `git describe` puts a `g` before the id.
fn is_commit_id(word: &str) -> bool {
    let id = word.strip_prefix('g').unwrap_or(word).as_bytes();
    id.len() >= 6 && id.iter().all(u8::is_ascii_hexdigit) && !id.iter().all(u8::is_ascii_digit)
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        self.compare(other).then_with(|| self.0.cmp(&other.0))
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if is_plain_word(text, Self::MAX_LEN, "-_.+~") {
            Ok(Self(text.into()))
        } else {
            Err(format!(
                "{text:?} is not a version: it names a directory, so it starts with a letter or \
                 digit, and holds up to {} letters, digits and `-_.+~`",
                Self::MAX_LEN
            ))
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// `*`, or comparisons joined by commas. A bound matches at its own precision.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Range(Vec<(&'static str, Version)>);

impl Range {
    pub fn is_any(&self) -> bool {
        self.0.is_empty()
    }

    /// Each operator with its bound.
    pub fn comparisons(&self) -> impl Iterator<Item = (&str, &Version)> {
        self.0.iter().map(|(operator, bound)| (*operator, bound))
    }

    pub fn contains(&self, version: &Version) -> bool {
        self.0.iter().all(|(operator, bound)| {
            let order = || version.compare_to_bound(bound);
            match *operator {
                // 2.6.0rc1 is of the series 2.6, and yet comes before it.
                ">=" => version.compare(bound).is_ge(),
                "<" => version.compare(bound).is_lt(),
                "<=" => order().is_le(),
                ">" => order().is_gt(),
                "!=" => order().is_ne(),
                _ => order().is_eq(),
            }
        })
    }
}

impl FromStr for Range {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim() == "*" {
            return Ok(Self::default());
        }
        let comparison = |text: &str| {
            let text = text.trim();
            let (operator, bound) = [">=", "<=", "==", "!=", ">", "<", "="]
                .into_iter()
                .find_map(|operator| Some((operator, text.strip_prefix(operator)?)))
                .unwrap_or(("=", text));
            Some((operator, bound.trim().parse().ok()?))
        };
        text.split(',').map(comparison).collect::<Option<_>>().map(Self).ok_or_else(|| {
            format!(
                "{text:?} is not a range: write \"*\", or comparisons joined by commas, \
                 such as \">=12.0, <13\""
            )
        })
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_any() {
            return f.write_str("*");
        }
        let comparisons: Vec<_> = self.0.iter().map(|(op, bound)| format!("{op}{bound}")).collect();
        f.write_str(&comparisons.join(", "))
    }
}

super::serde_as_string!(Version);
super::serde_as_string!(Range);

#[cfg(test)]
mod tests {
    use super::*;

    fn version(text: &str) -> Version {
        text.parse().unwrap()
    }

    #[test]
    fn every_spelling_has_its_place() {
        let ascending = [
            "0.9 v0.9.0",
            "1.0~git20240101",
            "1.0.dev1 1.0-DEV1 1.0.0-snapshot.1",
            "1.0a0 1.0alpha 1.0.0-ALPHA",
            "1.0a1.dev2",
            "1.0a1 1.0.0a1 1.0-alpha.1 1.0.a.1",
            "1.0a1+git0a1b",
            "1.0b2 1.0-Beta2 1.0~b2",
            "1.0rc1 1.0c1 1.0-RC1 1.0.0~rc1 1.0_pre1 1.0-preview.1",
            "1.0rc10",
            "1.0 1.0.0",
            "1.0a",
            "1.0+cu124",
            "1.0.post1",
            "1.0.1rc1",
            "1.0.1",
            "1.10",
            "develop-20230621",
        ];
        let ranked = ascending
            .iter()
            .enumerate()
            .flat_map(|(rank, all)| all.split(' ').map(move |it| (rank, it)));
        for (rank, text) in ranked.clone() {
            for (other_rank, other) in ranked.clone() {
                assert_eq!(
                    version(text).compare(&version(other)),
                    rank.cmp(&other_rank),
                    "{text} {other}"
                );
            }
        }
    }

    #[test]
    fn a_pre_release_is_below_its_bound_at_any_precision() {
        for (range, inside, outside) in [
            (">=1.0", "1.0 1.0.1rc1 1.0a", "1.0rc2 1.0.0rc2 1b1"),
            ("<1", "1.0rc2 0.9", "1.0 1.0.1rc1"),
            ("=2.6", "2.6.0a0 2.6.3 2.6+cu124", "2.6rc1 2.7a1"),
            ("<=12.3", "12.3.2 12.3rc1", "12.4rc1"),
            (">5.9.1-RC2", "5.9.1 5.9.1rc3", "5.9.1rc2 5.9.1b7"),
        ] {
            let holds = |text| range.parse::<Range>().unwrap().contains(&version(text));
            assert!(inside.split(' ').all(holds) && !outside.split(' ').any(holds), "{range}");
        }
    }

    #[test]
    fn only_versions_of_one_scheme_have_a_release_order() {
        let order =
            |a: &str, b: &str| a.parse::<Version>().unwrap().release_order(&b.parse().unwrap());
        for (old, new) in [
            ("1.9", "v1.10"),
            ("develop-20230621", "develop-20230701"),
            ("V00-09-00", "V01-00-00"),
            ("2023.2", "2024.1"),
            ("1.2-9-gfe12ab3", "1.2-10-g0a1b2c3"),
        ] {
            assert_eq!(order(old, new), Some(Ordering::Less), "{old} {new}");
        }
        for (a, b) in [
            ("develop-20230621", "1.1.0"),
            ("20230621", "1.1.0"),
            ("2024-07-02", "1.0"),
            ("9f8e7d6", "0a1b2c3"),
            ("1234567", "0a1b2c3"),
            ("1.2-9f8e7d6", "1.2-0a1b2c3"),
        ] {
            assert_eq!(order(a, b), None, "{a} {b}");
        }
    }
}
