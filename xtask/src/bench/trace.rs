//! What a root recorded of its last build.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

pub struct Trace(Value);

impl Trace {
    pub fn of(root: &Path) -> Result<Self> {
        Ok(Self(serde_json::from_slice(&fs_err::read(root.join("state/last-build.json"))?)?))
    }

    pub fn attempts(&self) -> impl Iterator<Item = &Value> {
        items(&self.0["packages"]).flat_map(|package| items(&package["attempts"]))
    }

    /// Without CMake's probes.
    pub fn compiled(&self) -> Vec<&str> {
        let is_compile = |it: &&Value| {
            it["outcome"] == "succeeded"
                && ["c", "cxx", "cuda"].iter().any(|kind| it["kind"] == *kind)
        };
        let files = self.attempts().filter(is_compile).filter_map(|it| it["file"].as_str());
        files.filter(|file| !file.contains("CMakeScratch")).collect()
    }

    pub fn retries(&self) -> usize {
        let has_ended = |it: &&Value| it["outcome"] == "succeeded" || it["outcome"] == "failed";
        self.attempts().filter(|it| !has_ended(it)).count()
    }

    pub fn peak_gib(&self) -> f64 {
        let used = items(&self.0["samples"]).filter_map(|sample| sample["used"].as_f64());
        used.fold(0.0, f64::max) / f64::from(1 << 30)
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
