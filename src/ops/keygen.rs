//! `keygen`: a key to sign releases and caches with.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use crate::{
    model::Diagnostic,
    remote::{KeyId, PASSWORD_VARIABLE, SigningKey, public_path},
    workspace::remote::key_password,
};

#[derive(Serialize)]
pub struct NewKey {
    pub id: KeyId,
    pub secret: PathBuf,
    pub public: PathBuf,
    pub encrypted: bool,
    #[serde(skip)]
    pub warning: Option<Diagnostic>,
}

pub fn keygen(file: &Path) -> Result<NewKey> {
    let password = key_password();
    let encrypted = password.is_some();
    let id = SigningKey::generate(file, password)?;
    let warning = (!encrypted).then(|| {
        let shown = file.display();
        Diagnostic::warning(format!(
            "{shown} is not encrypted: whoever can read it can sign as you"
        ))
        .help(format!(
            "for an encrypted key, delete both files, put a password in {PASSWORD_VARIABLE}, \
                 and run `gpudist keygen` again"
        ))
    });
    Ok(NewKey { id, secret: file.into(), public: public_path(file), encrypted, warning })
}
