//! A plan as the rules see it.

use std::collections::HashMap;

use super::{
    Plan, PlanRequest,
    graph::{Graph, NodeId},
    order::BuildSequence,
    platform::{Target, Tool},
};
use crate::{
    model::{Compiler, Name, Place, Version},
    spec::{Spec, Stack},
};

/// What rules judge: the planned packages, where their facts are written, and why they are wanted.
pub struct ResolvedPackages<'a> {
    pub stack: &'a Stack,
    pub request: &'a PlanRequest<'a>,
    pub plan: &'a Plan,
    pub(super) graph: &'a Graph<'a>,
    pub(super) target: &'a Target,
    pub(super) order: &'a BuildSequence,
    pub(super) namesakes: HashMap<NodeId, Vec<NodeId>>,
}

impl ResolvedPackages<'_> {
    pub fn version_place(&self, name: &str) -> Option<Place> {
        self.stack.spec(name).map(Spec::version_place)
    }

    /// Where the first of `words` stands in `package`'s options or spec, or else its version.
    pub fn place_of(&self, package: &Name, words: &[&str]) -> Option<Place> {
        let overrides = self.stack.settings.options.get(package);
        let overridden = words.iter().find_map(|word| overrides?.value.get(*word));
        let spec = self.stack.spec(package.as_str())?;
        let text = &spec.file.text;
        let is_code = |at: usize| {
            !text[..at].rsplit('\n').next().is_some_and(|line| line.trim_start().starts_with('#'))
        };
        let written =
            words.iter().find_map(|word| text.match_indices(word).find(|&(at, _)| is_code(at)));
        let written = written
            .map_or_else(|| spec.version_place(), |(at, word)| spec.place(at..at + word.len()));
        Some(overridden.map_or(written, |option| option.place.clone()))
    }

    /// `None` where `--archs` gave them.
    pub fn archs_place(&self) -> Option<Place> {
        let written = self.stack.settings.archs.as_ref().filter(|_| self.request.archs.is_none());
        written.map(|archs| archs.place.clone())
    }

    /// `onnxruntime -> cudnn -> cuda`; `None` for a package that was asked for itself.
    pub fn needed_by(&self, name: &str) -> Option<String> {
        self.order.needed_by(self.graph, self.graph.id(name)?)
    }

    /// Whether `other` is `name` itself, a direct dependency, or needed to run one of those.
    pub fn is_built_with(&self, name: &str, other: &str) -> bool {
        let ids = self.graph.id(name).zip(self.graph.id(other));
        ids.is_some_and(|(id, other)| self.graph.is_built_with(id, other))
    }

    /// The compiler of a recipe, if its version is known.
    pub fn compiler(&self, compiler: &Compiler) -> Option<Tool> {
        match compiler {
            Compiler::Host => self.host_tool("cc"),
            Compiler::Package(name) => Tool::of_toolchain(self.stack.spec(name.as_str())?),
        }
    }

    /// The glibc whose headers the stack compiles with.
    pub fn toolchain_glibc(&self) -> Option<Version> {
        self.target.toolchain_glibc.clone()
    }

    /// The host's `cc`, `cmake` or `ninja`.
    pub fn host_tool(&self, name: &str) -> Option<Tool> {
        Tool::of_host(self.graph, name)
    }
}
