//! Fills in the `{{…}}` of one package's strings.

use std::path::{Component, Path};

use super::{
    PlanFindings,
    graph::{Graph, Node, NodeId},
};
use crate::{
    model::{Diagnostic, OptionValue, Place, Text, secrets},
    spec::{
        At, Value,
        template::{Piece, pieces},
    },
};

/// Linux allows one argument or variable 128 KiB, and variables grow when they are filled.
const MAX_TEXT_LEN: usize = 100 << 10;
/// Of all that one package renders.
const MAX_TOTAL_LEN: usize = 16 << 20;
/// When a rendered value is used, which decides the directories that it may name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum UsedAt {
    Planning,
    Build,
    Run,
}

/// A template that stands alone in its string keeps its type.
pub enum Rendered {
    Bool(bool),
    One(Text),
    List(Vec<Text>),
}

impl Rendered {
    pub fn items(self) -> Vec<Text> {
        match self {
            Self::List(items) => items,
            other => vec![other.text()],
        }
    }

    /// A list becomes words for a shell.
    pub fn text(self) -> Text {
        match self {
            Self::Bool(value) => value.to_string().into(),
            Self::One(text) => text,
            Self::List(items) => shell_words(&items),
        }
    }
}

/// Quotes only what needs it, since scripts mostly write a bare `$CFLAGS`.
pub fn shell_words(items: &[Text]) -> Text {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "\0-_=+,./:@%".contains(c);
    let quoted = |item: &Text| match item.encoded() {
        word if !word.is_empty() && word.chars().all(is_plain) => item.clone(),
        word => format!("'{}'", word.replace('\'', r"'\''")).into(),
    };
    Text::join(&items.iter().map(quoted).collect::<Vec<_>>(), " ")
}

pub struct Renderer<'a> {
    pub graph: &'a Graph<'a>,
    pub id: NodeId,
    pub node: &'a Node<'a>,
    pub findings: &'a mut PlanFindings,
    total_len: usize,
    pub(super) in_flag_group: bool,
}

impl<'a> Renderer<'a> {
    pub fn new(graph: &'a Graph<'a>, id: NodeId, findings: &'a mut PlanFindings) -> Self {
        Self { graph, id, node: &graph.nodes[id], findings, total_len: 0, in_flag_group: false }
    }

    pub fn place<T>(&self, written: &At<T>) -> Place {
        self.node.spec.place(written.span())
    }

    pub fn refuse<T>(
        &mut self,
        written: &At<T>,
        message: impl Into<String>,
        help: impl Into<String>,
    ) {
        self.findings.report(Diagnostic::error(message).at(self.place(written)).help(help));
    }

    pub fn text(&mut self, written: &At<String>, time: UsedAt) -> Text {
        self.render(written, &self.place(written), time).text()
    }

    pub fn literal(&mut self, written: &At<String>) -> String {
        self.text(written, UsedAt::Planning).to_string()
    }

    pub fn value(&mut self, written: &At<Value>, time: UsedAt) -> Rendered {
        self.value_at(written, &self.place(written), time)
    }

    pub fn value_at(&mut self, written: &Value, place: &Place, time: UsedAt) -> Rendered {
        match written {
            Value::Scalar(scalar) => self.scalar(scalar, place, time),
            Value::List(items) => {
                let items = items.iter().flat_map(|item| self.scalar(item, place, time).items());
                Rendered::List(items.collect())
            }
        }
    }

    pub fn scalar(&mut self, written: &OptionValue, place: &Place, time: UsedAt) -> Rendered {
        match written {
            OptionValue::String(text) => self.render(text, place, time),
            other => typed(other),
        }
    }

    /// A path that stays inside the directory that it starts from, in its simplest form.
    pub fn inner_path(&mut self, written: Option<&At<String>>) -> String {
        let Some(written) = written else { return String::new() };
        let path = self.literal(written);
        let mut parts = Vec::new();
        for component in Path::new(&path).components() {
            match component {
                Component::Normal(part) => parts.push(part.to_string_lossy()),
                Component::CurDir => {}
                _ => {
                    let message = format!("the path {path:?} leaves its directory");
                    self.refuse(written, message, "write a relative path without `..`");
                    break;
                }
            }
        }
        parts.join("/")
    }

    pub fn render(&mut self, written: &str, place: &Place, time: UsedAt) -> Rendered {
        let mut text = Text::default();
        let mut pieces = pieces(written).peekable();
        let mut is_first = true;
        while let Some(piece) = pieces.next().filter(|_| self.total_len <= MAX_TOTAL_LEN) {
            let value = match piece {
                Piece::Literal(literal) => Rendered::One(literal.into()),
                Piece::Name(name) | Piece::Unclosed(name) => {
                    let found = match piece {
                        Piece::Name(_) => self.lookup(name, place, time),
                        _ => Err(Diagnostic::error(format!("`{{{{{name}` is not closed"))
                            .help("end it with `}}`; a template is one name, without logic")),
                    };
                    found.unwrap_or_else(|problem| {
                        if !self.node.spec.incomplete {
                            self.findings.report(problem.at(narrowed(place, name)));
                        }
                        Rendered::One(name.into())
                    })
                }
            };
            match value {
                Rendered::Bool(_) | Rendered::List(_) if is_first && pieces.peek().is_none() => {
                    return value;
                }
                _ => text.push(&value.text()),
            }
            is_first = false;
            if text.encoded().len() > MAX_TEXT_LEN {
                break;
            }
        }
        self.count(text.encoded().len(), place);
        if time != UsedAt::Planning && secrets::has_credential(text.encoded()) {
            let problem = Diagnostic::error(
                "this text has an address with a password or token, and is stored with the package",
            );
            let help =
                "builds have no network: name the file in a [[source]], or remove the secret";
            self.findings.report(problem.at(place.clone()).help(help));
        }
        Rendered::One(text)
    }

    fn count(&mut self, len: usize, place: &Place) {
        let before = self.total_len;
        self.total_len += len + size_of::<Text>();
        let message = if len > MAX_TEXT_LEN {
            "this text is longer than 100 KiB, which is all that one argument can hold"
        } else if before <= MAX_TOTAL_LEN && self.total_len > MAX_TOTAL_LEN {
            "the package's templates expand to more than 16 MiB"
        } else {
            return;
        };
        let help = "move it into a file, and name that as a `path` source";
        self.findings.report(Diagnostic::error(message).at(place.clone()).help(help));
    }
}

pub fn typed(value: &OptionValue) -> Rendered {
    match value {
        OptionValue::Bool(value) => Rendered::Bool(*value),
        other => Rendered::One(other.to_string().into()),
    }
}

/// The place of `name` within a long string, such as a script.
pub fn narrowed(place: &Place, name: &str) -> Place {
    let written = place.file.text.get(place.span.clone()).unwrap_or("");
    let found = written.find(&format!("{{{{{name}")).map(|offset| place.span.start + offset + 2);
    found.map_or(place.clone(), |start| Place::new(&place.file, start..start + name.len()))
}
