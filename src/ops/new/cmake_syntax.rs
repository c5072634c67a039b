//! CMake's language, as far as `new` reads it.

pub struct CmakeCall {
    /// In lower case.
    pub command: String,
    /// Without their quotes. A nested parenthesis is one too.
    pub arguments: Vec<String>,
}

pub fn calls(mut text: &str) -> Vec<CmakeCall> {
    let (mut calls, mut previous, mut depth) = (Vec::<CmakeCall>::new(), "", 0usize);
    while let Some((word, is_quoted)) = next_word(&mut text) {
        let nesting = depth;
        match (word, is_quoted) {
            ("(", false) => depth += 1,
            (")", false) => depth = depth.saturating_sub(1),
            _ => {}
        }
        match (nesting, depth, calls.last_mut()) {
            (0, 1, _) => {
                calls.push(CmakeCall { command: previous.to_lowercase(), arguments: Vec::new() })
            }
            (1.., 1.., Some(call)) => call.arguments.push(word.into()),
            _ => previous = word,
        }
    }
    calls
}

/// Takes a word from `text`, and says whether it was quoted.
fn next_word<'a>(text: &mut &'a str) -> Option<(&'a str, bool)> {
    loop {
        *text = text.trim_start();
        let Some(comment) = text.strip_prefix('#') else { break };
        *text = bracketed(comment).or_else(|| comment.split_once('\n'))?.1;
    }
    if let Some((content, rest)) = bracketed(text) {
        *text = rest;
        return Some((content, true));
    }
    let first = text.chars().next()?;
    let (is_quoted, mut is_escaped) = (first == '"', false);
    let body = &text[usize::from(is_quoted)..];
    let ends_word = |c: char| {
        let ends =
            !is_escaped && (c == '"' || !is_quoted && (c.is_whitespace() || "()#".contains(c)));
        is_escaped = !is_escaped && c == '\\';
        ends
    };
    let end = if "()".contains(first) { 1 } else { body.find(ends_word).unwrap_or(body.len()) };
    *text = body.get(end + usize::from(is_quoted)..).unwrap_or("");
    Some((&body[..end], is_quoted))
}

/// The content of the `[=[…]=]` that starts `text`, and what follows it.
fn bracketed(text: &str) -> Option<(&str, &str)> {
    let opened = text.strip_prefix('[')?;
    let equals = &opened[..opened.find(|c| c != '=')?];
    let content = opened[equals.len()..].strip_prefix('[')?;
    Some(content.split_once(&format!("]{equals}]")).unwrap_or((content, "")))
}

pub fn constant(word: &str) -> Option<bool> {
    match word.to_ascii_uppercase().as_str() {
        "ON" | "TRUE" | "YES" | "Y" | "1" => Some(true),
        "OFF" | "FALSE" | "NO" | "N" | "0" | "" => Some(false),
        _ => None,
    }
}

/// The value of an `if`, where that follows from the variables that `value_of` knows.
pub fn evaluate(words: &[String], value_of: &dyn Fn(&str) -> Option<bool>) -> Option<bool> {
    if words.iter().any(|word| word == "(") {
        return None;
    }
    let term = |words: &[String]| match words {
        [word] => constant(word).or_else(|| value_of(word)),
        [not, word] if not == "NOT" => constant(word).or_else(|| value_of(word)).map(|it| !it),
        _ => None,
    };
    // CMake gives AND and OR the same precedence.
    let mut operators = words.iter().filter(|word| *word == "AND" || *word == "OR");
    let terms = words.split(|word| word == "AND" || word == "OR").map(term);
    terms.reduce(|left, right| {
        let deciding = Some(operators.next().is_some_and(|operator| operator == "OR"));
        if left == deciding || right == deciding { deciding } else { left.and(right) }
    })?
}
