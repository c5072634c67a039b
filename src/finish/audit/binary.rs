//! Whether a program or library will load: its run path, libraries and glibc.

use std::path::Path;

use object::{
    elf,
    read::elf::{FileHeader, Sym},
};

use super::{
    finding::AuditFinding,
    paths::{PathAudit, stubs},
};
use crate::{
    finish::runpath::{
        closure::{LibraryClosure, is_in_stubs, split_placeholder},
        elf::{DynamicSection, LE, map_file},
    },
    model::{
        Compiler, FindingKind, System, Version,
        libraries::{is_of_compiler, is_of_driver, is_of_glibc, is_of_manylinux, stem},
    },
};

pub fn check(paths: &PathAudit<'_>, file: &Path, elf: &DynamicSection<'_>) -> Vec<AuditFinding> {
    let closure = paths.closure;
    let mut found = Vec::new();
    let mut dirs = Vec::new();
    for entry in elf.run_path() {
        let dir = closure.expand(entry, file);
        if is_in_stubs(Path::new(&dir)) {
            found.push(stubs(entry, "on its run path"));
        } else {
            found.extend(paths.judge(&dir, "on its run path"));
        }
        dirs.push(dir);
    }
    let interpreter = elf.interpreter().and_then(|path| paths.judge(path, "as its loader"));
    found.extend(interpreter.filter(|finding| finding.kind != FindingKind::HostPath));

    let action = closure.action;
    let has_host_runtime = action.host_toolchain || action.recipe.compiler == Some(Compiler::Host);
    let is_wheel = action.recipe.system == Some(System::Wheel);
    let is_present = |library: &str| {
        let in_work_tree =
            |dir: &String| paths.is_allowed(dir) && Path::new(dir).join(library).exists();
        is_of_glibc(library)
            || is_of_driver(library)
            || has_host_runtime && is_of_compiler(library)
            || has_host_runtime && is_wheel && is_of_manylinux(library)
            || closure.find(library, &dirs).is_some()
            || dirs.iter().any(in_work_tree)
            || closure.is_needed_by_site(library)
    };
    for library in elf.needed() {
        if library.contains('/') {
            found.extend(paths.judge(&closure.expand(library, file), "as a needed library"));
        } else if !is_present(library) {
            found.push(missing(closure, library, "needs"));
        }
    }
    // cuDNN 9 works without cuBLAS, so only one of another major shows a mistake.
    let lazy = elf.loaded_lazily(file);
    if !lazy.iter().any(|library| is_present(library)) {
        let mismatched = lazy.iter().filter(|library| other_version(closure, library).is_some());
        found.extend(mismatched.map(|library| missing(closure, library, "loads")));
    }
    let needs = version_needs(elf).unwrap_or_default();
    let by_library = needs.chunk_by(|one, next| one.library == next.library);
    found.extend(by_library.filter_map(|needs| lacking_version(closure, &dirs, needs)));
    found.extend(action.glibc.as_ref().and_then(|glibc| newer_glibc(elf, &needs, glibc)));
    found
}

fn missing(closure: &LibraryClosure<'_>, library: &str, verb: &str) -> AuditFinding {
    let dirs = closure.library_dirs();
    let holder = dirs.iter().find(|dir| closure.listing(dir).contains(library));
    let help = if let Some((name, _)) = holder.and_then(|dir| split_placeholder(dir)) {
        format!("{name} has it, but only while building: put {name} in [dependencies]")
    } else if let Some(other) = other_version(closure, library) {
        format!(
            "the closure has {other}: this file was built for another major version, so take \
                 the build of it that matches the stack"
        )
    } else if is_of_compiler(library) {
        "it is part of the compiler's runtime: put the stack's toolchain in [dependencies]".into()
    } else {
        "put the package that holds it in [dependencies]; if that keeps it outside lib and lib64, \
         name the directory in [build] runpath"
            .into()
    };
    AuditFinding {
        kind: FindingKind::MissingLibrary,
        subject: library.into(),
        predicate: format!("{verb} {library}, which neither it nor its dependencies hold"),
        help,
    }
}

/// The path of a library that differs from `library` only in its version.
fn other_version(closure: &LibraryClosure<'_>, library: &str) -> Option<String> {
    let start = format!("{}.so.", stem(library));
    closure.library_dirs().iter().find_map(|dir| {
        let listing = closure.listing(dir);
        let other =
            listing.range(start.clone()..).next().filter(|name| name.starts_with(&start))?;
        Some(format!("{dir}/{other}"))
    })
}

/// A symbol version that a file needs of a library, such as `GLIBCXX_3.4.30`.
struct VersionNeed<'a> {
    library: &'a str,
    label: &'a str,
    index: elf::VersionIndex,
}

fn version_needs<'a>(elf: &DynamicSection<'a>) -> Option<Vec<VersionNeed<'a>>> {
    let sections = elf.header.sections(LE, elf.bytes).ok()?;
    let (mut libraries, _) = sections.gnu_verneed(LE, elf.bytes).ok()??;
    let mut needs = Vec::new();
    while let Ok(Some((of, mut versions))) = libraries.next() {
        let library = elf.string(of.vn_file.get(LE).into())?;
        while let Ok(Some(need)) = versions.next() {
            let label = elf.string(need.vna_name.get(LE).into())?;
            needs.push(VersionNeed { library, label, index: need.vna_other.get(LE) });
        }
    }
    Some(needs)
}

/// The first version that `needs` asks of one library, and that the closure's copy lacks.
fn lacking_version(
    closure: &LibraryClosure<'_>,
    dirs: &[String],
    needs: &[VersionNeed<'_>],
) -> Option<AuditFinding> {
    let library = needs.first()?.library;
    let path =
        format!("{}/{library}", closure.find(library, dirs).filter(|_| !is_of_glibc(library))?);
    let bytes = map_file(&closure.on_disk(&path)?).ok()?;
    let provider = DynamicSection::parse(&bytes, &closure.action.recipe.cpu)?;
    let sections = provider.header.sections(LE, &*bytes).ok()?;
    let (mut definitions, _) = sections.gnu_verdef(LE, &*bytes).ok()??;
    let mut defined = Vec::new();
    while let Ok(Some((_, mut names))) = definitions.next() {
        defined.push(provider.string(names.next().ok()??.vda_name.get(LE).into())?);
    }
    let label = needs.iter().map(|need| need.label).find(|label| !defined.contains(label))?;
    Some(AuditFinding {
        kind: FindingKind::MissingLibrary,
        subject: label.into(),
        predicate: format!("needs {label} of {library}, which {path} lacks"),
        help: format!(
            "it was built against a later {library}: update that, or take an earlier build"
        ),
    })
}

/// The newest glibc version among `needs`, if that is past `limit`.
fn newer_glibc(
    elf: &DynamicSection<'_>,
    needs: &[VersionNeed<'_>],
    limit: &Version,
) -> Option<AuditFinding> {
    let of_glibc = needs.iter().filter_map(|need| {
        let number = match need.label.strip_prefix("GLIBC_")? {
            "ABI_DT_RELR" => "2.36",
            other => Some(other).filter(|it| it.starts_with(|c: char| c.is_ascii_digit()))?,
        };
        Some((number.parse::<Version>().ok()?, need))
    });
    let (version, &VersionNeed { label, index, .. }) = of_glibc.max_by(|a, b| a.0.cmp(&b.0))?;
    if version.compare_to_bound(limit).is_le() {
        return None;
    }
    let symbol = || {
        let sections = elf.header.sections(LE, elf.bytes).ok()?;
        let table = sections.versions(LE, elf.bytes).ok()??;
        let symbols = sections.symbols(LE, elf.bytes, elf::SHT_DYNSYM).ok()?;
        let (_, symbol) =
            symbols.enumerate().find(|&(at, _)| table.version_index(LE, at).index() == index)?;
        Some(format!("{}@", elf.string(symbol.st_name(LE).into())?))
    };
    Some(AuditFinding {
        kind: FindingKind::Glibc,
        subject: label.into(),
        predicate: format!(
            "needs {}{label}, and the platform has glibc {limit}",
            symbol().unwrap_or_default()
        ),
        help: format!(
            "build it with a toolchain whose sysroot has glibc {limit}, or take a build \
                       that was; or give the stack a platform with glibc {version} or later"
        ),
    })
}
