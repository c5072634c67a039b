//! Users' text as a string literal of CMake, Lua or Tcl.

/// `text` in double quotes, with a backslash before each of `special`.
pub fn double_quoted(text: &str, special: &str, control: impl Fn(u8) -> String) -> String {
    let escaped = text.chars().map(|c| match c {
        _ if special.contains(c) => format!("\\{c}"),
        _ if c.is_ascii_control() => control(c as u8),
        _ => c.into(),
    });
    format!("\"{}\"", escaped.collect::<String>())
}
