//! Tells the files that may hold offsets or lengths, so that nothing in them can move.

/// These formats have offsets, and may be all text.
const WITH_OFFSETS: [&[u8]; 3] = [b"!<arch>\n", b"!<thin>\n", b"%PDF-"];

pub fn is_binary(bytes: &[u8]) -> bool {
    // The lowest codes that text has are the bell and the backspace.
    let has_any = |&[a, b, c]: &[u8; 3]| memchr::memchr3(a, b, c, bytes).is_some();
    WITH_OFFSETS.iter().any(|start| bytes.starts_with(start))
        || [[0, 1, 2], [3, 4, 5], [6; 3]].iter().any(has_any)
}
