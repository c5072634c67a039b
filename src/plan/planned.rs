//! A stack's packages in build order, each with its hash.

use std::{collections::BTreeSet, fmt, sync::Arc};

use crate::model::{
    Archs, Diagnostic, Host, Name, PackageHash, Platform, Recipe, Tested, Version,
    python::INTERPRETER_SPECS,
};

#[derive(Clone, Debug)]
pub struct Planned {
    pub recipe: Arc<Recipe>,
    pub hash: PackageHash,
}

#[derive(Clone, Debug)]
pub struct Plan {
    /// The stack's name.
    pub name: String,
    pub platform: Platform,
    /// The newest glibc that results may need.
    pub glibc: Option<Version>,
    pub archs: Option<Archs>,
    /// The oldest CUDA and cuDNN that the stack says it was tested with.
    pub tested: Tested,
    /// Whether the stack builds with the host's compiler.
    pub host_toolchain: bool,
    /// What was asked for.
    pub targets: Vec<Name>,
    /// The packages whose steps see the host. A release does not say.
    pub open: foldhash::HashMap<Name, OpenReason>,
    pub warnings: Vec<Diagnostic>,
    packages: Vec<Planned>,
    positions: foldhash::HashMap<Name, usize>,
}

/// Why a build sees the host's /usr in place of a base.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OpenReason {
    HostToolchain,
    NoBase,
    OtherCpu { base: String },
    NoSysroot(Name),
    NewerGlibc { needed: Version, base: Version },
    NeededByToolchain,
    HostProgram(String),
    HostBuilt(Name),
    SitePrograms(Name),
    NoNamespaces,
}

impl fmt::Display for OpenReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::HostToolchain => write!(f, "the toolchain is the host's"),
            Self::NoBase => write!(f, "the base is the host's"),
            Self::OtherCpu { base } => write!(f, "the base is for {base}"),
            Self::NoSysroot(name) => write!(f, "{name} states no sysroot with a known glibc"),
            Self::NewerGlibc { needed, base } => {
                write!(f, "the stack is for glibc {needed}, and the base has {base}")
            }
            Self::NeededByToolchain => {
                write!(f, "the host's compiler builds the toolchain's parts")
            }
            Self::HostProgram(program) => write!(f, "it runs the host's {program}"),
            Self::HostBuilt(name) => write!(f, "it needs {name}, which the host's compiler builds"),
            Self::SitePrograms(name) => write!(f, "it runs programs of the site package {name}"),
            Self::NoNamespaces => write!(f, "this machine gives builds no sandbox"),
        }
    }
}

impl Plan {
    /// `packages` has dependencies before dependents.
    pub fn new(name: String, platform: Platform, packages: Vec<Planned>) -> Self {
        let names = packages.iter().map(|package| package.recipe.name.clone());
        Self {
            name,
            platform,
            glibc: None,
            archs: None,
            tested: Tested::default(),
            host_toolchain: false,
            targets: Vec::new(),
            open: Default::default(),
            warnings: Vec::new(),
            positions: names.zip(0..).collect(),
            packages,
        }
    }

    /// The targets and all that they need, dependencies before dependents.
    pub fn packages(&self) -> &[Planned] {
        &self.packages
    }

    /// Puts another build of the same package in the place of the one at `position`.
    pub fn replace(&mut self, position: usize, package: Planned) {
        self.packages[position] = package;
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }

    pub fn get(&self, name: &str) -> Option<&Planned> {
        self.position(name).map(|position| &self.packages[position])
    }

    /// The stack's Python, if it is among the packages.
    pub fn python(&self) -> Option<&Recipe> {
        INTERPRETER_SPECS.iter().find_map(|name| Some(&*self.get(name)?.recipe))
    }

    /// That of the stack's Python, or else of the host's.
    pub fn python_version(&self, host: &impl Host) -> Option<Version> {
        self.python().map(|it| it.version.clone()).or_else(|| host.program("python3")?.version)
    }

    /// `names` and all that they need to run, dependencies before dependents.
    pub fn run_closure<'a>(&self, names: impl IntoIterator<Item = &'a Name>) -> Vec<&Planned> {
        self.closure(names, false)
    }

    /// As [`Self::run_closure`], with all that they are built with too.
    pub fn build_closure<'a>(&self, names: impl IntoIterator<Item = &'a Name>) -> Vec<&Planned> {
        self.closure(names, true)
    }

    fn closure<'a>(
        &self,
        names: impl IntoIterator<Item = &'a Name>,
        to_build: bool,
    ) -> Vec<&Planned> {
        let mut pending: Vec<_> =
            names.into_iter().filter_map(|name| self.position(name.as_str())).collect();
        let mut found = BTreeSet::new();
        while let Some(position) = pending.pop() {
            if found.insert(position) {
                let recipe = &self.packages[position].recipe;
                let needs = recipe
                    .dependencies
                    .iter()
                    .chain(recipe.build_dependencies.iter().filter(|_| to_build));
                pending.extend(needs.filter_map(|name| self.position(name.as_str())));
            }
        }
        found.into_iter().map(|position| &self.packages[position]).collect()
    }
}
