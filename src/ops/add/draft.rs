//! The stack as `add` is changing it. Nothing is on the disk until [`Draft::write`].

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context as _, Result, ensure};
use toml_edit::DocumentMut;

use super::new_spec::NewSpec;
use crate::{
    model::{Diagnostic, Host, Name, Recipe, Refused, Version},
    plan::{self, Plan, PlanFindings, Providers, Resolution},
    spec::{self, Edits, FileContent, STACK_FILE, Spec, Stack, edit},
    sys::files,
    workspace::{Context, draft},
};

pub struct Draft<'a> {
    pub context: &'a Context,
    /// As it is on the disk.
    pub saved: Stack,
    /// This and the next two are as of the last [`Self::refresh`].
    pub stack: Stack,
    pub providers: Providers,
    resolution: Resolution,
    /// What the saved stack is already refused for, which is not held against the change.
    old_findings: PlanFindings,
    texts: BTreeMap<Name, String>,
    /// The new text of stack.toml.
    settings: Option<String>,
}

impl<'a> Draft<'a> {
    pub fn open(context: &'a Context) -> Result<Self> {
        let saved = context.stack()?;
        let resolution = plan::resolve_stack(&saved, &context.request(&[], true), &[]);
        // What such a spec holds is unknown, so it could be added a second time.
        let unread =
            saved.specs.values().filter(|spec| spec.incomplete || spec.version().is_none());
        let problems = unread.flat_map(|spec| &spec.problems).chain(&saved.problems);
        let errors: Vec<_> = problems.filter(|it| it.is_error()).cloned().collect();
        if !errors.is_empty() {
            Err(Refused(errors))?;
        }
        Ok(Self {
            context,
            providers: Providers::new(&saved, &resolution.plan),
            old_findings: resolution.findings.clone(),
            stack: saved.clone(),
            saved,
            resolution,
            texts: BTreeMap::new(),
            settings: None,
        })
    }

    /// Of every spec.
    pub fn plan(&self) -> &Plan {
        &self.resolution.plan
    }

    pub fn recipe(&self, name: &str) -> Option<&Recipe> {
        self.plan().get(name).map(|planned| &*planned.recipe)
    }

    pub fn version(&self, name: &str) -> Option<&Version> {
        self.recipe(name).map(|recipe| &recipe.version)
    }

    /// As `uname -m` spells it.
    pub fn cpu(&self) -> &str {
        self.plan().platform.cpu().unwrap_or(self.context.machine.cpu())
    }

    /// The newest glibc that packages may need.
    pub fn glibc(&self) -> Option<Version> {
        self.plan().glibc.clone().or_else(|| self.context.machine.glibc())
    }

    /// The spec of the compiler and its runtime, unless that is the host's.
    pub fn toolchain(&self) -> Option<&Name> {
        self.stack.settings.toolchain.as_ref().map(|placed| &placed.value)
    }

    /// Whether shipped specs fit the stack, as they do one that `init` wrote.
    pub fn has_shipped_compiler(&self) -> bool {
        self.toolchain().is_some_and(|name| name == "gcc") && self.cpu() == "x86_64"
    }

    /// `wanted`, or else with `prefix-` before it, whichever no spec has. Specs that differ only
    /// in case or punctuation would share a variable.
    pub fn free_name(&self, wanted: &str, prefix: &str) -> Result<Name, Refused> {
        let is_free = |name: &Name| {
            let mut taken = self.stack.names().chain(self.texts.keys());
            format!("{name}.toml") != STACK_FILE
                && taken.all(|it| it.root_variable() != name.root_variable())
        };
        let names = [wanted.to_owned(), format!("{prefix}-{wanted}")];
        names.iter().filter_map(|name| name.parse().ok()).find(is_free).ok_or_else(|| {
            Diagnostic::error(format!("a new spec can be named neither {}", names.join(" nor ")))
                .help("if a spec of the stack is that package, say so in its `package.provides`")
                .refuse()
        })
    }

    /// Adds the spec, or moves the one of that name to it.
    pub fn put(&mut self, new: &NewSpec) -> Result<()> {
        let text = match self.text(&new.name) {
            Some(old) => new.update(&old)?,
            None => new.render(),
        };
        self.set_text(&new.name, text)
    }

    /// Changes a spec that exists.
    pub fn edit(&mut self, name: &Name, change: impl FnOnce(&mut DocumentMut)) -> Result<()> {
        let old = self.text(name).with_context(|| format!("the stack has no {name}"))?;
        self.set_text(name, edit::edit(&old, change)?)
    }

    /// Adds the shipped spec `name`, with those that it needs, where the stack lacks them.
    pub fn put_shipped(&mut self, name: &Name) -> Result<()> {
        if self.text(name).is_some() {
            return Ok(());
        }
        let bytes =
            spec::shipped::spec(name.as_str()).with_context(|| format!("no {name} ships"))?;
        self.set_text(name, String::from_utf8(bytes.into())?)?;
        let written = Spec::parse(name.clone(), String::new(), bytes.into()).written;
        let mut needs = written.dependencies.keys().chain(written.build_dependencies.keys());
        needs.try_for_each(|need| self.put_shipped(need.get()))
    }

    /// Lists `names` in `stack.default`, if the stack has that key.
    pub fn extend_default(&mut self, names: &[Name]) -> Result<()> {
        let Some(listed) = &self.saved.settings.default else { return Ok(()) };
        let listed: Vec<_> = listed.iter().map(|name| &name.value).collect();
        let new: Vec<_> = names.iter().filter(|name| !listed.contains(name)).collect();
        if new.is_empty() {
            return Ok(());
        }
        let all = toml_edit::Array::from_iter(listed.iter().chain(&new).map(|name| name.as_str()));
        let old = fs_err::read_to_string(self.saved.dir().join(STACK_FILE))?;
        self.settings = Some(edit::edit(&old, |document| {
            if let Some(stack) = document.get_mut("stack").and_then(|it| it.as_table_like_mut()) {
                edit::assign(stack, "default", Some(&all.into()));
            }
        })?);
        Ok(())
    }

    /// The spec's text, with the changes so far.
    pub fn text(&self, name: &Name) -> Option<String> {
        self.texts.get(name).cloned().or_else(|| self.saved_text(name))
    }

    /// With its own line ends, which a parsed spec has lost.
    fn saved_text(&self, name: &Name) -> Option<String> {
        fs_err::read_to_string(&self.saved.spec(name.as_str())?.path).ok()
    }

    fn set_text(&mut self, name: &Name, text: String) -> Result<()> {
        match self.saved.spec(name.as_str()) {
            Some(_) if self.saved_text(name).as_ref() == Some(&text) => _ = self.texts.remove(name),
            Some(saved) if saved.layer > 0 => {
                let base = self.saved.settings.layers[saved.layer].dir.display();
                let message = format!("{name} would change, and it belongs to the stack in {base}");
                let help =
                    format!("copy {} into the overlay, or use --stack {base}", saved.file.path);
                Err(Diagnostic::error(message).help(help).refuse())?;
            }
            _ => _ = self.texts.insert(name.clone(), text),
        }
        Ok(())
    }

    /// Reads and plans the stack again, with the changes so far.
    pub fn refresh(&mut self) -> Result<()> {
        let edits =
            self.files().into_iter().map(|(path, text)| (path, Some(FileContent::plain(text))));
        self.stack = draft::load_edited(&self.saved, &Edits::from_iter(edits))?;
        self.resolution = plan::resolve_stack(&self.stack, &self.context.request(&[], true), &[]);
        self.providers = Providers::new(&self.stack, &self.resolution.plan);
        Ok(())
    }

    /// The specs that are new or changed, dependencies first.
    pub fn changed(&self) -> Vec<&Name> {
        let mut names: Vec<_> = self.texts.keys().collect();
        names.sort_by_key(|name| self.plan().position(name.as_str()));
        names
    }

    /// What `check` finds now, and did not before.
    pub fn new_findings(&self) -> Vec<Diagnostic> {
        self.resolution.findings.clone().since(&self.old_findings).into_diagnostics()
    }

    fn files(&self) -> Vec<(PathBuf, &str)> {
        let own = &self.saved.settings.layers[0];
        let specs =
            self.changed().into_iter().map(|it| (own.spec_path(it.as_str()), &*self.texts[it]));
        specs.chain(self.settings.as_deref().map(|text| (own.dir.join(STACK_FILE), text))).collect()
    }

    /// Writes every change or, after an error, none. Dependencies go first, so that even a kill
    /// leaves no spec without those that it names.
    pub fn write(&self) -> Result<()> {
        let now = self.context.stack()?;
        for name in self.texts.keys() {
            let file = |stack: &Stack| stack.spec(name.as_str()).map(|spec| spec.file.clone());
            ensure!(
                file(&now) == file(&self.saved),
                "{name}.toml was edited meanwhile; run this again"
            );
        }
        let mut written = Vec::new();
        let outcome = self.files().into_iter().try_for_each(|(path, text)| {
            let path = files::resolve(&path)?;
            let old = fs_err::read(&path).ok();
            files::write_whole(&path, text.as_bytes())?;
            written.push((path, old));
            Ok(())
        });
        if outcome.is_err() {
            for (path, old) in written {
                let _ =
                    old.map_or_else(|| files::remove(&path), |old| files::write_whole(&path, &old));
            }
        }
        outcome
    }
}
