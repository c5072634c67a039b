//! As much of conda's match specs as `add` must read. The client judges them.

use crate::model::{Diagnostic, Range, Refused, Version, conda_version};

/// What was asked for on the command line.
#[derive(Clone, Debug)]
pub struct MatchSpec {
    pub name: String,
    pub text: String,
}

impl MatchSpec {
    pub fn parse(written: &str) -> Result<Self, Refused> {
        let text = written.trim();
        let text = text.strip_prefix("conda-forge::").unwrap_or(text);
        let (name, rest) = split(text);
        let problem = Diagnostic::error(format!("conda:{written} names no package of conda-forge"));
        if text.contains("::") || text.contains('/') || rest.contains("channel") {
            return Err(problem.help("gpudist takes no other channel, and no address").refuse());
        }
        let has_operator = rest.is_empty() || rest.starts_with([' ', '=', '<', '>', '!', '~', '[']);
        if !has_operator
            || name.starts_with(['-', '.'])
            || name.starts_with("__")
            || name.is_empty()
        {
            let help = "write conda:NAME, conda:NAME=VERSION or 'conda:NAME>=VERSION'";
            return Err(problem.help(help).refuse());
        }
        let name = name.to_ascii_lowercase();
        Ok(Self { text: format!("{name}{rest}"), name })
    }
}

/// The name, and what follows it.
pub fn split(spec: &str) -> (&str, &str) {
    let end = spec.find(|c: char| !c.is_ascii_alphanumeric() && !"-_.+".contains(c));
    spec.split_at(end.unwrap_or(spec.len()))
}

type Comparison = (&'static str, Version);

/// The alternatives of a spec's versions, each a list of comparisons. What has no equal among a
/// range's comparisons is left out.
fn alternatives(spec: &str) -> Vec<Vec<Comparison>> {
    let versions = split(spec).1.split_whitespace().next().unwrap_or_default();
    versions.split('|').map(|all| all.split(',').flat_map(comparisons).collect()).collect()
}

fn comparisons(text: &str) -> Vec<Comparison> {
    let operators = [">=", "<=", "==", "!=", "~=", ">", "<", "="];
    let operator = operators.into_iter().find(|it| text.starts_with(it));
    let bound = text[operator.map_or(0, str::len)..].split('=').next().unwrap_or_default();
    let bound = bound.trim_end_matches(['*', '.']);
    let written = match operator.unwrap_or("=") {
        "==" => vec![("=", bound)],
        "~=" => vec![(">=", bound), ("=", bound.rsplit_once('.').map_or("", |it| it.0))],
        // conda writes `<2.0a0` to leave out the pre-releases of 2.
        "<" => vec![("<", bound.strip_suffix(".0a0").unwrap_or(bound))],
        other => vec![(other, bound)],
    };
    written.into_iter().filter_map(|(operator, it)| Some((operator, conda_version(it)?))).collect()
}

fn range<'a>(comparisons: impl IntoIterator<Item = &'a Comparison>) -> Range {
    let texts = comparisons.into_iter().map(|(operator, bound)| format!("{operator}{bound}"));
    Vec::from_iter(texts).join(",").parse().unwrap_or_default()
}

/// Whether the versions that `spec` takes include this one. Its build is not looked at.
pub fn admits(spec: &str, version: &Version) -> bool {
    alternatives(spec).iter().any(|all| range(all).contains(version))
}

/// The shortest range around `version` that is within all of `specs`.
pub fn common_range<'a>(specs: impl IntoIterator<Item = &'a str>, version: &Version) -> Range {
    let around = |spec| alternatives(spec).into_iter().find(|all| range(all).contains(version));
    let mut all: Vec<_> = specs.into_iter().filter_map(around).flatten().collect();
    all.sort_by(|one, other| (&one.1, one.0).cmp(&(&other.1, other.0)));
    all.dedup();
    let with = |operator: &'static str| all.iter().filter(move |it| it.0 == operator);
    let exact = with("=").max_by_key(|it| it.1.as_str().len());
    let is_implied = |(operator, bound): &&Comparison| {
        exact.is_some_and(|(_, exact)| match *operator {
            ">=" => exact >= bound,
            ">" | "<" | "!=" => {
                !exact.compare_to_bound(bound).is_eq() && !bound.compare_to_bound(exact).is_eq()
            }
            _ => false,
        })
    };
    let bounds = [with(">=").next_back(), with(">").next_back(), with("<").next()];
    let bounds = bounds.into_iter().flatten().chain(with("<=")).chain(with("!="));
    range(exact.into_iter().chain(bounds.filter(|it| !is_implied(it))))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn the_ranges_of_a_closure_become_one() {
        for (specs, held, expected) in [
            ("z >=1.3.1,<2.0a0;z >=1.2.13,<1.4.0a0;z", "1.3.1", ">=1.3.1, <1.4"),
            ("python >=3.11,<3.12.0a0;python_abi 3.11.* *_cp311;python >=3.9", "3.11.17", "=3.11"),
            ("python >=3.11.4;python 3.11.*", "3.11.17", "=3.11, >=3.11.4"),
            ("a 2.7|>=3.6,!=3.7.0", "3.8", ">=3.6, !=3.7.0"),
            ("a ~=1.4.2;a * *_gnu", "1.4.5", "=1.4, >=1.4.2"),
            ("x264 >=1!164.3095,<1!165", "164.3095", ">=164.3095, <165"),
        ] {
            let range = common_range(specs.split(';'), &held.parse().unwrap());
            assert_eq!(range.to_string(), expected);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 512, ..Default::default() })]

        #[test]
        fn the_common_range_takes_what_all_take(
            specs in prop::collection::vec(r"a (>=|<=|>|<|!=|)[1-3](\.[0-2])?", 1..4),
            held in r"[1-3]\.[0-2]\.[01]",
            other in r"[1-3]\.[0-2]\.[01]",
        ) {
            let [held, other] = [held, other].map(|it| it.parse::<Version>().unwrap());
            let specs: Vec<_> = specs.iter().map(String::as_str).filter(|it| admits(it, &held)).collect();
            let range = common_range(specs.iter().copied(), &held);
            prop_assert!(range.contains(&held));
            prop_assert!(range.contains(&other) || !specs.iter().all(|it| admits(it, &other)));
        }
    }
}
