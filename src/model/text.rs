use std::fmt;

use serde::{Deserialize, Serialize};

use super::Name;

/// A value that only the executor knows, so that no hash depends on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variable<'a> {
    /// The prefix of the package with this name.
    Prefix(&'a str),
    Src,
    Build,
    /// The directory of what gpudist gives each build: compiler shims and CMake settings.
    Support,
    /// The cores of the budget.
    Jobs,
    /// How many commands a build tool should offer at once, so that the scheduler has a choice.
    Queue,
}

/// A rendered string with variables. Each variable's name stands between two NULs, which specs cannot hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Text(String);

impl Text {
    pub fn prefix(name: &Name) -> Self {
        Variable::Prefix(name.as_str()).into()
    }

    pub fn push(&mut self, other: &Self) {
        self.0.push_str(&other.0);
    }

    /// This text followed by `more`.
    pub fn then(mut self, more: impl Into<Self>) -> Self {
        self.push(&more.into());
        self
    }

    pub fn join(items: &[Self], separator: &str) -> Self {
        Self(items.iter().map(|item| item.0.as_str()).collect::<Vec<_>>().join(separator))
    }

    /// The string itself, if it has no variable.
    pub fn as_literal(&self) -> Option<&str> {
        (!self.0.contains('\0')).then_some(&self.0)
    }

    /// The exact encoding, for hashes.
    pub fn encoded(&self) -> &str {
        &self.0
    }

    pub fn fill(&self, mut value: impl FnMut(Variable<'_>) -> String) -> String {
        let mut filled = String::with_capacity(self.0.len());
        for (index, piece) in self.0.split('\0').enumerate() {
            if index % 2 == 0 {
                filled.push_str(piece);
                continue;
            }
            filled.push_str(&value(match piece {
                "src" => Variable::Src,
                "build" => Variable::Build,
                "support" => Variable::Support,
                "jobs" => Variable::Jobs,
                "queue" => Variable::Queue,
                _ => Variable::Prefix(piece.strip_suffix(".prefix").unwrap_or(piece)),
            }));
        }
        filled
    }

    pub(super) fn from_encoded(encoded: &str) -> Self {
        Self(encoded.into())
    }
}

impl fmt::Display for Variable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Prefix(name) => write!(f, "{name}.prefix"),
            Self::Src => f.write_str("src"),
            Self::Build => f.write_str("build"),
            Self::Support => f.write_str("support"),
            Self::Jobs => f.write_str("jobs"),
            Self::Queue => f.write_str("queue"),
        }
    }
}

impl From<Variable<'_>> for Text {
    fn from(variable: Variable<'_>) -> Self {
        Self(format!("\0{variable}\0"))
    }
}

impl From<&str> for Text {
    fn from(literal: &str) -> Self {
        Self(literal.into())
    }
}

impl From<String> for Text {
    fn from(literal: String) -> Self {
        Self(literal)
    }
}

/// With each variable as a spec would write it.
impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.fill(|variable| format!("{{{{{variable}}}}}")))
    }
}
