//! Python's ranges of versions (PEP 440), and the ranges that specs write for them.

use std::{fmt, str::FromStr};

use pep440_rs::{Operator, VersionSpecifier};

use crate::model::{Range, Version};

/// None at all admits every version.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Specifiers(Vec<VersionSpecifier>);

impl Specifiers {
    /// As much as is valid of what a package's metadata holds. Old ones have `>=3.6.*` and the like.
    pub fn lenient(text: &str) -> Self {
        let parse =
            |clause: &str| clause.parse().or_else(|_| clause.trim_end_matches(".*").parse());
        Self(clauses(text).filter_map(|clause| parse(clause).ok()).collect())
    }

    /// A version that Python cannot read meets no bound.
    pub fn contains(&self, version: &str) -> bool {
        let parsed = version.parse::<pep440_rs::Version>();
        self.0.iter().all(|bound| parsed.as_ref().is_ok_and(|version| bound.contains(version)))
    }

    pub fn extend(&mut self, more: &Self) {
        self.0.extend(more.0.iter().cloned());
    }

    /// The nearest range of a spec that holds `chosen`.
    pub fn to_range(&self, chosen: &Version) -> Range {
        let mut kept = Vec::new();
        for comparison in self.0.iter().filter(|it| it.version().epoch() == 0).flat_map(comparisons)
        {
            // The two differ in corners, as on whether 1.2.0.1 is above 1.2.0.
            let holds = comparison.parse::<Range>().is_ok_and(|range| range.contains(chosen));
            if holds && !kept.contains(&comparison) {
                kept.push(comparison);
            }
        }
        kept.sort_by_key(|comparison| {
            ['>', '=', '<', '!'].map(|sign| !comparison.starts_with(sign))
        });
        kept.join(", ").parse().unwrap_or_default()
    }
}

fn comparisons(bound: &VersionSpecifier) -> Vec<String> {
    let version = bound.version();
    let release = version.release();
    // A spec's bound matches at its own precision, where Python fills it up with zeros.
    let is_plain = version.only_release() == *version;
    let zeros = if is_plain { 3_usize.saturating_sub(release.len()) } else { 0 };
    let exact = format!("{version}{}", ".0".repeat(zeros));
    match bound.operator() {
        Operator::GreaterThanEqual => vec![format!(">={version}")],
        Operator::LessThan => vec![format!("<{version}")],
        Operator::GreaterThan => vec![format!(">{exact}")],
        Operator::LessThanEqual => vec![format!("<={exact}")],
        Operator::Equal | Operator::ExactEqual => vec![format!("={exact}")],
        Operator::NotEqual => vec![format!("!={exact}")],
        Operator::EqualStar => vec![format!("={version}")],
        Operator::NotEqualStar => vec![format!("!={version}")],
        Operator::TildeEqual => {
            let mut next = release[..release.len().max(2) - 1].to_vec();
            next.last_mut().into_iter().for_each(|last| *last = last.saturating_add(1));
            vec![format!(">={version}"), format!("<{}", pep440_rs::Version::new(next))]
        }
    }
}

fn clauses(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|clause| !clause.is_empty())
}

impl FromStr for Specifiers {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = |clause: &str| {
            clause
                .parse()
                .map_err(|_| format!("`{clause}` is not a bound such as `==1.2` or `>=1.2`"))
        };
        clauses(text).map(parse).collect::<Result<_, _>>().map(Self)
    }
}

impl fmt::Display for Specifiers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(ToString::to_string).collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn each_operator_has_its_range() {
        for (python, chosen, ours) in [
            ("<2,>=1.5", "1.6.0", ">=1.5, <2"),
            ("~=1.4.2", "1.4.5", ">=1.4.2, <1.5"),
            ("~=2.0", "2.3", ">=2.0, <3"),
            ("==1.*,!=1.3.*,!=1.4", "1.4.1", "=1, !=1.3, !=1.4.0"),
            ("==1.2", "1.2", "=1.2.0"),
            (">1.2", "1.2.0.1", "*"),
            (">=1!2.0", "2.1", "*"),
            (">=3.6.*", "3.11.2", ">=3.6"),
        ] {
            let range = Specifiers::lenient(python).to_range(&chosen.parse().unwrap());
            assert_eq!(range.to_string(), ours, "{python}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(440),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_range_holds_the_same_releases(
            bound in r"(<|<=|>|>=|==|!=|~=)[0-2]\.[0-2](\.[0-2])?|(==|!=)[0-2](\.[0-2])?\.\*",
        ) {
            let specifiers: Specifiers = bound.parse().unwrap();
            let releases: Vec<Version> =
                (0..64).map(|n| format!("{}.{}.{}", n / 16, n / 4 % 4, n % 4).parse().unwrap()).collect();
            if let Some(chosen) = releases.iter().find(|it| specifiers.contains(it.as_str())) {
                let range = specifiers.to_range(chosen);
                for release in &releases {
                    prop_assert_eq!(range.contains(release), specifiers.contains(release.as_str()));
                }
            }
        }
    }
}
