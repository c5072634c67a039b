//! Writes real prefixes in the place of placeholders.

use std::{
    fs::File,
    io::{self, BufWriter, Read, Write},
    os::unix::fs::FileExt,
    path::Path,
};

use anyhow::Result;

use crate::{
    finish::{
        binary::is_binary,
        runpath::elf::{DynamicSection, map_file, overwritten},
    },
    model::{
        Diagnostic, Name,
        placeholder::{self, Occurrence, Padding},
    },
};

/// A larger number before a prefix is more likely a year or a port than the length of a path.
const LONGEST_COUNTED_SUFFIX: usize = 512;

/// Which placeholders to replace, and with what.
pub struct Relocation<'a> {
    /// The directory that holds the placeholders.
    pub parent: &'a str,
    /// At most [`placeholder::LEN`] bytes each. `None` leaves a placeholder as it is.
    pub prefix_of: &'a dyn Fn(&Name) -> Option<String>,
}

/// Whether a placeholder follows a number that may be its string's length, as in bencode, netstrings
/// and the text forms of PHP's and R's serialised values.
fn counts_a_prefix(parent: &str, bytes: &[u8]) -> bool {
    placeholder::occurrences(parent, bytes).any(|found| {
        let length = || {
            let before = &bytes[..found.start];
            let number =
                [&b":\""[..], b":", b"\n"].iter().find_map(|it| before.strip_suffix(*it))?;
            let digits = number.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
            str::from_utf8(&number[number.len() - digits..]).ok()?.parse::<usize>().ok()
        };
        let most = (bytes.len() - found.start).min(found.form.len + LONGEST_COUNTED_SUFFIX);
        length().is_some_and(|length| (found.form.len..=most).contains(&length))
    })
}

impl Relocation<'_> {
    pub fn text(&self, text: &str) -> String {
        let replaced = placeholder::replace_under(self.parent, text.as_bytes(), self.prefix_of);
        String::from_utf8_lossy(&replaced).into_owned()
    }

    /// Writes `from` to the new file `to`.
    pub fn file(&self, from: &Path, to: &Path) -> Result<File> {
        self.write(&map_file(from)?, to)
    }

    pub(super) fn write(&self, bytes: &[u8], to: &Path) -> Result<File> {
        let mut output = BufWriter::new(File::create_new(to)?);
        if is_binary(bytes) || counts_a_prefix(self.parent, bytes) {
            self.write_binary(bytes, &mut output)?;
        } else if to.extension().is_some_and(|extension| extension == "pc") {
            let escaped = |name: &Name| Some((self.prefix_of)(name)?.replace(' ', "\\ "));
            output.write_all(&placeholder::replace_under(self.parent, bytes, escaped))?;
        } else {
            output.write_all(&placeholder::replace_under(self.parent, bytes, self.prefix_of))?;
        }
        let file = output.into_inner()?;
        // The loader reads each of these up to its NUL, so they need no slashes.
        for (offset, old) in DynamicSection::of_any_cpu(bytes).iter().flat_map(|it| it.paths()) {
            if let Some(new) = overwritten(old, &self.text(old)) {
                file.write_all_at(&new, offset)?;
            }
        }
        Ok(file)
    }

    fn write_binary(&self, bytes: &[u8], output: &mut impl Write) -> Result<()> {
        let (mut done, mut nuls_owed) = (0, 0);
        for found in placeholder::occurrences(self.parent, bytes) {
            let Some(prefix) = self.fitting(&found)? else { continue };
            let between = &bytes[done..found.start];
            match memchr::memchr(0, between) {
                Some(end) => write_padded(between, end, std::mem::take(&mut nuls_owed), output)?,
                None => output.write_all(between)?,
            }
            let spare = found.form.len - prefix.len();
            match found.form.padding {
                Padding::Slashes => output.write_all("/".repeat(spare).as_bytes())?,
                Padding::Nuls => nuls_owed += spare,
            }
            output.write_all(prefix.as_bytes())?;
            done = found.end();
        }
        let rest = &bytes[done..];
        Ok(write_padded(rest, memchr::memchr(0, rest).unwrap_or(rest.len()), nuls_owed, output)?)
    }

    /// What goes in the place of `found`, and is no longer.
    fn fitting(&self, found: &Occurrence) -> Result<Option<String>> {
        let Some(prefix) = (self.prefix_of)(&found.name) else { return Ok(None) };
        // Without namespaces, one placeholder takes the place of another.
        let prefix = placeholder::shortened(&prefix, found.form.len).unwrap_or(prefix);
        let (name, room) = (&found.name, found.form.len);
        if prefix.len() > room {
            let why = match found.form.padding {
                Padding::Nuls => "conda's packages leave no more room",
                Padding::Slashes => {
                    "its spec sets `prefix-length`, or a script with a payload names it"
                }
            };
            let message = format!("the prefix of {name} may have {room} bytes, since {why}");
            let excess = prefix.len() - room;
            Err(Diagnostic::error(message)
                .help(format!("use a root whose path is at least {excess} bytes shorter")))?;
        }
        Ok(Some(prefix))
    }
}

fn write_padded(bytes: &[u8], at: usize, nuls: usize, output: &mut impl Write) -> io::Result<()> {
    output.write_all(&bytes[..at])?;
    io::copy(&mut io::repeat(0).take(nuls as u64), output)?;
    output.write_all(&bytes[at..])
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn each_string_of_a_binary_keeps_its_offset_and_its_meaning(
            strings in prop::collection::vec(prop::collection::vec("(/[a-z]{1,9}){0,3}:", 1..4), 1..5),
            form in prop::sample::select(&placeholder::FORMS[..]),
        ) {
            let long = placeholder::of(&"zlib".parse().unwrap());
            let short = placeholder::shortened(&long, form.len).unwrap();
            let prefix_of = |name: &Name| Some(format!("/opt/{name}"));
            let relocation = Relocation { parent: placeholder::parent(), prefix_of: &prefix_of };
            let input: Vec<_> = strings.iter().map(|parts| parts.join(&short) + "\0").collect();
            let mut output = Vec::new();
            relocation.write_binary(input.concat().as_bytes(), &mut output).unwrap();
            let mut output = str::from_utf8(&output).unwrap();
            let prefix = match form.padding {
                Padding::Slashes => format!("{:/>1$}", "/opt/zlib", form.len),
                Padding::Nuls => "/opt/zlib".into(),
            };
            for (parts, old) in strings.iter().zip(&input) {
                let (new, rest) = output.split_at(old.len());
                prop_assert_eq!(new.trim_end_matches('\0'), parts.join(&prefix));
                output = rest;
            }
            prop_assert_eq!(output, "");
        }
    }
}
