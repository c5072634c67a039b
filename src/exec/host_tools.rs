//! The host's programs that a build may run.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use anyhow::Result;

use crate::{
    model::{BASIC_PROGRAMS, Compiler, Diagnostic, Recipe, path::normalize},
    sys::{host, sandbox::Mount},
    systems,
};

/// What comes with a compiler.
#[rustfmt::skip]
pub(super) const BINUTILS: [&str; 11] = [
    "ar", "as", "ld", "ld.bfd", "ld.gold", "nm", "objcopy", "objdump", "ranlib", "readelf", "strip",
];
/// These can read LTO objects. CMake's interprocedural optimisation looks for them by the compiler.
pub(super) const LTO_TOOLS: [&str; 5] =
    ["gcc-ar", "gcc-nm", "gcc-ranlib", "llvm-ar", "llvm-ranlib"];

/// A directory of links to host programs, and what a sandbox needs for them to run.
#[derive(Debug)]
pub struct HostTools {
    pub dir: PathBuf,
    pub mounts: Vec<Mount>,
    /// Those that are not basics.
    pub found: BTreeMap<String, PathBuf>,
}

/// The programs beyond the basics that `recipe` may run.
pub(super) fn wanted(recipe: &Recipe) -> BTreeSet<String> {
    let with_compiler =
        BINUTILS.iter().chain(&LTO_TOOLS).filter(|_| recipe.compiler == Some(Compiler::Host));
    let named = recipe.host_tools.iter().chain(recipe.host_programs.keys());
    named.cloned().chain(with_compiler.map(|tool| tool.to_string())).collect()
}

/// Without namespaces, a closed build gets the host's copies of the programs in the base at `usr`.
pub(super) fn in_place_of_base(usr: &Path) -> Result<Vec<String>> {
    let names = fs_err::read_dir(usr.join("bin"))?.flatten();
    let names = names.filter_map(|entry| entry.file_name().into_string().ok());
    Ok(names.filter(|name| !BASIC_PROGRAMS.split_whitespace().any(|it| it == name)).collect())
}

/// What stops `recipe` from being built here, each with the name of the program.
pub fn lacking(
    recipe: &Recipe,
    is_present: &mut dyn FnMut(&str) -> bool,
) -> Vec<(String, Diagnostic)> {
    let needs_cc = systems::of_recipe(recipe).needs_compiler();
    let absent = recipe
        .host_programs
        .iter()
        .filter(|(name, digest)| digest.is_none() && *name != "c++" && (*name != "cc" || needs_cc));
    let absent = absent.map(|(name, _)| match name.as_str() {
        "cc" => (name, "install GCC, or name a toolchain spec in stack.toml".into()),
        _ => (name, format!("install it, or give the stack a {name}.toml, as `gpudist init` does")),
    });
    let declared = recipe.host_tools.iter().filter(|tool| !is_present(tool));
    let declared = declared.map(|tool| (tool, "install it, or take it out of `host-tools`".into()));
    let problem = |(name, help): (&String, String)| {
        let message = format!("{} needs the host's `{name}`, which is not on PATH", recipe.name);
        (name.clone(), Diagnostic::error(message).help(help))
    };
    absent.chain(declared).map(problem).collect()
}

impl HostTools {
    pub fn link(dir: PathBuf, wanted: &BTreeSet<String>) -> Result<Self> {
        let found: BTreeMap<_, _> =
            wanted.iter().filter_map(|name| Some((name.clone(), host::find(name)?))).collect();
        let basics = BASIC_PROGRAMS.split_whitespace().filter(|name| !found.contains_key(*name));
        let basics = basics.filter_map(|name| {
            let usual = ["/usr/bin", "/bin"].map(|dir| Path::new(dir).join(name));
            Some((
                name,
                usual
                    .into_iter()
                    .find(|path| host::is_program(path))
                    .or_else(|| host::find(name))?,
            ))
        });
        let mut mounts = Vec::new();
        fs_err::create_dir(&dir)?;
        for (name, path) in basics.chain(found.iter().map(|(name, path)| (&**name, path.clone()))) {
            fs_err::os::unix::fs::symlink(&path, dir.join(name))?;
            add_mounts_for(&path, &mut mounts);
        }
        Ok(Self { dir, mounts, found })
    }
}

/// Shows a sandbox the installation that `program` belongs to, if it is not the system's.
pub(super) fn add_mounts_for(program: &Path, mounts: &mut Vec<Mount>) {
    let is_system = |path: &Path| {
        ["/usr", "/bin", "/sbin", "/lib", "/lib64"].iter().any(|dir| path.starts_with(dir))
    };
    let Ok(real) = program.canonicalize() else { return };
    if is_system(program) && is_system(&real) {
        return;
    }
    let interpreter = host::interpreter_of(&real);
    let real_interpreter = interpreter.as_ref().and_then(|path| path.canonicalize().ok());
    // Each link on the way must show too. Linux follows 40 at most.
    let next = |link: &PathBuf| Some(normalize(&link.with_file_name(link.read_link().ok()?)));
    let links = std::iter::successors(Some(program.to_owned()), next).take(40);
    for path in &Vec::from_iter(links.chain([real]).chain(interpreter).chain(real_interpreter)) {
        let Some(dir) = path.parent().filter(|_| !is_system(path)) else { continue };
        let is_shared = |dir: &Path| {
            dir.components().count() < 3 || std::env::home_dir().as_deref() == Some(dir)
        };
        let installation = dir.parent().filter(|_| dir.ends_with("bin") || dir.ends_with("shims"));
        let at = [installation, Some(dir)]
            .into_iter()
            .flatten()
            .find(|dir| !is_shared(dir))
            .unwrap_or(path);
        let Ok(from) = at.canonicalize() else { continue };
        let covered = |mount: &Mount| matches!(mount, Mount::ReadOnly { at: shown, .. } if at.starts_with(shown));
        if !mounts.iter().any(covered) {
            mounts.push(Mount::ReadOnly { from, at: at.into() });
        }
    }
}
