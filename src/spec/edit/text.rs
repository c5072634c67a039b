//! From text to a document and back, with the line ends and the BOM that the text had.

use toml_edit::{DocumentMut, TomlError};

/// `text` after `change`.
pub fn edit(text: &str, change: impl FnOnce(&mut DocumentMut)) -> Result<String, TomlError> {
    let mut document = parse(text)?;
    change(&mut document);
    Ok(render_like(text, &document))
}

pub fn parse(text: &str) -> Result<DocumentMut, TomlError> {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").parse()
}

/// `document` with the line ends and the BOM of `original`.
pub fn render_like(original: &str, document: &DocumentMut) -> String {
    let bom = if original.starts_with('\u{feff}') { "\u{feff}" } else { "" };
    let text = format!("{bom}{document}");
    if original.contains("\r\n") { text.replace('\n', "\r\n") } else { text }
}
