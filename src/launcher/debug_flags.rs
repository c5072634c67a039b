//! What a compiler is given in a package that asks for debug information.

use std::{collections::BTreeSet, ffi::OsString, path::Path};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::invocation::Invocation;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DebugFlags {
    /// Where the package will keep copies of `src` and `build`. A `dev` build keeps none.
    pub copies: Option<String>,
}

impl DebugFlags {
    /// `support` is the directory that holds `src` and `build`.
    pub fn apply(
        &self,
        command: &mut Vec<OsString>,
        invocation: &Invocation,
        support: &str,
    ) -> Result<()> {
        if invocation.sources.is_empty() {
            return Ok(());
        }
        if invocation.is_nvcc {
            // Its host compiler is a shim too. `-G` gives lines already, and nvcc warns of both.
            let has_lines = command.iter().any(|it| it == "-G" || it == "--device-debug");
            command.extend((!has_lines).then(|| "-lineinfo".into()));
            return Ok(());
        }
        command.push("-g".into());
        let (real, cwd) = (fs_err::canonicalize(support)?, std::env::current_dir()?);
        let (Some(copies), Ok(inner)) = (&self.copies, cwd.strip_prefix(&real)) else {
            return Ok(());
        };
        // Only the compile's directory names the prefix, so a debugger shows short file names.
        let up = "../".repeat(inner.components().count());
        for top in BTreeSet::from([Path::new(support), &real]) {
            let (top, inner) = (top.display(), inner.display());
            // The last that matches counts.
            let maps = [
                format!("{top}/src={up}src"),
                format!("{top}/build={up}build"),
                format!("{top}/{inner}={copies}/{inner}"),
                format!("{top}/{inner}/=./"),
            ];
            command.extend(maps.map(|map| OsString::from(format!("-fdebug-prefix-map={map}"))));
        }
        Ok(())
    }
}
