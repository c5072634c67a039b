//! S3 credentials, from where Amazon's own tools take static ones.

use std::path::PathBuf;

use super::sigv4::Credentials;

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The keys in the environment, or else those of the profile that `AWS_PROFILE` names.
pub fn credentials(region: &str) -> Option<Credentials> {
    let read = |value: &dyn Fn(&str) -> Option<String>| {
        Some(Credentials {
            id: value("AWS_ACCESS_KEY_ID")?,
            secret: value("AWS_SECRET_ACCESS_KEY")?,
            session_token: value("AWS_SESSION_TOKEN"),
            region: region.into(),
        })
    };
    let given = read(&variable);
    let Some(profile) = variable("AWS_PROFILE").filter(|_| given.is_none()) else {
        return given;
    };
    let in_home = || std::env::home_dir().unwrap_or_default().join(".aws/credentials");
    let file = variable("AWS_SHARED_CREDENTIALS_FILE").map_or_else(in_home, PathBuf::from);
    let (text, header) =
        (std::fs::read_to_string(&file).unwrap_or_default(), format!("[{profile}]"));
    let in_profile = |key: &str| {
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
        let section = lines.skip_while(|line| *line != header).skip(1);
        let mut pairs =
            section.take_while(|line| !line.starts_with('[')).filter_map(|it| it.split_once('='));
        pairs
            .find(|(name, _)| name.trim().eq_ignore_ascii_case(key))
            .map(|it| it.1.trim().to_owned())
    };
    read(&in_profile)
}
