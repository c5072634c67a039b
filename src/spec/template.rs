//! `{{…}}`: substitution without logic.
//!
//! Only a name between the braces makes a template, so that C's `{{1, 2}, {3, 4}}` stays as it is.
//! `{{'{{'}}` gives the two braces themselves.

use crate::model::Version;

const ESCAPED_BRACES: &str = "{{'{{'}}";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Piece<'a> {
    Literal(&'a str),
    Name(&'a str),
    /// What is surely one of our names, without its `}}`.
    Unclosed(&'a str),
}

pub fn pieces(mut text: &str) -> impl Iterator<Item = Piece<'_>> {
    std::iter::from_fn(move || {
        let (piece, len) = match text.find("{{") {
            _ if text.is_empty() => return None,
            Some(0) => at_braces(text),
            found => {
                let len = found.unwrap_or(text.len());
                (Piece::Literal(&text[..len]), len)
            }
        };
        text = &text[len..];
        Some(piece)
    })
}

/// The piece at the start of `text`, which is `{{`, and its length.
fn at_braces(text: &str) -> (Piece<'_>, usize) {
    if text.starts_with(ESCAPED_BRACES) {
        return (Piece::Literal("{{"), ESCAPED_BRACES.len());
    }
    let inside = text[2..].trim_start_matches(' ');
    let rest = inside.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "-_.+".contains(c));
    let name = &inside[..inside.len() - rest.len()];
    let is_name = name.starts_with(|c: char| c.is_ascii_alphabetic()) || is_surely_ours(name);
    match rest.trim_start_matches(' ').strip_prefix("}}") {
        Some(after) if is_name => (Piece::Name(name), text.len() - after.len()),
        None if is_surely_ours(name) => (Piece::Unclosed(name), text.len() - rest.len()),
        _ => (Piece::Literal("{"), 1),
    }
}

fn is_surely_ours(name: &str) -> bool {
    let first = name.split('.').next().unwrap_or(name);
    ["version", "prefix", "options", "flags", "archs"].contains(&first)
        || name.ends_with(".prefix")
        || name.ends_with(".version")
}

/// The value of `version` or `version.PART`.
pub fn version_value(name: &str, version: &Version) -> Option<String> {
    match name {
        "version" => Some(version.to_string()),
        "version.major-minor" => Some(version.major_minor()),
        "version.major" => Some(version.major().to_string()),
        _ => None,
    }
}

/// `text` with the version filled in, or else the first other name in it.
pub fn fill_version<'a>(text: &'a str, version: &Version) -> Result<String, &'a str> {
    pieces(text)
        .map(|piece| match piece {
            Piece::Literal(literal) => Ok(literal.to_owned()),
            Piece::Name(name) => version_value(name, version).ok_or(name),
            Piece::Unclosed(name) => Err(name),
        })
        .collect()
}

/// `text` as a template that gives it back.
pub fn literal(text: &str) -> String {
    text.replace("{{", "{{'{{'}}")
}
