//! Small helpers for text output.

use std::{fmt::Write, time::Duration};

/// Rows with their columns aligned.
pub fn table<Row: AsRef<[String]>>(rows: impl IntoIterator<Item = Row>) -> String {
    narrow_table(rows, usize::MAX)
}

/// As [`table`], but a cell wider than `limit` pushes only its own row out of line.
pub fn narrow_table<Row: AsRef<[String]>>(
    rows: impl IntoIterator<Item = Row>,
    limit: usize,
) -> String {
    let rows: Vec<_> = rows.into_iter().collect();
    let width = |column: usize| {
        rows.iter().map(|row| row.as_ref()[column].chars().count().min(limit)).max()
    };
    let columns = rows.first().map_or(0, |row| row.as_ref().len());
    let widths: Vec<_> = (0..columns).filter_map(width).collect();
    let mut text = String::new();
    for row in &rows {
        for (cell, width) in row.as_ref().iter().zip(widths.iter().copied()) {
            let _ = write!(text, "{cell:width$}  ");
        }
        text.truncate(text.trim_end_matches(' ').len());
        text.push('\n');
    }
    text
}

/// `1 package`, `2 packages`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `a, b and 3 more`.
pub fn first_few(names: &[&str], most: usize) -> String {
    match names.split_at_checked(most) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

pub fn duration(time: Duration) -> String {
    match time.as_secs() {
        0..60 => format!("{:.1} s", time.as_secs_f64()),
        seconds @ 60..3600 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
    }
}
