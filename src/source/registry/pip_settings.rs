//! Where this machine's pip looks for packages, as it reports that itself.

use std::collections::BTreeMap;

use super::pypi::pip;
use crate::sys::child;

/// What applies to a download, the strongest first.
const SECTIONS: [&str; 4] = [":env:", "download", "install", "global"];

/// By `SECTION.KEY`. Values may hold passwords.
pub struct PipSettings(BTreeMap<String, String>);

impl PipSettings {
    pub fn read() -> Self {
        let listed =
            pip().ok().and_then(|mut pip| child::output(pip.args(["config", "list"])).ok());
        let listed = String::from_utf8_lossy(&listed.unwrap_or_default()).into_owned();
        // Each value is a Python literal, and one of several lines is a list.
        let value =
            |literal: &str| literal.trim_matches(['\'', '"']).replace("\\n", " ").trim().to_owned();
        let pairs = listed.lines().filter_map(|line| line.split_once('='));
        // These it would list too, and they still say what a site wants where there is no pip.
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            let key = name.to_str()?.strip_prefix("PIP_")?.to_ascii_lowercase().replace('_', "-");
            Some((format!(":env:.{key}"), value.into_string().ok()?))
        });
        Self(pairs.map(|(key, literal)| (key.into(), value(literal))).chain(variables).collect())
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        let values = SECTIONS.iter().filter_map(|section| self.0.get(&format!("{section}.{key}")));
        values.map(String::as_str).find(|value| !value.is_empty())
    }

    pub fn words(&self, key: &str) -> impl Iterator<Item = &str> {
        self.get(key).unwrap_or("").split_whitespace()
    }

    pub fn is_on(&self, key: &str) -> bool {
        let on = ["1", "y", "yes", "t", "true", "on"];
        self.get(key).is_some_and(|value| on.contains(&value.to_ascii_lowercase().as_str()))
    }
}
