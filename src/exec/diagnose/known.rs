//! Failures whose cause is known: a spec's `[[advice]]`, and the kinds in `known.toml`.

use regex_lite::Regex;
use serde::Deserialize;

use crate::model::{Advice, placeholder::abbreviate};

/// How much of a test's output the built-in kinds are looked for in.
const TAIL_LINES: usize = 200;

#[derive(Deserialize)]
struct KnownErrors {
    kind: Vec<Advice>,
}

/// What to say about a failed test that printed `text`: the spec's advice, then a built-in kind.
pub fn advice(of_spec: &[Advice], text: &str) -> Vec<Advice> {
    let lines: Vec<_> = text.lines().collect();
    let mut found = matching(of_spec, &lines);
    found.extend(built_in(&lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n")));
    found
}

pub(super) fn matching(of_spec: &[Advice], lines: &[&str]) -> Vec<Advice> {
    let matches = |advice: &&Advice| {
        Regex::new(&advice.pattern).is_ok_and(|regex| lines.iter().any(|line| regex.is_match(line)))
    };
    of_spec.iter().filter(matches).cloned().collect()
}

/// The first kind that `evidence` shows. CMake wraps its messages, so lines are joined first.
pub(super) fn built_in(evidence: &str) -> Vec<Advice> {
    let text = abbreviate(evidence).split_whitespace().collect::<Vec<_>>().join(" ");
    let text = text.replace(['‘', '’', '`'], "'");
    let found = table().into_iter().find_map(|kind| {
        let groups = Regex::new(&kind.pattern).expect("a test compiles each").captures(&text)?;
        let subject = groups.iter().skip(1).flatten().next().map_or("", |group| group.as_str());
        let fill = |text: &str| text.replace("{}", subject);
        Some(Advice { cause: kind.cause.as_deref().map(fill), fix: fill(&kind.fix), ..kind })
    });
    found.into_iter().collect()
}

fn table() -> Vec<Advice> {
    toml::from_str::<KnownErrors>(include_str!("known.toml")).expect("a test reads the table").kind
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_pattern_compiles_and_captures_what_its_text_needs() {
        for kind in super::table() {
            let regex = regex_lite::Regex::new(&kind.pattern).unwrap();
            let has_blank = kind.fix.contains("{}") || kind.cause.unwrap().contains("{}");
            assert!(!has_blank || regex.captures_len() > 1, "{}", kind.pattern);
        }
    }
}
