//! Paths as text: nothing here follows a link.

use std::path::{Component, Path, PathBuf};

/// `path` without `.`, and without each `..` that has a name before it.
pub fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if normal.file_name().is_some() => _ = normal.pop(),
            other => normal.push(other),
        }
    }
    if normal.as_os_str().is_empty() { ".".into() } else { normal }
}

/// The way from the directory `from` to `to`. Both are absolute, and have no `..`.
pub fn relative(from: &Path, to: &Path) -> PathBuf {
    let shared = from.components().zip(to.components()).take_while(|(a, b)| a == b).count();
    let up = from.components().skip(shared).map(|_| Component::ParentDir);
    normalize(&up.chain(to.components().skip(shared)).collect::<PathBuf>())
}

/// Whether some `..` in `path` climbs above the directory that it starts from.
pub fn escapes(path: &Path) -> bool {
    normalize(path).components().any(|component| component == Component::ParentDir)
}

/// What Python calls a directory of installed modules. Debian's uses the second name.
pub const PYTHON_SITES: [&str; 2] = ["site-packages", "dist-packages"];

pub fn is_python_site(path: &Path) -> bool {
    PYTHON_SITES.iter().any(|name| path.ends_with(name))
}

pub fn is_in_python_site(path: &Path) -> bool {
    path.ancestors().skip(1).any(is_python_site)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_parent_with_no_name_before_it_stays() {
        for (path, normal, climbs_out) in [
            ("a/./b/../c", "a/c", false),
            ("a/..", ".", false),
            ("a/../../a", "../a", true),
            ("../../a", "../../a", true),
            ("/a/../b", "/b", false),
            ("/../b", "/../b", true),
        ] {
            assert_eq!(normalize(Path::new(path)), Path::new(normal));
            assert_eq!(escapes(Path::new(path)), climbs_out, "{path}");
        }
    }
}
