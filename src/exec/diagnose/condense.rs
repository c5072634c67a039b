//! Cuts a log of any size down to the few megabytes in which its first real error can be.
//!
//! The log is read in blocks. Kept are its start and its end, the blocks around the build
//! tool's first verdict, and those around the first errors before and after that verdict. `excerpt`
//! then reads what is kept as if it were the whole log, which it is for all but very long ones.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    fs::File,
    io::{self, Read},
    ops::Range,
    path::Path,
    sync::LazyLock,
};

use regex::bytes::Regex;

use super::{excerpt, log};

/// How many blocks are kept at the start, at the end, and on each side of the verdict.
const CONTEXT: usize = 16;
/// How many blocks with errors are kept on each side of the verdict, each with its two neighbours.
const ERROR_BLOCKS: usize = 4;

struct LogBlock {
    first_line: usize,
    text: Vec<u8>,
}

pub struct CondensedLog {
    /// Each with the number of its first line in the whole log.
    blocks: Vec<(usize, String)>,
}

impl CondensedLog {
    /// What follows the last line that starts with `opening`. `inspect` sees all of that, kept or
    /// not. A log that cannot be read is empty.
    pub fn read(path: &Path, opening: Option<&str>, inspect: impl FnMut(&[u8])) -> Self {
        let condense = || -> io::Result<Self> {
            let mut file = File::open(path)?;
            let skipped = opening.map_or(Ok(0), |opening| log::seek_behind(&mut file, opening))?;
            Ok(Self::of(file, skipped + 1, inspect))
        };
        condense().unwrap_or(Self { blocks: Vec::new() })
    }

    fn of(output: impl Read, mut first_line: usize, mut inspect: impl FnMut(&[u8])) -> Self {
        let (mut marks, mut kept) = (Landmarks::default(), BTreeMap::new());
        for (index, text) in log::blocks(output).enumerate() {
            inspect(&text);
            marks.note(index, &text);
            let lines = memchr::memchr_iter(b'\n', &text).count();
            kept.insert(index, LogBlock { first_line, text });
            first_line += lines;
            if index % CONTEXT == 0 {
                marks.prune(&mut kept);
            }
        }
        marks.prune(&mut kept);
        let as_text =
            |block: LogBlock| (block.first_line, String::from_utf8_lossy(&block.text).into_owned());
        Self { blocks: kept.into_values().map(as_text).collect() }
    }

    pub fn lines(&self) -> Vec<&str> {
        self.blocks.iter().flat_map(|(_, text)| text.lines()).collect()
    }

    /// Where one of [`Self::lines`] is in the whole log, counted from 1.
    pub fn line_number(&self, index: usize) -> usize {
        let numbers = self.blocks.iter().flat_map(|(first, text)| text.lines().zip(*first..));
        numbers.map(|(_, number)| number).nth(index).unwrap_or(0)
    }
}

/// The blocks, by index, that hold what `excerpt` looks for.
#[derive(Default)]
struct Landmarks {
    verdict: Option<usize>,
    /// The last sign before the verdict that all before it was harmless.
    success: Option<usize>,
    /// The first ones since that sign.
    errors_before: Vec<usize>,
    errors_after: Vec<usize>,
    /// The last error, or hint of one, before the verdict.
    last_hint: Option<usize>,
}

impl Landmarks {
    fn note(&mut self, index: usize, text: &[u8]) {
        static PROGRESS: LazyLock<Regex> =
            LazyLock::new(|| any_of(&[&excerpt::VERDICTS, &excerpt::SUCCESSES]));
        static TROUBLE: LazyLock<Regex> =
            LazyLock::new(|| any_of(&[&excerpt::ERRORS, &excerpt::OPENINGS, &excerpt::HINTS]));
        let errors = match self.verdict {
            Some(_) if self.errors_after.len() == ERROR_BLOCKS => return,
            Some(_) => &mut self.errors_after,
            None => {
                for line in lines_with(&PROGRESS, text) {
                    if excerpt::is_verdict(&line) {
                        self.verdict = Some(index);
                        break;
                    } else if excerpt::is_success(&line) {
                        self.success = Some(index);
                        self.errors_before.clear();
                    }
                }
                &mut self.errors_before
            }
        };
        let mut trouble =
            lines_with(&TROUBLE, text).filter(|line| !excerpt::is_aside(line)).peekable();
        if trouble.peek().is_some() && self.verdict.is_none() {
            self.last_hint = Some(index);
        }
        if errors.len() < ERROR_BLOCKS && trouble.any(|line| excerpt::is_error(&line)) {
            errors.push(index);
        }
    }

    /// Drops the blocks that are near no landmark, and at neither end of what has been read.
    fn prune(&self, blocks: &mut BTreeMap<usize, LogBlock>) {
        let around = |index: usize, reach: usize| index.saturating_sub(reach)..index + reach + 1;
        let last = blocks.keys().next_back().copied();
        let wide =
            [Some(0), last, self.verdict].into_iter().flatten().map(|index| around(index, CONTEXT));
        let narrow = self
            .errors_before
            .iter()
            .chain(&self.errors_after)
            .chain(&self.success)
            .chain(&self.last_hint);
        let wanted: Vec<Range<usize>> = wide.chain(narrow.map(|&index| around(index, 1))).collect();
        blocks.retain(|index, _| wanted.iter().any(|range| range.contains(index)));
    }
}

fn any_of(lists: &[&[&str]]) -> Regex {
    let marks: Vec<_> = lists.concat().into_iter().map(regex::escape).collect();
    Regex::new(&marks.join("|")).expect("the marks are escaped")
}

/// The lines of `text` that hold one of `marks`. This is far quicker than a look at every line.
fn lines_with<'a>(marks: &'a Regex, mut text: &'a [u8]) -> impl Iterator<Item = Cow<'a, str>> {
    std::iter::from_fn(move || {
        let at = marks.find(text)?.start();
        let start = memchr::memrchr(b'\n', &text[..at]).map_or(0, |end| end + 1);
        let end = memchr::memchr(b'\n', &text[at..]).map_or(text.len(), |end| at + end);
        let line = &text[start..end];
        text = &text[end..];
        Some(String::from_utf8_lossy(line.strip_suffix(b"\r").unwrap_or(line)))
    })
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::{excerpt::Excerpt, *};

    const PIECES: [&str; 7] = [
        "FAILED: b.o\ncc -c b.c\nb.c:3:4: error: under ninja\n[8/9] next",
        "make: *** [Makefile:2: a.o] Error 1",
        "make: [Makefile:2: a.o] Error 1 (ignored)",
        "CMake Error at x:\n  why",
        "In file included from c.c:1:\nc.h:1:1: error: x\n    1 | y",
        "cp: cannot stat 'x': No such file or directory",
        "d.c:1:2: warning: format \": error: %s\" is unused",
    ];

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(4), ..Default::default() })]

        #[test]
        fn the_same_error_is_found_as_in_the_whole_log(
            pieces in prop::collection::vec((prop::sample::select(&PIECES[..]), 0..2usize), 1..6),
        ) {
            let noise = format!("{}\n", "~".repeat(log::BLOCK_SIZE / 2)).repeat(5 * CONTEXT);
            let whole: String = pieces.iter().map(|(piece, gaps)| format!("{piece}\n{}", noise.repeat(*gaps))).collect();
            let condensed = CondensedLog::of(whole.as_bytes(), 1, |_| ());
            let short: Vec<_> = whole.lines().map(|line| if line.starts_with('~') { "~" } else { line }).collect();
            let kept: Vec<_> = condensed.lines().into_iter().map(|line| if line.starts_with('~') { "~" } else { line }).collect();
            prop_assert_eq!(
                Excerpt::find(&kept).map(|found| (condensed.line_number(found.at), found.lines)),
                Excerpt::find(&short).map(|found| (found.at + 1, found.lines))
            );
        }
    }
}
