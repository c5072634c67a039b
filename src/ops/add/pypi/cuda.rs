//! Refuses a Python package that was made for another major version of CUDA.

use super::{lock::LockedPackage, pinned::PinnedPackage};
use crate::{
    model::{Diagnostic, Refused, python::DistributionFile},
    ops::add::draft::Draft,
};

/// The libraries whose names end in CUDA's own major version.
const NUMBERED_LIKE_CUDA: [&str; 3] = ["libcudart", "libcublas", "libcublasLt"];

/// By its name and version, before it is fetched.
pub fn check_name(draft: &Draft<'_>, locked: &LockedPackage) -> Result<(), Refused> {
    let (name, version) = (locked.name(), locked.version.as_deref().unwrap_or(""));
    let major = DistributionFile { name: &name, version, wheel: None }.cuda_major();
    check(draft, &format!("{name} {version}"), major, None)
}

/// By the libraries that it holds or needs. Some wheels have a module for each of several versions.
pub fn check_libraries(
    draft: &Draft<'_>,
    name: &str,
    package: &PinnedPackage,
) -> Result<(), Refused> {
    let libraries = package.bundled.iter().chain(&package.needed);
    let majors: Vec<_> = libraries.filter_map(|it| Some((major_of(it)?, it.as_str()))).collect();
    let ours = draft.version("cuda").map(|version| version.major());
    let found = majors.iter().find(|(major, _)| Some(*major) == ours).or(majors.first());
    check(draft, &format!("{name} {}", package.version), found.map(|it| it.0), found.map(|it| it.1))
}

/// A bundled copy has a hash in its name: `libcudart-9335f6a2.so.12.1.105`.
fn major_of(library: &str) -> Option<u64> {
    let (stem, version) = library.split_once(".so.")?;
    NUMBERED_LIKE_CUDA
        .contains(&stem.split('-').next()?)
        .then(|| version.split('.').next()?.parse().ok())?
}

fn check(
    draft: &Draft<'_>,
    package: &str,
    major: Option<u64>,
    library: Option<&str>,
) -> Result<(), Refused> {
    let (Some(major), Some(cuda), Some(ours)) =
        (major, draft.stack.spec("cuda"), draft.version("cuda"))
    else {
        return Ok(());
    };
    if major == ours.major() {
        return Ok(());
    }
    let problem =
        Diagnostic::error(format!("{package} is for CUDA {major}, and the stack has CUDA {ours}"));
    let problem =
        library.into_iter().fold(problem, |problem, library| problem.note("it uses", library));
    let help = format!(
        "ask for a release that is made for CUDA {}, of it or of what needs it",
        ours.major()
    );
    Err(problem.at(cuda.version_place()).help(help).refuse())
}
