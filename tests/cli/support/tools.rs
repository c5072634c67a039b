//! Other people's programs, by their names in xtask/src/tools.rs.

use std::{collections::BTreeSet, path::PathBuf, process::Command, sync::Mutex};

/// A filtered `cargo xtask test` sets up nothing in advance, and names itself in this variable.
const INSTALLER: &str = "GPUDIST_XTASK";

/// Says that a test runs these tools, so that a filtered run installs them.
pub fn needs(names: &[&str]) {
    static INSTALLED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let Some(xtask) = std::env::var_os(INSTALLER) else { return };
    let mut installed = INSTALLED.lock().unwrap();
    for name in names.iter().filter(|name| installed.insert(name.to_string())) {
        let mut setup = Command::new(&xtask);
        setup.args(["setup", name]).env("GPUDIST", env!("CARGO_BIN_EXE_gpudist"));
        assert!(setup.status().unwrap().success(), "cannot set up {name}");
    }
}

/// `path` under the directory that `cargo xtask setup` fills: `cmake/bin/ninja`.
pub fn tool(path: &str) -> PathBuf {
    needs(&[path.split('/').next().unwrap()]);
    let in_home = || std::env::home_dir().unwrap().join(".cache/gpudist-xtask");
    let path = std::env::var_os("GPUDIST_XTASK_DIR").map_or_else(in_home, PathBuf::from).join(path);
    assert!(path.exists(), "{} is missing: run `cargo xtask setup`", path.display());
    path
}
