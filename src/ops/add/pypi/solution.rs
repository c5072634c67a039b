//! Solves what is wanted beside what is held, and fetches what is new.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow, bail};

use super::{
    cuda,
    held::{self, HeldPackage},
    lock::LockedPackage,
    pinned::{PinnedPackage, Pinner},
    uv::{SolveOutcome, SolveRequest},
    wanted::{UNNAMED, WantedPackage},
};
use crate::{
    model::{
        Diagnostic, Name, Refused,
        python::{PythonTarget, Requirement},
    },
    ops::add::draft::Draft,
    source::PARALLEL_FETCHES,
    sys::parallel,
};

/// Each round adds the build requirements of the source distributions that the last one found.
const MAX_ROUNDS: usize = 32;
/// What a backend runs without listing it.
const BACKEND_TOOLS: [(&str, &[&str]); 2] =
    [("mesonpy", &["ninja", "patchelf"]), ("scikit_build_core", &["cmake", "ninja"])];
/// PyPI's packages that only carry a program, for which a stack's spec of that name serves a build.
const PROGRAMS: [&str; 3] = ["cmake", "ninja", "patchelf"];

pub struct Solution {
    /// What was asked for, and is in force for the stack's Python.
    pub requested: Vec<Requirement>,
    pub held: BTreeMap<String, HeldPackage>,
    /// The packages that are new, or that move.
    pub pinned: BTreeMap<String, PinnedPackage>,
}

pub struct Solver<'a> {
    pub draft: &'a Draft<'a>,
    pub pinner: &'a Pinner<'a>,
    pub target: &'a PythonTarget,
    pub upgrade: bool,
}

impl Solver<'_> {
    pub fn solve(&self) -> Result<Solution> {
        let python = &self.target.version;
        if let Some((bounds, place)) =
            self.pinner.wanted.pythons.iter().find(|it| !it.0.contains(python.as_str()))
        {
            let problem = Diagnostic::error(format!(
                "the project requires Python {bounds}, and the stack has {python}"
            ));
            Err(problem
                .at(place.clone())
                .help("move it with `gpudist bump python VERSION`")
                .refuse())?;
        }
        let requested = self.in_force(&self.pinner.wanted.requirements)?;
        let mut solution =
            Solution { requested, held: held::all(self.draft), pinned: BTreeMap::new() };
        let mut request = self.request(&solution)?;
        // Why each requirement is there that the user did not write.
        let mut reasons = Vec::new();
        let mut versions = BTreeMap::new();
        for _ in 0..MAX_ROUNDS {
            let locked = match self.pinner.uv.solve(&request)? {
                SolveOutcome::Found(locked) => locked,
                SolveOutcome::Impossible(why) => {
                    Err(self.conflict(&why, &solution, reasons.clone()))?
                }
            };
            request
                .preferred
                .extend(locked.iter().filter_map(|it| Some((it.name(), it.version.clone()?))));
            self.pin(&locked, &mut versions, &mut solution)?;
            let mut more = self.implied(&solution)?;
            more.retain(|(line, _)| !request.requirements.contains(line));
            if more.is_empty() {
                return Ok(solution);
            }
            for (line, reason) in more {
                reasons.push(format!("{line}, {reason}"));
                request.requirements.push(line);
            }
        }
        bail!("the requirements for building did not settle in {MAX_ROUNDS} rounds")
    }

    /// Those whose markers hold, each with its name.
    fn in_force(&self, wanted: &[WantedPackage]) -> Result<Vec<Requirement>> {
        let mut found = Vec::new();
        for package in wanted {
            let mut requirement = package.requirement.clone();
            let refuse = |why: String| package.error(why).help("mend the requirement").refuse();
            if !requirement.applies(self.target, "").map_err(refuse)? {
                continue;
            }
            if let Some(address) =
                requirement.address.clone().filter(|_| requirement.name == UNNAMED)
            {
                let request =
                    SolveRequest { requirements: vec![address], ..SolveRequest::default() };
                requirement.name = match self.pinner.uv.solve(&request)? {
                    SolveOutcome::Found(locked) => {
                        locked.first().context("uv found nothing")?.name()
                    }
                    SolveOutcome::Impossible(why) => Err(package
                        .error("cannot read this package".into())
                        .note("uv", why)
                        .refuse())?,
                };
            }
            found.push(requirement);
        }
        Ok(found)
    }

    fn request(&self, solution: &Solution) -> Result<SolveRequest> {
        let wanted = self.pinner.wanted;
        let mut request = SolveRequest {
            requirements: solution.requested.iter().map(Requirement::to_string).collect(),
            constraints: self
                .in_force(&wanted.constraints)?
                .iter()
                .map(Requirement::to_string)
                .collect(),
            preferred: BTreeMap::new(),
            allows_pre_releases: wanted.allows_pre_releases,
            follows_dependencies: true,
        };
        for (name, held) in &solution.held {
            let version = held.python_version.to_string();
            let is_asked_to_move = solution.requested.iter().any(|it| {
                it.name == *name && (it.address.is_some() || !it.specifiers.contains(&version))
            });
            let is_frozen = self.draft.stack.settings.frozen.iter().any(|it| it.value == held.spec);
            if held.is_movable
                && (is_asked_to_move || self.upgrade && held.is_indexed && !is_frozen)
            {
                request.preferred.insert(name.clone(), version);
            } else {
                request.constraints.push(held.constraint(name, self.pinner.uv.dir())?);
            }
        }
        Ok(request)
    }

    /// Makes `solution.pinned` those of `locked` that the stack lacks. `versions` has what was pinned before.
    fn pin(
        &self,
        locked: &[LockedPackage],
        versions: &mut BTreeMap<String, Option<String>>,
        solution: &mut Solution,
    ) -> Result<()> {
        let is_new = |package: &&LockedPackage| {
            let name = package.name();
            solution.held.get(&name).is_none_or(|held| {
                let is_by_address =
                    solution.requested.iter().any(|it| it.name == name && it.address.is_some());
                held.is_movable
                    && (is_by_address
                        || held.needs_other_file
                        || !held.is_version(package.version.as_deref()))
            })
        };
        let new: Vec<_> = locked.iter().filter(is_new).collect();
        new.iter().try_for_each(|package| cuda::check_name(self.draft, package))?;
        solution.pinned.retain(|name, _| {
            new.iter().any(|it| it.name() == *name && versions.get(name) == Some(&it.version))
        });
        let unpinned: Vec<_> =
            new.into_iter().filter(|it| !solution.pinned.contains_key(&it.name())).collect();
        let pinner = self.pinner;
        let pinned = parallel::try_map(&unpinned, PARALLEL_FETCHES, |locked| {
            let pin = || -> Result<_> {
                let package = pinner.pin(locked)?;
                let allowed = pinner.wanted.checksums.get(&locked.name());
                allowed.into_iter().try_for_each(|allowed| package.check_checksum(allowed))?;
                Ok(package)
            };
            pin().with_context(|| format!("cannot add {}", locked.name()))
        })?;
        for (locked, package) in unpinned.into_iter().zip(pinned) {
            cuda::check_libraries(self.draft, &locked.name(), &package)?;
            versions.insert(locked.name(), locked.version.clone());
            solution.pinned.insert(locked.name(), package);
        }
        Ok(())
    }

    /// What must be solved for too, each with why: what builds the source distributions, and the
    /// held packages that need one that moves.
    fn implied(&self, solution: &Solution) -> Result<BTreeSet<(String, String)>> {
        let mut implied = BTreeSet::new();
        for (name, package) in &solution.pinned {
            let needs = build_requirements(package, self.target)
                .with_context(|| format!("cannot add {name}"))?;
            let needs = needs.iter().filter(|need| stack_program(self.draft, need).is_none());
            implied.extend(needs.map(|need| (need.to_string(), format!("to build {name}"))));
        }
        if self.pinner.wanted.ignores_dependents {
            return Ok(implied);
        }
        let moved = solution.held.iter().filter(|(name, _)| solution.pinned.contains_key(*name));
        for (moved_name, moved) in moved {
            let dependents = solution.held.iter().filter(|(_, held)| {
                let recipe = self.draft.recipe(held.spec.as_str());
                held.is_indexed && recipe.is_some_and(|it| it.dependencies.contains(&moved.spec))
            });
            implied.extend(
                dependents.map(|(name, _)| (name.clone(), format!("which needs {moved_name}"))),
            );
        }
        Ok(implied)
    }

    /// uv's explanation, with the places of the requirements and the specs that it names.
    fn conflict(&self, why: &str, solution: &Solution, reasons: Vec<String>) -> Refused {
        let words = why.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
        let named: BTreeSet<_> = words.collect();
        let wanted = self.pinner.wanted;
        let message = format!("no set of versions fits, with Python {}", self.target.version);
        let mut problem = Diagnostic::error(message).note("uv", why);
        for package in wanted.requirements.iter().chain(&wanted.constraints) {
            if let Some(place) =
                package.place.clone().filter(|_| named.contains(package.requirement.name.as_str()))
            {
                problem = problem.label(place, "asked for here");
            }
        }
        let held: Vec<_> =
            solution.held.iter().filter(|(name, _)| named.contains(name.as_str())).collect();
        for (name, held) in &held {
            let spec = self.draft.stack.spec(held.spec.as_str());
            let holds = format!("the stack holds {name} {}", held.version);
            problem = spec
                .into_iter()
                .fold(problem, |problem, it| problem.label(it.version_place(), &holds));
        }
        let is_named =
            |reason: &String| named.iter().any(|name| !name.is_empty() && reason.starts_with(name));
        problem = reasons
            .into_iter()
            .filter(is_named)
            .fold(problem, |problem, it| problem.note("also needed", it));
        for (name, held) in held.iter().filter(|(_, held)| !held.is_movable) {
            let fixed = format!(
                "{name} comes with the spec {}, which `bump` moves and `add pypi:` does not",
                held.spec
            );
            problem = problem.note("note", fixed);
        }
        let help = match held.iter().any(|(_, held)| held.is_movable) && !self.upgrade {
            true => "ask for other versions, or give --upgrade to let those of the stack move",
            false => "check the names, or ask for other versions",
        };
        problem.help(help).refuse()
    }
}

pub fn build_requirements(
    package: &PinnedPackage,
    target: &PythonTarget,
) -> Result<Vec<Requirement>> {
    let project = &package.project;
    let is_its_backend =
        |name: &str| project.backend.as_ref().is_some_and(|it| it.starts_with(name));
    let tools = BACKEND_TOOLS
        .iter()
        .filter(|(name, _)| is_its_backend(name))
        .flat_map(|it| it.1.iter().copied());
    let mut needs = Vec::new();
    for text in project.build_requirements.iter().map(String::as_str).chain(tools) {
        let invalid = |why| anyhow!("in its build requirement `{text}`, {why}");
        let need = Requirement::lenient(text).map_err(invalid)?;
        if need.applies(target, "").map_err(invalid)? {
            needs.push(need);
        }
    }
    Ok(needs)
}

/// The stack's own program, where that meets a build requirement.
pub fn stack_program<'a>(draft: &'a Draft<'_>, need: &Requirement) -> Option<&'a Name> {
    let recipe = draft.recipe(&need.name).filter(|_| PROGRAMS.contains(&need.name.as_str()))?;
    need.specifiers.contains(recipe.version.as_str()).then_some(&recipe.name)
}
