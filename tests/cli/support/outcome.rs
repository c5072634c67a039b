use std::process::{Command, Output};

use serde_json::Value;
use snapbox::IntoData;

use super::snapshot::assert_snapshot;

/// A command that has ended. Its assertions show all that it printed.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    fn shown(&self) -> String {
        format!("exit {:?}\n--- stdout\n{}--- stderr\n{}", self.code, self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.code == Some(code), "expected exit {code}, got {}", self.shown());
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn failed(self) -> Self {
        self.exits(1)
    }

    #[track_caller]
    pub fn refused(self) -> Self {
        self.exits(2)
    }

    /// Asserts that stderr holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "stderr lacks {text:?}: {}", self.shown());
        self
    }

    /// Asserts that stdout holds `text`.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "stdout lacks {text:?}: {}", self.shown());
        self
    }

    /// Asserts that all of stderr matches a snapshot, such as `snapbox::str![[r#"…"#]]`.
    #[track_caller]
    pub fn stderr_is(self, expected: impl IntoData) -> Self {
        assert_snapshot(&self.stderr, expected);
        self
    }

    #[track_caller]
    pub fn stdout_is(self, expected: impl IntoData) -> Self {
        assert_snapshot(&self.stdout, expected);
        self
    }

    /// Asserts that neither holds `text`.
    #[track_caller]
    pub fn omits(self, text: &str) -> Self {
        assert!(!self.shown().contains(text), "found {text:?}: {}", self.shown());
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}: {}", self.shown()))
    }

    /// The entry of `name` in the JSON's `packages`.
    #[track_caller]
    pub fn package(&self, name: &str) -> Value {
        let json = self.json();
        let found =
            json["packages"].as_array().and_then(|all| all.iter().find(|it| it["name"] == name));
        found.unwrap_or_else(|| panic!("no package {name}: {}", self.shown())).clone()
    }

    #[track_caller]
    pub fn field(&self, name: &str, field: &str) -> String {
        let value = &self.package(name)[field];
        value.as_str().map_or(value.to_string(), String::from)
    }

    /// `NAME=FIELD` for every package, in order, joined by spaces.
    #[track_caller]
    pub fn each(&self, field: &str) -> String {
        let json = self.json();
        let names =
            json["packages"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap());
        names
            .map(|name| format!("{name}={}", self.field(name, field)))
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// How many compiles ran, and how many came from the cache.
    #[track_caller]
    pub fn compiles(&self) -> (u64, u64) {
        let counts = &self.json()["compiles"];
        (counts["run"].as_u64().unwrap(), counts["cached"].as_u64().unwrap())
    }
}
