//! S3's keys, region and endpoint, from where Amazon's own tools take them.

use std::path::PathBuf;

use super::sigv4::Credentials;

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The settings of the profile that `AWS_PROFILE` names, or else of `default`.
pub struct Profile(Vec<(String, String)>);

impl Profile {
    pub fn load() -> Self {
        let name = variable("AWS_PROFILE").unwrap_or_else(|| "default".into());
        let read = |named_by: &str, usual: &str| {
            let in_home = || std::env::home_dir().unwrap_or_default().join(".aws").join(usual);
            let bytes = std::fs::read(variable(named_by).map_or_else(in_home, PathBuf::from));
            String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
        };
        let credentials = read("AWS_SHARED_CREDENTIALS_FILE", "credentials");
        let config = read("AWS_CONFIG_FILE", "config");
        let mut settings = section(&credentials, &name);
        settings.extend(section(&config, &format!("profile {name}")));
        if name == "default" {
            settings.extend(section(&config, &name));
        }
        Self(settings)
    }

    pub fn get(&self, key: &str) -> Option<String> {
        let found = self.0.iter().find(|(name, _)| name.eq_ignore_ascii_case(key));
        found.map(|(_, value)| value.clone()).filter(|value| !value.is_empty())
    }

    /// The keys in the environment, or else the profile's.
    pub fn credentials(&self, region: &str) -> Option<Credentials> {
        let read = |value: &dyn Fn(&str) -> Option<String>| {
            Some(Credentials {
                id: value("AWS_ACCESS_KEY_ID")?,
                secret: value("AWS_SECRET_ACCESS_KEY")?,
                session_token: value("AWS_SESSION_TOKEN"),
                region: region.into(),
            })
        };
        read(&variable).or_else(|| read(&|key| self.get(key)))
    }
}

fn section(text: &str, name: &str) -> Vec<(String, String)> {
    let is_header = |line: &str| {
        let inside = line.strip_prefix('[').and_then(|rest| rest.split_once(']'));
        inside.is_some_and(|(it, _)| it.split_whitespace().eq(name.split_whitespace()))
    };
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    let body = lines.skip_while(|line| !is_header(line)).skip(1);
    let pairs = body.take_while(|line| !line.starts_with('[')).filter_map(|it| it.split_once('='));
    pairs.map(|(key, value)| (key.trim().into(), value.trim().into())).collect()
}
