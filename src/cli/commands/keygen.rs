use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;

use crate::{cli::Console, ops::keygen, workspace::Context};

/// Make a key that signs releases and caches
///
/// The key is encrypted if GPUDIST_KEY_PASSWORD is set. Both files have minisign's format.
#[derive(clap::Args)]
pub struct Args {
    /// For the secret key; the public one goes to FILE.pub
    file: PathBuf,
}

pub fn run(args: Args, _: &Context, console: &Console) -> Result<ExitCode> {
    let key = keygen::keygen(&args.file)?;
    console.result(&key, || {
        let (secret, public) = (key.secret.display(), key.public.display());
        format!("made key {}: keep {secret} secret, and give {public} to your users", key.id)
    })?;
    console.report(&key.warning);
    Ok(ExitCode::SUCCESS)
}
