//! The environment, and which part of it a command read.

use std::{
    collections::{BTreeMap, BTreeSet},
    os::unix::ffi::OsStringExt,
};

use crate::{launcher::wire, model::Encoder};

pub struct Variables(BTreeMap<Vec<u8>, Vec<u8>>);

impl Variables {
    /// This process's, with each value as `spell` gives it.
    pub fn of_process(spell: impl Fn(Vec<u8>) -> Vec<u8>) -> Self {
        let all = std::env::vars_os();
        Self(all.map(|(name, value)| (name.into_vec(), spell(value.into_vec()))).collect())
    }

    pub fn feed(&self, encoder: &mut Encoder, counts: impl Fn(&[u8]) -> bool) {
        for (name, value) in self.0.iter().filter(|(name, _)| counts(name)) {
            encoder.add(name).add(value);
        }
        encoder.add("");
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum VariableUse {
    All,
    Named(BTreeSet<Vec<u8>>),
}

impl VariableUse {
    pub fn includes(&self, name: &[u8]) -> bool {
        match self {
            Self::All => true,
            Self::Named(names) => names.contains(name),
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        match self {
            Self::All => b"*".into(),
            Self::Named(names) => wire::join(names),
        }
    }

    pub fn decode(bytes: &[u8]) -> Self {
        match bytes {
            b"*" => Self::All,
            names => Self::Named(wire::fields(names).map(Vec::from).collect()),
        }
    }
}
