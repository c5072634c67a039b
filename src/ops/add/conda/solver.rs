//! Solves for the stack's platform, and finds the spec that stands in the way of a solution.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};

use super::{
    held::Held,
    match_spec::{self, MatchSpec},
};
use crate::{
    model::{Diagnostic, Name, conda_version},
    ops::add::draft::Draft,
    source::{CondaRecord, CondaRequest, CondaSolution, Fetcher},
};

/// By name.
pub type Records = BTreeMap<String, CondaRecord>;

/// A spec of the stack without which there would be a solution.
pub struct Conflict {
    pub spec: Name,
    pub diagnostic: Diagnostic,
}

pub struct Solver<'a> {
    pub draft: &'a Draft<'a>,
    pub fetcher: &'a Fetcher,
}

impl Solver<'_> {
    /// `None` if there is no solution.
    pub fn try_solve(&self, wanted: &[MatchSpec], held: &Held) -> Result<Option<Records>> {
        Ok(self.run(wanted, held, &held.specs(self.draft))?.ok())
    }

    /// For a request that has no solution. It is refused if it has none in any stack.
    pub fn conflict(&self, wanted: &[MatchSpec], held: &Held) -> Result<Conflict> {
        let specs = held.specs(self.draft);
        let mut solution =
            self.run(wanted, held, &[])?.map_err(|why| self.impossible(wanted, &why).refuse())?;
        // With the first `good` specs there is a solution, and with the first `bad` there is none.
        let (mut good, mut bad) = (0, specs.len());
        while bad - good > 1 {
            let middle = good.midpoint(bad);
            match self.run(wanted, held, &specs[..middle])? {
                Ok(found) => (good, solution) = (middle, found),
                Err(_) => bad = middle,
            }
        }
        let spec = specs.get(good).context("the conda client changed its answer")?.clone();
        Ok(Conflict { diagnostic: self.explain(wanted, held, &spec, &solution), spec })
    }

    fn run(
        &self,
        wanted: &[MatchSpec],
        held: &Held,
        specs: &[Name],
    ) -> Result<Result<Records, String>> {
        let draft = self.draft;
        let subdir = match draft.cpu() {
            "x86_64" => "linux-64".into(),
            other => format!("linux-{other}"),
        };
        let level = draft.stack.settings.cpu_level.as_ref().map(|it| it.value.to_string());
        let machine = [
            ("GLIBC", draft.glibc().map(|it| it.to_string()).unwrap_or_default()),
            ("CUDA", draft.version("cuda").map(|it| it.major_minor()).unwrap_or_default()),
            ("ARCHSPEC", level.map_or(draft.cpu().into(), |level| level.replace('-', "_"))),
        ];
        let request = CondaRequest {
            match_specs: &Vec::from_iter(wanted.iter().map(|it| it.text.clone())),
            given: &held.records(specs),
            subdir: &subdir,
            machine: &machine,
            index_cache: &draft.context.cache_dir.join("conda"),
        };
        Ok(match self.fetcher.solve_conda(&request)? {
            CondaSolution::Found(all) => {
                Ok(all.into_iter().map(|it| (it.name.clone(), it)).collect())
            }
            CondaSolution::Impossible(why) => Err(why),
        })
    }

    fn impossible(&self, wanted: &[MatchSpec], why: &str) -> Diagnostic {
        let draft = self.draft;
        let glibc = draft.glibc().map(|it| format!(", glibc {it}")).unwrap_or_default();
        let cuda = draft.version("cuda").map_or("no CUDA".into(), |it| format!("CUDA {it}"));
        let message =
            format!("conda-forge has no {} for {}{glibc} and {cuda}", list(wanted), draft.cpu());
        Diagnostic::error(message).note("the client says", why).help(
            "check the name, and see its versions with `micromamba search -c conda-forge NAME`",
        )
    }

    /// `solution` does without `spec`, so it shows what that one would have to be.
    fn explain(
        &self,
        wanted: &[MatchSpec],
        held: &Held,
        spec: &Name,
        solution: &Records,
    ) -> Diagnostic {
        let asked = wanted.iter().map(|it| ("the request".to_owned(), it.text.as_str()));
        let needs = solution.values().flat_map(|record| {
            let all = record.depends.iter().chain(&record.constrains);
            all.map(|need| (format!("{} {}", record.name, record.version), need.as_str()))
        });
        let own = asked.chain(needs).filter_map(|(asker, need)| {
            let name = match_spec::split(need).0;
            let package = held.get(name).filter(|package| package.spec == *spec)?;
            let fits =
                conda_version(&package.version).is_some_and(|it| match_spec::admits(need, &it));
            let names_build = need.split([' ', '=']).filter(|it| !it.is_empty()).count() > 2;
            let has = match fits && names_build {
                true => format!("another build of {name} {}", package.version),
                false => format!("{name} {}", package.version),
            };
            Some(((fits, !names_build), asker, need, has))
        });
        let version =
            self.draft.version(spec.as_str()).map(ToString::to_string).unwrap_or_default();
        let mut problem =
            Diagnostic::error(format!("{} conflicts with {spec} {version}", list(wanted)));
        if let Some(saved) = self.draft.stack.spec(spec.as_str()) {
            problem = problem.at(saved.version_place());
        }
        match own.min_by_key(|(rank, ..)| *rank) {
            Some((_, asker, need, has)) => {
                problem.note("cause", format!("{asker} needs {need}, and {spec} has {has}"))
            }
            None => problem,
        }
    }
}

fn list(wanted: &[MatchSpec]) -> String {
    Vec::from_iter(wanted.iter().map(|it| it.text.as_str())).join(" with ")
}
