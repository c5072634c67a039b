//! Small pieces of HTML. Every text from a trace passes through [`escape`].

use crate::schedule::Millis;

pub(super) fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// `0.4 s`, `12 s`, `3 min 20 s` or `1 h 5 min`.
pub(super) fn time(millis: Millis) -> String {
    let seconds = millis.saturating_add(500) / 1000;
    let pair = |large: u64, large_unit, small: u64, small_unit| match small {
        0 => format!("{large} {large_unit}"),
        _ => format!("{large} {large_unit} {small} {small_unit}"),
    };
    match seconds {
        0..10 if !millis.is_multiple_of(1000) => format!("{:.1} s", millis as f64 / 1000.0),
        0..60 => format!("{seconds} s"),
        60..3600 => pair(seconds / 60, "min", seconds % 60, "s"),
        _ => pair(seconds / 3600, "h", seconds / 60 % 60, "min"),
    }
}

/// A heading that starts with `>` marks a column of figures.
pub(super) fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let row = |tag: &str, cells: [&str; N]| {
        let cell = |(heading, text): (&&str, &str)| {
            let class = if heading.starts_with('>') { " class=figure" } else { "" };
            format!("<{tag}{class}>{}</{tag}>", escape(text))
        };
        format!("<tr>{}</tr>\n", headings.iter().zip(cells).map(cell).collect::<String>())
    };
    let head = row("th", headings.map(|heading| heading.trim_start_matches('>')));
    let body = rows.into_iter().map(|cells| row("td", cells.each_ref().map(String::as_str)));
    format!("<table>\n{head}{}</table>\n", body.collect::<String>())
}
