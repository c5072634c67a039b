use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Version;

/// POSIX's utilities, and the few others that configure scripts take for granted. Every build has
/// them, from its base or from the host.
pub const BASIC_PROGRAMS: &str = "[ awk base64 basename bash bzip2 cat chgrp chmod chown cksum cmp comm \
    cp csplit cut date dd df diff dirname du echo egrep env expand expr false fgrep file find fmt fold \
    getconf grep gunzip gzip head hostname id install join kill ln ls m4 make md5sum mkdir mkfifo mktemp \
    mv nice nl nohup nproc od paste patch printenv printf ps pwd readlink realpath rm rmdir sed seq sh \
    sha1sum sha256sum sha512sum sleep sort split stat sync tac tail tar tee test timeout touch tr \
    true truncate tsort tty uname unexpand uniq unlink wc which whoami xargs xz yes zcat";

/// What a base spec holds. Its sources are unpacked into `usr`, which closed builds see as /usr.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Base {
    /// The CPU that its programs are for, as `uname -m` spells it.
    pub cpu: String,
    /// The version of its glibc.
    pub glibc: Version,
    /// What it has in `bin` beyond the POSIX basics. Naming one in `host-tools` opens no build.
    #[serde(default)]
    pub programs: Vec<String>,
}

impl Base {
    pub fn all_programs(&self) -> impl Iterator<Item = &str> {
        BASIC_PROGRAMS.split_whitespace().chain(self.programs.iter().map(String::as_str))
    }
}
