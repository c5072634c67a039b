//! Failures whose cause is known: a spec's `[[advice]]`, and the kinds in `known.toml`.

use std::io::Read;

use regex_lite::Regex;
use serde::Deserialize;

use super::{log, shorten};
use crate::model::{Advice, placeholder::abbreviate};

/// How much of a test's output the built-in kinds are looked for in.
const TAIL_LINES: usize = 200;

#[derive(Deserialize)]
struct KnownErrors {
    kind: Vec<Advice>,
}

/// What to say about a failed test that printed `text`: the spec's advice, then a built-in kind.
pub fn advice(of_spec: &[Advice], text: &str) -> Vec<Advice> {
    let text = log::without_colour(text.as_bytes());
    let mut search = AdviceSearch::new(of_spec);
    search.search(&text);
    let text = String::from_utf8_lossy(&text);
    let lines: Vec<_> = text.lines().collect();
    let tail =
        shorten::for_matching(lines[lines.len().saturating_sub(TAIL_LINES)..].iter().copied());
    search.found().chain(built_in(&tail)).collect()
}

/// The first line of `output` that each advice is about.
pub fn advised_lines(of_spec: &[Advice], output: impl Read) -> Vec<String> {
    let mut search = AdviceSearch::new(of_spec);
    if !of_spec.is_empty() {
        log::blocks(output).for_each(|block| search.search(&block));
    }
    let mut lines: Vec<_> = search.0.into_iter().filter_map(|pattern| pattern.first_line).collect();
    lines.dedup();
    lines
}

/// Looks for a spec's patterns in output that comes a block at a time.
pub(super) struct AdviceSearch<'a>(Vec<AdvicePattern<'a>>);

struct AdvicePattern<'a> {
    advice: &'a Advice,
    regex: regex::bytes::Regex,
    first_line: Option<String>,
}

impl<'a> AdviceSearch<'a> {
    pub fn new(of_spec: &'a [Advice]) -> Self {
        let compile = |advice: &'a Advice| {
            Some(AdvicePattern { advice, regex: advice.regex().ok()?, first_line: None })
        };
        Self(of_spec.iter().filter_map(compile).collect())
    }

    pub fn search(&mut self, lines: &[u8]) {
        for AdvicePattern { regex, first_line, .. } in &mut self.0 {
            // A match in the whole block may span lines, so it only says where to look closer.
            if first_line.is_none() && regex.is_match(lines) {
                let found = lines.split(|&byte| byte == b'\n').find(|line| regex.is_match(line));
                *first_line = found.map(|line| String::from_utf8_lossy(line).trim_end().into());
            }
        }
    }

    pub fn found(&self) -> impl Iterator<Item = Advice> {
        self.0.iter().filter(|it| it.first_line.is_some()).map(|it| it.advice.clone())
    }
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
