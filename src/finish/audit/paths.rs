//! Paths that a tree uses, and that will not be there when it runs.

use std::path::{Path, PathBuf};

use super::finding::AuditFinding;
use crate::{
    finish::runpath::closure::{LibraryClosure, is_in_stubs, split_placeholder},
    model::{
        FindingKind,
        libraries::{is_of_compiler, is_of_glibc},
        path::escapes,
        placeholder,
    },
};

/// Every machine has these.
const INTERPRETERS: [&str; 3] = ["/bin/sh", "/bin/bash", "/usr/bin/env"];
const NOT_HOST_DIRS: [&str; 3] = ["dev", "proc", "sys"];
const HOST_DIRS: [&str; 8] = ["usr", "opt", "home", "root", "tmp", "var", "cvmfs", "afs"];
/// What a prefix holds. A path that starts with one is likely to be appended to a prefix.
const PREFIX_DIRS: [&str; 5] = ["bin", "include", "lib", "lib64", "share"];
/// Lines that are for people.
const PROSE: [&str; 3] = ["Name:", "Description:", "message("];

pub struct PathAudit<'a> {
    pub closure: &'a LibraryClosure<'a>,
    pub allowed: &'a [PathBuf],
}

impl PathAudit<'_> {
    pub fn is_allowed(&self, path: &str) -> bool {
        self.allowed.iter().any(|allowed| Path::new(path).starts_with(allowed))
    }

    /// Judges `path`, which a file uses as its `role`: "has … as its run path".
    pub fn judge(&self, path: &str, role: &str) -> Option<AuditFinding> {
        let in_site = self.closure.under_site(path);
        let (kind, what, help) = match split_placeholder(in_site.as_deref().unwrap_or(path)) {
            _ if self.is_allowed(path) => return None,
            Some((name, _)) if self.closure.is_there_at_run_time(&name) => return None,
            Some((name, _)) => (
                FindingKind::BuildPath,
                "a path of the build-only package",
                format!(
                    "{name} is not there at run time: put it in [dependencies], or drop the path"
                ),
            ),
            None if Path::new(path).starts_with(placeholder::BASE) => (
                FindingKind::BuildPath,
                "the build path",
                "it is gone after the build: install what is needed, and name it by $PREFIX".into(),
            ),
            None if path.is_empty() => (
                FindingKind::HostPath,
                "an empty entry, which means the current directory,",
                "take the stray `:` out of what the project gives to -rpath".into(),
            ),
            None => (
                FindingKind::HostPath,
                if path.starts_with('/') { "the host path" } else { "the outside path" },
                "other machines differ there: depend on a spec that holds it, or drop the path"
                    .into(),
            ),
        };
        Some(AuditFinding {
            kind,
            subject: path.into(),
            predicate: format!("has {} {role}", format!("{what} {path}").trim_end()),
            help,
        })
    }

    pub fn link(&self, file: &Path, target: &Path) -> Option<AuditFinding> {
        let shown = target.to_string_lossy();
        if target.is_absolute() || escapes(&file.with_file_name("").join(target)) {
            let found = self.judge(&shown, "as its link target");
            if found.is_some() {
                return found;
            }
        }
        let is_searched = file.parent().is_some_and(|dir| dir == "lib" || dir == "lib64");
        let is_soname = file.to_string_lossy().contains(".so.");
        (is_searched && is_soname && is_in_stubs(&file.with_file_name("").join(target)))
            .then(|| stubs(&shown, "as its link target"))
    }

    pub fn shebang(&self, bytes: &[u8]) -> Option<AuditFinding> {
        let line = bytes.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
        let line = str::from_utf8(line).ok()?.trim_start();
        let interpreter = line.split_whitespace().next()?;
        if !interpreter.starts_with('/')
            || INTERPRETERS.contains(&interpreter)
            || self.is_allowed(line)
        {
            return None;
        }
        let mut found = self.judge(interpreter, "in its shebang")?;
        let program = interpreter.rsplit('/').next()?;
        found.help =
            format!("write `#!/usr/bin/env {program}`, or use a run dependency's {program}");
        Some(found)
    }

    /// Judges the paths in a `.pc`, `.la` or `.cmake` file.
    pub fn settings(&self, file: &Path, text: &str) -> Vec<AuditFinding> {
        let mut found = Vec::new();
        let hints_only = is_cmake_search_module(file);
        let is_prose = |line: &str| PROSE.iter().any(|start| line.trim_start().starts_with(start));
        for line in code_lines(text).filter(|line| !is_prose(line)) {
            for start in path_starts(line) {
                let rest = &line[start..];
                let path =
                    rest.split(|c: char| c.is_whitespace() || "\"';:,()<>\\".contains(c)).next();
                let path = self.closure.site_dir_at_start(rest, path.unwrap_or(rest));
                let is_allowed = |tree: &PathBuf| rest.starts_with(&*tree.to_string_lossy());
                let is_ours = Path::new(path).starts_with(placeholder::BASE);
                if (is_ours || !hints_only && is_of_host(path))
                    && !self.allowed.iter().any(is_allowed)
                {
                    found.extend(self.judge(path, "in it"));
                }
            }
        }
        found
    }
}

pub fn stubs(path: &str, role: &str) -> AuditFinding {
    AuditFinding {
        kind: FindingKind::Stubs,
        subject: path.into(),
        predicate: format!("has the stubs {path} {role}"),
        help: "a stub would load in place of the real library: give stubs to the linker alone, \
               with -L and -Wl,-rpath-link"
            .into(),
    }
}

/// CMake's own modules and any `FindX.cmake` list where hosts keep things, and use none of it.
fn is_cmake_search_module(file: &Path) -> bool {
    let path = file.to_string_lossy();
    let is_cmakes = path.contains("share/cmake")
        && (path.contains("/Modules/") || path.contains("/Templates/"));
    is_cmakes || file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"Find"))
}

/// The lines of `text` without comments, CMake's `#[[ … ]]` included.
fn code_lines(text: &str) -> impl Iterator<Item = &str> {
    let mut closing: Option<String> = None;
    text.lines().filter_map(move |line| {
        let opening = line.trim_start().strip_prefix("#[").and_then(|rest| rest.split_once('['));
        if let Some((equals, _)) = opening.filter(|(equals, _)| equals.bytes().all(|c| c == b'=')) {
            closing.get_or_insert_with(|| format!("]{equals}]"));
        }
        if let Some(end) = &closing {
            if line.contains(end) {
                closing = None;
            }
            return None;
        }
        let comment =
            line.match_indices('#').find(|&(at, _)| at == 0 || line[..at].ends_with([' ', '\t']));
        Some(comment.map_or(line, |(at, _)| &line[..at]))
    })
}

/// The offsets at which an absolute path starts: not `${prefix}/lib`, and not a URL's `//`.
fn path_starts(line: &str) -> impl Iterator<Item = usize> {
    line.match_indices('/').map(|(at, _)| at).filter(|&at| {
        let flags = ["-I", "-L", "-R", "-B", "-isystem"];
        let before =
            flags.iter().find_map(|flag| line[..at].strip_suffix(flag)).unwrap_or(&line[..at]);
        let is_boundary = |c: char| c.is_whitespace() || "\"'=;:,(".contains(c);
        before.chars().next_back().is_none_or(is_boundary) && !line[at..].starts_with("//")
    })
}

/// Not every word that starts with a slash is: `/W4` is a flag, and `/cmake/x` a suffix.
/// The C library and the compiler's runtime are taken to be there.
fn is_of_host(path: &str) -> bool {
    let mut parts = path.split('/').filter(|part| !part.is_empty());
    let Some(top) = parts.next() else { return false };
    let is_here = |second| Path::new("/").join(top).join(second).exists();
    let is_in_a_prefix =
        !PREFIX_DIRS.contains(&top) && parts.clone().any(|it| PREFIX_DIRS.contains(&it));
    let is_of_system = |file| is_of_glibc(file) || is_of_compiler(file);
    !INTERPRETERS.contains(&path)
        && !path.rsplit('/').next().is_some_and(is_of_system)
        && !NOT_HOST_DIRS.contains(&top)
        && (HOST_DIRS.contains(&top) || is_in_a_prefix || parts.next().is_some_and(is_here))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_absolute_paths_outside_comments_count() {
        let text = "# /usr/a\nLibs: -L/usr/b -L${prefix}/lib -Wl,-rpath,/opt/c # /usr/d\n\
                    URL: https://example.org/usr/e\n#[=[\n/usr/f\n]=]\nset(X \"/usr/g;$<A:/usr/h>\")";
        let starts =
            code_lines(text).flat_map(|line| path_starts(line).map(|at| &line[at..at + 6]));
        assert_eq!(starts.collect::<Vec<_>>(), ["/usr/b", "/opt/c", "/usr/g", "/usr/h"]);
    }
}
