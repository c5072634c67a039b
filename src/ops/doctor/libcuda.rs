//! Which `libcuda.so.1` the stack's programs would load, and why.

use std::path::{Path, PathBuf};

use super::{
    check::{Check, CheckStatus},
    installed::InstalledStack,
};
use crate::{finish::runpath::closure::is_in_stubs, model::Version, sys::loader};

const LIBCUDA: &str = "libcuda.so.1";

pub struct Libcuda {
    path: PathBuf,
    /// Completes "it loads because".
    reason: String,
}

impl Libcuda {
    /// Searches in the loader's order. The stack's programs have `DT_RPATH`, which goes before
    /// `LD_LIBRARY_PATH`.
    pub fn find(built: &InstalledStack<'_>) -> Option<Self> {
        let variable = |name| {
            built.env.get(name).cloned().or_else(|| std::env::var(name).ok()).unwrap_or_default()
        };
        let (preloads, searched) = (variable("LD_PRELOAD"), variable("LD_LIBRARY_PATH"));
        let preloaded = preloads.split([':', ' ']).filter(|path| path.contains("/libcuda.so"));
        let preloaded = preloaded.map(|path| (PathBuf::from(path), "LD_PRELOAD names it".into()));
        let in_stack = built.packages.iter().rev().flat_map(|(recipe, prefix)| {
            let reason = format!("{} is on the run path", recipe.name);
            ["lib", "lib64"].map(|dir| (prefix.join(dir).join(LIBCUDA), reason.clone()))
        });
        let on_path = searched.split(':').filter(|dir| !dir.is_empty());
        let on_path = on_path
            .map(|dir| (Path::new(dir).join(LIBCUDA), "LD_LIBRARY_PATH has its directory".into()));
        let cached = std::iter::once_with(|| loader::in_cache(LIBCUDA)).flatten();
        let cached = cached.map(|path| (path, "the system's library cache has it".into()));
        let usual = ["/lib64", "/usr/lib64"]
            .map(|dir| (Path::new(dir).join(LIBCUDA), "it is in a default directory".into()));
        let mut candidates = preloaded.chain(in_stack).chain(on_path).chain(cached).chain(usual);
        candidates.find(|(path, _)| path.exists()).map(|(path, reason)| Self { path, reason })
    }

    fn real_path(&self) -> PathBuf {
        self.path.canonicalize().unwrap_or_else(|_| self.path.clone())
    }

    pub fn is_of_system(&self) -> bool {
        !self
            .real_path()
            .iter()
            .any(|part| part.as_encoded_bytes().ends_with(b"compat") || part == "stubs")
    }

    /// The verdict, and the version whose floors count where that is not the kernel driver's.
    pub fn judge(&self, kernel: Option<&Version>) -> (Check, Option<Version>) {
        let real = self.real_path();
        let loads =
            |kind: &str| format!("{kind}: {} loads, because {}", self.path.display(), self.reason);
        if is_in_stubs(&real) {
            let help =
                "stubs serve only the linker, and every CUDA call fails with them: take it out";
            return (CheckStatus::Problem.on("libcuda", loads("stubs")).help(help), None);
        }
        let kind = if self.is_of_system() { "system" } else { "compat" };
        match loader::version_of(&real).zip(kernel) {
            Some((own, kernel)) if own < *kernel => {
                let text = format!(
                    "{}; it is {own}, older than the kernel's driver {kernel}",
                    loads(kind)
                );
                let help = "a libcuda never works with a newer driver: let the driver's own load";
                (CheckStatus::Problem.on("libcuda", text).help(help), None)
            }
            Some((own, kernel)) if own > *kernel => {
                let text =
                    format!("{}; it is {own}, and the kernel's driver {kernel}", loads("compat"));
                let help = "forward compatibility works on data-centre GPUs only, with a supported driver branch";
                (CheckStatus::Warning.on("libcuda", text).help(help), Some(own))
            }
            _ => (CheckStatus::Ok.on("libcuda", loads(kind)), None),
        }
    }
}
