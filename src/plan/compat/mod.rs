//! The built-in compatibility rules, which need nothing but specs.
//!
//! `judge` applies `facts.toml` to a handful of versions, `nearest` tries other versions in their
//! place, and this module finds where each culprit of an incompatibility is written.

mod cmake_archs;
pub mod driver;
mod edges;
mod facts;
mod flags;
mod judge;
mod nearest;

use std::collections::BTreeMap;

pub use self::facts::prepare;
pub(super) use self::flags::front_end_flag;
use self::{
    edges::AbiMismatch,
    facts::CompatFacts,
    judge::{COMPILERS, CUDA, CUDNN, CudaSetup, Culprit, GLIBC, Incompatibility, judge, titled},
};
use super::{PlanFindings, ResolvedPackages, Rule, Tool};
use crate::model::{Arch, Compiler, Diagnostic, Name, Place, Recipe, Severity};

/// What a site can waive, beside the names of its own conflicts.
#[rustfmt::skip]
const RULES: [&str; 13] = [
    "cuda-compiler", "cuda-glibc", "cuda-cpu", "cuda-dialect", "cuda-arch", "cudnn-cuda",
    "cudnn-arch", "cmake-arch", "prebuilt-cuda", "cxx-abi", "ilp64", "unknown-version", "site",
];

pub(super) fn check(resolved: &ResolvedPackages<'_>, findings: &mut PlanFindings) {
    let site = resolved.request.rules;
    let own_rules = site.conflict.iter().filter_map(|conflict| conflict.rule.as_deref());
    let known: Vec<_> = RULES.into_iter().chain(own_rules).collect();
    for rule in site.waive.keys().filter(|rule| !known.contains(&rule.as_str())) {
        let error =
            Diagnostic::error(format!("the site's [rules.waive] names `{rule}`, which is no rule"));
        findings.report(error.suggest(
            rule,
            known.iter().copied(),
            format!("the rules are {}", known.join(", ")),
        ));
    }
    let mut violate = |rule: &str, about: String, packages: Vec<Name>, diagnostic: Diagnostic| {
        if !site.waive.contains_key(rule) {
            let id = format!("{rule}{about}");
            findings.violate(Rule::BuiltIn { id }, packages, diagnostic.note("rule", rule));
        }
    };

    let cuda = resolved.plan.get(CUDA).map(|planned| &*planned.recipe);
    let prebuilts = cuda.map(|cuda| edges::prebuilts(resolved, cuda)).unwrap_or_default();
    for AbiMismatch { rule, packages, mut diagnostic } in
        edges::traits(resolved).into_iter().chain(prebuilts)
    {
        let path = resolved.needed_by(packages[0].as_str());
        diagnostic.notes.splice(0..0, path.map(|path| ("needed by".into(), path)));
        violate(rule, format!(" {} {}", packages[0], packages[1]), packages.into(), diagnostic);
    }
    if let Some((package, error)) = cmake_archs::refusal(resolved) {
        violate(
            "cmake-arch",
            String::new(),
            ["cmake".parse().ok(), Some(package)].into_iter().flatten().collect(),
            error,
        );
    }
    if cuda.is_none() && resolved.plan.get(CUDNN).is_none() && site.conflict.is_empty() {
        return;
    }
    let input = CompatInput::new(resolved, CompatFacts::new(site));
    for incompatibility in judge(input.facts, &input.setup) {
        let about = incompatibility.culprits.iter().map(|culprit| match culprit {
            Culprit::Version(name) => format!(" {name}"),
            Culprit::Arch(arch) => format!(" sm_{arch}"),
            Culprit::Dialect(dialect) => format!(" {}", dialect.package),
            Culprit::Cpu => String::new(),
        });
        violate(
            incompatibility.rule,
            about.collect(),
            input.packages(&incompatibility),
            input.diagnostic_of(&incompatibility),
        );
    }
}

/// A plan as the rules see it.
struct CompatInput<'a> {
    resolved: &'a ResolvedPackages<'a>,
    facts: CompatFacts<'a>,
    setup: CudaSetup<'a>,
    compiler: Option<Tool>,
    /// The packages that compile CUDA code.
    users: Vec<&'a Recipe>,
    /// The archs that the stack does not list, each with a package whose flags name it.
    own_archs: BTreeMap<Arch, &'a Name>,
}

impl<'a> CompatInput<'a> {
    fn new(resolved: &'a ResolvedPackages<'a>, facts: CompatFacts<'a>) -> Self {
        let recipes = || resolved.plan.packages().iter().map(|planned| &*planned.recipe);
        let uses_cuda = |it: &&Recipe| {
            it.compiler.is_some()
                && (it.dependencies.contains(CUDA) || it.build_dependencies.contains(CUDA))
        };
        let users: Vec<_> = recipes().filter(uses_cuda).collect();
        let toolchain = resolved.stack.settings.toolchain.as_ref();
        let compiler = resolved
            .compiler(&toolchain.map_or(Compiler::Host, |it| Compiler::Package(it.value.clone())));

        let named = facts
            .conflicts()
            .flat_map(|conflict| conflict.when.versions.keys())
            .map(String::as_str);
        let version = |name| match resolved.plan.get(name) {
            _ if COMPILERS.contains(&name) => {
                Some(compiler.as_ref().filter(|it| it.family == name)?.version.clone())
            }
            _ if name == GLIBC => resolved.toolchain_glibc(),
            planned => Some(planned?.recipe.version.clone()),
        };
        let names = [CUDA, CUDNN].into_iter().chain(COMPILERS).chain(named);
        let listed =
            Vec::from_iter(resolved.plan.archs.iter().flat_map(|archs| archs.list.clone()));
        let by_flags = users
            .iter()
            .flat_map(|&it| flags::archs(it).into_iter().map(move |arch| (arch, &it.name)));
        let own_archs: BTreeMap<_, _> =
            by_flags.filter(|(arch, _)| !listed.contains(arch)).collect();
        let setup = CudaSetup {
            versions: names.filter_map(|name| Some((name, version(name)?))).collect(),
            cpu: recipes().next().map_or("", |recipe| &recipe.cpu),
            archs: listed.iter().chain(own_archs.keys()).copied().collect(),
            dialects: users.iter().filter_map(|recipe| flags::cuda_dialect(recipe)).collect(),
            patched: recipes()
                .filter(|it| !it.patches.is_empty())
                .map(|it| it.name.as_str())
                .collect(),
        };
        Self { resolved, facts, setup, compiler, users, own_archs }
    }

    fn is_of_toolchain(name: &str) -> bool {
        name == GLIBC || COMPILERS.contains(&name)
    }

    fn package(&self, culprit: &Culprit<'_>) -> Option<Name> {
        match culprit {
            Culprit::Version(name) if Self::is_of_toolchain(name) => {
                Some(self.resolved.stack.settings.toolchain.as_ref()?.value.clone())
            }
            Culprit::Version(name) => name.parse().ok(),
            Culprit::Dialect(dialect) => Some(dialect.package.clone()),
            Culprit::Arch(arch) => self.own_archs.get(arch).map(|&name| name.clone()),
            Culprit::Cpu => None,
        }
    }

    fn packages(&self, incompatibility: &Incompatibility<'_>) -> Vec<Name> {
        incompatibility.culprits.iter().filter_map(|culprit| self.package(culprit)).collect()
    }

    /// What `culprit` is, and where that is written or else comes from.
    fn locate(&self, culprit: &Culprit<'_>) -> (String, Result<Place, &'static str>) {
        let resolved = self.resolved;
        let in_spec = |words| resolved.place_of(&self.package(culprit)?, words);
        match culprit {
            Culprit::Version(name) => {
                let place = match *name {
                    GLIBC => in_spec(&[GLIBC]),
                    _ if Self::is_of_toolchain(name) => {
                        self.compiler.as_ref().and_then(|it| it.place.clone())
                    }
                    _ => resolved.version_place(name),
                };
                (titled(name, &self.setup.versions[name]), place.ok_or("the host's"))
            }
            Culprit::Arch(arch) if let Some(package) = self.own_archs.get(arch) => {
                let words =
                    [format!("sm_{arch}"), format!("compute_{arch}"), "CUDA_ARCHITECTURES".into()];
                let place = resolved.place_of(package, &words.each_ref().map(String::as_str));
                (format!("sm_{arch}"), place.ok_or("in its flags"))
            }
            Culprit::Arch(arch) => {
                (format!("sm_{arch}"), resolved.archs_place().ok_or("from --archs"))
            }
            Culprit::Cpu => {
                let platform = resolved.stack.settings.platform.as_ref();
                (self.setup.cpu.into(), platform.map(|it| it.place.clone()).ok_or("the host's"))
            }
            Culprit::Dialect(dialect) => {
                let flag = format!("c++{:02}", dialect.year);
                let place =
                    resolved.place_of(&dialect.package, &["CUDA_STANDARD", &flag, "cudaflags"]);
                (format!("C++{:02}", dialect.year), place.ok_or("in its flags"))
            }
        }
    }

    fn diagnostic_of(&self, incompatibility: &Incompatibility<'a>) -> Diagnostic {
        // The host's compiler and glibc matter only once something is compiled with them.
        let is_idle = self.users.is_empty()
            && incompatibility.rule.starts_with("cuda-")
            && self.resolved.stack.settings.toolchain.is_none()
            && incompatibility.culprits.iter().any(
                |culprit| matches!(culprit, Culprit::Version(name) if Self::is_of_toolchain(name)),
            );
        let severity = if is_idle { Severity::Warning } else { incompatibility.severity };
        let mut diagnostic = Diagnostic::new(severity, &incompatibility.message);
        for culprit in &incompatibility.culprits {
            diagnostic = match self.locate(culprit) {
                (what, Ok(place)) => diagnostic.label(place, what),
                (what, Err(origin)) => diagnostic.note("note", format!("{what} is {origin}")),
            };
        }
        let is_package = |culprit: &&Culprit<'_>| !matches!(culprit, Culprit::Version(name) if Self::is_of_toolchain(name));
        let mut packages = incompatibility
            .culprits
            .iter()
            .filter(is_package)
            .filter_map(|culprit| self.package(culprit));
        let is_involved = |user: &&&Recipe| self.packages(incompatibility).contains(&user.name);
        let user = self.users.iter().find(is_involved).or(self.users.first());
        let by_user = || Some(format!("{} -> {CUDA}", user?.name));
        let path = packages.find_map(|name| {
            let is_user = user.is_some_and(|user| user.name == name);
            self.resolved
                .needed_by(name.as_str())
                .or_else(|| (is_user || name == *CUDA).then(by_user)?)
        });
        diagnostic.notes.extend(path.map(|path| ("needed by".into(), path)));
        diagnostic.notes.extend(incompatibility.link.map(|link| ("see".into(), link.into())));

        let mut remedies = Vec::new();
        if incompatibility.rule != "unknown-version" {
            let versions = nearest::versions_that_mend(self.facts, &self.setup, incompatibility);
            remedies
                .extend((!versions.is_empty()).then(|| format!("use {}", versions.join(", or "))));
        }
        remedies.extend(incompatibility.other_remedy.clone());
        if remedies.is_empty() { diagnostic } else { diagnostic.help(remedies.join(", or ")) }
    }
}
