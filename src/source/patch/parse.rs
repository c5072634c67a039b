//! Finds the diffs in a patch. Prose around them is passed over, but whatever looks like a change
//! is either read or refused.

use std::path::PathBuf;

use super::{
    diff::{FileAction, FileDiff, FileMode, Hunk},
    error::{PatchError, PatchErrorKind},
    lines::PatchLines,
    names::{self, HeaderName},
};

const BINARY: &str = "it changes a binary file; add that file as a source";

/// The diffs, in runs with no text between them, such as each commit's. `strip` is the N of `-pN`.
pub fn parse(text: &[u8], strip: usize) -> Result<Vec<Vec<FileDiff>>, PatchError> {
    let mut parser = Parser { lines: PatchLines::new(text), strip, header: Header::default() };
    let (mut commits, mut end_of_last) = (Vec::<Vec<_>>::new(), None);
    while let Some(line) = parser.lines.peek(0) {
        let start = parser.lines.next;
        let diff = if line.starts_with(b"diff --git ") {
            parser.git_diff()?
        } else if parser.lines.at_hunk() {
            parser.with_hunks(FileDiff { line: parser.header.line, ..Default::default() }, None)?
        } else {
            parser.header_or_prose(line)?;
            continue;
        };
        match commits.last_mut().filter(|_| end_of_last == Some(start)) {
            Some(commit) => commit.push(diff),
            None => commits.push(vec![diff]),
        }
        (end_of_last, parser.header) = (Some(parser.lines.next), Header::default());
    }
    if commits.is_empty() {
        return Err(PatchError::new(PatchErrorKind::Malformed, 0, "it holds no diff"));
    }
    Ok(commits)
}

/// The last lines since the previous diff that named a file.
#[derive(Default)]
struct Header {
    line: usize,
    stars: Option<HeaderName>,
    minuses: Option<HeaderName>,
    pluses: Option<HeaderName>,
    index: Option<Vec<u8>>,
    /// Whether a line such as `diff -r a/f b/f` came.
    has_command: bool,
}

struct Parser<'a> {
    lines: PatchLines<'a>,
    strip: usize,
    header: Header,
}

impl Parser<'_> {
    fn header_or_prose(&mut self, line: &[u8]) -> Result<(), PatchError> {
        if let Some(cause) = self.unreadable(line) {
            return Err(self.lines.malformed(cause));
        }
        let header = &mut self.header;
        let slot = match line.get(..4).unwrap_or_default() {
            b"*** " => Some(&mut header.stars),
            b"--- " => Some(&mut header.minuses),
            b"+++ " => Some(&mut header.pluses),
            _ => None,
        };
        let index = line.strip_prefix(b"Index:");
        if slot.is_some() || index.is_some() {
            self.lines.strips_cr = line.ends_with(b"\r\n");
            if !line.starts_with(b"+++ ") || header.line == 0 {
                header.line = self.lines.next + 1;
            }
        }
        if let Some(slot) = slot {
            *slot = Some(HeaderName::parse(&line[4..]));
        } else if let Some(name) = index {
            header.index = Some(names::unquote(name.trim_ascii()));
        }
        header.has_command |= line.starts_with(b"diff ");
        self.lines.next += 1;
        Ok(())
    }

    /// Why the present line, which is no header or hunk of ours, cannot be taken for prose.
    fn unreadable(&self, line: &[u8]) -> Option<&'static str> {
        let bare = |ahead| {
            let line = self.lines.peek(ahead).unwrap_or_default();
            &line[line.iter().take_while(|byte| b" \tX".contains(byte)).count()..]
        };
        let is_indented = bare(0).len() < line.len();
        let opens_diff = bare(0).starts_with(b"+++ ") && bare(1).starts_with(b"@@ -")
            || bare(0).starts_with(b"********")
                && bare(1).starts_with(b"*** ")
                && bare(1).get(4).is_some_and(u8::is_ascii_digit)
            || bare(0).starts_with(b"diff --git ");
        let follows_name = self.header.has_command || self.header.line > 0;
        let quotes_lines = matches!(bare(1), [b'<' | b'>', b' ' | b'\n', ..]);
        if line.starts_with(b"Binary files ") && line.trim_ascii().ends_with(b" differ") {
            Some(BINARY)
        } else if is_indented && opens_diff {
            Some(
                "a diff is indented; unindent it, or start its lines with `|` if it is only quoted",
            )
        } else if line.starts_with(b"@@@ -") {
            Some("it is the combined diff of a merge")
        } else if line.starts_with(b"@@") && self.header.pluses.is_some() {
            Some("a hunk's header is not `@@ -LINE,COUNT +LINE,COUNT @@`")
        } else if is_edit_command(bare(0).trim_ascii_end()) && (follows_name || quotes_lines) {
            Some("it is an ed script, or a diff without context")
        } else {
            None
        }
    }

    fn git_diff(&mut self) -> Result<FileDiff, PatchError> {
        let field = &self.lines.peek(0).unwrap_or_default()[b"diff --git ".len()..];
        let mut both = names::of_git_line(field);
        let mut diff = FileDiff { line: self.lines.next + 1, is_gits: true, ..Default::default() };
        let (mut from, mut to, mut is_copy) = (None, None, false);
        self.header = Header::default();
        loop {
            self.lines.next += 1;
            let line = self.lines.peek(0).unwrap_or_default().trim_ascii_end();
            let mut words = line.splitn(3, |&byte| byte == b' ');
            let [first, second, rest] = [(); 3].map(|()| words.next().unwrap_or_default());
            match (first, second) {
                (b"old", b"mode") => diff.old_mode = Some(self.mode(line)?),
                (b"new", b"mode") => diff.new_mode = Some(self.mode(line)?),
                (b"new", b"file") => {
                    (diff.action, diff.new_mode) = (FileAction::Create, Some(self.mode(line)?))
                }
                (b"deleted", b"file") => {
                    (diff.action, diff.old_mode) = (FileAction::Delete, Some(self.mode(line)?))
                }
                (b"rename" | b"copy", b"from") => {
                    (from, is_copy) = (Some(names::unquote(rest)), first == b"copy")
                }
                (b"rename" | b"copy", b"to") => to = Some(names::unquote(rest)),
                (b"index", _) if rest == b"120000" => {
                    (diff.old_mode, diff.new_mode) = (Some(FileMode::Link), Some(FileMode::Link))
                }
                (b"index", _) if rest == b"160000" => drop(self.mode(line)?),
                (b"index" | b"similarity" | b"dissimilarity", _) => {}
                (b"GIT", b"binary") | (b"Binary", b"files") => {
                    return Err(self.lines.malformed(BINARY));
                }
                _ => break,
            }
        }
        if let (Some(from), Some(to)) = (&from, &to) {
            // These two lack the `a/` and `b/` that the first line has, unless it has none either.
            let slashes = |name: &[u8]| name.iter().filter(|&&byte| byte == b'/').count();
            let depth = slashes(field).saturating_sub(slashes(from) + slashes(to)) / 2;
            both = [("a/", from), ("b/", to)]
                .map(|(top, name)| [top.repeat(depth).as_bytes(), name].concat());
            let old = self.stripped(&both[..1], diff.line)?.remove(0);
            diff.action =
                if is_copy { FileAction::CopyFrom(old) } else { FileAction::RenameFrom(old) };
        }
        if self.lines.sees(0, b"--- ") && self.lines.sees(1, b"+++ ") {
            for _ in 0..2 {
                self.header_or_prose(self.lines.peek(0).unwrap_or_default())?;
            }
        }
        let is_bare = diff.action == FileAction::Change && diff.new_mode.is_none();
        if !self.lines.at_hunk() && (is_bare || self.header.pluses.is_some()) {
            return Err(self.lines.malformed("a file has no `---`, `+++` and `@@` lines"));
        }
        self.with_hunks(diff, Some(both))
    }

    /// The mode at the end of `line`.
    fn mode(&self, line: &[u8]) -> Result<FileMode, PatchError> {
        match line.rsplit(|&byte| byte == b' ').next().unwrap_or_default() {
            b"120000" => Ok(FileMode::Link),
            [b'1', b'0', b'0', b'7' | b'5', _, _] => Ok(FileMode::Program),
            [b'1', b'0', b'0', _, _, _] => Ok(FileMode::File),
            _ => Err(self
                .lines
                .malformed("it changes something that is not a file, such as a submodule")),
        }
    }

    /// Reads the hunks that follow the header, and settles the file's names.
    fn with_hunks(
        &mut self,
        mut diff: FileDiff,
        gits_names: Option<[Vec<u8>; 2]>,
    ) -> Result<FileDiff, PatchError> {
        let Header { stars, minuses, pluses, index, .. } = std::mem::take(&mut self.header);
        let (mut old, mut new) =
            if self.lines.sees(0, b"@@") { (minuses, pluses) } else { (stars, minuses) };
        if old.is_none() && new.is_none() && index.is_none() && gits_names.is_none() {
            return Err(self
                .lines
                .malformed("a hunk has no file; the one before it may be miscounted"));
        }
        diff.hunks = self.lines.hunks()?;
        // A real file may have the time 0 too.
        let is_absent = |name: &Option<HeaderName>, is_empty: fn(&Hunk) -> bool| {
            name.as_ref().is_some_and(|name| {
                name.readings.is_empty() || name.has_time_zero && diff.hunks.iter().all(is_empty)
            })
        };
        let is_new = is_absent(&old, Hunk::starts_from_nothing);
        let is_gone = is_absent(&new, |hunk| hunk.new.is_empty() && hunk.new_start == 0);
        match diff.action {
            FileAction::Change if is_new => diff.action = FileAction::Create,
            FileAction::Change if is_gone => diff.action = FileAction::Delete,
            _ => {}
        }

        let is_move = matches!(diff.action, FileAction::RenameFrom(_) | FileAction::CopyFrom(_));
        for (header, gits) in [&mut old, &mut new].into_iter().zip(gits_names.iter().flatten()) {
            if header.as_ref().is_none_or(|it| is_move || it.readings.contains(gits)) {
                *header = Some(HeaderName { readings: vec![gits.clone()], has_time_zero: false });
            }
        }
        let headers = || old.iter().filter(|_| !is_move).chain(&new);
        let creates = diff.hunks.first().is_some_and(Hunk::starts_from_nothing);
        if creates && headers().any(|name| name.readings.len() > 1) {
            let cause = "a new file's name holds a space, so a tab must end it";
            return Err(PatchError::new(PatchErrorKind::Malformed, diff.line, cause));
        }
        let written: Vec<_> = headers().flat_map(|name| name.readings.clone()).collect();
        let fall_back = |error| self.stripped(index.as_slice(), diff.line).map_err(|_| error);
        diff.names = self.stripped(&written, diff.line).or_else(fall_back)?;
        let unstripped = match &gits_names {
            Some(both) => both.to_vec(),
            None => headers().filter_map(|name| name.readings.first().cloned()).collect(),
        };
        let as_path = |name: Vec<u8>| std::os::unix::ffi::OsStringExt::from_vec(name);
        diff.unstripped =
            unstripped.into_iter().map(as_path).map(|it: std::ffi::OsString| it.into()).collect();
        Ok(diff)
    }

    /// Those of `written` that name a file of the source, of which there must be one.
    fn stripped(&self, written: &[Vec<u8>], line: usize) -> Result<Vec<PathBuf>, PatchError> {
        let stripped = written.iter().filter_map(|name| names::strip(name, self.strip));
        let (mut inside, outside): (Vec<_>, Vec<_>) =
            stripped.partition(|it| names::stays_inside(it));
        inside.dedup();
        let cause = match (outside.last(), written.last()) {
            _ if !inside.is_empty() => return Ok(inside),
            (Some(path), _) => format!("{path:?} leaves the source directory"),
            (None, Some(name)) => {
                format!(
                    "`{}` has too few directories for -p{}",
                    String::from_utf8_lossy(name),
                    self.strip
                )
            }
            (None, None) => "no file is named".into(),
        };
        Err(PatchError::new(PatchErrorKind::Malformed, line, cause))
    }
}

/// `12c12`, `3,4d2` or `7a`, which open a change in diff's oldest formats.
fn is_edit_command(line: &[u8]) -> bool {
    let is_range = |part: &[u8]| part.iter().all(|byte| byte.is_ascii_digit() || *byte == b',');
    let letter = line.iter().position(|byte| b"acd".contains(byte));
    letter.is_some_and(|at| at > 0 && is_range(&line[..at]) && is_range(&line[at + 1..]))
}
