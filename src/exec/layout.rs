//! Where a build's files are: as the build sees them, and on the disk.

use std::{
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};

use crate::{
    config::SandboxChoice,
    model::{ContentDigest, Diagnostic, Events, Text, Variable, placeholder},
    schedule::Capacity,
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
        let why = match choice {
            SandboxChoice::Off => "the config turns the sandbox off".into(),
            _ => match sandbox::denial(&tempfile::tempdir()?.path().canonicalize()?)? {
                Some(denial) => format!("namespaces are denied here ({denial})"),
                None => return Ok(Self::Namespaces),
            },
        };
        let help = "allow user namespaces; in Docker, `--security-opt seccomp=unconfined \
                    --security-opt apparmor=unconfined` does";
        if choice == SandboxChoice::Require {
            let problem = Diagnostic::error(format!("the config requires the sandbox, but {why}"));
            Err(problem.help(help).refuse())?;
        }
        let warning = Diagnostic::warning(format!("building without a sandbox: {why}")).note(
            "note",
            "results are marked `unsandboxed`, and `release` refuses them unless told",
        );
        events.report(if choice == SandboxChoice::Off { warning } else { warning.help(help) });
        Ok(Self::None)
    }
}

/// One package's build. Its directory holds `src`, `build`, `tmp`, `bin` (shims) and `host` (tools).
#[derive(Clone, Debug)]
pub(super) struct BuildLayout {
    /// On the disk.
    pub dir: PathBuf,
    /// The same directory, as the build sees it.
    pub support: String,
    /// The directory of the placeholders, as the build sees it.
    pub parent: String,
    pub isolation: Isolation,
    pub capacity: Capacity,
    /// How many commands ninja or make offers at once.
    pub queue: usize,
}

impl BuildLayout {
    pub fn inside(&self, path: &str) -> String {
        format!("{}/{path}", self.support)
    }

    pub fn prefix(&self, name: &str) -> String {
        format!("{}{}", self.parent, placeholder::tail(name))
    }

    /// Where the prefix that is being built is on the disk.
    pub fn output(&self, name: &str) -> PathBuf {
        match self.isolation {
            Isolation::Namespaces => self.dir.join("prefix"),
            Isolation::None => self.prefix(name).into(),
        }
    }

    pub fn fill(&self, text: &Text) -> String {
        text.fill(|variable| match variable {
            Variable::Prefix(name) => self.prefix(name),
            Variable::Src => self.inside("src"),
            Variable::Build => self.inside("build"),
            Variable::Support => self.support.clone(),
            Variable::Jobs => self.capacity.cores.to_string(),
            Variable::Queue => self.queue.to_string(),
        })
    }
}

/// A name for the root that is short, and that no Makefile or shell script misreads.
pub(super) fn plain_name_of(root: &Path) -> Result<String> {
    let is_plain = |path: &&str| {
        path.len() < 100 && path.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c))
    };
    if let Some(plain) = root.to_str().filter(is_plain) {
        return Ok(plain.into());
    }
    let user = rustix::process::getuid().as_raw();
    let links = PathBuf::from(format!("/tmp/gpudist-{user}"));
    let _ = std::fs::DirBuilder::new().mode(0o700).create(&links);
    let found = fs_err::symlink_metadata(&links)?;
    if !found.is_dir() || found.uid() != user || found.mode() & 0o022 != 0 {
        bail!("{} is not this user's alone: remove it", links.display());
    }
    let link = links.join(ContentDigest::of(root.as_os_str().as_encoded_bytes()).short());
    if !link.is_symlink() {
        fs_err::os::unix::fs::symlink(root, &link)?;
    }
    link.into_os_string().into_string().ok().context("the path is not UTF-8")
}
