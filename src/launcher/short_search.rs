//! Spells a command's search directories through short links, in a build with many inputs.
//!
//! GCC hands all its flags on in one variable, which 400 placeholders would overflow.

use std::{
    ffi::{OsStr, OsString},
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::Path,
};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    model::{ContentDigest, placeholder},
    sys::files::StagedFile,
};

const SEARCH_FLAGS: [&str; 5] = ["-I", "-L", "-isystem", "-iquote", "-idirafter"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ShortSearch {
    /// The directory of the placeholders, and that of the links. Each has its final slash.
    pub parent: String,
    pub links: String,
    /// Where response files are written again.
    pub tmp: String,
}

impl ShortSearch {
    pub fn apply(&self, command: &mut [OsString]) -> Result<()> {
        let mut before = Vec::new();
        for argument in &mut command[1..] {
            let old = std::mem::take(argument).into_vec();
            let file = old.strip_prefix(b"@").map(|file| Path::new(OsStr::from_bytes(file)));
            *argument = match file.filter(|file| file.is_file()) {
                Some(file) => self.response_file(file)?,
                None => OsString::from_vec(self.shorten(&before, &old)),
            };
            before = old;
        }
        Ok(())
    }

    /// It stays a file, since it may hold more than a command can.
    fn response_file(&self, file: &Path) -> Result<OsString> {
        let (old, mut argument) = (fs_err::read(file)?, OsString::from("@"));
        let new = self.shorten(b"", &old);
        if new == old {
            argument.push(file);
        } else {
            let copy =
                Path::new(&self.tmp).join(format!("{}.rsp", ContentDigest::of(&new).short()));
            if !copy.exists() {
                StagedFile::write(self.tmp.as_ref(), 0o644, &new[..])?.replace(&copy)?;
            }
            argument.push(copy);
        }
        Ok(argument)
    }

    /// `before` is the argument that `text` follows.
    fn shorten(&self, before: &[u8], text: &[u8]) -> Vec<u8> {
        let (mut short, mut done) = (Vec::new(), 0);
        for found in placeholder::occurrences(&self.parent, text) {
            let lead = if found.start == 0 { before } else { text[..found.start].trim_ascii_end() };
            let flag = lead.rsplit(u8::is_ascii_whitespace).next().unwrap_or_default();
            let link = format!("{}{}", self.links, found.name);
            // The package's own prefix has no link.
            if SEARCH_FLAGS.iter().any(|it| it.as_bytes() == flag) && Path::new(&link).is_symlink()
            {
                short.extend_from_slice(&text[done..found.start]);
                short.extend_from_slice(link.as_bytes());
                done = found.end();
            }
        }
        short.extend_from_slice(&text[done..]);
        short
    }
}
