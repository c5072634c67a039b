//! GitHub's Markdown, in which users' text stays text.

/// For a cell of a table.
pub fn text(text: &str) -> String {
    let escaped = |c: char| match c {
        '\n' => "<br>".into(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '&' | '~' | '@' | '$' | '#' => {
            format!("&#{};", u32::from(c))
        }
        _ if c.is_control() => " ".into(),
        _ => c.to_string(),
    };
    text.chars().map(escaped).collect()
}

/// On one line, where GitHub makes no link or mention of it. Empty stays empty.
pub fn code(code: &str) -> String {
    match code.trim_end() {
        "" => String::new(),
        code if code.contains(['`', '|', '<']) || code.contains(char::is_control) => {
            format!("<code>{}</code>", text(code))
        }
        code => format!("`{code}`"),
    }
}

/// Lines as they are, without colours, in a fence that none of them can close.
pub fn block(language: &str, lines: &str) -> String {
    let lines = anstream::adapter::strip_str(lines).to_string();
    let longest = lines.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}\n\n", lines.trim_end_matches('\n'))
}

/// At most `limit` rows, and nothing if there is none. The cells are Markdown already.
pub fn table(header: &[&str], mut rows: impl Iterator<Item = Vec<String>>, limit: usize) -> String {
    let shown: String =
        rows.by_ref().take(limit).map(|cells| format!("| {} |\n", cells.join(" | "))).collect();
    if shown.is_empty() {
        return shown;
    }
    let rule = "---|".repeat(header.len());
    format!("| {} |\n|{rule}\n{shown}\n{}", header.join(" | "), and_more(rows.count()))
}

pub fn and_more(count: usize) -> String {
    if count == 0 { String::new() } else { format!("And {count} more.\n\n") }
}

/// Those of `sections` that fit into one comment, which GitHub limits to 65,536 characters.
pub fn comment(sections: impl IntoIterator<Item = String>) -> String {
    const MAX_LEN: usize = 65_000;
    let (mut text, mut is_cut) = (String::new(), false);
    for section in sections {
        match text.len() + section.len() <= MAX_LEN {
            true => text += &section,
            false => is_cut = true,
        }
    }
    if is_cut {
        text += "Some of this report does not fit into a comment. `--json` has all of it.";
    }
    text.trim_end().into()
}

/// Nothing if there is no body.
pub fn folded(summary: &str, body: &str) -> String {
    if body.is_empty() {
        return String::new();
    }
    format!("<details><summary>{summary}</summary>\n\n{body}</details>\n\n")
}
