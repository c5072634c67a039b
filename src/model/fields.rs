//! The one walk over a recipe that feeds its hash, its action key, `why` and `diff`, so that they
//! cannot disagree.

use std::{collections::BTreeMap, fmt::Write};

use serde::Serialize;

use super::{Compiler, ContentDigest, Encoder, Name, PackageHash, PatchText, Recipe, Text};

/// A recipe's hashed fields, by name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fields(BTreeMap<String, String>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct FieldChange {
    pub field: String,
    pub old: Option<String>,
    pub new: Option<String>,
}

/// Words joined so that no two lists read the same.
fn words<'a>(items: impl IntoIterator<Item = &'a str>) -> String {
    let mut joined = String::new();
    for item in items {
        if !joined.is_empty() {
            joined.push(' ');
        }
        if item.is_empty() || item.contains([' ', '\'']) {
            let _ = write!(joined, "'{}'", item.replace('\'', r"'\''"));
        } else {
            joined.push_str(item);
        }
    }
    joined
}

fn texts(items: &[Text]) -> String {
    words(items.iter().map(Text::encoded))
}

impl Recipe {
    /// Visits all of the recipe that can change the package's bytes.
    pub(super) fn walk(&self, visit: &mut dyn FnMut(&str, &str)) {
        // Destructured, so that a new field cannot be forgotten here.
        let Self {
            name,
            version,
            cpu,
            cpu_level,
            system,
            dependencies,
            build_dependencies,
            sources,
            patches,
            subdir,
            steps,
            is_serial,
            build_env,
            runpath,
            prefix_length,
            expect: _,
            compiler,
            debug,
            archs,
            host_tools,
            host_tool_digests,
            host_programs,
            base,
            as_base,
            site,
            toolchain,
            env,
            about: _,
            options: _,
            resources: _,
            tests: _,
            advice: _,
            waivers: _,
        } = self;
        visit("name", name.as_str());
        visit("version", version.as_str());
        visit("cpu", cpu);
        if let Some(level) = cpu_level {
            visit("cpu-level", &level.to_string());
        }
        if let Some(system) = system {
            visit("build.system", &system.to_string());
        }
        let mut unless_empty = |key: &str, value: &str| {
            if !value.is_empty() {
                visit(key, value);
            }
        };
        unless_empty("dependencies", &words(dependencies.iter().map(Name::as_str)));
        unless_empty("build-dependencies", &words(build_dependencies.iter().map(Name::as_str)));
        unless_empty("build.subdir", subdir);
        unless_empty("build.parallel", if *is_serial { "false" } else { "" });
        unless_empty("build.runpath", &texts(runpath));
        unless_empty(
            "build.prefix-length",
            &prefix_length.map_or_else(String::new, |it| it.0.to_string()),
        );
        unless_empty("host-tools", &words(host_tools.iter().map(String::as_str)));
        for (number, source) in (1..).zip(sources) {
            unless_empty(&format!("source.{number}"), &source.identity());
            unless_empty(
                &format!("source.{number}.format"),
                source.format.map_or("", |it| it.name()),
            );
            unless_empty(&format!("source.{number}.from"), &source.from);
            unless_empty(&format!("source.{number}.into"), &source.into);
        }
        for (number, patch) in (1..).zip(patches) {
            let identity = match &patch.text {
                PatchText::File { sha256, .. } => format!("sha256:{sha256}"),
                PatchText::InSource => format!("source-file {}", patch.name),
            };
            unless_empty(&format!("patch.{number}"), &identity);
            unless_empty(&format!("patch.{number}.dir"), &patch.dir);
            if let Some(strip) = patch.strip.filter(|&strip| strip != 1) {
                unless_empty(&format!("patch.{number}.strip"), &strip.to_string());
            }
        }
        for step in steps {
            visit(&format!("build.{}", step.kind.name()), &texts(&step.command));
            for (key, value) in &step.defines {
                visit(&format!("build.{}.defines.{key}", step.kind.name()), value.encoded());
            }
            for (file, text) in &step.files {
                let digest = format!("sha256:{}", ContentDigest::of(text.as_bytes()));
                visit(&format!("build.{}.{file}", step.kind.name()), &digest);
            }
        }
        for (key, value) in build_env {
            visit(&format!("build.env.{key}"), value.encoded());
        }
        match compiler {
            Some(Compiler::Host) => visit("compiler", "host"),
            Some(Compiler::Package(name)) => visit("compiler", name.as_str()),
            None => {}
        }
        if *debug {
            visit("build.debug", "true");
        }
        if let Some(archs) = archs {
            visit("archs", &archs.cmake());
        }
        for (program, digest) in host_programs {
            let digest = digest.map_or("absent".into(), |digest| format!("sha256:{digest}"));
            visit(&format!("host.{program}"), &digest);
        }
        for (tool, digest) in host_tool_digests {
            visit(&format!("host-tools.{tool}"), &format!("sha256:{digest}"));
        }
        if let Some(base) = base {
            visit("base", base.as_str());
        }
        if let Some(base) = as_base {
            visit("base.programs", &words(base.programs.iter().map(String::as_str)));
        }
        if let Some(site) = site {
            visit("site", &site.to_string());
        }
        if let Some(toolchain) = toolchain {
            toolchain.walk(visit);
        }
        env.walk(visit);
    }

    /// This recipe's hash, given that of each dependency.
    pub fn hash(&self, mut dependency: impl FnMut(&Name) -> PackageHash) -> PackageHash {
        let mut encoder = Encoder::under_scheme("package");
        self.walk(&mut |key, value| _ = encoder.add(key).add(value));
        for name in self.all_dependencies() {
            encoder.add("dependency").add(dependency(name).0);
        }
        encoder.into()
    }

    /// What unpacking gives, before any patch.
    pub fn sources_digest(&self) -> ContentDigest {
        let mut encoder = Encoder::new("sources");
        self.walk(&mut |key, value| {
            if key.starts_with("source.") {
                encoder.add(key).add(value);
            }
        });
        encoder.into()
    }

    /// The direct dependencies of both kinds.
    pub fn all_dependencies(&self) -> impl Iterator<Item = &Name> {
        self.dependencies.iter().chain(&self.build_dependencies)
    }

    pub fn fields(&self) -> Fields {
        let mut fields = Fields::default();
        self.walk(&mut |key, value| _ = fields.0.insert(key.into(), value.into()));
        fields
    }

    /// How this recipe differs from `old`, in the fields that are hashed.
    pub fn changes_since(&self, old: &Self) -> Vec<FieldChange> {
        let (before, after) = (old.fields().0, self.fields().0);
        let keys: std::collections::BTreeSet<_> = before.keys().chain(after.keys()).collect();
        let shown = |recipe: &Self, key: &str, value: &String| {
            let value = Text::from_encoded(value).to_string();
            // A patch's name is not hashed, but it is what people know it by.
            let number = key.strip_prefix("patch.").and_then(|number| number.parse::<usize>().ok());
            match number.and_then(|number| recipe.patches.get(number - 1)) {
                Some(patch) => format!("{} ({value})", patch.name),
                None => value,
            }
        };
        let mut changes: Vec<_> = keys
            .into_iter()
            .filter(|key| before.get(*key) != after.get(*key))
            .map(|key| FieldChange {
                field: key.clone(),
                old: before.get(key).map(|value| shown(old, key, value)),
                new: after.get(key).map(|value| shown(self, key, value)),
            })
            .collect();
        changes.sort_by_key(|change| change.field != "version");
        changes
    }
}

impl super::Toolchain {
    pub(super) fn walk(&self, visit: &mut dyn FnMut(&str, &str)) {
        let Self { cc, cxx, fc, sysroot, glibc: _, binutils, runtime } = self;
        visit("toolchain.cc", cc);
        visit("toolchain.cxx", cxx);
        for (key, path) in [("fc", fc), ("sysroot", sysroot), ("binutils", binutils)] {
            if let Some(path) = path {
                visit(&format!("toolchain.{key}"), path);
            }
        }
        visit("toolchain.runtime", &words(runtime.iter().map(String::as_str)));
    }
}

impl super::Env {
    pub(super) fn walk(&self, visit: &mut dyn FnMut(&str, &str)) {
        for (key, value) in &self.set {
            visit(&format!("env.set.{key}"), value.encoded());
        }
        for (key, values) in &self.prepend {
            visit(&format!("env.prepend.{key}"), &texts(values));
        }
    }
}
