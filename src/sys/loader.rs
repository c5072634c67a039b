//! Which file the dynamic loader would take for a library.

use std::{
    collections::BTreeMap,
    ffi::{CStr, OsStr, c_int, c_void},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::Command,
};

use crate::model::Version;

/// Where the system's cache has `library`, for 64-bit programs.
pub fn in_cache(library: &str) -> Option<PathBuf> {
    let listing = Command::new("/sbin/ldconfig").arg("-p").output().ok()?.stdout;
    String::from_utf8_lossy(&listing).lines().find_map(|line| {
        let (entry, path) = line.trim().split_once(" => ")?;
        entry.strip_prefix(library)?.strip_prefix(" (")?.contains("64").then(|| path.into())
    })
}

/// The files that load with `file`, in the loader's order, when `env` is added to ours.
pub fn loaded_with(file: &Path, env: &BTreeMap<String, String>) -> Vec<PathBuf> {
    let listing = Command::new("/usr/bin/ldd").arg(file).envs(env).output();
    let listing = listing.map(|output| output.stdout).unwrap_or_default();
    let path_of = |line: &str| {
        let (entry, _address) = line.trim().rsplit_once(" (0x")?;
        Some(entry.split_once(" => ").map_or(entry, |(_, path)| path).into())
    };
    String::from_utf8_lossy(&listing).lines().filter_map(path_of).collect()
}

/// `12.4.127` of a link to `libcudart.so.12.4.127`. A lone major says nothing, and neither does
/// the `libcuda.so.1.1` of WSL and Jetson, which has that name with every driver.
pub fn version_of(library: &Path) -> Option<Version> {
    let real = library.canonicalize().ok()?;
    let name = real.file_name()?.to_str().filter(|name| !name.starts_with("libcuda.so.1."))?;
    let (_, version) = name.split_once(".so.")?;
    version.parse().ok().filter(|_| version.contains('.'))
}

/// The shared libraries that this process has loaded, without the loader.
pub fn own_libraries() -> Vec<PathBuf> {
    unsafe extern "C" fn note(info: *mut libc::dl_phdr_info, _: usize, list: *mut c_void) -> c_int {
        // SAFETY: glibc passes a valid entry, and `list` is the vector below.
        unsafe {
            let name = CStr::from_ptr((*info).dlpi_name).to_bytes();
            if name.contains(&b'/') && (*info).dlpi_addr != libc::getauxval(libc::AT_BASE) {
                (*list.cast::<Vec<PathBuf>>()).push(OsStr::from_bytes(name).into());
            }
        }
        0
    }
    let mut libraries = Vec::<PathBuf>::new();
    // SAFETY: the callback keeps no pointer.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut libraries).cast()) };
    libraries
}

#[test]
fn only_a_name_that_moves_with_its_release_gives_a_version() {
    let dir = tempfile::tempdir().unwrap();
    for (name, version) in [("libcuda.so.550.54.15", Some("550.54.15")), ("libcuda.so.1.1", None)] {
        std::fs::write(dir.path().join(name), "").unwrap();
        assert_eq!(version_of(&dir.path().join(name)).as_ref().map(Version::as_str), version);
    }
}
