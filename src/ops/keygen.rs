//! `keygen`: a key to sign releases and caches with.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use crate::{
    remote::{KeyId, SigningKey, public_path},
    workspace::remote::key_password,
};

#[derive(Serialize)]
pub struct NewKey {
    pub id: KeyId,
    pub secret: PathBuf,
    pub public: PathBuf,
    pub encrypted: bool,
}

pub fn keygen(file: &Path) -> Result<NewKey> {
    let password = key_password();
    let encrypted = password.is_some();
    let id = SigningKey::generate(file, password)?.id();
    Ok(NewKey { id, secret: file.into(), public: public_path(file), encrypted })
}
