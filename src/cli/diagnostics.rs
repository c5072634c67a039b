//! Diagnostics as text and as JSON. Whatever they quote, they show no secret of an address.

use std::io::IsTerminal;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use serde_json::{Value, json};

use crate::model::{Diagnostic, Label, secrets};

pub fn render(problem: &Diagnostic) -> String {
    let level = if problem.is_error() { Level::ERROR } else { Level::WARNING };
    let mut group = Group::with_title(level.primary_title(secrets::hide(&problem.message)));
    for (index, Label { place, text }) in problem.labels.iter().enumerate() {
        let source = secrets::hide_in_place(&place.file.text);
        let span =
            source.floor_char_boundary(place.span.start)..source.ceil_char_boundary(place.span.end);
        let kind = if index == 0 { AnnotationKind::Primary } else { AnnotationKind::Context };
        let mark = kind.span(span).label(Some(secrets::hide(text)).filter(|text| !text.is_empty()));
        group = group.element(Snippet::source(source).path(&place.file.path).annotation(mark));
    }
    let in_colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let renderer = if in_colour { Renderer::styled() } else { Renderer::plain() };
    let mut text = renderer.render(&[group]) + "\n";
    // Not left to the renderer, which would indent a quoted log by the length of the note's kind.
    let last_line = problem.labels.iter().map(|label| label.place.line()).max().unwrap_or(1);
    let gutter = " ".repeat(last_line.ilog10() as usize + 2);
    for (kind, note) in &problem.notes {
        let note = secrets::hide(note.trim_end()).replace('\n', &format!("\n{gutter}    "));
        let space = if note.starts_with('\n') { "" } else { " " };
        text += &format!("{gutter}= {kind}:{space}{note}\n");
    }
    text
}

pub fn to_json(problems: &[Diagnostic]) -> Value {
    let one = |problem: &Diagnostic| {
        let place = |Label { place, text }: &Label| json!({ "file": place.file.path, "line": place.line(), "label": secrets::hide(text) });
        let note =
            |(kind, text): &(String, String)| json!({ "kind": kind, "text": secrets::hide(text) });
        json!({
            "severity": problem.severity,
            "message": secrets::hide(&problem.message),
            "places": problem.labels.iter().map(place).collect::<Value>(),
            "notes": problem.notes.iter().map(note).collect::<Value>(),
        })
    };
    problems.iter().map(one).collect()
}
