//! A cursor over a patch's lines, which reads hunks of the unified and the context format.

use super::{
    diff::Hunk,
    error::{PatchError, PatchErrorKind},
};

/// So many empty lines of context may have been trimmed from the end of a patch.
const MAX_TRIMMED_LINES: usize = 3;
const MISCOUNTED: &str = "a hunk does not have the lines that its header counts";

pub struct PatchLines<'a> {
    lines: Vec<&'a [u8]>,
    pub next: usize,
    /// Whether the present file's header ends in CRLF, which then is the patch's and not the file's.
    pub strips_cr: bool,
}

impl<'a> PatchLines<'a> {
    /// `text` ends in a newline.
    pub fn new(text: &'a [u8]) -> Self {
        let lines = text.split_inclusive(|&byte| byte == b'\n').collect();
        Self { lines, next: 0, strips_cr: false }
    }

    pub fn peek(&self, ahead: usize) -> Option<&'a [u8]> {
        self.lines.get(self.next + ahead).copied()
    }

    pub fn sees(&self, ahead: usize, start: &[u8]) -> bool {
        self.peek(ahead).is_some_and(|line| line.starts_with(start))
    }

    pub fn malformed(&self, cause: &str) -> PatchError {
        PatchError::new(PatchErrorKind::Malformed, self.lines.len().min(self.next + 1), cause)
    }

    pub fn at_hunk(&self) -> bool {
        self.sees(0, b"@@ -") || self.sees(0, b"********") && self.context_range(1, "***").is_some()
    }

    /// All the hunks of one file.
    pub fn hunks(&mut self) -> Result<Vec<Hunk>, PatchError> {
        let mut hunks = Vec::new();
        while self.at_hunk() {
            hunks.push(if self.sees(0, b"@@") {
                self.unified_hunk()?
            } else {
                self.context_hunk()?
            });
            self.refuse_uncounted_changes()?;
        }
        Ok(hunks)
    }

    /// Passes the present line, whose text is `text`, and any "\ No newline" behind it.
    fn take(&mut self, text: &[u8]) -> Vec<u8> {
        let mut text = text.to_vec();
        if self.strips_cr && text.ends_with(b"\r\n") {
            text.remove(text.len() - 2);
        }
        self.next += 1;
        if self.sees(0, b"\\") {
            text.pop();
            self.next += 1;
        }
        text
    }

    fn unified_hunk(&mut self) -> Result<Hunk, PatchError> {
        let header = String::from_utf8_lossy(self.lines[self.next]);
        let mut words = header.split_whitespace().skip(1);
        let mut range =
            |sign| words.next().and_then(|word| unified_range(word.strip_prefix(sign)?));
        let (Some((old_start, old_len)), Some((new_start, new_len))) = (range('-'), range('+'))
        else {
            return Err(self.malformed("a hunk's header is not `@@ -LINE,COUNT +LINE,COUNT @@`"));
        };
        let mut hunk = Hunk { line: self.next + 1, old_start, new_start, ..Default::default() };
        self.next += 1;
        while hunk.old.len() < old_len || hunk.new.len() < new_len {
            let (old_left, new_left) = (old_len - hunk.old.len(), new_len - hunk.new.len());
            let Some(line) = self.peek(0) else {
                if old_left != new_left || old_left > MAX_TRIMMED_LINES {
                    return Err(self.malformed("it ends inside a hunk"));
                }
                hunk.push(b' ', b"\n".into());
                hunk.is_padded = true;
                continue;
            };
            let (sign, text) = match line {
                // Editors and mail programs drop the space before a tab or the end of a line.
                b"\n" | b"\r\n" | [b'\t', ..] => (b' ', line),
                _ => (line[0], &line[1..]),
            };
            let is_over = sign != b'+' && old_left == 0 || sign != b'-' && new_left == 0;
            if is_over || !b" +-".contains(&sign) {
                return Err(self.malformed(MISCOUNTED));
            }
            hunk.push(sign, self.take(text));
        }
        Ok(hunk)
    }

    /// The numbers of `*** FIRST,LAST ****` or `--- FIRST,LAST ----`.
    fn context_range(&self, ahead: usize, mark: &str) -> Option<(usize, usize)> {
        let mut words = str::from_utf8(self.peek(ahead)?).ok()?.split_whitespace();
        let (opening, range) = (words.next()?, words.next()?);
        let (first, last) = range.split_once(',').unwrap_or((range, range));
        let is_range = opening == mark && words.next().is_none_or(|end| end.starts_with(mark));
        is_range
            .then_some((first.parse::<u32>().ok()? as usize, last.parse::<u32>().ok()? as usize))
    }

    /// One half of a context hunk, each line with its sign. A half without changes has no lines.
    fn context_half(&mut self, range: (usize, usize), signs: &[u8]) -> Vec<(u8, Vec<u8>)> {
        let mut half = Vec::new();
        self.next += 1;
        while half.len() < (range.1 + 1).saturating_sub(range.0) {
            let (sign, text) = match self.peek(0) {
                Some([sign, b' ', text @ ..]) if signs.contains(sign) => (*sign, text),
                // Trimmed at its end. Before any other line, an empty one may not be the hunk's.
                Some([sign, b'\n']) if signs.contains(sign) => (*sign, &b"\n"[..]),
                Some(b"\n") if !half.is_empty() => (b' ', &b"\n"[..]),
                _ => break,
            };
            half.push((sign, self.take(text)));
        }
        half
    }

    fn context_hunk(&mut self) -> Result<Hunk, PatchError> {
        let mut hunk = Hunk { line: self.next + 1, ..Default::default() };
        self.next += 1;
        let old_range = self.context_range(0, "***").ok_or_else(|| self.malformed(MISCOUNTED))?;
        let old = self.context_half(old_range, b" -!");
        let new_range = self.context_range(0, "---").ok_or_else(|| self.malformed(MISCOUNTED))?;
        let new = self.context_half(new_range, b" +!");
        let has_both = !old.is_empty() && !new.is_empty();
        let (mut old, mut new) = (old.into_iter().peekable(), new.into_iter().peekable());
        loop {
            while let Some((_, text)) = old.next_if(|(sign, _)| *sign != b' ') {
                hunk.push(b'-', text);
            }
            while let Some((_, text)) = new.next_if(|(sign, _)| *sign != b' ') {
                hunk.push(b'+', text);
            }
            match (old.next(), new.next()) {
                (None, None) => break,
                (old, new) if has_both && old != new => return Err(self.malformed(MISCOUNTED)),
                (Some((_, text)), _) | (_, Some((_, text))) => hunk.push(b' ', text),
            }
        }
        // An empty range is written as the one line before it.
        let start = |(first, last): (usize, usize), len: usize| match len {
            0 => (first == last).then_some(first),
            _ => (first > 0 && first + len == last + 1).then(|| first - 1),
        };
        let starts = start(old_range, hunk.old.len()).zip(start(new_range, hunk.new.len()));
        (hunk.old_start, hunk.new_start) = starts.ok_or_else(|| self.malformed(MISCOUNTED))?;
        Ok(hunk)
    }

    /// Passing over lines that a header does not count would apply half of a change.
    fn refuse_uncounted_changes(&mut self) -> Result<(), PatchError> {
        let is_context = |line: &&&[u8]| line[0].is_ascii_whitespace();
        let ahead = self.lines[self.next..].iter().take_while(is_context).count();
        let is_change = match self.peek(ahead).unwrap_or_default().trim_ascii_end() {
            [b'-', b'-', b'-', b' ', ..] => !self.sees(ahead + 1, b"+++ "),
            // A mail's signature, the rule before a diffstat, or a MIME boundary.
            b"--" | b"---" | [b'-', b'-', b'-', b'-', ..] => false,
            [b'+' | b'-', ..] | [b'!', b' ', ..] => true,
            _ => false,
        };
        if is_change {
            self.next += ahead;
            return Err(self.malformed("a hunk has more lines than its header counts"));
        }
        Ok(())
    }
}

/// `LINE[,COUNT]`, as the number of lines before the range, and its length.
fn unified_range(text: &str) -> Option<(usize, usize)> {
    let (line, count) = text.split_once(',').unwrap_or((text, "1"));
    let (line, count) = (line.parse::<u32>().ok()? as usize, count.parse::<u32>().ok()? as usize);
    Some((if count == 0 { line } else { line.saturating_sub(1) }, count))
}
