//! A stack's files and options as they may be published: without the secrets of their addresses.

use std::{collections::BTreeMap, ops::Range, path::PathBuf};

use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use super::{
    STACK_FILE, Spec, Stack,
    template::{Piece, pieces},
};
use crate::model::{Address, OptionValue, secrets};

impl Spec {
    /// Whether a source's address has `{{options.NAME}}` in the place of a password or token.
    fn is_secret_option(&self, option: &str) -> bool {
        let entries = self.written.source.iter().flat_map(|entry| [&entry.url, &entry.git]);
        entries.flatten().flat_map(|addresses| addresses.items()).any(|address| {
            secrets::in_address(address).into_iter().any(|secret| {
                pieces(&address[secret.value]).any(|piece| {
                    matches!(piece, Piece::Name(name) if name.strip_prefix("options.") == Some(option))
                })
            })
        })
    }

    /// Where its descriptions, reasons and advice, which are published, have a password or token.
    pub fn credentials_in_prose(&self) -> Vec<Range<usize>> {
        const PROSE: [&str; 6] = ["description", "license", "reason", "link", "cause", "fix"];
        if !secrets::has_credential(&self.file.text) {
            return Vec::new();
        }
        let (document, _) = DeTable::parse_recoverable(&self.file.text);
        let mut strings = strings_of(document.get_ref());
        strings.retain(|StringValue { keys, value, .. }| {
            matches!(keys[..], [_, key] if PROSE.contains(&key)) && secrets::has_credential(value)
        });
        strings.into_iter().map(|string| string.span).collect()
    }

    /// What may be stored of a value of one of its options.
    pub fn public_option(&self, option: &str, value: &str) -> String {
        match self.written.options.get(option) {
            Some(OptionValue::String(_)) if self.is_secret_option(option) => String::new(),
            _ if value.contains("://") => Address::from(value).public().into(),
            _ => value.into(),
        }
    }
}

impl Stack {
    /// What may be stored of a `--set PACKAGE.OPTION=VALUE`.
    pub fn public_set(&self, set: &str) -> String {
        let public = || {
            let (key, value) = set.split_once('=')?;
            let (package, option) = key.rsplit_once('.')?;
            Some(format!("{key}={}", self.spec(package)?.public_option(option, value)))
        };
        public().unwrap_or_else(|| set.into())
    }

    /// The specs and stack files that hold a secret, each with its text without it.
    pub fn files_without_secrets(&self) -> BTreeMap<PathBuf, String> {
        let specs = self.specs.values().map(|spec| {
            let text = rewrite(&spec.file.text, |keys, value| match keys {
                ["source", "url" | "git"] => Some(Address::from(value).public().into()),
                ["options", option] => Some(spec.public_option(option, value)),
                _ => None,
            });
            (spec.path.clone(), text, &spec.file.text)
        });
        let stack_files = self.settings.layers.iter().map(|layer| {
            let text = rewrite(&layer.file.text, |keys, value| match keys {
                ["options", package, option] => {
                    Some(self.spec(package)?.public_option(option, value))
                }
                _ => None,
            });
            (layer.dir.join(STACK_FILE), text, &layer.file.text)
        });
        let changed = specs.chain(stack_files).filter(|(_, text, before)| text != *before);
        changed.map(|(path, text, _)| (path, text)).collect()
    }
}

/// `text` with the strings that `change` gives in place of those at their keys, and with no secret
/// in its comments. Other strings may be hashed, and stay as they are.
fn rewrite(text: &str, change: impl Fn(&[&str], &str) -> Option<String>) -> String {
    let (document, _) = DeTable::parse_recoverable(text);
    let (mut result, mut done) = (String::new(), 0);
    for StringValue { keys, value, span } in strings_of(document.get_ref()) {
        result += &secrets::remove(&text[done..span.start]);
        done = span.end;
        result += &match change(&keys, value).filter(|new| new != value) {
            Some(new) => toml_edit::Value::from(new).to_string(),
            None => text[span].into(),
        };
    }
    result + &secrets::remove(&text[done..])
}

struct StringValue<'a> {
    keys: Vec<&'a str>,
    value: &'a str,
    span: Range<usize>,
}

/// In the order of the text.
fn strings_of<'a>(document: &'a DeTable<'_>) -> Vec<StringValue<'a>> {
    let mut strings = Vec::new();
    for (key, value) in document {
        collect_strings(value, vec![key.get_ref()], &mut strings);
    }
    strings.sort_by_key(|string| string.span.start);
    strings
}

fn collect_strings<'a>(
    value: &'a Spanned<DeValue<'_>>,
    keys: Vec<&'a str>,
    found: &mut Vec<StringValue<'a>>,
) {
    match value.get_ref() {
        DeValue::String(text) => found.push(StringValue { keys, value: text, span: value.span() }),
        DeValue::Array(items) => {
            items.iter().for_each(|item| collect_strings(item, keys.clone(), found))
        }
        DeValue::Table(table) => {
            for (key, inner) in table {
                collect_strings(inner, [&keys[..], &[key.get_ref().as_ref()]].concat(), found);
            }
        }
        _ => {}
    }
}
