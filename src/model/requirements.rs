//! What packages need of the machine that builds or runs them, beyond its kind of CPU and its glibc.

use super::{CpuLevel, Diagnostic, Host, Name, Recipe, Severity, SiteDirectory};

#[derive(Clone, Debug)]
pub enum UnmetNeed {
    CpuLevel { needed: CpuLevel, present: Option<CpuLevel> },
    SiteAbsent { package: Name, path: String, cause: String },
    SiteDiffers { package: Name, path: String },
}

impl UnmetNeed {
    pub fn all<'a>(recipes: impl IntoIterator<Item = &'a Recipe>, host: &dyn Host) -> Vec<Self> {
        let (mut unmet, mut level) = (Vec::new(), None);
        for recipe in recipes {
            level = level.max(recipe.cpu_level);
            unmet.extend(recipe.site.iter().flat_map(|it| Self::of_site(&recipe.name, it, host)));
        }
        if let Some(needed) = level {
            let present = host.cpu_level();
            unmet.extend((present < level).then_some(Self::CpuLevel { needed, present }));
        }
        unmet
    }

    pub fn of_site(package: &Name, site: &SiteDirectory, host: &dyn Host) -> Option<Self> {
        let (package, path) = (package.clone(), site.path.clone());
        match host.directory(&site.path) {
            Ok(found) if Some(found.digest) == site.content => None,
            Ok(_) => Some(Self::SiteDiffers { package, path }),
            Err(cause) => Some(Self::SiteAbsent { package, path, cause }),
        }
    }

    /// A site's directory that has changed, as by a vendor's update, often still serves.
    pub fn severity(&self) -> Severity {
        match self {
            Self::SiteDiffers { .. } => Severity::Warning,
            _ => Severity::Error,
        }
    }

    pub fn message(&self) -> String {
        match self {
            Self::CpuLevel { needed, present } => {
                let present = present.map_or("no x86-64".into(), |level| level.to_string());
                format!("the stack needs a CPU of level {needed}, and this machine's is {present}")
            }
            Self::SiteAbsent { package, path, cause } => {
                format!("the site package {package} is absent: cannot read {path}: {cause}")
            }
            Self::SiteDiffers { package, path } => {
                format!("the site package {package} differs: {path} is not as it was at the build")
            }
        }
    }

    pub fn help(&self) -> &'static str {
        match self {
            Self::CpuLevel { .. } => "use a newer machine, or build with a lower `cpu-level`",
            Self::SiteAbsent { .. } => "use a machine that has it, or change `path` under [site]",
            Self::SiteDiffers { .. } => "`gpudist build` builds its dependents against it as it is",
        }
    }

    pub fn diagnostic(&self, severity: Severity) -> Diagnostic {
        Diagnostic::new(severity, self.message()).help(self.help())
    }
}
