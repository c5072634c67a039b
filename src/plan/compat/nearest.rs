//! The nearest versions that mend an incompatibility, found by trying each against every rule.

use super::{
    facts::CompatFacts,
    judge::{COMPILERS, CUDA, CUDNN, CudaSetup, Culprit, GLIBC, Incompatibility, judge, titled},
};
use crate::model::{Severity, Version};

/// One phrase for each culprit that another version mends: `CUDA 12.4 or later`.
pub fn versions_that_mend<'a>(
    facts: CompatFacts<'a>,
    setup: &CudaSetup<'a>,
    incompatibility: &Incompatibility<'a>,
) -> Vec<String> {
    let names = incompatibility.culprits.iter().filter_map(|culprit| match culprit {
        Culprit::Version(name) => Some(*name),
        _ => None,
    });
    names.filter_map(|name| nearest(facts, setup, incompatibility, name)).collect()
}

struct Candidate {
    version: Version,
    mends: bool,
    /// How many errors the whole setup then has.
    errors: usize,
}

fn nearest<'a>(
    facts: CompatFacts<'a>,
    setup: &CudaSetup<'a>,
    incompatibility: &Incompatibility<'a>,
    name: &'a str,
) -> Option<String> {
    let current = setup.versions.get(name)?;
    let attempt = |version: Version| {
        let mut other = setup.clone();
        // "GCC 11" has to hold for its last minor, and "CUDA 11.4" for its last update.
        other.versions.insert(name, format!("{version}.99").parse().ok()?);
        let left = judge(facts, &other);
        let mends = !left.iter().any(|left| {
            left.rule == incompatibility.rule && is_about_the_same(left, incompatibility)
        });
        let errors = left.iter().filter(|left| left.severity == Severity::Error).count();
        Some(Candidate { version, mends, errors })
    };
    let mut candidates = candidates(facts, name);
    candidates.retain(|version| current.compare_to_bound(version).is_ne());
    candidates.sort();
    candidates.dedup();
    let trials: Vec<_> = candidates.into_iter().filter_map(attempt).collect();
    let fewest = trials.iter().filter(|trial| trial.mends).map(|trial| trial.errors).min()?;
    let is_best = |trial: &Candidate| trial.mends && trial.errors == fewest;
    let (older, newer) = trials.split_at(trials.partition_point(|trial| trial.version < *current));
    let title = match name {
        CUDA => "CUDA",
        CUDNN => "cuDNN",
        GLIBC => "a toolchain with glibc",
        _ => name,
    };
    if let Some(at) = newer.iter().position(is_best) {
        let is_open = at + 1 < newer.len() && newer[at..].iter().all(|trial| trial.mends);
        return Some(titled(title, &newer[at].version) + if is_open { " or later" } else { "" });
    }
    Some(titled(title, &older.iter().rfind(|trial| is_best(trial))?.version))
}

fn is_about_the_same(one: &Incompatibility<'_>, other: &Incompatibility<'_>) -> bool {
    one.culprits.iter().all(|culprit| other.culprits.contains(culprit))
}

fn candidates(facts: CompatFacts<'_>, name: &str) -> Vec<Version> {
    let parsed = |texts: Vec<String>| texts.iter().filter_map(|text| text.parse().ok()).collect();
    match name {
        CUDA => facts.cudas().map(|row| row.version.clone()).collect(),
        CUDNN => facts.cudnns().flat_map(|row| row.versions.clone()).collect(),
        GLIBC => parsed((17..=42).map(|minor| format!("2.{minor}")).collect()),
        _ if COMPILERS.contains(&name) => {
            let limits = facts
                .cudas()
                .filter_map(|row| if name == "gcc" { Some(row.gcc) } else { row.clang });
            parsed(limits.flatten().map(|major| major.to_string()).collect())
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::config::RuleSettings;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..ProptestConfig::with_cases(64) })]

        #[test]
        fn an_offered_version_mends_what_it_is_offered_for(
            cuda in "1[1-3]\\.[0-6]\\.[0-2]",
            gcc in "([5-9]|1[0-7])\\.[1-4]\\.0",
            cudnn in "(8\\.[89]|9\\.1?[0-7])\\.0",
            glibc in "2\\.(28|39|41|42)",
            arch in "35|60|75|86|90a|101|120f",
        ) {
            let site = RuleSettings::default();
            let facts = CompatFacts::new(&site);
            let versions = [(CUDA, cuda), ("gcc", gcc), (CUDNN, cudnn), (GLIBC, glibc)];
            let setup = CudaSetup {
                versions: versions.map(|(name, version)| (name, version.parse().unwrap())).into(),
                archs: vec![arch.parse().unwrap()],
                ..CudaSetup::default()
            };
            for incompatibility in judge(facts, &setup).iter().filter(|it| it.severity == Severity::Error) {
                let offers = versions_that_mend(facts, &setup, incompatibility);
                prop_assert!(!offers.is_empty() || incompatibility.other_remedy.is_some(), "{}", incompatibility.message);
                for offer in offers {
                    let (title, version) = offer.trim_end_matches(" or later").rsplit_once(' ').unwrap();
                    let name = title.rsplit(' ').next().unwrap().to_lowercase();
                    let mut mended = setup.clone();
                    *mended.versions.get_mut(name.as_str()).unwrap() = format!("{version}.3").parse().unwrap();
                    let left = judge(facts, &mended);
                    let stays = left.iter().any(|it| it.rule == incompatibility.rule && it.culprits == incompatibility.culprits);
                    prop_assert!(!stays, "{}: {offer}", incompatibility.message);
                }
            }
        }
    }
}
