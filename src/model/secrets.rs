//! Finds the passwords and tokens in addresses, so that they can be hidden or removed.
//!
//! A secret is an address's user and password, the value of a query parameter that is not known to
//! be harmless, or the token in conda's `/t/TOKEN/`.

use std::{ffi::OsStr, ops::Range};

/// Query parameters that say which file is meant, on common code hosts and download pages.
#[rustfmt::skip]
const HARMLESS_PARAMETERS: [&str; 33] = [
    "a", "arch", "at", "branch", "commit", "dl", "download", "export", "file", "filename", "format",
    "h", "id", "inline", "job", "name", "os", "package", "path", "platform", "raw", "ref",
    "ref_type", "rev", "revision", "sf", "sha", "tag", "type", "use_mirror", "v", "version",
    "versionid",
];
const HARMLESS_ENDINGS: [&str; 7] = [".git", ".gz", ".tgz", ".xz", ".bz2", ".zst", ".zip"];
/// How far past a character that should have been escaped a password may go on.
const MAX_PASSWORD_LEN: usize = 512;

/// Where one secret is, in bytes.
pub struct Secret {
    pub value: Range<usize>,
    /// With its name and separator: what must go for the rest to stay a sound address.
    pub whole: Range<usize>,
    pub is_login: bool,
}

/// `text`, with `***` for the secrets of every address in it.
pub fn hide(text: &str) -> String {
    replace(text, in_text(text).into_iter().map(|secret| secret.value), |_| "***".into())
}

/// As [`hide`], with a star for each byte, so that places in `text` stay where they are.
pub fn hide_in_place(text: &str) -> String {
    replace(text, in_text(text).into_iter().map(|secret| secret.value), |len| "*".repeat(len))
}

/// `text`, without the secrets of the addresses in it.
pub fn remove(text: &str) -> String {
    replace(text, in_text(text).into_iter().map(|secret| secret.whole), |_| String::new())
}

/// A command line as others may see it. Any value after `=` could be a token for an address.
pub fn hide_arguments(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> String {
    let shown = |argument: &str| {
        let hidden =
            replace(argument, in_address(argument).into_iter().map(|secret| secret.value), |_| {
                "***".into()
            });
        hidden.split_once('=').map_or(hidden.clone(), |(name, _)| format!("{name}=***"))
    };
    arguments
        .into_iter()
        .map(|argument| shown(&argument.as_ref().to_string_lossy()))
        .collect::<Vec<_>>()
        .join(" ")
}

/// Whether `text` has an address with what is plainly a password or token written out in it.
pub fn has_credential(text: &str) -> bool {
    let is_credential = |Secret { value, whole, is_login }: &Secret| {
        let (before, secret) = (&text[..value.start], &text[value.clone()]);
        // These stand for one that is filled in later.
        let is_variable = secret.contains(['$', '{', '<', ' ']) || secret.contains("%s");
        let name = text[whole.start..value.start].to_ascii_lowercase();
        let is_telling = match is_login {
            true if secret.contains(':') => before.ends_with("://"),
            true => before.ends_with("http://") || before.ends_with("https://"),
            // Forums have a topic's words after `/t/`.
            false => {
                name == "/t/" && !secret.chars().all(|c| c.is_ascii_lowercase() || c == '-')
                    || names_a_credential(&name)
            }
        };
        is_telling && !is_variable && !secret.is_empty()
    };
    text.contains("://") && in_text(text).iter().any(is_credential)
}

fn names_a_credential(parameter: &str) -> bool {
    let name = parameter.to_ascii_lowercase();
    ["token", "key=", "secret", "pass", "auth=", "sig=", "signature", "credential"]
        .iter()
        .any(|word| name.contains(word))
}

/// `text`, with each of `ranges` replaced by what `filler` gives for its length.
pub(super) fn replace(
    text: &str,
    ranges: impl Iterator<Item = Range<usize>>,
    filler: impl Fn(usize) -> String,
) -> String {
    let mut ranges: Vec<_> = ranges.collect();
    ranges.sort_by_key(|range| range.start);
    let (mut result, mut done) = (String::new(), 0);
    for Range { start, end } in ranges {
        if end > done {
            let start = start.max(done);
            result += &text[done..start];
            result += &filler(end - start);
            done = end;
        }
    }
    result + &text[done..]
}

/// The secrets of `address`, all of which is one address, however badly it is written.
pub fn in_address(address: &str) -> Vec<Secret> {
    let mut found = scan(address, |_| false);
    found.extend(login_without_scheme(address, 0, |_| false));
    found
}

fn in_text(text: &str) -> Vec<Secret> {
    let is_end = |c: char| c.is_whitespace() || "\"'`<>".contains(c);
    let mut found = scan(text, is_end);
    let quoted = text.match_indices('"');
    found.extend(quoted.filter_map(|(quote, _)| login_without_scheme(text, quote + 1, is_end)));
    found
}

/// The secrets of each `SCHEME://…` in `text`. An address stops at a character that `is_end`.
fn scan(text: &str, is_end: impl Fn(char) -> bool + Copy) -> Vec<Secret> {
    let (mut found, mut scanned) = (Vec::new(), 0);
    for (colon, _) in text.match_indices("://") {
        let mut host = colon + 3;
        // A local path may hold anything.
        if text[..colon].ends_with("file") && text[host..].starts_with('/') {
            continue;
        }
        if let Some(at) = login_end(text, host, is_end) {
            // An account on an ssh server, such as `git`, is needed and gives no access.
            if !text[..colon].ends_with("ssh") || text[host..at].contains(':') {
                found.push(Secret { value: host..at, whole: host..at + 1, is_login: true });
            }
            host = at + 1;
        }
        // The path and query of an address within another have been read with the outer one.
        if host >= scanned {
            scanned = find_from(text, host, is_end);
            let fragment = find_from(&text[..scanned], host, |c| c == '#');
            let query = find_from(&text[..fragment], host, |c| c == '?');
            found.extend(conda_token(&text[..query], host));
            found.extend(parameters(&text[..fragment], query));
            if names_a_credential(&text[fragment..scanned]) && text[fragment..scanned].contains('=')
            {
                found.extend(parameters(&text[..scanned], fragment));
            }
        }
    }
    found
}

fn find_from(text: &str, start: usize, wanted: impl Fn(char) -> bool) -> usize {
    text[start..].find(wanted).map_or(text.len(), |offset| start + offset)
}

/// The `@` that ends the user and password which begin at `start`.
fn login_end(text: &str, start: usize, is_end: impl Fn(char) -> bool) -> Option<usize> {
    let authority_end = |from| find_from(text, from, |c| is_end(c) || "/?#".contains(c));
    let end = authority_end(start);
    let at = text[start..end].rfind('@').map(|at| start + at);
    let mut host = &text[at.map_or(start, |at| at + 1)..end];
    if text[end..].starts_with(char::is_whitespace) {
        host = host.trim_end_matches([':', ',', '.', ';', ')']);
    }
    // What is no port is the start of a password with an unescaped `/`, `#`, space or quote.
    let past_odd_port = || {
        let (_, port) = host.rsplit(']').next()?.split_once(':')?;
        if port.parse::<u16>().is_ok() || port.starts_with(['{', '$']) {
            return None;
        }
        let line = text[end..text.floor_char_boundary(end + MAX_PASSWORD_LEN)].lines().next()?;
        let first = end + line.find('@')?;
        Some(first + text[first..authority_end(first)].rfind('@')?)
    };
    past_odd_port().or(at)
}

/// `USER:PASSWORD@HOST` at `start`, as a proxy's address or a mistyped one has it.
fn login_without_scheme(text: &str, start: usize, is_end: impl Fn(char) -> bool) -> Option<Secret> {
    let word = &text[start..find_from(text, start, is_end)];
    let (user, rest) = word.split_once(':')?;
    let is_user = user.chars().all(|c| c.is_ascii_alphanumeric() || "-_.%".contains(c));
    if !is_user || user == "file" || rest.starts_with(':') || rest.starts_with("//") {
        return None;
    }
    let at = start + word.rfind('@')?;
    Some(Secret { value: start..at, whole: start..at + 1, is_login: true })
}

/// The token of `/t/TOKEN/` in the path of the address that ends `text`.
fn conda_token(text: &str, host: usize) -> Option<Secret> {
    text[host..].match_indices("/t/").take(4).find_map(|(offset, _)| {
        let start = host + offset + 3;
        let (token, rest) = text[start..].split_once('/')?;
        let is_token = token.starts_with("{{options.")
            || !token.is_empty()
                && token.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        // Archives file projects by their initial, as in `pool/main/t/tar/tar_1.35.orig.tar.xz`.
        let plain = |name: &str| name.to_ascii_lowercase().replace('_', "-");
        let is_nested = text[host..host + offset].contains('/');
        let is_project = token.starts_with(['t', 'T'])
            && (plain(rest).contains(&plain(token))
                || is_nested && token.chars().all(|c| c.is_ascii_lowercase() || c == '-'));
        let end = start + token.len();
        (is_token && !is_project).then_some(Secret {
            value: start..end,
            whole: start - 3..end,
            is_login: false,
        })
    })
}

/// The secret parameters of the query that has its `?` at `query`, and ends `text`.
fn parameters(text: &str, query: usize) -> Vec<Secret> {
    let (mut found, mut start, mut has_kept) = (Vec::new(), query + 1, false);
    let Some(all) = text.get(start..) else { return found };
    let keeps_any = all.split(['&', ';']).any(is_harmless);
    for parameter in all.split(['&', ';']) {
        let end = start + parameter.len();
        if is_harmless(parameter) {
            has_kept = true;
        } else {
            // The `?` stays for a later parameter.
            let whole = if keeps_any && !has_kept { start..end + 1 } else { start - 1..end };
            let name_len = parameter.trim_end_matches('=').find('=').map_or(0, |at| at + 1);
            found.push(Secret { value: start + name_len..end, whole, is_login: false });
        }
        start = end + 1;
    }
    found
}

fn is_harmless(parameter: &str) -> bool {
    let (name, value) = parameter.split_once('=').unwrap_or((parameter, parameter));
    let is_number = value.chars().all(|c| c.is_ascii_digit() || c == '.');
    HARMLESS_PARAMETERS.iter().any(|known| known.eq_ignore_ascii_case(name))
        || ["true", "false", "{{version}}"].contains(&value)
        || is_number && (value.len() <= 2 || value.contains('.'))
        || HARMLESS_ENDINGS.iter().any(|ending| value.ends_with(ending))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn the_addresses_in_a_message_lose_their_secrets_and_nothing_else() {
        for (text, shown) in [
            ("at 'https://TOKEN@h/x.git/': no", "at 'https://***@h/x.git/': no"),
            ("http://u:a b/c@h/x and s3://b?sig=1a", "http://***@h/x and s3://b?sig=***"),
            ("url = \"ci:pw@h/x\"", "url = \"***@h/x\""),
            ("file://u:pw@/x http://h/x#token=a1", "file://***@/x http://h/x#token=***"),
            ("GET https://h/t/ab-12/conda-forge/x", "GET https://h/t/***/conda-forge/x"),
        ] {
            assert_eq!(hide(text), shown);
        }
        for text in [
            "http://h:80: refused, ask me@h",
            "a.o:(.text): undefined \"std::f@GLIBCXX_3.4\" git@h:a/b.git",
        ] {
            assert_eq!(hide(text), text);
        }
        let arguments = ["install", "--from", "http://u:p w@h/r", "--set", "p.token=abc"];
        assert_eq!(hide_arguments(arguments), "install --from http://***@h/r --set p.token=***");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_keeps_its_length_when_hidden_in_place(
            text in "(https?://|ssh://|/t/|[a1é:/@?&;=#\"' \n]){0,24}",
        ) {
            prop_assert_eq!(hide_in_place(&text).len(), text.len());
            prop_assert!(remove(&text).len() <= text.len());
        }

        #[test]
        fn a_password_is_hidden_whatever_it_holds(password in "Z[Z:/?#&=%'\" é]{0,8}Z") {
            let text = format!("cannot read https://user:{password}@host/file: no");
            prop_assert_eq!(hide(&text), "cannot read https://***@host/file: no");
        }
    }
}
