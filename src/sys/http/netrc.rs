//! Logins from `~/.netrc`, or the file in `NETRC`, read as `curl --netrc-optional` reads them.

use std::{env, path::PathBuf};

use crate::model::Login;

#[derive(Default)]
pub struct Netrc(Vec<NetrcEntry>);

struct NetrcEntry {
    /// `None` for `default`, which serves every host.
    machine: Option<String>,
    login: Login,
}

impl Netrc {
    pub fn load() -> Self {
        let named = env::var_os("NETRC").filter(|path| !path.is_empty()).map(PathBuf::from);
        let path = named.or_else(|| Some(env::home_dir()?.join(".netrc")));
        let bytes = path.and_then(|path| std::fs::read(path).ok()).unwrap_or_default();
        Self::parse(&String::from_utf8_lossy(&bytes))
    }

    fn parse(text: &str) -> Self {
        let mut entries: Vec<NetrcEntry> = Vec::new();
        let (mut keyword, mut in_macro) = (None::<String>, false);
        for mut line in text.trim_start_matches('\u{feff}').lines() {
            // A macro's text goes on to the next empty line.
            in_macro &= !line.trim().is_empty();
            while !in_macro && let Some(word) = next_word(&mut line, keyword.is_some()) {
                let entry = |machine| NetrcEntry { machine, login: Login::default() };
                match (keyword.take().as_deref(), entries.last_mut()) {
                    (Some("machine"), _) => entries.push(entry(Some(word))),
                    (Some("login"), Some(last)) => last.login.user = word.into(),
                    (Some("password"), Some(last)) => last.login.password = Some(word.into()),
                    (Some(_), _) => {}
                    (None, _) => match word.to_ascii_lowercase().as_str() {
                        "default" => entries.push(entry(None)),
                        "macdef" => in_macro = true,
                        known @ ("machine" | "login" | "password" | "account") => {
                            keyword = Some(known.into())
                        }
                        _ => {}
                    },
                }
            }
        }
        Self(entries)
    }

    /// The login for `host`. One that the address `gave` wins, but may have its password filled in.
    pub fn complete(&self, host: &str, gave: Option<Login>) -> Option<Login> {
        let fits = |entry: &&NetrcEntry| {
            entry.machine.as_ref().is_none_or(|machine| machine.eq_ignore_ascii_case(host))
                && (!entry.login.user.is_empty() || entry.login.password.is_some())
                && gave
                    .as_ref()
                    .is_none_or(|it| it.password.is_none() && it.user == entry.login.user)
        };
        self.0.iter().find(fits).map(|entry| entry.login.clone()).or(gave)
    }
}

/// Takes one word off `line`. `#` starts a comment, unless a value is due.
fn next_word(line: &mut &str, is_value: bool) -> Option<String> {
    let rest = line.trim_start();
    let Some(quoted) = rest.strip_prefix('"') else {
        let (word, after) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
        *line = after;
        return (!word.is_empty() && (is_value || !word.starts_with('#'))).then(|| word.into());
    };
    let (mut word, mut chars) = (String::new(), quoted.chars());
    while let Some(c) = chars.next().filter(|&c| c != '"') {
        word.push(match if c == '\\' { (true, chars.next()?) } else { (false, c) } {
            (true, 'n') => '\n',
            (true, 'r') => '\r',
            (true, 't') => '\t',
            (_, c) => c,
        });
    }
    *line = chars.as_str();
    Some(word)
}
