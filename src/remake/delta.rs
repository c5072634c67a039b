//! A file as pieces of an earlier version of it, and a few new bytes.
//!
//! It is made for the edits that finish a tree: small changes in place, and tables that are copied
//! to the end. It gives up on anything larger.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
};

use serde::{Deserialize, Serialize};

use crate::model::placeholder;

/// The most new bytes in one file, beyond placeholders. A run path takes a few hundred.
pub const MAX_NEW_BYTES: usize = 4096;
/// Each search reads the whole old file.
const MAX_SEARCHES: usize = 256;
const MAX_PIECES: usize = 100_000;
const SHORTEST_RUN: usize = 8;
/// How many bytes are searched for, where the old file does not simply go on.
const WINDOW: usize = 24;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DeltaPiece {
    Copy { start: u64, len: u64 },
    Zeros(u64),
    Bytes(Vec<u8>),
}

/// The pieces of `new`. `None` if it differs too much from `old`.
pub fn between(old: &[u8], new: &[u8]) -> Option<Vec<DeltaPiece>> {
    let (mut pieces, mut pending) = (Vec::new(), Vec::new());
    let (mut at, mut shift, mut next_search) = (0, 0, 0);
    let (mut new_bytes, mut searches) = (0, 0);
    let from_the_end = old.len() as isize - new.len() as isize;
    while at < new.len() {
        if new_bytes > MAX_NEW_BYTES || searches > MAX_SEARCHES || pieces.len() > MAX_PIECES {
            return None;
        }
        let rest = &new[at..];
        if let Some(found) = placeholder::at_start(rest) {
            pending.extend(&rest[..found.end()]);
            at += found.end();
            next_search = at + WINDOW;
            continue;
        }
        let run_at = |start: usize| Some((common_start(old.get(start..)?, rest), start));
        let starts = [shift, 0, from_the_end].map(|shift| at.checked_add_signed(shift));
        let mut run = starts.into_iter().flatten().filter_map(run_at).max();
        run = run.filter(|&(len, _)| len >= SHORTEST_RUN.min(rest.len()));
        let zeros = run.map_or_else(|| rest.iter().take_while(|&&byte| byte == 0).count(), |_| 0);
        if run.is_none() && zeros < SHORTEST_RUN && at >= next_search && rest.len() >= WINDOW {
            (searches, next_search) = (searches + 1, at + WINDOW);
            run = memchr::memmem::find(old, &rest[..WINDOW]).and_then(run_at);
        }
        let piece = if let Some((len, start)) = run {
            // The run may have begun among the bytes that were taken for new.
            let before = pending.iter().rev().zip(old[..start].iter().rev());
            let earlier = before.take_while(|(new, old)| new == old).count();
            pending.truncate(pending.len() - earlier);
            new_bytes = new_bytes.saturating_sub(earlier.min(WINDOW));
            shift = start as isize - at as isize;
            at += len;
            DeltaPiece::Copy { start: (start - earlier) as u64, len: (len + earlier) as u64 }
        } else if zeros >= SHORTEST_RUN {
            at += zeros;
            DeltaPiece::Zeros(zeros as u64)
        } else {
            pending.push(rest[0]);
            (at, new_bytes) = (at + 1, new_bytes + 1);
            continue;
        };
        pieces
            .extend((!pending.is_empty()).then(|| DeltaPiece::Bytes(std::mem::take(&mut pending))));
        pieces.push(piece);
    }
    pieces.extend((!pending.is_empty()).then_some(DeltaPiece::Bytes(pending)));
    (new_bytes <= MAX_NEW_BYTES).then_some(pieces)
}

/// How many bytes the two begin with alike.
fn common_start(one: &[u8], other: &[u8]) -> usize {
    const BLOCK: usize = 4096;
    let blocks = one.chunks_exact(BLOCK).zip(other.chunks_exact(BLOCK));
    let whole = blocks.take_while(|(one, other)| one == other).count() * BLOCK;
    whole + one[whole..].iter().zip(&other[whole..]).take_while(|(one, other)| one == other).count()
}

/// Writes the pieces to the empty file `new`.
pub fn apply(pieces: &[DeltaPiece], mut old: &File, mut new: &File) -> io::Result<()> {
    for piece in pieces {
        match *piece {
            DeltaPiece::Copy { start, len } => {
                old.seek(SeekFrom::Start(start))?;
                io::copy(&mut old.take(len), &mut new)?;
            }
            DeltaPiece::Zeros(len) => {
                new.set_len(new.stream_position()?.saturating_add(len))?;
                new.seek(SeekFrom::End(0))?;
            }
            DeltaPiece::Bytes(ref bytes) => new.write_all(bytes)?,
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    fn applied(pieces: &[DeltaPiece], old: &[u8]) -> Vec<u8> {
        let (mut from, mut to) = (tempfile::tempfile().unwrap(), tempfile::tempfile().unwrap());
        from.write_all(old).unwrap();
        apply(pieces, &from, &to).unwrap();
        to.rewind().unwrap();
        let mut new = Vec::new();
        to.read_to_end(&mut new).unwrap();
        new
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn small_edits_are_applied_exactly_and_bring_little_of_the_old_file(
            old in vec(any::<u8>(), 0..20_000),
            edits in vec((any::<usize>(), any::<usize>(), 0..5u8), 0..6),
        ) {
            let mut new = old.clone();
            for &(at, len, kind) in &edits {
                let at = at % (new.len() + 1);
                let end = new.len().min(at + len % 3000);
                match kind {
                    0 => _ = new.drain(at..end),
                    1 => new.extend_from_within(at..end),
                    2 => new.resize(new.len() + len % 9000, 0),
                    3 => _ = new.splice(at..at, placeholder::of(&"zlib".parse().unwrap()).bytes()),
                    _ => _ = new.splice(at..at, *b"new"),
                }
            }
            let pieces = between(&old, &new).unwrap();
            prop_assert_eq!(applied(&pieces, &old), new);
            let carried = |piece: &DeltaPiece| if let DeltaPiece::Bytes(bytes) = piece { bytes.len() } else { 0 };
            let most = edits.len() * (placeholder::LEN + 2 * WINDOW);
            prop_assert!(pieces.iter().map(carried).sum::<usize>() <= most);
        }

        #[test]
        fn other_content_is_not_carried(old in vec(any::<u8>(), 500), new in vec(1..=255u8, 4200)) {
            prop_assert_eq!(between(&old, &new), None);
        }
    }
}
