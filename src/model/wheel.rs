//! What a wheel's file name says, and which Pythons and platforms that fits.

use super::Version;

/// The platform tags from before `manylinux_X_Y`, each with its glibc.
const OLD_MANYLINUX: [(&str, &str); 3] =
    [("manylinux1", "2_5"), ("manylinux2010", "2_12"), ("manylinux2014", "2_17")];

/// `NAME-VERSION[-BUILD]-PYTHON-ABI-PLATFORM.whl`. Each of the last three is tags joined by dots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WheelName<'a> {
    pub name: &'a str,
    pub version: &'a str,
    pub python: &'a str,
    pub abi: &'a str,
    pub platform: &'a str,
}

impl<'a> WheelName<'a> {
    pub fn parse(file: &'a str) -> Option<Self> {
        match file.strip_suffix(".whl")?.split('-').collect::<Vec<_>>()[..] {
            [name, version, python, abi, platform] | [name, version, _, python, abi, platform] => {
                Some(Self { name, version, python, abi, platform })
            }
            _ => None,
        }
    }

    /// Whether CPython of this version, in its usual build, can import it.
    pub fn fits_python(&self, version: &Version) -> bool {
        let (major, minor) = (version.major(), version.numbers().nth(1).unwrap_or(0));
        let fits = |python: &str, abi: &str| {
            let (implementation, digits) = python.split_at_checked(2)?;
            let wanted = match digits.strip_prefix(&major.to_string())? {
                "" => minor,
                digits => digits.parse().ok()?,
            };
            Some(match (implementation, abi) {
                ("py", "none") | ("cp", "abi3") => wanted <= minor,
                ("cp", abi) => {
                    wanted == minor && (abi == "none" || abi.trim_end_matches('m') == python)
                }
                _ => false,
            })
        };
        let fits_an_abi = |python| self.abi.split('.').any(|abi| fits(python, abi) == Some(true));
        self.python.split('.').any(fits_an_abi)
    }

    /// `cpu` is as `uname -m` spells it. A glibc that is unknown fits all.
    pub fn fits_platform(&self, cpu: &str, glibc: Option<&Version>) -> bool {
        let fits = |tag: &str| {
            let system = tag.strip_suffix(cpu)?.strip_suffix('_')?;
            let old = OLD_MANYLINUX.iter().find(|(name, _)| *name == system).map(|it| it.1);
            let Some(needed) = old.or(system.strip_prefix("manylinux_")) else {
                return Some(system == "linux");
            };
            let needed: Version = needed.replace('_', ".").parse().ok()?;
            Some(glibc.is_none_or(|glibc| glibc.compare_to_bound(&needed).is_ge()))
        };
        self.platform.split('.').any(|tag| tag == "any" || fits(tag) == Some(true))
    }
}
