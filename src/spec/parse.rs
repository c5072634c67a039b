//! Bytes to typed tables. Sound input takes one pass of serde; only faulty input pays for errors.

use std::{ops::Range, sync::Arc};

use schemars::{JsonSchema, generate::SchemaSettings};
use serde::de::DeserializeOwned;
use toml::{
    Spanned,
    de::{DeTable, DeValue, Deserializer},
};

use super::repair::Repair;
use crate::{
    config::Site,
    model::{Diagnostic, Place, Refused, SourceFile},
};

/// The largest TOML file that is read.
pub const MAX_FILE_LEN: u64 = 1 << 20;
/// Each refused value costs another pass over the file.
const MAX_BAD_VALUES: usize = 50;

/// As much of a file as could be understood.
pub struct Parsed<T> {
    pub file: Arc<SourceFile>,
    pub value: T,
    pub problems: Vec<Diagnostic>,
    /// Whether `value` lacks something that was written, so that its absence proves nothing.
    pub incomplete: bool,
}

impl<T: Default> Parsed<T> {
    pub fn failed(file: Arc<SourceFile>, problem: Diagnostic) -> Self {
        Self { file, value: T::default(), problems: vec![problem], incomplete: true }
    }
}

pub(super) fn schema_of<T: JsonSchema>() -> serde_json::Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

pub fn parse_site(path: &str, bytes: &[u8]) -> Result<Site, Refused> {
    // Always against the schema, which unlike serde refuses a size without its unit.
    let parsed = parse_with(path.into(), bytes.into(), false);
    if parsed.problems.is_empty() { Ok(parsed.value) } else { Err(Refused(parsed.problems)) }
}

pub fn parse<T: DeserializeOwned + JsonSchema + Default>(
    path: String,
    bytes: Vec<u8>,
) -> Parsed<T> {
    parse_with(path, bytes, true)
}

fn parse_with<T>(path: String, bytes: Vec<u8>, trust_serde: bool) -> Parsed<T>
where
    T: DeserializeOwned + JsonSchema + Default,
{
    let text = match bytes.len() as u64 > MAX_FILE_LEN {
        true => Err(Diagnostic::error(format!("{path} is larger than 1 MiB"))
            .help("move long scripts and data into files, and name those as `path` sources")),
        false => decode(&path, bytes),
    };
    let file = match text {
        Ok(text) => Arc::new(SourceFile { path, text }),
        Err(problem) => {
            return Parsed::failed(Arc::new(SourceFile { path, text: String::new() }), problem);
        }
    };
    let may_hold_nul = || [r"\u0000", r"\U0000", r"\x00"].iter().any(|nul| file.text.contains(nul));
    if trust_serde
        && !may_hold_nul()
        && let Ok(value) = toml::from_str(&file.text)
    {
        return Parsed { file, value, problems: Vec::new(), incomplete: false };
    }
    let table = match DeTable::parse(&file.text) {
        Ok(table) => table,
        Err(error) => return Parsed::failed(file.clone(), syntax_error(&file, &error)),
    };
    let (value, mut problems, incomplete) = salvage(&file, table);
    problems.sort_by_key(|problem| problem.labels.first().map(|label| label.place.span.start));
    Parsed { file, value, problems, incomplete }
}

/// The text without a BOM and with plain line ends, which multi-line strings would otherwise keep.
pub fn decode(path: &str, bytes: Vec<u8>) -> Result<String, Diagnostic> {
    let text = String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.split(|&byte| byte == b'\n').count();
        Diagnostic::error(format!("{path}:{line} is not UTF-8")).help("save the file as UTF-8")
    })?;
    if text.starts_with('\u{feff}') || text.contains('\r') {
        return Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"));
    }
    Ok(text)
}

fn syntax_error(file: &Arc<SourceFile>, error: &toml::de::Error) -> Diagnostic {
    let place = Place::new(file, error.span().unwrap_or(0..0));
    let line = file.text.lines().nth(place.line() - 1).unwrap_or("");
    let message = error.message();
    let help = if ["<<<<<<<", "=======", ">>>>>>>"].iter().any(|mark| line.starts_with(mark)) {
        "resolve the merge conflict"
    } else if line.contains(|c: char| c.is_whitespace() && !c.is_ascii()) {
        "the line has a no-break space or the like, as text from a web page does: type a plain space"
    } else if line.starts_with("```") {
        "remove the Markdown fence"
    } else if message.contains("duplicate") {
        "give each key and table once; an entry of a list is written `[[NAME]]`"
    } else if message.contains("escape") {
        "write a string that holds backslashes between ' or ''', where they stay as they are"
    } else {
        "write `key = \"value\"`, with text and versions in quotes, and close each quote and bracket"
    };
    Diagnostic::error(format!("invalid TOML: {message}")).at(place).help(help)
}

/// Reports every fault in `table`, and reads what is left without them.
fn salvage<T>(file: &Arc<SourceFile>, mut table: Spanned<DeTable<'_>>) -> (T, Vec<Diagnostic>, bool)
where
    T: DeserializeOwned + JsonSchema + Default,
{
    let schema = schema_of::<T>();
    let mut repair = Repair::new(file, &schema);
    repair.table(table.get_mut(), &schema, "", 0..0);
    let Repair { mut problems, mut dropped_value, .. } = repair;
    for _ in 0..MAX_BAD_VALUES {
        let error = match T::deserialize(Deserializer::from(table.clone())) {
            Ok(value) => return (value, problems, dropped_value),
            Err(error) => error,
        };
        let span = error.span().unwrap_or(0..0);
        // The schema has named the keys that were never written; this one was dropped since.
        if problems.is_empty() || !error.message().starts_with("missing field") {
            problems.push(value_error(error.message()).at(Place::new(file, span.clone())));
        }
        dropped_value = true;
        if !remove_entry(table.get_mut(), &span) {
            break;
        }
    }
    (T::default(), problems, true)
}

/// Splits an error of our own types, `"X" is not a Y: how to write one`, into message and help.
pub fn value_error(message: &str) -> Diagnostic {
    match message.rsplit_once(": ") {
        Some((cause, fix)) => Diagnostic::error(cause).help(fix),
        None => Diagnostic::error(message),
    }
}

fn remove_entry(table: &mut DeTable<'_>, span: &Range<usize>) -> bool {
    if table.iter_mut().any(|(_, value)| remove_within(value.get_mut(), span)) {
        return true;
    }
    let found = table.iter().find(|(key, value)| key.span() == *span || value.span() == *span);
    found.map(|(key, _)| key.clone()).is_some_and(|key| table.remove(&key).is_some())
}

fn remove_within(value: &mut DeValue<'_>, span: &Range<usize>) -> bool {
    match value {
        DeValue::Table(table) => remove_entry(table, span),
        DeValue::Array(items) => {
            if items.iter_mut().any(|item| remove_within(item.get_mut(), span)) {
                return true;
            }
            let count = items.len();
            *items = items.iter().filter(|item| item.span() != *span).cloned().collect();
            items.len() < count
        }
        _ => false,
    }
}
