//! Reads logs of any size in a fixed amount of memory.

use std::{
    borrow::Cow,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    path::Path,
};

/// About the size of a block, and of each end that is kept of a longer line.
pub const BLOCK_SIZE: usize = 32 << 10;

/// `output` in blocks of whole lines, without colours. It ends early if it cannot be read.
pub fn blocks(output: impl Read) -> impl Iterator<Item = Vec<u8>> {
    let mut output = BufReader::with_capacity(BLOCK_SIZE, output);
    std::iter::from_fn(move || {
        let buffered = output.fill_buf().ok().filter(|buffered| !buffered.is_empty())?;
        let mut block = buffered.to_vec();
        output.consume(block.len());
        if !block.ends_with(b"\n") {
            let start = memchr::memrchr(b'\n', &block).map_or(0, |at| at + 1);
            finish_line(&mut output, &mut block, start).ok()?;
        }
        Some(without_colour(&block).into_owned())
    })
}

/// Reads the rest of the line that begins at `start` in `block`, and drops its middle if it is long.
fn finish_line(output: &mut impl BufRead, block: &mut Vec<u8>, start: usize) -> io::Result<()> {
    while !block.ends_with(b"\n") && output.take(BLOCK_SIZE as u64).read_until(b'\n', block)? > 0 {
        if block.len() - start > 2 * BLOCK_SIZE {
            block.drain(start + BLOCK_SIZE..block.len() - BLOCK_SIZE);
        }
    }
    Ok(())
}

/// Each line is stripped alone, so that a code which never ends hides no later line.
pub fn without_colour(text: &[u8]) -> Cow<'_, [u8]> {
    const ESCAPE: u8 = 0x1b;
    let (mut plain, mut rest) = (Vec::new(), text);
    while let Some(start) = memchr::memchr(ESCAPE, rest) {
        let end = memchr::memchr(b'\n', &rest[start..]).map_or(rest.len(), |at| start + at);
        plain.extend_from_slice(&rest[..start]);
        anstream::adapter::strip_bytes(&rest[start..end])
            .for_each(|piece| plain.extend_from_slice(piece));
        rest = &rest[end..];
    }
    if rest.len() == text.len() { text.into() } else { [&plain, rest].concat().into() }
}

/// Moves `log` behind the last line that starts with `opening`, or to its start if none does. The
/// first line does not count. Returns how many lines that skips.
pub fn seek_behind(log: &mut (impl Read + Seek), opening: &str) -> io::Result<usize> {
    let mark = format!("\n{opening}");
    let finder = memchr::memmem::Finder::new(&mark);
    let count_lines = |text: &[u8]| memchr::memchr_iter(b'\n', text).count();
    // `offset` and `lines` are those of the window's start.
    let (mut window, mut offset, mut lines, mut found) = (Vec::new(), 0, 0, None);
    while log.take(8 * BLOCK_SIZE as u64).read_to_end(&mut window)? > 0 {
        if let Some(at) = finder.find_iter(&window).last() {
            found = Some((offset + at as u64 + 1, lines + count_lines(&window[..=at])));
        }
        // The rest may be the first part of a mark.
        let done = window.len().saturating_sub(mark.len());
        (offset, lines) = (offset + done as u64, lines + count_lines(&window[..done]));
        window.drain(..done);
    }
    let Some((offset, lines)) = found else { return log.rewind().map(|()| 0) };
    log.seek(SeekFrom::Start(offset))?;
    let length = BufReader::new(&mut *log).skip_until(b'\n')?;
    log.seek(SeekFrom::Start(offset + length as u64))?;
    Ok(lines + 1)
}

/// At most the last `limit` bytes of a file, from the start of a line if one starts there.
pub fn end_of(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut file = fs_err::File::open(path)?;
    let skipped = file.metadata()?.len().saturating_sub(limit);
    file.seek(SeekFrom::Start(skipped))?;
    let mut bytes = Vec::new();
    file.take(limit).read_to_end(&mut bytes)?;
    let cut_line = memchr::memchr(b'\n', bytes.trim_ascii_end()).filter(|_| skipped > 0);
    bytes.drain(..cut_line.map_or(0, |end| end + 1));
    Ok(bytes)
}

/// A file that a build left, or the end of a huge one, without colours. One that cannot be read is empty.
pub fn read(path: &Path) -> String {
    let bytes = end_of(path, 2 << 20).unwrap_or_default();
    String::from_utf8_lossy(&without_colour(&bytes)).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_hold_whole_lines_and_both_ends_of_a_long_one() {
        let short = "a short line\n".repeat(9000);
        let text = format!("{short}start{}end\n{short}no newline", "-".repeat(10 * BLOCK_SIZE));
        let blocks: Vec<_> = blocks(text.as_bytes()).collect();
        assert!(blocks.iter().rev().skip(1).all(|block| block.ends_with(b"\n")));
        let clipped = format!("start{}end\n", "-".repeat(2 * BLOCK_SIZE - "startend\n".len()));
        assert!(blocks.concat() == format!("{short}{clipped}{short}no newline").as_bytes());
    }

    #[test]
    fn a_code_that_never_ends_hides_only_its_own_line() {
        let text = b"\x1b[01ma.c: \x1b[01;31m\x1b[Kerror\x1b[m\nx\x1b]0;a title\nnext\n";
        assert_eq!(&*without_colour(text), b"a.c: error\nx\nnext\n");
    }
}
