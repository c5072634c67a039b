//! A Python package's METADATA or PKG-INFO, which has the form of a mail's header.

use std::fmt;

use super::{marker::PythonTarget, requirement::Requirement};

#[derive(Clone, Debug, Default)]
pub struct Metadata(Vec<(String, String)>);

impl Metadata {
    pub fn parse(text: &str) -> Self {
        let mut fields = Vec::<(String, String)>::new();
        for line in text.trim_start_matches('\u{feff}').lines().take_while(|line| !line.is_empty())
        {
            match (fields.last_mut(), line.split_once(':')) {
                (Some((_, value)), _) if line.starts_with([' ', '\t']) => {
                    value.extend([" ", line.trim()]);
                }
                (_, Some((key, value))) => fields.push((key.into(), value.trim().into())),
                _ => {}
            }
        }
        Self(fields)
    }

    /// The values of a field. Old tools write `UNKNOWN` for one that is absent.
    pub fn all(&self, key: &str) -> impl Iterator<Item = &str> {
        let fields = self.0.iter().filter(move |(name, _)| name.eq_ignore_ascii_case(key));
        fields.map(|(_, value)| value.as_str()).filter(|value| !["", "UNKNOWN"].contains(value))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.all(key).next()
    }

    pub fn push(&mut self, key: &str, value: &str) {
        self.0.push((key.into(), value.trim().replace(['\r', '\n'], " ")));
    }

    /// What it requires on `target` where `extra`, or with "" none, is asked for.
    pub fn requirements(
        &self,
        target: &PythonTarget,
        extra: &str,
    ) -> Result<Vec<Requirement>, String> {
        let read = |text| {
            let requirement = Requirement::lenient(text)?;
            Ok(requirement.applies(target, extra)?.then_some(requirement))
        };
        let read =
            |text| read(text).map_err(|why: String| format!("in `Requires-Dist: {text}`, {why}"));
        self.all("Requires-Dist").filter_map(|text| read(text).transpose()).collect()
    }
}

impl fmt::Display for Metadata {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(key, value)| writeln!(f, "{key}: {value}"))
    }
}
