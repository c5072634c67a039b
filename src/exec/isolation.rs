//! Whether this machine lets builds have a sandbox.

use anyhow::Result;

use crate::{
    config::SandboxChoice,
    model::{Diagnostic, Events},
    sys::sandbox,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    Namespaces,
    /// The same layout under the root, with the host's files and network in reach.
    None,
}

impl Isolation {
    /// Tries namespaces, unless the site has turned them off.
    pub fn detect(choice: SandboxChoice, events: &Events) -> Result<Self> {
        let (why, cure) = match choice {
            SandboxChoice::Off => ("the config turns the sandbox off".into(), None),
            _ => match sandbox::denial(&tempfile::tempdir()?.path().canonicalize()?)? {
                Some(denial) => {
                    (format!("namespaces are denied here ({denial})"), Some(denial.cure))
                }
                None => return Ok(Self::Namespaces),
            },
        };
        let with_cure = |problem| cure.iter().fold(problem, Diagnostic::help);
        if choice == SandboxChoice::Require {
            let problem = Diagnostic::error(format!("the config requires the sandbox, but {why}"));
            Err(with_cure(problem).refuse())?;
        }
        events.report(with_cure(
            Diagnostic::warning(format!("building without a sandbox: {why}")).note(
                "note",
                "results are marked `unsandboxed`, and `release` refuses them unless told",
            ),
        ));
        Ok(Self::None)
    }
}
