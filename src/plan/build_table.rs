//! `[build]` and each `[[build.extra]]` that holds, rendered and merged.

use super::render::{Rendered, Renderer, UsedAt};
use crate::{
    model::{Diagnostic, Name, Place, System, Text},
    spec::{At, Build, BuildPart},
    systems::{self, BuildKey, BuildTable},
};

/// Flags that make the result depend on the machine that builds.
const NATIVE_FLAGS: [&str; 7] = [
    "-march=native",
    "-mcpu=native",
    "-mtune=native",
    "-arch=native",
    "--gpu-architecture=native",
    "CUDA_ARCHITECTURES=native",
    "CUDAARCHS=native",
];

impl Renderer<'_> {
    pub fn build_table(&mut self, build: &At<Build>, system: System) -> BuildTable {
        let mut table = BuildTable::default();
        let (base, extras) = self.graph.build_parts(self.id, build);
        self.merge(&mut table, &base, system);
        for extra in extras {
            if extra.system.is_none() && self.graph.allows(self.id, extra.when.as_deref()) {
                self.merge(&mut table, &extra.part(), system);
            }
        }
        let takes_script = systems::of(system).keys().contains(&BuildKey::Script);
        if takes_script && table.script.is_none() && !self.node.spec.incomplete {
            self.refuse(
                build,
                "the system `script` needs a `script`",
                "add script = \"…\" to [build]",
            );
        }
        table
    }

    fn merge(&mut self, table: &mut BuildTable, part: &BuildPart<'_>, system: System) {
        self.refuse_unused(part, system);
        table.is_serial = part.parallel.map_or(table.is_serial, |parallel| !parallel);
        if part.subdir.is_some() {
            table.subdir = self.inner_path(part.subdir);
        }
        table.script = part.script.map(|script| self.script(script)).or(table.script.take());
        for (all, more) in table.flags.iter_mut().zip(part.flags) {
            all.extend(self.list(more, UsedAt::Build));
        }
        table.args.extend(self.list(part.args, UsedAt::Build));
        table.targets.extend(self.list(part.targets, UsedAt::Build));
        if let Some(targets) = part.install_targets {
            table.install_targets.get_or_insert_default().extend(self.list(targets, UsedAt::Build));
        }
        table.prefix_length = part.prefix_length.or(table.prefix_length);
        table.runpath.extend(self.list(part.runpath, UsedAt::Run));
        table.post_install.extend(part.post_install.map(|script| self.script(script)));
        table.pre_configure.extend(part.pre_configure.map(|script| self.script(script)));
        table.drop.extend(part.drop.iter().map(|pattern| self.dropped(pattern)));
        table.strip.extend(part.strip.iter().map(|pattern| match self.inner_path(Some(pattern)) {
            top if top.is_empty() => ".".into(),
            path => path,
        }));
        for tool in part.host_tools {
            self.findings.problems.extend(host_tool_problem(tool, &self.place(tool)));
        }
        for (key, written) in part.defines {
            if key.is_empty() || key.starts_with('-') || key.contains(['=', ' ', '\n']) {
                let help = "write the variable's name alone, without -D; options go in `args`";
                self.refuse(key, format!("{:?} is not the name of a variable", key.get()), help);
            }
            let value = define(key, self.value(written, UsedAt::Build), system);
            self.refuse_native(&format!("{}={}", key.get(), value.encoded()), written);
            table.defines.insert(key.get().clone(), value);
        }
        for (key, written) in part.env {
            let value = self.value(written, UsedAt::Build).text();
            self.refuse_native(&format!("{}={}", key.get(), value.encoded()), written);
            table.env.insert(self.variable(key), value);
        }
        for (key, written) in part.expect {
            let value = define(key, self.value(written, UsedAt::Planning), system);
            table.expect.insert(key.get().clone(), value.to_string());
        }
    }

    fn dropped(&mut self, pattern: &At<String>) -> String {
        let path = self.inner_path(Some(pattern));
        if pattern.trim_matches(['.', '/']).is_empty() {
            self.refuse(pattern, "`drop` cannot remove the whole prefix", "name what to remove");
        }
        path
    }

    /// A key that the system would ignore is a mistake.
    fn refuse_unused(&mut self, part: &BuildPart<'_>, system: System) {
        let flag = part.flags.iter().find_map(|flags| flags.first());
        let install_target = part.install_targets.and_then(<[_]>::first);
        let uses = [
            ("`script`", part.script, BuildKey::Script, "move it to `post-install`"),
            (
                "`defines`",
                part.defines.keys().next(),
                BuildKey::Defines,
                "set variables in [build.env]",
            ),
            ("`expect`", part.expect.keys().next(), BuildKey::Expect, "remove it"),
            ("`args`", part.args.first(), BuildKey::Args, "write them into the script"),
            ("`targets`", part.targets.first(), BuildKey::Targets, "remove them"),
            ("`install-targets`", install_target, BuildKey::Targets, "remove them"),
            ("`pre-configure`", part.pre_configure, BuildKey::Flags, "move it to `post-install`"),
            ("compiler flags", flag, BuildKey::Flags, "remove them: it compiles nothing"),
        ];
        for (what, written, key, help) in uses {
            let is_used = systems::of(system).keys().contains(&key);
            if let Some(written) = written.filter(|_| !is_used) {
                self.refuse(written, format!("the system `{system}` takes no {what}"), help);
            }
        }
    }

    fn list(&mut self, written: &[At<String>], time: UsedAt) -> Vec<Text> {
        let mut items = Vec::new();
        for item in written {
            for rendered in self.render(item, &self.place(item), time).items() {
                let flag = items.last().map_or("", Text::encoded);
                match rendered.encoded() {
                    "native" => self.refuse_native(&format!("{flag}=native"), item),
                    whole => self.refuse_native(whole, item),
                }
                items.push(rendered);
            }
        }
        items
    }

    fn script(&mut self, written: &At<String>) -> Text {
        let script = self.text(written, UsedAt::Build);
        // A script may well name the flag in order to take it out of a Makefile.
        let is_about_it = |line: &&str| {
            line.trim_start().starts_with('#')
                || line
                    .split_whitespace()
                    .any(|word| ["sed", "grep", "perl", "awk"].contains(&word))
        };
        if script.encoded().contains("native") {
            for line in script.encoded().lines().filter(|line| !is_about_it(line)) {
                self.refuse_native(line, written);
            }
        }
        script
    }

    fn refuse_native<T>(&mut self, text: &str, written: &At<T>) {
        // nvcc takes the value as a word of its own too.
        let text = text.replace(" native", "=native");
        if let Some(flag) = NATIVE_FLAGS.iter().find(|flag| text.contains(*flag)) {
            let help = match flag.starts_with("-m") {
                true => "name the oldest CPU that must run it, such as -march=x86-64-v3",
                false => "remove it, and list the archs under [gpu] in stack.toml",
            };
            self.refuse(written, format!("`{flag}` depends on the machine that builds"), help);
        }
    }

    /// The name of an environment variable, which reaches shells and modulefiles unquoted.
    pub fn variable(&mut self, key: &At<String>) -> String {
        let is_name = key.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_name {
            let message = format!("{:?} is not the name of an environment variable", key.get());
            self.refuse(key, message, "use letters, digits and `_`, and start with no digit");
        }
        key.get().clone()
    }
}

pub fn host_tool_problem(tool: &str, place: &Place) -> Option<Diagnostic> {
    tool.parse::<Name>().is_err().then(|| {
        Diagnostic::error(format!("{tool:?} is not the name of a program"))
            .at(place.clone())
            .help("write the name alone, as the shell finds it on PATH")
    })
}

fn define(key: &str, value: Rendered, system: System) -> Text {
    match (value, systems::of(system).list_separator(key)) {
        (Rendered::Bool(value), _) => systems::of(system).booleans()[usize::from(value)].into(),
        (Rendered::List(items), Some(separator)) => Text::join(&items, separator),
        (other, _) => other.text(),
    }
}
