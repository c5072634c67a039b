//! An address that keeps its password or token to itself.

use std::{borrow::Cow, fmt};

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use super::secrets;

/// A URL, or anything that `git clone` takes. It is shown with `***` for its [`secrets`], and is
/// stored and compared without them. Only [`Self::expose`] and [`Self::split_login`] give them out.
#[derive(Clone, Deserialize)]
#[serde(from = "String")]
pub struct Address {
    whole: String,
    public: String,
}

/// A user and a password, decoded.
#[derive(Clone, Default)]
pub struct Login {
    pub user: Vec<u8>,
    pub password: Option<Vec<u8>>,
}

impl Address {
    /// Without its secrets. It still names the same file, for one who has credentials of their own.
    pub fn public(&self) -> &str {
        &self.public
    }

    /// With its secrets: for a request, and never for a message, a file or a program's arguments.
    pub fn expose(&self) -> &str {
        &self.whole
    }

    pub fn has_secret(&self) -> bool {
        self.whole != self.public
    }

    /// The address without its user and password, and those.
    pub fn split_login(&self) -> (Self, Option<Login>) {
        let secrets = secrets::in_address(&self.whole);
        let start = self.whole.find("://").map_or(0, |colon| colon + 3);
        let Some(found) = secrets.iter().find(|it| it.is_login && it.value.start == start) else {
            return (self.clone(), None);
        };
        let mut parts = self.whole[found.value.clone()].splitn(2, ':');
        let mut next = || parts.next().map(|part| percent_decode_str(part).collect());
        let login = Login { user: next().unwrap_or_default(), password: next() };
        (format!("{}{}", &self.whole[..start], &self.whole[found.whole.end..]).into(), Some(login))
    }

    /// The address of `path` below this one, with the same query.
    pub fn join(&self, path: &str) -> Self {
        let secrets = secrets::in_address(&self.whole);
        let host = secrets.iter().find(|it| it.is_login).map_or(0, |login| login.whole.end);
        let query = self.whole[host..].find('?').filter(|_| !self.whole.starts_with("file:"));
        let (base, query) = self.whole.split_at(query.map_or(self.whole.len(), |at| host + at));
        format!("{}/{path}{query}", base.trim_end_matches('/')).into()
    }
}

impl From<String> for Address {
    fn from(whole: String) -> Self {
        let ranges = secrets::in_address(&whole).into_iter().map(|secret| secret.whole);
        Self { public: secrets::replace(&whole, ranges, |_| String::new()), whole }
    }
}

impl From<&str> for Address {
    fn from(whole: &str) -> Self {
        whole.to_owned().into()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ranges = secrets::in_address(&self.whole).into_iter().map(|secret| secret.value);
        f.write_str(&secrets::replace(&self.whole, ranges, |_| "***".into()))
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_string().fmt(f)
    }
}

impl PartialEq for Address {
    fn eq(&self, other: &Self) -> bool {
        self.public == other.public
    }
}

impl Eq for Address {}

impl Serialize for Address {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.public)
    }
}

impl schemars::JsonSchema for Address {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        String::schema_name()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        String::json_schema(generator)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_form_of_an_address_has_its_secret() {
        for (whole, public) in [
            ("https://ci:S3CRET@h/a.tgz", "https://h/a.tgz"),
            ("https://S3CRET@h:8443/a.git", "https://h:8443/a.git"),
            ("https://S3CRET:x-oauth-basic@[::1]:80/a", "https://[::1]:80/a"),
            ("https://me@site.org:S3C/R#ET?S3CRET@h/a", "https://h/a"),
            ("https://ci:a/S3CRET#@h/a", "https://h/a"),
            ("https://ci:a@S3CRET@h/a", "https://h/a"),
            ("ssh://git:S3CRET@h/a", "ssh://h/a"),
            ("ci:S3CRET@h:3128", "h:3128"),
            ("https://h/a?private_token=S3CRET", "https://h/a"),
            ("https://h/a?S3CRET==", "https://h/a"),
            ("https://h/a?k=S3CRET&ref=v1&sig=S3CRET#top", "https://h/a?ref=v1#top"),
            (
                "https://h/t/S3CRET/conda-forge/linux-64/tk.conda",
                "https://h/conda-forge/linux-64/tk.conda",
            ),
            ("https://h/api/t/tk-S3CRET/main/a.conda", "https://h/api/main/a.conda"),
            ("https://proxy/https://ci:S3CRET@h/a", "https://proxy/https://h/a"),
        ] {
            let address = Address::from(whole);
            let forms = format!("{address} {address:?} {}", serde_json::json!(address));
            assert!(!forms.contains("S3C"), "{forms}");
            assert_eq!((address.public(), address.expose()), (public, whole));
        }
    }

    #[test]
    fn an_address_without_a_secret_stays_as_it_is() {
        for whole in [
            "ssh://git@h/a.git",
            "git@h:a/b.git",
            "/srv/a:b@c",
            "file:///t/x/a?b=c",
            "https://h/@scope/a@1.0.tgz",
            "https://h:8080/a@b?",
            "https://h/debian/pool/main/t/texlive-bin/libkpathsea6_1_amd64.deb",
            "https://h/t/tcl8/tcl8.6.tar.gz",
            "https://h/source/t/typing-extensions4/typing_extensions4-1.tar.gz",
            "https://h/?p=a.git;a=snapshot;h=0f3c;sf=tgz",
            "https://h/get.php?f=a-1.2.tar.gz&api-version=6.0&download&mirror=1",
        ] {
            let address = Address::from(whole);
            assert_eq!((address.public(), address.to_string().as_str()), (whole, whole));
        }
    }
}
