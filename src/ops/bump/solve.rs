//! Moves a spec with the resolvers of `add`, since its new version has other files and dependencies.

use anyhow::Result;

use crate::{
    model::{Name, Recipe, Registry, SourceOrigin, System, Version, python::DistributionFile},
    ops::add::{
        conda,
        draft::Draft,
        pypi::{self, Wanted},
    },
    spec::Spec,
};

pub enum Resolver {
    Pypi { name: String, is_wheel: bool },
    Conda(Name),
}

impl Resolver {
    /// `None` for a spec whose addresses only need the new version written into them.
    pub fn of(spec: &Spec, recipe: &Recipe) -> Option<Self> {
        if conda::root_of(spec, recipe).is_some() {
            return Some(Self::Conda(spec.name.clone()));
        }
        let own: Vec<_> = spec.written.source.iter().filter(|it| it.into.is_none()).collect();
        let [entry] = own[..] else { return None };
        if entry.when.is_some() || entry.url.is_some() {
            return None;
        }
        let source = recipe.sources.iter().find(|source| source.into.is_empty())?;
        let SourceOrigin::Download(download) = &source.origin else { return None };
        let file = DistributionFile::parse(download.pypi.as_ref()?)?;
        let is_wheel = recipe.system == Some(System::Wheel);
        // `add` writes no template. One who does has listed the dependencies by hand.
        let is_added =
            recipe.system == Some(System::Python) && !entry.pypi.as_ref()?.contains("{{");
        let name = Registry::Pypi.normalize(file.name);
        (is_wheel || is_added).then_some(Self::Pypi { name, is_wheel })
    }

    /// With `upgrade`, the other packages of the stack move where `version` needs that.
    pub fn solve(&self, draft: &mut Draft<'_>, version: &Version, upgrade: bool) -> Result<()> {
        match self {
            Self::Pypi { name, is_wheel } => {
                let mut wanted = Wanted::read([&*format!("{name}=={version}")], &[])?;
                wanted.options.extend((!is_wheel).then(|| format!("--no-binary {name}")));
                wanted.ignores_dependents = !upgrade;
                pypi::resolve(draft, &wanted, upgrade).map(drop)
            }
            Self::Conda(spec) => conda::solve_again(draft, spec, version, upgrade),
        }
    }
}
