//! A field's old and new value, cut down to what differs.

use similar::{Algorithm, DiffOp, DiffTag, capture_diff_slices, group_diff_ops};

use crate::model::FieldChange;

/// Of unchanged lines or words, on each side of a change.
const CONTEXT: usize = 2;
/// A longer value is shown only around the words that differ.
const LONG_VALUE: usize = 100;

pub enum ShownChange {
    /// The old and the new one, each on one line.
    Values(Option<String>, Option<String>),
    /// Of a script: each starts with `-`, `+` or a space, or is a `…` between two changes.
    Lines(Vec<String>),
}

pub fn shown(change: &FieldChange) -> ShownChange {
    let values = [&change.old, &change.new].map(Option::as_deref);
    if values.iter().flatten().any(|value| value.contains('\n')) {
        let scripts = values.map(|value| value.map(script).unwrap_or_default());
        let [old, new] = scripts.each_ref().map(|it| Vec::from_iter(it.lines()));
        return ShownChange::Lines(changed_lines(&old, &new));
    }
    match values {
        [Some(old), Some(new)] if old.len().max(new.len()) > LONG_VALUE => {
            let [old, new] = [old, new].map(|value| Vec::from_iter(value.split(' ')));
            let groups = groups(&old, &new);
            let [old, new] = [(&old, DiffOp::old_range as fn(&_) -> _), (&new, DiffOp::new_range)]
                .map(|(words, range)| {
                    let mut shown = vec![None; words.len()];
                    groups
                        .iter()
                        .flatten()
                        .flat_map(range)
                        .for_each(|at| shown[at] = Some(words[at]));
                    shown.dedup_by(|a, b| a.is_none() && b.is_none());
                    Vec::from_iter(shown.into_iter().map(|word| word.unwrap_or("…"))).join(" ")
                });
            ShownChange::Values(Some(old), Some(new))
        }
        _ => ShownChange::Values(change.old.clone(), change.new.clone()),
    }
}

/// Indented, with its last newline.
pub fn as_text(change: &FieldChange) -> String {
    let field = &change.field;
    match shown(change) {
        ShownChange::Values(old, new) => {
            let [old, new] = [&old, &new].map(|value| match value.as_deref() {
                None => "(none)",
                Some("") => "(empty)",
                Some(value) => value,
            });
            format!("  {field}: {old} -> {new}\n")
        }
        ShownChange::Lines(lines) => {
            let lines: String = lines
                .iter()
                .map(|line| format!("    {line}").trim_end().to_owned() + "\n")
                .collect();
            format!("  {field}:\n{lines}")
        }
    }
}

/// A step's field is its whole command. Of one that runs a script, this is the script as written.
fn script(value: &str) -> String {
    let words = shlex::split(value).filter(|words| words.first().is_some_and(|it| it == "bash"));
    match words.as_deref() {
        Some([.., option, script]) if option == "-c" => script.clone(),
        _ => value.into(),
    }
}

fn groups(old: &[&str], new: &[&str]) -> Vec<Vec<DiffOp>> {
    group_diff_ops(capture_diff_slices(Algorithm::Myers, old, new), CONTEXT)
}

fn changed_lines(old: &[&str], new: &[&str]) -> Vec<String> {
    let mut lines = Vec::new();
    for group in groups(old, new) {
        lines.extend((!lines.is_empty()).then(|| "…".into()));
        for op in group {
            let is_same = op.tag() == DiffTag::Equal;
            let sign = if is_same { ' ' } else { '-' };
            lines.extend(old[op.old_range()].iter().map(|line| format!("{sign} {line}")));
            lines.extend(
                new[op.new_range()].iter().filter(|_| !is_same).map(|line| format!("+ {line}")),
            );
        }
    }
    if lines.is_empty() { vec!["  (only its line ends differ)".into()] } else { lines }
}
