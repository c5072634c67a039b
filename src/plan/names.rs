//! What each name in a `{{…}}` stands for.

use super::{
    Rule,
    graph::{DeclaredDependency, host_may_give, no_archs},
    options,
    render::{Rendered, Renderer, UsedAt, narrowed, typed},
};
use crate::{
    model::{Diagnostic, Place, Severity, Text, Variable},
    spec::{Placed, template::version_value},
};

const NAMES: [&str; 10] = [
    "cpu",
    "version",
    "version.major",
    "version.major-minor",
    "prefix",
    "src",
    "archs.cmake",
    "archs.nvcc",
    "archs.torch",
    "archs.magma",
];

impl Renderer<'_> {
    pub(super) fn lookup(
        &mut self,
        name: &str,
        place: &Place,
        time: UsedAt,
    ) -> Result<Rendered, Diagnostic> {
        let spec = self.node.spec;
        if let Some(value) = spec.version().and_then(|version| version_value(name, version)) {
            return Ok(Rendered::One(value.into()));
        }
        match (name, name.split_once('.')) {
            ("prefix", _) => directory(name, Text::prefix(&spec.name), true, time),
            ("cpu", _) => Ok(Rendered::One(self.graph.cpu.into())),
            ("src", _) => directory(name, Variable::Src.into(), false, time),
            (_, Some(("options", option))) => {
                let value = self.node.options.get(option);
                value.map(typed).ok_or_else(|| options::unknown_option(spec, option))
            }
            (_, Some(("flags", group))) => self.flag_group(group, place, time),
            (_, Some(("archs", dialect))) if NAMES.contains(&name) => {
                let archs = self.graph.archs.as_ref().ok_or_else(|| {
                    no_archs(
                        Severity::Error,
                        format!("`{{{{{name}}}}}` needs archs, and the stack has none"),
                    )
                })?;
                Ok(match dialect {
                    "nvcc" => Rendered::List(archs.nvcc().into_iter().map(Text::from).collect()),
                    "cmake" => Rendered::One(archs.cmake().into()),
                    "torch" => Rendered::One(archs.torch().into()),
                    _ => Rendered::One(archs.magma().into()),
                })
            }
            _ => self.of_dependency(name, time),
        }
    }

    fn flag_group(
        &mut self,
        group: &str,
        place: &Place,
        time: UsedAt,
    ) -> Result<Rendered, Diagnostic> {
        if self.in_flag_group {
            return Err(
                Diagnostic::error("a flag group cannot hold another").help("list both in the spec")
            );
        }
        let groups = &self.graph.stack.settings.flags;
        let Some(Placed { value, place: written_at }) = groups.get(group) else {
            let error = Diagnostic::error(format!("the stack has no flag group `{group}`"))
                .at(narrowed(place, &format!("flags.{group}")))
                .suggest(
                    group,
                    groups.keys().map(String::as_str),
                    "add it under [flags] in stack.toml",
                );
            let package = self.node.name().clone();
            self.findings.violate(
                Rule::MissingFlags { package, group: group.into() },
                Vec::new(),
                error,
            );
            return Ok(Rendered::List(Vec::new()));
        };
        self.in_flag_group = true;
        let rendered = self.value_at(value, written_at, time);
        self.in_flag_group = false;
        Ok(rendered)
    }

    fn of_dependency(&self, name: &str, time: UsedAt) -> Result<Rendered, Diagnostic> {
        let fields = [".prefix", ".version", ".version.major", ".version.major-minor"];
        let Some(package) = fields.iter().find_map(|field| name.strip_suffix(field)) else {
            return Err(self.unknown_name(name));
        };
        let (graph, owner) = (self.graph, self.node.name());
        let linked = graph.id(package).and_then(|id| match id == self.id {
            true => Some((id, true)),
            false => self.node.edge_to(id).map(|edge| (id, edge.at_run_time)),
        });
        let Some((id, at_run_time)) = linked else {
            let is_named = |declared: &DeclaredDependency<'_>| declared.name.as_str() == package;
            return if graph.id(package).is_none()
                && graph.active(self.id).any(|found| is_named(&found))
            {
                match host_may_give(package) {
                    Some(_) => Err(Diagnostic::error(format!(
                        "`{{{{{name}}}}}` needs a spec for {package}"
                    ))
                    .help("the host's program is on PATH; run it by its name")),
                    // The dependency itself is reported.
                    None => Ok(Rendered::One(name.into())),
                }
            } else if self.node.declared().any(|found| is_named(&found)) {
                Err(Diagnostic::error(format!(
                    "`{{{{{name}}}}}` names a dependency whose `when` does not hold"
                ))
                .help("move this into a [[build.extra]] with the same `when`"))
            } else if graph.id(package).is_some() {
                Err(Diagnostic::error(format!("{package} is not a dependency of {owner}"))
                    .help(format!("add `{package} = \"*\"` under [dependencies]")))
            } else {
                Err(self.unknown_name(name))
            };
        };
        let spec = graph.nodes[id].spec;
        match &name[package.len() + 1..] {
            "prefix" => directory(name, Text::prefix(&spec.name), at_run_time, time),
            field => {
                let value = spec.version().and_then(|version| version_value(field, version));
                Ok(Rendered::One(value.unwrap_or_default().into()))
            }
        }
    }

    fn unknown_name(&self, name: &str) -> Diagnostic {
        let mut known: Vec<_> = NAMES.map(String::from).into();
        for edge in &self.node.edges {
            let dependency = self.graph.nodes[edge.to].name();
            known.extend(["prefix", "version"].map(|field| format!("{dependency}.{field}")));
        }
        known.extend(self.node.options.keys().map(|option| format!("options.{option}")));
        known.extend(self.graph.stack.settings.flags.keys().map(|group| format!("flags.{group}")));
        Diagnostic::error(format!("unknown template `{{{{{name}}}}}`")).suggest(
            name,
            known.iter().map(String::as_str),
            "the names are version, prefix, src, cpu, DEP.prefix, DEP.version, options.NAME, flags.NAME \
             and archs.DIALECT; write {{'{{'}} for the braces themselves",
        )
    }
}

fn directory(
    name: &str,
    path: Text,
    outlives_build: bool,
    time: UsedAt,
) -> Result<Rendered, Diagnostic> {
    match time {
        UsedAt::Planning => {
            Err(Diagnostic::error(format!("`{{{{{name}}}}}` is not known before the build"))
                .help("only versions, options, flags and archs work here"))
        }
        UsedAt::Run if !outlives_build => {
            Err(Diagnostic::error(format!("`{{{{{name}}}}}` exists only during the build"))
                .help("use {{prefix}}, or the prefix of a package under [dependencies]"))
        }
        _ => Ok(Rendered::One(path)),
    }
}
