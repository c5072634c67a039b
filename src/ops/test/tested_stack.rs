//! One stack's packages under test, and their tests as cases.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::Result;

use super::options::TestOptions;
use crate::{
    build,
    model::{Diagnostic, Name, Recipe, Test, Variable},
    plan::Planned,
    store::environment::Environment,
    testing::{TestCase, TestResult},
    workspace::{Context, Selection},
};

pub struct TestedStack {
    pub selection: Selection,
    pub tested: Vec<Name>,
    /// What this run could not build, even if an earlier result is installed. A package that was
    /// not tried, for lack of another, has no error.
    failed: BTreeMap<Name, Option<Diagnostic>>,
}

impl TestedStack {
    pub fn new(selection: Selection, with_dependencies: bool) -> Self {
        let plan = &selection.plan;
        let names = plan.packages().iter().map(|package| &package.recipe.name);
        let tested = names.filter(|name| with_dependencies || plan.targets.contains(name));
        Self { tested: tested.cloned().collect(), selection, failed: BTreeMap::new() }
    }

    pub fn planned(&self) -> impl Iterator<Item = &Planned> + Clone {
        self.tested.iter().filter_map(|name| self.selection.plan.get(name.as_str()))
    }

    pub fn recipes(&self) -> impl Iterator<Item = &Recipe> {
        self.planned().map(|package| &*package.recipe)
    }

    /// Builds the tested packages, and the build tools that their tests may use.
    pub fn build(&mut self, context: &Context, options: &TestOptions<'_>) -> Result<()> {
        if context.options.release.is_some() || self.tested.is_empty() {
            let needed = self.selection.plan.run_closure(&self.tested);
            return self.selection.require_whole(needed.iter().map(|it| &it.recipe.name));
        }
        let with_tests = self.recipes().filter(|recipe| !recipe.tests.is_empty());
        let tools = with_tests.flat_map(|recipe| &recipe.build_dependencies);
        let targets: BTreeSet<_> = self.tested.iter().chain(tools).cloned().collect();
        self.selection.plan.targets = targets.into_iter().collect();
        let options = build::BuildOptions { keep_going: true, ..options.build };
        let report = build::build_selection(context, &mut self.selection, options)?;
        let failed = report.packages.into_iter().filter(|package| package.tree.is_none());
        self.failed = failed.map(|package| (package.name, package.error)).collect();
        Ok(())
    }

    fn is_built(&self, name: &Name) -> bool {
        self.selection.installed(name.as_str()).is_some() && !self.failed.contains_key(name)
    }

    /// A failure for each tested package that is not built. Each error is in the output of one: the
    /// package that had it, or if that is not tested, the first that needs it.
    pub fn unbuilt(&self) -> Vec<TestResult> {
        let mut shown: BTreeSet<_> = self.tested.iter().collect();
        let mut results = Vec::new();
        for name in self.tested.iter().filter(|name| !self.is_built(name)) {
            let mut result = TestResult::unbuilt(name);
            for Planned { recipe, .. } in self.selection.plan.build_closure([name]) {
                let Some(Some(error)) = self.failed.get(&recipe.name) else { continue };
                if recipe.name != *name {
                    result.reason = Some(format!("it needs {}, which was not built", recipe.name));
                }
                if recipe.name == *name || shown.insert(&recipe.name) {
                    result.output += &format!("{}\n", error.message);
                    result.output.extend(error.notes.iter().map(|(kind, text)| {
                        let space = if text.starts_with('\n') { "" } else { " " };
                        format!("{kind}:{space}{}\n", text.trim_end())
                    }));
                }
            }
            results.push(result);
        }
        results
    }

    pub fn cases(&self, context: &Context, options: &TestOptions<'_>) -> Vec<TestCase> {
        let is_wanted = |test: &&Test| options.name.is_none_or(|part| test.name.contains(part));
        let mut cases = Vec::new();
        for recipe in self.recipes().filter(|recipe| self.is_built(&recipe.name)) {
            let mut env = None;
            cases.extend(recipe.tests.iter().filter(is_wanted).map(|test| TestCase {
                package: recipe.name.clone(),
                name: test.name.clone(),
                script: test.run.fill(|variable| match variable {
                    Variable::Prefix(name) => self.prefix(name),
                    other => format!("{{{{{other}}}}}"),
                }),
                env: env.get_or_insert_with(|| self.environment(context, recipe)).clone(),
                gpu: test.gpu,
                timeout: test.timeout_seconds.map_or(options.timeout, Duration::from_secs),
                metrics: test.metrics.clone(),
                advice: recipe.advice.clone(),
            }));
        }
        cases
    }

    /// A release leaves out what is needed only to build.
    fn prefix(&self, name: &str) -> String {
        let absent = || format!("/dev/null/{name}-is-not-installed");
        self.selection.prefix_of(name).map_or_else(absent, |prefix| prefix.display().to_string())
    }

    /// With its build tools too, so that a test can compile against the package.
    fn environment(&self, context: &Context, recipe: &Recipe) -> Environment {
        let mut env = Environment::default();
        let names: Vec<_> =
            recipe.build_dependencies.iter().chain([&recipe.name]).cloned().collect();
        for package in self.selection.plan.run_closure(&names) {
            let Recipe { name, env: own, .. } = &*package.recipe;
            if let Ok(contents) = self.selection.contents(name) {
                env.add(name, &contents, own, &|name| self.prefix(name));
            }
        }
        for package in self.selection.plan.run_closure([&recipe.name]) {
            let name = package.recipe.name.as_str();
            if let Ok(contents) = self.selection.contents(&package.recipe.name) {
                env.add_run_path(&self.prefix(name), &contents);
            }
        }
        if let Err(error) = context.shorten_by_view(&mut env, &self.selection, &names) {
            context.events.warn(&error);
        }
        env.set.insert("PREFIX".into(), self.prefix(recipe.name.as_str()));
        env
    }
}
