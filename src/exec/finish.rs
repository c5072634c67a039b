//! What a build left, made into a canonical tree.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

use super::{
    build::{BASE_DIR, PackageBuild},
    commands_venv, conda_prefix, debug_info, diagnose,
    isolation::Isolation,
    short_paths,
};
use crate::{
    finish::{
        audit, python,
        runpath::{self, elf::map_file},
        shebang, static_library,
    },
    model::{Base, Diagnostic, Name, TreeDigest, placeholder},
    store::relocate::Relocation,
    sys::files,
};

pub fn store_tree(build: &PackageBuild<'_>) -> Result<TreeDigest> {
    let (tree, action) = (build.output(), &build.task.action);
    anyhow::ensure!(
        tree.symlink_metadata().is_ok_and(|found| found.is_dir()),
        "{} removed its own prefix: install into $PREFIX, which exists",
        build.recipe.name
    );
    files::open_directories(&tree);
    conda_prefix::remove(build)?;
    python::bytecode::settle_all(&tree, build.recipe)?;
    python::add_hook(&tree)?;
    if build.layout.isolation == Isolation::None {
        make_canonical(build, &tree)?;
    }
    if let Some(base) = &build.recipe.as_base {
        check_base(build, base)?;
    }
    if short_paths::are_needed(build) {
        short_paths::replace_in(&tree)?;
    }
    shebang::mend_all(&tree)?;
    if build.recipe.compiler.is_some() {
        static_library::unstamp_all(&tree)?;
    }
    let root = build.shared.writer.root();
    let input_dir = |name: &Name| root.input_dir(action, name);
    let short_links = short_paths::links_dir(build);
    runpath::complete(&tree, action, &input_dir, &short_links, &short_paths::with_headers(build))?;
    commands_venv::fill(build, &tree)?;
    conda_prefix::restore(build)?;
    let allowed: Vec<PathBuf> = build.task.work_tree.iter().cloned().collect();
    let read = |file: &Path| map_file(&tree.join(file));
    let mut findings = audit::audit(&tree, &read, action, &input_dir, &allowed)?;
    if let Some(last) = findings.iter_mut().rfind(|finding| finding.is_error()) {
        *last = diagnose::with_next_steps(last.clone(), &build.failed());
    }
    build.report(findings)?;
    let debug_files = debug_info::waiting_dir(build);
    if debug_files.exists() {
        if build.layout.isolation == Isolation::None {
            make_canonical(build, &debug_files)?;
        }
        debug_info::add_to(&tree, &debug_files)?;
    }
    build.shared.writer.add_tree(&tree)
}

/// Planning trusts a base to have these programs.
fn check_base(build: &PackageBuild<'_>, base: &Base) -> Result<()> {
    let bin = build.output().join(BASE_DIR).join("bin");
    let lacking: Vec<_> =
        base.all_programs().filter(|name| bin.join(name).symlink_metadata().is_err()).collect();
    if lacking.is_empty() {
        return Ok(());
    }
    let message = format!("the base {} lacks {}", build.recipe.name, lacking.join(", "));
    Err(Diagnostic::error(message).help("add sources that put them in its `bin`"))?
}

/// Without namespaces: writes the paths that a sandboxed build would have seen.
fn make_canonical(build: &PackageBuild<'_>, tree: &Path) -> Result<()> {
    let prefix_of = |name: &Name| Some(placeholder::of(name));
    let relocation = Relocation { parent: &build.layout.parent, prefix_of: &prefix_of };
    let canonical =
        |text: &str| relocation.text(text).replace(&build.layout.support, placeholder::BASE);
    let scratch = build.layout.dir.join("canonical");
    let entries: Vec<_> = WalkDir::new(tree).into_iter().collect::<Result<_, _>>()?;
    for entry in entries {
        let path = entry.path();
        if entry.file_type().is_symlink() {
            let target = fs_err::read_link(path)?;
            if let Some(moved) =
                target.to_str().map(canonical).filter(|moved| Path::new(moved) != target)
            {
                fs_err::remove_file(path)?;
                fs_err::os::unix::fs::symlink(moved, path)?;
            }
        } else if entry.file_type().is_file() {
            const LONGEST_TEXT: u64 = 16 << 20;
            let found = fs_err::metadata(path)?;
            let text =
                (found.len() < LONGEST_TEXT).then(|| std::fs::read_to_string(path).ok()).flatten();
            files::remove(&scratch)?;
            match text.filter(|text| !text.contains('\0')) {
                Some(text) => fs_err::write(&scratch, canonical(&text))?,
                None => {
                    let cannot_read = || format!("cannot read {}", path.display());
                    relocation.file(path, &scratch).with_context(cannot_read)?;
                }
            }
            fs_err::set_permissions(&scratch, found.permissions())?;
            fs_err::rename(&scratch, path)?;
        }
    }
    Ok(())
}
