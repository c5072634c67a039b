//! The paths that one Rust file names, read from its tokens so that macros' arguments count too.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use proc_macro2::{Delimiter, TokenStream, TokenTree};

pub type Path = Vec<String>;

#[derive(Default)]
pub struct NamedPaths {
    /// What each `use` brings into scope, by its name there.
    pub bindings: BTreeMap<String, Path>,
    /// The paths in code and in private `use`s. A re-export only passes a name on.
    pub used: Vec<Path>,
}

impl NamedPaths {
    /// Leaves out what is under `#[cfg(test)]`.
    pub fn read(text: &str) -> Result<Self> {
        let mut paths = Self::default();
        paths.scan(text.parse().map_err(|error| anyhow!("{error}"))?);
        Ok(paths)
    }

    fn scan(&mut self, stream: TokenStream) {
        let tokens: Vec<_> = stream.into_iter().collect();
        let mut rest = tokens.as_slice();
        while let Some((token, after)) = rest.split_first() {
            let before = &tokens[..tokens.len() - rest.len()];
            rest = match token {
                TokenTree::Group(group) if group.to_string() == "[cfg (test)]" => {
                    let end = after.iter().position(|it| is_punct(it, ';') || is_braced(it));
                    &after[end.map_or(after.len(), |end| end + 1)..]
                }
                TokenTree::Group(group) => {
                    self.scan(group.stream());
                    after
                }
                TokenTree::Ident(word) if word == "use" && !starts_with(after, '<') => {
                    let is_public = before.iter().rev().take(2).any(|it| it.to_string() == "pub");
                    let end = after.iter().position(|it| is_punct(it, ';')).unwrap_or(after.len());
                    self.scan_use(&[], &after[..end], is_public);
                    &after[end..]
                }
                TokenTree::Ident(_) => {
                    let (path, after) = leading_path(rest);
                    let is_name = path.len() > 1 || path[0].starts_with(char::is_uppercase);
                    self.used.extend(is_name.then_some(path));
                    after
                }
                _ => after,
            };
        }
    }

    fn scan_use(&mut self, prefix: &[String], tree: &[TokenTree], is_public: bool) {
        let (tail, after) = leading_path(tree);
        let mut path = [prefix, &tail].concat();
        if let Some(TokenTree::Group(list)) = after.last() {
            let list: Vec<_> = list.stream().into_iter().collect();
            for branch in list.split(|it| is_punct(it, ',')).filter(|it| !it.is_empty()) {
                self.scan_use(&path, branch, is_public);
            }
            return;
        }
        path.pop_if(|last| last == "self");
        let alias = after.last().map(TokenTree::to_string);
        self.bindings.extend(alias.or(path.last().cloned()).map(|name| (name, path.clone())));
        self.used.extend((!is_public).then_some(path));
    }
}

/// Splits `a::b::c` off the front.
fn leading_path(mut tokens: &[TokenTree]) -> (Path, &[TokenTree]) {
    let mut path = Path::new();
    while let [TokenTree::Ident(segment), after @ ..] = tokens {
        path.push(segment.to_string());
        match after {
            [a, b, after @ ..] if is_punct(a, ':') && is_punct(b, ':') => tokens = after,
            _ => return (path, after),
        }
    }
    (path, tokens)
}

fn is_punct(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == mark)
}

fn starts_with(tokens: &[TokenTree], mark: char) -> bool {
    tokens.first().is_some_and(|token| is_punct(token, mark))
}

fn is_braced(token: &TokenTree) -> bool {
    matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace)
}
