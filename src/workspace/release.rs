//! An installed release in the place of specs: `--release NAME`.

use anyhow::{Result, bail};

use super::{Context, Selection};
use crate::{
    model::{Diagnostic, Host, Name, Platform, ReleaseName},
    plan::{Plan, Planned},
    remote::{InstalledRelease, Manifest},
    store::Root,
};

impl Context {
    /// `written` is `NAME` or `NAME/PLATFORM`. It is looked for in the root, then upstream.
    pub fn installed_release(&self, root: &Root, written: &str) -> Result<Manifest> {
        let (name, platform) =
            written.split_once('/').map_or((written, None), |(a, b)| (a, Some(b)));
        let refuse = |cause: String| Diagnostic::error(cause).refuse();
        let name: ReleaseName = name.parse().map_err(refuse)?;
        let platform: Option<Platform> = platform.map(str::parse).transpose().map_err(refuse)?;
        let mut known = Vec::new();
        for layer in root.layers() {
            let mut found = InstalledRelease::read(layer, &name)?;
            if found.len() == 1 && platform.is_none() {
                return Ok(found.remove(0).into_manifest());
            }
            if !found.is_empty() {
                let held: Vec<_> = found.iter().map(|it| &it.manifest.platform).collect();
                let how = format!("write the release as {name}/PLATFORM");
                let chosen = choose_platform(&self.machine, &name, &held, platform.as_ref(), &how)?;
                return Ok(found.remove(chosen).into_manifest());
            }
            known.extend(InstalledRelease::names(layer)?);
        }
        let message = format!("release {name} is not installed in {}", root.dir().display());
        let help = format!("run `gpudist install {name} --from URL --trust FILE.pub`");
        let known = known.iter().map(ReleaseName::as_str);
        bail!(Diagnostic::error(message).suggest(name.as_str(), known, help).refuse())
    }

    pub fn select_release(&self, written: &str, targets: &[String]) -> Result<Selection> {
        let root = self.root()?;
        let manifest = self.installed_release(&root, written)?;
        let mut selection = Selection::of_release(plan_of(&manifest, &root, targets)?, root)?;
        let records = manifest.packages.iter().map(|package| &package.record);
        selection.signed =
            records.map(|record| (record.recipe.name.clone(), record.tree)).collect();
        for (name, part) in &manifest.stack()?.runtimes {
            if selection.installed(name.as_str()).is_some_and(|it| it.tree == part.tree) {
                selection.signed.insert(name.clone(), part.tree);
            }
        }
        Ok(selection)
    }
}

/// The named packages of a release, or its targets, with patches and local sources in `root`.
pub fn plan_of(manifest: &Manifest, root: &Root, targets: &[String]) -> Result<Plan> {
    let stack = manifest.stack()?;
    let specs = root.tree(stack.tree).unwrap_or_default();
    let packages = manifest.packages.iter().map(|package| {
        let record = package.record.clone().with_paths(|path| specs.join(path));
        Planned { recipe: record.recipe, hash: record.hash }
    });
    let whole = Plan::new(stack.name.clone(), manifest.platform.clone(), packages.collect());
    let find = |written: &String| {
        let names = whole.packages().iter().map(|package| package.recipe.name.as_str());
        let unknown = || {
            let all = names.clone().collect::<Vec<_>>().join(", ");
            Diagnostic::error(format!("{} has no package `{written}`", manifest.subject))
                .suggest(written, names.clone(), format!("it has {all}"))
                .refuse()
        };
        whole.get(written).map(|package| package.recipe.name.clone()).ok_or_else(unknown)
    };
    let targets: Vec<Name> = match targets {
        [] => stack.targets.clone(),
        named => named.iter().map(find).collect::<Result<_, _>>()?,
    };
    let needed = whole.build_closure(&targets);
    let mut plan = Plan::new(
        stack.name.clone(),
        manifest.platform.clone(),
        needed.into_iter().cloned().collect(),
    );
    plan.targets = targets;
    plan.glibc = stack.glibc.clone();
    plan.archs = stack.archs.clone();
    plan.tested = stack.tested.clone();
    plan.host_toolchain = stack.host_toolchain;
    Ok(plan)
}

/// The index of the platform that was asked for, or else of the newest that `host` can run.
/// `how` says how to ask for one.
pub fn choose_platform(
    host: &dyn Host,
    name: &ReleaseName,
    offered: &[&Platform],
    asked: Option<&Platform>,
    how: &str,
) -> Result<usize> {
    let refuse = |message: String| {
        let names: Vec<_> = offered.iter().map(|platform| platform.as_str()).collect();
        Diagnostic::error(message).note("it has", names.join(", ")).help(how).refuse().into()
    };
    if let Some(asked) = asked {
        let found = offered.iter().position(|platform| *platform == asked);
        return found.ok_or_else(|| refuse(format!("release {name} has no platform {asked}")));
    }
    let (cpu, glibc) = (host.cpu(), host.glibc());
    let runs = |platform: &Platform| {
        let is_too_new =
            platform.glibc().zip(glibc.clone()).is_some_and(|(needs, has)| needs > has);
        platform.cpu().is_none_or(|needed| needed == cpu) && !is_too_new
    };
    let mut fitting: Vec<_> = (0..offered.len()).filter(|&at| runs(offered[at])).collect();
    let newest = fitting.iter().filter_map(|&at| offered[at].glibc()).max();
    // A name that states no system cannot be ranked, so it stays a candidate.
    fitting.retain(|&at| offered[at].glibc().is_none() || offered[at].glibc() == newest);
    match fitting[..] {
        [only] => Ok(only),
        [] => {
            let glibc = glibc.map_or(String::new(), |version| format!(", glibc {version}"));
            Err(refuse(format!("release {name} has no platform for this machine ({cpu}{glibc})")))
        }
        _ => Err(refuse(format!("release {name} has several platforms for this machine"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{HostProgram, Version};

    struct El9;

    impl Host for El9 {
        fn cpu(&self) -> &str {
            "x86_64"
        }

        fn glibc(&self) -> Option<Version> {
            "2.34".parse().ok()
        }

        fn program(&self, _: &str) -> Option<HostProgram> {
            None
        }
    }

    fn choice(offered: &str) -> Option<usize> {
        let offered: Vec<Platform> = offered.split(' ').map(|name| name.parse().unwrap()).collect();
        choose_platform(&El9, &"r".parse().unwrap(), &Vec::from_iter(&offered), None, "").ok()
    }

    #[test]
    fn the_newest_platform_that_runs_is_chosen_and_a_tie_is_refused() {
        assert_eq!(
            choice("el8_amd64_gcc12 el9_aarch64_gcc12 el9_amd64_gcc12 el10_amd64_gcc14"),
            Some(2)
        );
        assert_eq!(choice("el10_amd64_gcc14 el8_amd64_gcc12"), Some(1));
        assert_eq!(choice("el8_amd64_gcc12 el8_amd64_gcc13"), None);
        assert_eq!(choice("el8_aarch64_gcc12"), None);
        assert_eq!(choice("custom"), Some(0));
    }
}
