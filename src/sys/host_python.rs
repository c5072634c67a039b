//! A Python that is not the stack's own, as it describes itself.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::child;

const PROBE: &str = r#"
import importlib.util, json, os, sys, sysconfig
pip = importlib.util.find_spec("pip")
print(json.dumps({
    "name": "python%d.%d" % sys.version_info[:2],
    "program": os.path.realpath(sys.executable),
    "prefix": sys.base_prefix,
    "stdlib_dir": os.path.relpath(sysconfig.get_path("stdlib"), sys.base_prefix),
    "headers": sysconfig.get_path("include"),
    "pip": pip and pip.origin and os.path.dirname(pip.origin),
}))
"#;

#[derive(Clone, Debug, Deserialize)]
pub struct HostPython {
    /// `python3.11`.
    pub name: String,
    /// The real file, behind any link or wrapper.
    pub program: PathBuf,
    pub prefix: PathBuf,
    /// From `prefix`.
    pub stdlib_dir: PathBuf,
    pub headers: PathBuf,
    /// The directory of its module `pip`.
    pub pip: Option<PathBuf>,
}

impl HostPython {
    /// `None` if `program` does not run.
    pub fn probe(program: &Path) -> Option<Self> {
        let said = child::output(child::command(program).args(["-IB", "-c", PROBE])).ok()?;
        let found: Self = serde_json::from_slice(&said).ok()?;
        (!found.stdlib_dir.starts_with("..")).then_some(found)
    }
}
