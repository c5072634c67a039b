//! `report`: finds the recorded build to show.

use std::path::Path;

use anyhow::Result;

use crate::{grants::files, model::Diagnostic, schedule::trace::Trace, workspace::Context};

/// The trace in `file`, or else that of the last build in the root.
pub fn load(context: &Context, file: Option<&Path>) -> Result<Trace> {
    let last = context.root()?.state_dir().join(files::TRACE);
    if file.is_none() && !last.exists() {
        let error = Diagnostic::error("this root has no recorded build")
            .help("run `gpudist build`, or name a recorded one with `--trace FILE`");
        return Err(error.refuse().into());
    }
    files::load_trace(file.unwrap_or(&last))
        .map_err(|error| Diagnostic::from_error(&error).refuse().into())
}
