//! Finds the first real error among the lines of a log.
//!
//! A line that looks like an error proves little: configure checks fail on purpose, and warnings
//! quote source text. So the build tool's own verdict is found first, and the error near it.

use std::ops::Range;

const MAX_LINES: usize = 16;
const MAX_NESTED_BUILDS: usize = 16;

#[rustfmt::skip]
pub const ERRORS: [&str; 26] = [
    ": error: ", ": error #", ": fatal error: ", ": catastrophic error", ": internal compiler error",
    ": Error: ", "Internal Compiler Error", "undefined reference to", "multiple definition of",
    "cannot find -l", "ld: cannot ", "relocation truncated", "can not be used when making",
    " fatal   : ", " error   : ", "; error ", "cannot open shared object file", "undefined symbol: ",
    ": command not found", "*** No rule to make target", "*** No targets specified", ".  Stop.",
    "Segmentation fault", "failed to convert GOTPCREL", "relocation overflow", MESONS_VERDICT,
];
pub const OPENINGS: [&str; 5] = [
    "CMake Error",
    "Traceback (most recent call last)",
    "Fatal Error: ",
    "Error: ",
    CYTHONS_OPENING,
];
const CYTHONS_OPENING: &str = "Error compiling Cython file:";
#[rustfmt::skip]
pub const HINTS: [&str; 9] = [
    "error:", "ERROR", "fatal:", "No such file or directory", ": not found", "Permission denied",
    "Read-only file system", "No space left on device", "Killed",
];
/// Every verdict of a build tool holds one of these.
pub const VERDICTS: [&str; 5] =
    ["FAILED: ", "CMake Error", "configure: error:", MAKES_VERDICT, MESONS_VERDICT];
const MESONS_VERDICT: &str = ": ERROR: ";
const MAKES_VERDICT: &str = ": *** ";
/// Every sign that all before it was harmless holds one of these.
pub const SUCCESSES: [&str; 3] =
    ["(ignored)", "-- Build files have been written", "config.status: "];
/// Starts the line that names the command at which a script stopped.
const STOPPED: &str = "stopped at line ";
/// Programs that run no others, and so can have printed only errors in their own names.
const UTILITIES: &str =
    "[ [[ test cat cd chmod cmp cp diff grep install ln ls mkdir mv rm sed tar touch";

#[derive(Debug, PartialEq, Eq)]
pub struct Excerpt<'a> {
    /// The index of the error's own line.
    pub at: usize,
    pub lines: Vec<&'a str>,
    pub target: Option<&'a str>,
    pub command: Option<&'a str>,
    /// Whether a build tool vouches that this is what stopped it.
    pub is_certain: bool,
}

impl<'a> Excerpt<'a> {
    pub fn find(lines: &[&'a str]) -> Option<Self> {
        if let Some(found) = Self::of_last_command(lines) {
            return Some(found);
        }
        let Some(verdict) = lines.iter().position(|line| is_verdict(line)) else {
            let everything = 0..lines.len();
            let at = first_error(lines, since_last_success(lines, everything))?;
            return Some(Self { is_certain: false, ..Self::around(lines, at) });
        };
        Some(if let Some(target) = lines[verdict].strip_prefix("FAILED: ") {
            Self::of_ninja(lines, verdict, target, 0)
        } else if is_makes_verdict(lines[verdict]) {
            Self::of_make(lines, verdict)
        } else {
            Self::around(lines, verdict)
        })
    }

    /// The output of the command that stopped a script, where it can be told from that of earlier
    /// commands, which were allowed to fail.
    fn of_last_command(lines: &[&'a str]) -> Option<Self> {
        let stop = lines.iter().rposition(|line| !line.trim().is_empty())?;
        let (_, command) = lines[stop].strip_prefix(STOPPED)?.split_once(": ")?;
        let words: Vec<_> =
            command.split_whitespace().map(|word| word.trim_matches(['"', '\''])).collect();
        if UTILITIES.split(' ').any(|utility| words.first() == Some(&utility)) {
            let is_own = |line: &&&str| line.contains(&format!("{}: ", words[0]));
            let count = lines[..stop].iter().rev().take_while(is_own).count();
            return Some(Self::verbatim(lines, stop - count..stop + 1));
        }
        let is_source = |word: &&str| {
            [".c", ".cc", ".cpp", ".cu", ".f", ".f90"].iter().any(|it| word.ends_with(it))
        };
        let sources: Vec<_> = words.into_iter().filter(is_source).collect();
        let from = lines[..stop]
            .iter()
            .position(|line| sources.iter().any(|it| line.contains(&format!("{it}:"))))?;
        let at = first_error(lines, from..stop)?;
        Some(Self { is_certain: false, ..Self::around(lines, at) })
    }

    /// Ninja prints the target, the command, and then all of that command's output.
    fn of_ninja(lines: &[&'a str], verdict: usize, target: &'a str, depth: usize) -> Self {
        let start = lines.len().min(verdict + 2);
        let ends_output = |line: &&str| {
            let progress = line.strip_prefix('[').and_then(|rest| rest.split_once('/'));
            progress.is_some_and(|(done, _)| done.parse::<u32>().is_ok())
                || line.starts_with("FAILED: ")
                || line.starts_with("ninja: build stopped")
        };
        let end = lines[start..].iter().position(ends_output).map_or(lines.len(), |at| start + at);
        // A nested build, such as an ExternalProject's, prints verdicts and progress of its own.
        let nested = lines[start..].iter().position(|line| line.starts_with("FAILED: "));
        let found = match (first_error(lines, start..end), nested) {
            (Some(at), _) => Self::around(lines, at),
            (None, Some(at))
                if depth < MAX_NESTED_BUILDS && lines[verdict + 1].contains("--build") =>
            {
                return Self::of_ninja(
                    lines,
                    start + at,
                    &lines[start + at]["FAILED: ".len()..],
                    depth + 1,
                );
            }
            (None, _) => {
                Self::verbatim(lines, if start == end { verdict..verdict + 1 } else { start..end })
            }
        };
        let target = target
            .split_once("] ")
            .filter(|_| target.starts_with("[code="))
            .map_or(target, |it| it.1);
        Self { target: Some(target.trim()), command: lines.get(verdict + 1).copied(), ..found }
    }

    /// Make names the target last, behind the mixed output of every job.
    fn of_make(lines: &[&'a str], verdict: usize) -> Self {
        let rule = lines[verdict].split_once("*** [").and_then(|(_, rest)| rest.rsplit_once(']'));
        let Some(target) = rule.and_then(|(rule, _)| rule.rsplit(": ").next()) else {
            return Self::around(lines, verdict);
        };
        let stem =
            target.rsplit('/').next().and_then(|file| file.split('.').next()).unwrap_or(target);
        let names_target = |line: &str| {
            line.split([' ', '/', '(']).any(|word| word.split(['.', ':']).next() == Some(stem))
        };
        let is_command = |line: &str| line.contains(" -o ") || line.contains(" -c ");
        let window = since_last_success(lines, 0..verdict);
        let command = (0..verdict).rfind(|&at| is_command(lines[at]) && names_target(lines[at]));
        let mention = command.or_else(|| window.clone().find(|&at| names_target(lines[at])));
        let error = mention.and_then(|from| first_error(lines, from..verdict)).or_else(|| {
            // An earlier command's errors end where make shows the next command.
            let is_message = |line: &str| {
                line.contains(':') || line.starts_with([' ', '\t']) || line.ends_with('.')
            };
            let start = window
                .clone()
                .rfind(|&at| !is_message(lines[at]))
                .map_or(window.start, |at| at + 1);
            first_error(lines, start..verdict)
        });
        let found = match error {
            Some(at) => Self::around(lines, at),
            None => {
                let after_errors =
                    (0..verdict).rfind(|&at| is_error(lines[at])).map_or(0, |at| at + 1);
                Self::verbatim(lines, verdict.saturating_sub(6).max(after_errors)..verdict + 1)
            }
        };
        Self { target: Some(target), command: command.map(|at| lines[at]), ..found }
    }

    fn verbatim(lines: &[&'a str], range: Range<usize>) -> Self {
        let at = range.start.max(range.end.saturating_sub(MAX_LINES));
        Self {
            at,
            lines: lines[at..range.end].to_vec(),
            target: None,
            command: None,
            is_certain: true,
        }
    }

    /// The error at `at`, with the lines that lead to it and explain it.
    pub fn around(lines: &[&'a str], at: usize) -> Self {
        let error = lines[at];
        if error == CYTHONS_OPENING {
            // It quotes the source between two rules, and then says what is wrong.
            let mut rules = (at..lines.len()).filter(|&at| lines[at].starts_with("--------"));
            let said = rules
                .nth(1)
                .and_then(|rule| (rule + 1..lines.len()).find(|&at| !lines[at].is_empty()));
            if let Some(said) = said {
                return Self::verbatim(lines, at..said + 1);
            }
        }
        let is_block = error.starts_with("CMake Error") || error.starts_with("Traceback");
        let continues = |line: &&&str| {
            line.starts_with([' ', '\t'])
                || line.contains(": note: ")
                || is_block && (line.is_empty() || line.starts_with("Call Stack"))
                || error.contains("undefined reference") && line.contains("undefined reference")
        };
        let end = at + 1 + lines[at + 1..].iter().take_while(continues).count();
        let mut shown = lead_in(&lines[..at]);
        let mut body: Vec<_> =
            lines[at..end].iter().filter(|line| !line.trim().is_empty()).copied().collect();
        if error.starts_with("Traceback") {
            body.extend(lines.get(end));
            body.drain(1..body.len().saturating_sub(7).max(1));
        } else if is_block {
            // CMake quotes a failed compiler's whole output, and the error is far down in it.
            let inner = body.iter().skip(1).position(|line| is_error(line.trim_start()));
            if let Some(inner) = inner.filter(|&inner| inner > 5) {
                body.splice(4..=inner, ["  [...]"]);
            }
        } else {
            body.truncate(9);
        }
        shown.extend(body);
        shown.truncate(MAX_LINES);
        Self { at, lines: shown, target: None, command: None, is_certain: true }
    }
}

/// The includes and instantiations that a compiler prints before an error.
fn lead_in<'a>(before: &[&'a str]) -> Vec<&'a str> {
    #[rustfmt::skip]
    const MARKS: [&str; 9] = [
        "In file included from", "       from ", ": In ", ": in function", ": At ", "required from",
        "required by", "inlined from", ", needed by ",
    ];
    let count =
        before.iter().rev().take_while(|line| MARKS.iter().any(|mark| line.contains(mark))).count();
    let mut shown = before[before.len() - count..].to_vec();
    if count > 5 {
        shown.splice(1..count - 3, ["  [...]"]);
    }
    shown
}

pub fn is_verdict(line: &str) -> bool {
    is_makes_verdict(line)
        || line.contains(MESONS_VERDICT) && line.contains("meson.")
        || VERDICTS.iter().any(|&mark| mark != MAKES_VERDICT && line.starts_with(mark))
}

fn is_makes_verdict(line: &str) -> bool {
    line.contains(MAKES_VERDICT)
        && (line.contains("] ") || line.ends_with("Stop."))
        && !line.ends_with("(ignored)")
}

pub fn is_success(line: &str) -> bool {
    let [ignored, openings @ ..] = SUCCESSES;
    line.ends_with(ignored) || openings.iter().any(|opening| line.starts_with(opening))
}

/// The part of `range` behind the last sign that all before it was harmless.
fn since_last_success(lines: &[&str], range: Range<usize>) -> Range<usize> {
    range.clone().rfind(|&at| is_success(lines[at])).map_or(range.start, |at| at + 1)..range.end
}

/// The first clear error in `range`, or else the last line that hints at one.
pub fn first_error(lines: &[&str], mut range: Range<usize>) -> Option<usize> {
    range.clone().find(|&at| is_error(lines[at])).or_else(|| range.rfind(|&at| is_hint(lines[at])))
}

fn is_hint(line: &str) -> bool {
    !is_aside(line) && HINTS.iter().any(|hint| line.contains(hint))
}

pub fn is_error(line: &str) -> bool {
    (ERRORS.iter().any(|mark| line.contains(mark))
        || OPENINGS.iter().any(|it| line.starts_with(it)))
        && !is_aside(line)
}

/// A warning, a status line, or the source text that a compiler quotes.
pub fn is_aside(line: &str) -> bool {
    let error = line.find("error").unwrap_or(line.len());
    let quote = line.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit());
    [": warning", ": note: "].iter().any(|mark| line[..error].contains(mark))
        || line.starts_with("warning")
        || line.starts_with("-- ")
        || line.starts_with("checking ")
        || quote.starts_with('|')
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const NOISE: [&str; 7] = [
        "[7/90] Building CXX object error.cc.o",
        "a.c:1:2: warning: format \": error: %s\" is unused",
        "   12 |   puts(\"x: error: y\");",
        "-- Looking for strerror: not found",
        "checking for error: No such file or directory",
        "a.c:9:1: note: error: is spelt so here",
        "",
    ];
    const PIECES: [&str; 9] = [
        "FAILED: a.o",
        "cmake --build .",
        "make: *** [Makefile:2: a.o] Error 1",
        "CMake Error at x:",
        "Traceback (most recent call last):",
        "  é",
        "a.c:1:1: error: x",
        "In file included from a",
        "",
    ];

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..Default::default() })]

        #[test]
        fn noise_never_hides_the_error(
            mut lines in prop::collection::vec(prop::sample::select(&NOISE[..]), 0..60),
            at in any::<prop::sample::Index>(),
        ) {
            let at = at.index(lines.len() + 1);
            lines.insert(at, "b.c:3:4: error: expected ';'");
            lines.push("make[2]: *** [Makefile:4: b.o] Error 1");
            prop_assert_eq!(Excerpt::find(&lines).map(|found| found.at), Some(at));
        }

        #[test]
        fn any_log_gives_a_short_excerpt(lines in prop::collection::vec(prop::sample::select(&PIECES[..]), 0..40)) {
            prop_assert!(Excerpt::find(&lines).is_none_or(|found| found.lines.len() <= MAX_LINES));
        }
    }
}
