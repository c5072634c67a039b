//! Finds compressed data wherever it starts in a file: in a tar file, after a script, in a program.

use std::{io::Read, sync::LazyLock};

use flate2::bufread::{DeflateDecoder, GzDecoder, ZlibDecoder};
use liblzma::{bufread::XzDecoder, stream::Stream};
use memchr::memmem;
use regex::bytes::Regex;

/// Data in such data is opened if it lies within one block of this size.
const BLOCK: u64 = 32 << 20;
const MAX_NESTING: u32 = 4;
/// What is no stream can pass for one for about so long, and so run over the start of a real one.
const FALSE_START: usize = 128 << 10;
/// xz asks for 64 MiB at its highest level. A false header may ask for gigabytes.
const LZMA_MEMORY: u64 = 256 << 20;

/// How gzip, bzip2, xz, lzip and a member of a zip file start.
const DISTINCT_STARTS: &str = r"\x1f\x8b\x08|BZh[1-9]1AY&SY|\xfd7zXZ\x00|LZIP\x01|PK\x03\x04";
/// And zstd, zlib and lzma. Device code and debug information use these, and name headers there.
const OTHER_STARTS: &str = r"\x28\xb5\x2f\xfd|\x78[\x01\x5e\x9c\xda]|\A\x5d\x00\x00";
/// How ELF files, static libraries and CUDA's fat binaries start.
const OF_COMPILERS: [&[u8]; 3] = [b"\x7fELF", b"!<arch>\n/", b"\x50\xed\x55\xba"];

/// Whether `is_wanted` holds for something that is compressed in `bytes`, or is a zip file's member.
pub fn holds(bytes: &[u8], is_wanted: &dyn Fn(&[u8]) -> bool) -> bool {
    search(bytes, is_wanted, 0)
}

fn search(bytes: &[u8], is_wanted: &dyn Fn(&[u8]) -> bool, depth: u32) -> bool {
    static STARTS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [format!("(?-u){DISTINCT_STARTS}|{OTHER_STARTS}"), format!("(?-u){DISTINCT_STARTS}")]
            .map(|pattern| Regex::new(&pattern).expect("the pattern is valid"))
    });
    let starts = &STARTS[usize::from(OF_COMPILERS.iter().any(|it| bytes.starts_with(it)))];
    let mut at = 0;
    while let Some(found) = starts.find_at(bytes, at).filter(|_| depth <= MAX_NESTING) {
        let (mut rest, mut is_whole) = (&bytes[found.start()..], false);
        if let Some(mut data) = decoder(&mut rest) {
            let mut block = Vec::new();
            loop {
                block.clear();
                let read = data.by_ref().take(BLOCK).read_to_end(&mut block);
                // A placeholder repeats its filler, so the end of a block hides none.
                if is_wanted(&block) || search(&block, is_wanted, depth + 1) {
                    return true;
                }
                is_whole = read.is_ok();
                if !is_whole || (block.len() as u64) < BLOCK {
                    break;
                }
            }
        }
        let end = bytes.len() - rest.len();
        at = end.saturating_sub(if is_whole { 0 } else { FALSE_START }).max(found.end());
    }
    false
}

/// Reads the stream at the start of `input`, and moves `input` past what it has read.
fn decoder<'a>(input: &'a mut &[u8]) -> Option<Box<dyn Read + 'a>> {
    Some(match input.first()? {
        0x1f => Box::new(GzDecoder::new(input)),
        0x78 => Box::new(ZlibDecoder::new(input)),
        b'B' => Box::new(bzip2::bufread::BzDecoder::new(input)),
        0x28 => Box::new(zstd::Decoder::with_buffer(input).ok()?.single_frame()),
        b'P' => return zip_member(input),
        _ => Box::new(XzDecoder::new_stream(input, Stream::new_auto_decoder(LZMA_MEMORY, 0).ok()?)),
    })
}

fn zip_member<'a>(input: &'a mut &[u8]) -> Option<Box<dyn Read + 'a>> {
    const STORED: usize = 0;
    const DEFLATED: usize = 8;
    const SIZE_FOLLOWS: usize = 1 << 3;
    let header = input.first_chunk::<30>()?;
    let field = |at: usize, len: usize| {
        header[at..at + len].iter().rev().fold(0, |sum, &byte| sum << 8 | usize::from(byte))
    };
    let (flags, method, size) = (field(6, 2), field(8, 2), field(18, 4));
    let data = input.get(header.len() + field(26, 2) + field(28, 2)..)?;
    let size = match method {
        DEFLATED => {
            *input = data;
            return Some(Box::new(DeflateDecoder::new(input)));
        }
        // With 64-bit sizes, this field is all ones.
        STORED if flags & SIZE_FOLLOWS != 0 || size == u32::MAX as usize => {
            let next = memmem::find_iter(data, b"PK");
            let mut headers = next.filter(|at| matches!(data.get(at + 2), Some(1 | 3 | 7)));
            headers.next()?
        }
        STORED => size,
        // The others are known by their own starts.
        _ => return None,
    };
    let (member, rest) = data.split_at_checked(size)?;
    *input = rest;
    Some(Box::new(member))
}
