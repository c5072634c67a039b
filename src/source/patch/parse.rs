//! Reads unified diffs. Text around them, such as a commit message, is skipped.

use std::{ffi::OsString, os::unix::ffi::OsStringExt, path::PathBuf};

use super::{PatchError, PatchErrorKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileMode {
    File,
    Program,
    Link,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Relation {
    /// Both names stand for one file, as in `diff -u x.orig x`.
    #[default]
    Same,
    Rename,
    Copy,
}

#[derive(Clone, Debug, Default)]
pub struct FileDiff<'a> {
    /// Where it starts in the patch.
    pub line: usize,
    /// `None` for a file that is created.
    pub old: Option<PathBuf>,
    /// `None` for a file that is deleted.
    pub new: Option<PathBuf>,
    pub old_mode: Option<FileMode>,
    pub new_mode: Option<FileMode>,
    pub relation: Relation,
    pub hunks: Vec<Hunk<'a>>,
}

/// Lines keep their endings.
#[derive(Clone, Debug, Default)]
pub struct Hunk<'a> {
    /// Where it starts in the patch.
    pub line: usize,
    /// How many lines of the file come before it.
    pub old_start: usize,
    pub new_start: usize,
    pub old: Vec<&'a [u8]>,
    pub new: Vec<&'a [u8]>,
    /// Lines of context before the first change, and after the last.
    pub leading: usize,
    pub trailing: usize,
}

impl FileDiff<'_> {
    pub fn reversed(&self) -> Self {
        let mut diff = self.clone();
        std::mem::swap(&mut diff.old, &mut diff.new);
        std::mem::swap(&mut diff.old_mode, &mut diff.new_mode);
        diff.hunks = self.hunks.iter().map(Hunk::reversed).collect();
        if diff.relation == Relation::Copy {
            // Undoing a copy needs only the copy to be as the patch leaves it.
            (diff.new, diff.relation) = (diff.old.clone(), Relation::Same);
        }
        diff
    }
}

impl Hunk<'_> {
    pub fn reversed(&self) -> Self {
        let (old, new) = (self.new.clone(), self.old.clone());
        Self { old, new, old_start: self.new_start, new_start: self.old_start, ..*self }
    }
}

/// `strip` is the N of `-pN`.
pub fn parse(text: &[u8], strip: usize) -> Result<Vec<FileDiff<'_>>, PatchError> {
    let lines = text.split_inclusive(|&byte| byte == b'\n').collect();
    let mut parser = Parser { lines, next: 0, strip };
    let mut diffs = Vec::new();
    while let Some(line) = parser.peek(0) {
        if line.starts_with(b"diff --git ") {
            diffs.push(parser.git_diff()?);
        } else if parser.at_names() {
            let diff = FileDiff { line: parser.next + 1, ..Default::default() };
            diffs.push(parser.names_and_hunks(diff)?);
        } else if line.starts_with(b"@@ -") && !diffs.is_empty() {
            return Err(parser.malformed("a hunk has no file; the one before it may be miscounted"));
        } else if line.starts_with(b"Binary files ") && line.trim_ascii().ends_with(b" differ") {
            return Err(parser.malformed(BINARY));
        } else {
            parser.next += 1;
        }
    }
    if diffs.is_empty() {
        return Err(PatchError::new(PatchErrorKind::Malformed, 0, "it holds no unified diff"));
    }
    Ok(diffs)
}

const BINARY: &str = "it changes a binary file; add that file as a source";

struct Parser<'a> {
    lines: Vec<&'a [u8]>,
    next: usize,
    strip: usize,
}

impl<'a> Parser<'a> {
    fn peek(&self, ahead: usize) -> Option<&'a [u8]> {
        self.lines.get(self.next + ahead).copied()
    }

    fn sees(&self, ahead: usize, start: &[u8]) -> bool {
        self.peek(ahead).is_some_and(|line| line.starts_with(start))
    }

    fn malformed(&self, cause: &str) -> PatchError {
        PatchError::new(PatchErrorKind::Malformed, self.lines.len().min(self.next + 1), cause)
    }

    fn at_names(&self) -> bool {
        self.sees(0, b"--- ") && self.sees(1, b"+++ ") && self.sees(2, b"@@ ")
    }

    fn git_diff(&mut self) -> Result<FileDiff<'a>, PatchError> {
        // Both names are one, but for a rename or copy, whose headers give them again.
        let names = self.lines[self.next][b"diff --git ".len()..].trim_ascii();
        let name = self.path(&names[..names.len() / 2], self.strip).ok();
        let mut diff =
            FileDiff { line: self.next + 1, old: name.clone(), new: name, ..Default::default() };
        loop {
            self.next += 1;
            let line = self.peek(0).unwrap_or_default().trim_ascii_end();
            let mut words = line.splitn(3, |&byte| byte == b' ');
            let [first, second, rest] = [(); 3].map(|()| words.next().unwrap_or_default());
            let moved = || self.path(rest, self.strip.saturating_sub(1)).map(Some);
            match (first, second) {
                (b"old", b"mode") => diff.old_mode = Some(self.mode(line)?),
                (b"new", b"mode") => diff.new_mode = Some(self.mode(line)?),
                (b"new", b"file") => (diff.old, diff.new_mode) = (None, Some(self.mode(line)?)),
                (b"deleted", b"file") => (diff.new, diff.old_mode) = (None, Some(self.mode(line)?)),
                (b"rename", b"from") => (diff.old, diff.relation) = (moved()?, Relation::Rename),
                (b"copy", b"from") => (diff.old, diff.relation) = (moved()?, Relation::Copy),
                (b"rename" | b"copy", b"to") => diff.new = moved()?,
                (b"index", _) if rest == b"120000" => {
                    (diff.old_mode, diff.new_mode) = (Some(FileMode::Link), Some(FileMode::Link))
                }
                (b"index", _) if rest == b"160000" => drop(self.mode(line)?),
                (b"index" | b"similarity" | b"dissimilarity", _) => {}
                (b"GIT", b"binary") | (b"Binary", b"files") => return Err(self.malformed(BINARY)),
                (b"---", _) if self.at_names() => return self.names_and_hunks(diff),
                _ if diff.old.is_none() && diff.new.is_none() => {
                    return Err(self.malformed("a `diff --git` line names no file"));
                }
                _ if diff.relation == Relation::Same
                    && diff.old_mode.or(diff.new_mode).is_none() =>
                {
                    return Err(self.malformed("a file has no `---`, `+++` and `@@` lines"));
                }
                _ => return Ok(diff),
            }
        }
    }

    /// The mode at the end of `line`.
    fn mode(&self, line: &[u8]) -> Result<FileMode, PatchError> {
        match line.rsplit(|&byte| byte == b' ').next().unwrap_or_default() {
            b"120000" => Ok(FileMode::Link),
            [b'1', b'0', b'0', b'7' | b'5', _, _] => Ok(FileMode::Program),
            [b'1', b'0', b'0', _, _, _] => Ok(FileMode::File),
            _ => {
                Err(self.malformed("it changes something that is not a file, such as a submodule"))
            }
        }
    }

    fn names_and_hunks(&mut self, mut diff: FileDiff<'a>) -> Result<FileDiff<'a>, PatchError> {
        let (old, old_is_ancient) = self.name()?;
        let (new, new_is_ancient) = self.name()?;
        while self.sees(0, b"@@ ") {
            diff.hunks.push(self.hunk()?);
        }
        // `diff -N` gives an absent file the time 0, which a real file may have too.
        let is_empty = |side: fn(&Hunk<'_>) -> usize| diff.hunks.iter().all(|hunk| side(hunk) == 0);
        diff.old = old.filter(|_| !(old_is_ancient && is_empty(|it| it.old_start + it.old.len())));
        diff.new = new.filter(|_| !(new_is_ancient && is_empty(|it| it.new_start + it.new.len())));
        if diff.old.is_none() && diff.new.is_none() {
            return Err(PatchError::new(PatchErrorKind::Malformed, diff.line, "no file is named"));
        }
        Ok(diff)
    }

    /// The path on a `---` or `+++` line, and whether its time is 0 in some zone.
    fn name(&mut self) -> Result<(Option<PathBuf>, bool), PatchError> {
        let mut fields = self.lines[self.next][4..].trim_ascii().splitn(2, |&byte| byte == b'\t');
        let (name, time) = (fields.next().unwrap_or_default(), fields.next().unwrap_or_default());
        let path = if name == b"/dev/null" { None } else { Some(self.path(name, self.strip)?) };
        self.next += 1;
        Ok((path, time.starts_with(b"1970-01-01") || time.starts_with(b"1969-12-31")))
    }

    fn path(&self, written: &[u8], strip: usize) -> Result<PathBuf, PatchError> {
        let name = unquote(written);
        let path: PathBuf = match name
            .splitn(strip.saturating_add(1), |&byte| byte == b'/')
            .nth(strip)
        {
            Some(rest) if !rest.is_empty() => OsString::from_vec(rest.into()).into(),
            _ => {
                let name = String::from_utf8_lossy(&name);
                return Err(self.malformed(&format!("`{name}` has no leading directory to strip")));
            }
        };
        Ok(path.strip_prefix("/").map(PathBuf::from).unwrap_or(path))
    }

    fn hunk(&mut self) -> Result<Hunk<'a>, PatchError> {
        let header = String::from_utf8_lossy(self.lines[self.next]);
        let mut words = header.split_whitespace().skip(1);
        let mut range = |sign| words.next().and_then(|word| parse_range(word.strip_prefix(sign)?));
        let (Some((old_start, old_len)), Some((new_start, new_len))) = (range('-'), range('+'))
        else {
            return Err(self.malformed("a hunk's header is not `@@ -LINE,COUNT +LINE,COUNT @@`"));
        };
        let mut hunk = Hunk { line: self.next + 1, old_start, new_start, ..Default::default() };
        let mut has_change = false;
        self.next += 1;
        while hunk.old.len() < old_len || hunk.new.len() < new_len {
            let line = self.peek(0).ok_or_else(|| self.malformed("it ends inside a hunk"))?;
            let (sign, mut text) = match line {
                // Editors and mail programs trim the space from an empty line of context.
                b"\n" | b"\r\n" => (b' ', line),
                _ => (line[0], &line[1..]),
            };
            let (in_old, in_new) = (sign != b'+', sign != b'-');
            let is_over =
                in_old && hunk.old.len() == old_len || in_new && hunk.new.len() == new_len;
            if is_over || !b" +-".contains(&sign) {
                return Err(self.malformed("a hunk does not have the lines that its header counts"));
            }
            self.next += 1;
            if self.sees(0, b"\\") {
                text = text.strip_suffix(b"\n").unwrap_or(text);
                self.next += 1;
            }
            hunk.old.extend(in_old.then_some(text));
            hunk.new.extend(in_new.then_some(text));
            match sign {
                b' ' if has_change => hunk.trailing += 1,
                b' ' => hunk.leading += 1,
                _ => (has_change, hunk.trailing) = (true, 0),
            }
        }
        // Dropping these silently would apply half of a change. `-- ` starts a mail's signature.
        let rest = self.peek(0).unwrap_or_default().trim_ascii_end();
        if rest.starts_with(b"+") || rest.starts_with(b"-") && !rest.starts_with(b"--") {
            return Err(self.malformed("a hunk has more lines than its header counts"));
        }
        Ok(hunk)
    }
}

/// `LINE[,COUNT]`, as the number of lines before the range, and its length.
fn parse_range(text: &str) -> Option<(usize, usize)> {
    let (line, count) = text.split_once(',').unwrap_or((text, "1"));
    let (line, count) = (line.parse::<u32>().ok()? as usize, count.parse::<u32>().ok()? as usize);
    Some((if count == 0 { line } else { line.saturating_sub(1) }, count))
}

/// Git and diff write an unusual name as a C string.
fn unquote(written: &[u8]) -> Vec<u8> {
    let Some(mut rest) = written.strip_prefix(b"\"").and_then(|it| it.strip_suffix(b"\"")) else {
        return written.into();
    };
    let mut name = Vec::new();
    loop {
        let (byte, tail) = match rest {
            [] => return name,
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', tail @ ..] => {
                ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), tail)
            }
            [b'\\', escaped, tail @ ..] => {
                let control = b"abtnvfr".iter().position(|letter| letter == escaped);
                (control.map_or(*escaped, |index| 7 + index as u8), tail)
            }
            [byte, tail @ ..] => (*byte, tail),
        };
        name.push(byte);
        rest = tail;
    }
}
