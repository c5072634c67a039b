//! What `new` makes of one build system's files.

use std::collections::{BTreeMap, BTreeSet};

use regex_lite::Regex;
use toml_edit::Value;

#[derive(Default)]
pub struct ProjectSettings {
    pub args: Vec<String>,
    pub defines: BTreeMap<String, Value>,
    /// Defines that the project may change as it configures.
    pub overridden: BTreeSet<String>,
    /// Packages, as the project names them.
    pub needs: BTreeSet<String>,
    /// Those that it needs under a condition that `new` cannot evaluate.
    pub may_need: BTreeSet<String>,
    /// What the user should look at.
    pub doubts: Vec<String>,
}

pub fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// What a package for a stack does without.
#[rustfmt::skip]
const UNWANTED: &[&str] = &[
    "test", "tests", "testing", "testsuite", "unittest", "unittests", "example", "examples", "sample",
    "samples", "demo", "demos", "doc", "docs", "documentation", "doxygen", "manpages", "bench",
    "benchmark", "benchmarks", "benchmarking", "fuzzer", "fuzzers", "werror",
];
const NEGATIONS: [&str; 5] = ["no", "disable", "without", "skip", "exclude"];
const FILLERS: [&str; 8] = ["build", "enable", "with", "as", "lib", "libs", "library", "libraries"];

/// The value that a boolean option should have, where its name says that it is about tests,
/// examples, documentation, fatal warnings or shared libraries.
pub fn wanted_value(option: &str) -> Option<bool> {
    let option = option.to_ascii_lowercase();
    let words: Vec<_> = option.split(['_', '-']).collect();
    let is_negated = words.iter().any(|word| NEGATIONS.contains(word));
    let is_plain = |word: &&str| !FILLERS.contains(word) && !NEGATIONS.contains(word);
    let about_dependency = ["use", "link", "system", "external", "bundled"];
    match words.into_iter().filter(is_plain).collect::<Vec<_>>()[..] {
        [.., "system" | "external" | "bundled", _] => None,
        [.., last] if UNWANTED.contains(&last) => Some(is_negated),
        [.., "test" | "example", "programs" | "apps"] | [.., "warnings", "errors"] => {
            Some(is_negated)
        }
        ["shared"] => Some(!is_negated),
        // The first word is the project's own name.
        [first, "shared"] if !about_dependency.contains(&first) => Some(!is_negated),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_options_name_says_what_it_is_for() {
        for (wanted, options) in [
            (
                Some(false),
                "BUILD_TESTING A_DOC ENABLE_A_TEST a_build_examples unit-tests A_WARNINGS_AS_ERRORS",
            ),
            (
                Some(true),
                "A_WITHOUT_TESTS DISABLE_WERROR BUILD_SHARED_LIBS A_BUILD_SHARED ENABLE_SHARED",
            ),
            (
                None,
                "USE_SYSTEM_BENCHMARK ENABLE_TEST_HOOKS LINK_APPS_SHARED USE_SHARED A_SHARED_MEMORY LATEST",
            ),
        ] {
            options.split(' ').for_each(|it| assert_eq!(super::wanted_value(it), wanted, "{it}"));
        }
    }
}
