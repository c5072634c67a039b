//! The paths that steps see.

use crate::model::{Text, Variable, placeholder};

pub struct StepPaths {
    /// It holds `src`, `build`, `bin` and `host`.
    pub support: String,
    /// The directory of the placeholders, with its final slash.
    pub parent: String,
    pub tmp: String,
    pub cores: usize,
}

impl StepPaths {
    pub fn in_sandbox(cores: usize) -> Self {
        let (support, parent) = (placeholder::BASE.into(), placeholder::parent().into());
        Self { support, parent, tmp: "/tmp".into(), cores }
    }

    pub fn inside(&self, path: &str) -> String {
        format!("{}/{path}", self.support)
    }

    pub fn prefix(&self, name: &str) -> String {
        format!("{}{}", self.parent, placeholder::tail(name))
    }

    pub fn fill(&self, text: &Text) -> String {
        text.fill(|variable| match variable {
            Variable::Prefix(name) => self.prefix(name),
            Variable::Src => self.inside("src"),
            Variable::Build => self.inside("build"),
            Variable::Support => self.support.clone(),
            Variable::Jobs | Variable::Queue => self.cores.to_string(),
        })
    }

    /// For text that outlives the build, in which only prefixes have a value.
    pub fn fill_prefixes(&self, text: &Text, other: impl Fn(Variable<'_>) -> String) -> String {
        text.fill(|variable| match variable {
            Variable::Prefix(name) => self.prefix(name),
            variable => other(variable),
        })
    }
}
