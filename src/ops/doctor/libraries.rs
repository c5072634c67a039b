//! Which CUDA runtime and cuDNN the built programs would load.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

use super::{
    check::{Check, CheckStatus},
    installed::InstalledStack,
};
use crate::{
    config::DoctorSettings,
    finish::runpath::elf::{DynamicSection, map_file},
    model::{Name, Tested, Version},
    sys::loader,
};

struct Library {
    package: &'static str,
    title: &'static str,
    /// The start of its file's name.
    file: &'static str,
    /// How many parts of the file's version are the package's: CUDA 12.4.1 has libcudart.so.12.4.127.
    precision: usize,
}

const CUDA: Library =
    Library { package: "cuda", title: "CUDA", file: "libcudart.so", precision: 2 };
const CUDNN: Library =
    Library { package: "cudnn", title: "cuDNN", file: "libcudnn.so", precision: 3 };

pub fn check(built: &InstalledStack<'_>, tested: &Tested, settings: &DoctorSettings) -> Vec<Check> {
    let loads: Vec<_> = users(built)
        .into_iter()
        .map(|(name, file)| (name, loader::loaded_with(&file, &built.env)))
        .collect();
    let mut checks = Vec::new();
    for (library, tested) in [(CUDA, &tested.cuda), (CUDNN, &tested.cudnn)] {
        let Some((recipe, prefix)) =
            built.packages.iter().find(|(it, _)| it.name == *library.package)
        else {
            continue;
        };
        let (own, title) = (&recipe.version, library.title);
        let prefix = prefix.canonicalize().unwrap_or_default();
        let mut foreign = BTreeMap::new();
        for (user, files) in &loads {
            let real = files
                .iter()
                .find(|file| library.is(file))
                .and_then(|file| file.canonicalize().ok());
            if let Some(real) = real.filter(|real| !real.starts_with(&prefix)) {
                foreign.entry(real).or_insert(user);
            }
        }
        if foreign.is_empty() {
            checks.push(
                CheckStatus::Ok
                    .on(library.package, format!("the stack's own {title} {own} is used")),
            );
        }
        let mut used = vec![own.clone()];
        for (path, user) in foreign {
            let version = loader::version_of(&path);
            let found = version.as_ref().map_or("of unknown version".into(), Version::to_string);
            let text = format!(
                "{user} is built against {title} {own}, and loads {title} {found} from {}",
                path.display()
            );
            let differs =
                version.as_ref().is_none_or(|version| library.compare(version, own).is_ne());
            checks.push(match differs && settings.warn_mismatch {
                true => CheckStatus::Warning.on(library.package, text).help(
                    "look at LD_PRELOAD and LD_LIBRARY_PATH; `warn-mismatch = false` under [doctor] silences this",
                ),
                false => CheckStatus::Note.on(library.package, text),
            });
            used.extend(version);
        }
        let is_older = |version: &&Version| match (tested, *version == own) {
            (Some(tested), true) => version.compare_to_bound(tested).is_lt(),
            (Some(tested), false) => library.compare(version, tested).is_lt(),
            (None, _) => false,
        };
        if let (Some(oldest), Some(tested)) = (used.iter().filter(is_older).min(), tested)
            && settings.warn_untested
        {
            let text =
                format!("{title} {oldest} is older than {tested}, which the stack was tested with");
            checks.push(
                CheckStatus::Warning
                    .on(library.package, text)
                    .help("`warn-untested = false` under [doctor] silences this"),
            );
        }
    }
    checks
}

impl Library {
    fn is(&self, file: &Path) -> bool {
        file.file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(self.file.as_bytes()))
    }

    fn compare(&self, of_file: &Version, of_package: &Version) -> std::cmp::Ordering {
        let count = self.precision.min(of_package.numbers().count());
        of_file.numbers().take(count).cmp(of_package.numbers().take(count))
    }
}

/// For each package and way of searching, one file that needs either library.
fn users<'a>(built: &InstalledStack<'a>) -> Vec<(&'a Name, PathBuf)> {
    let mut found = Vec::new();
    for (recipe, prefix) in &built.packages {
        if !recipe.all_dependencies().any(|name| *name == *CUDA.package || *name == *CUDNN.package)
        {
            continue;
        }
        let mut sampled = BTreeSet::new();
        for entry in
            WalkDir::new(prefix).into_iter().flatten().filter(|it| it.file_type().is_file())
        {
            let Ok(bytes) = map_file(entry.path()) else { continue };
            let Some(elf) = DynamicSection::parse(&bytes, &recipe.cpu) else { continue };
            let needs =
                [CUDA, CUDNN].map(|library| elf.needed().iter().any(|it| library.is(it.as_ref())));
            if needs.contains(&true) && sampled.insert((needs, elf.run_path().join(":"))) {
                found.push((&recipe.name, entry.into_path()));
            }
        }
    }
    found
}
