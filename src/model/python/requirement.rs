//! One requirement on a Python package (PEP 508): `requests[socks]>=2.31; os_name == "posix"`.

use std::{collections::BTreeSet, fmt, str::FromStr};

use super::{marker::PythonTarget, specifiers::Specifiers};
use crate::model::Registry;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Requirement {
    /// Normalised, as are the extras.
    pub name: String,
    pub extras: BTreeSet<String>,
    pub specifiers: Specifiers,
    /// Of `NAME @ ADDRESS`.
    pub address: Option<String>,
    pub marker: Option<String>,
}

impl Requirement {
    /// For a package's metadata, whose bounds may be older than the standard.
    pub fn lenient(text: &str) -> Result<Self, String> {
        Self::parse(text, |bounds| Ok(Specifiers::lenient(bounds)))
    }

    /// Whether it is in force where `extra`, or with "" none, was asked for.
    pub fn applies(&self, target: &PythonTarget, extra: &str) -> Result<bool, String> {
        self.marker.as_ref().map_or(Ok(true), |marker| target.evaluate(marker, extra))
    }

    fn parse(text: &str, bounds: fn(&str) -> Result<Specifiers, String>) -> Result<Self, String> {
        let text = text.trim();
        let is_of_name = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let is_name = |name: &str| {
            name.chars().all(is_of_name) && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        };
        let (name, rest) = text.split_at(text.find(|c| !is_of_name(c)).unwrap_or(text.len()));
        if !is_name(name) {
            return Err("it does not start with a package's name".into());
        }
        let (extras, rest) = match rest.trim_start().strip_prefix('[') {
            Some(rest) => rest.split_once(']').ok_or("its `[` is not closed")?,
            None => ("", rest),
        };
        let extras = extras.split(',').map(str::trim).filter(|extra| !extra.is_empty());
        if let Some(extra) = extras.clone().find(|extra| !is_name(extra)) {
            return Err(format!("`{extra}` is not the name of an extra"));
        }
        let (address, specifiers, marker) = match rest.trim_start().strip_prefix('@') {
            // An address may hold a `;` itself, so a space sets the marker off.
            Some(rest) => match rest.split_once(" ;").or(rest.split_once("; ")) {
                Some((address, marker)) => (Some(address), "", Some(marker)),
                None => (Some(rest), "", None),
            },
            None => rest.split_once(';').map_or((None, rest, None), |it| (None, it.0, Some(it.1))),
        };
        Ok(Self {
            name: Registry::Pypi.normalize(name),
            extras: extras.map(|extra| Registry::Pypi.normalize(extra)).collect(),
            specifiers: bounds(specifiers.trim().trim_start_matches('(').trim_end_matches(')'))?,
            address: address.map(|address| address.trim().into()),
            marker: marker.map(|marker| marker.trim().into()),
        })
    }
}

impl FromStr for Requirement {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text, str::parse)
    }
}

/// Without its marker.
impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        if !self.extras.is_empty() {
            write!(f, "[{}]", Vec::from_iter(self.extras.clone()).join(","))?;
        }
        match &self.address {
            Some(address) => write!(f, " @ {address}"),
            None => self.specifiers.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn each_form_is_read() {
        for (text, shown, marker) in [
            ("PyYAML", "pyyaml", None),
            ("zope.interface (>=5.0, <6)", "zope-interface>=5.0,<6", None),
            ("a [B_c, d] ==1.*;os_name=='nt'", "a[b-c,d]==1.*", Some("os_name=='nt'")),
            ("a @ file:///b;c.whl ; extra == 'x'", "a @ file:///b;c.whl", Some("extra == 'x'")),
        ] {
            let read: Requirement = text.parse().unwrap();
            assert_eq!((read.to_string().as_str(), read.marker.as_deref()), (shown, marker));
        }
        for text in ["", "-a", "a[b", "a[b c]", "a=1", "a 1.0", "a>=", "é"] {
            assert!(text.parse::<Requirement>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(508),
            failure_persistence: None,
            cases: 2000,
            ..ProptestConfig::default()
        })]

        #[test]
        fn what_is_read_is_shown_so_that_it_reads_the_same(
            text in r#"[aB.é_-]{0,3}(\[[a, ]{0,3}\]?)?([ (<>=!~,;'"]{0,3}[0-9.*a]{0,3}){0,3}"#,
        ) {
            if let Ok(read) = text.parse::<Requirement>() {
                prop_assert_eq!(read.to_string().parse(), Ok(Requirement { marker: None, ..read }));
            }
        }
    }
}
