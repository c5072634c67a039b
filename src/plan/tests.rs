//! Planning on stacks in memory: what each system runs, and laws that hold for any spec.

use std::{ffi::OsString, io, path::Path};

use proptest::{
    prelude::*,
    sample::{Index, select},
    test_runner::{Config, RngSeed},
};

use super::{Plan, PlanRequest, plan};
use crate::{
    model::{Host, HostProgram, Refused, Version},
    spec::{self, FileKind, StackFiles},
};

/// The files of the directory `s`.
struct FilesInMemory<'a>(&'a [(&'a str, &'a str)]);

impl StackFiles for FilesInMemory<'_> {
    fn read(&self, path: &Path, _: u64) -> io::Result<Vec<u8>> {
        let found = self.0.iter().find(|(name, _)| Path::new("s").join(name) == path);
        Ok(found.ok_or(io::ErrorKind::NotFound)?.1.into())
    }

    fn list(&self, _: &Path) -> io::Result<Vec<OsString>> {
        Ok(self.0.iter().map(|(name, _)| name.into()).collect())
    }

    fn kind(&self, path: &Path, _: bool) -> io::Result<FileKind> {
        self.read(path, 0).map(|_| FileKind::File { executable: false })
    }
}

struct BareHost;

impl Host for BareHost {
    fn cpu(&self) -> &str {
        "x86_64"
    }

    fn glibc(&self) -> Option<Version> {
        None
    }

    fn program(&self, _: &str) -> Option<HostProgram> {
        None
    }
}

const STACK: &str = "[gpu]\narchs = [80, 90]\n[flags]\ng = [\"-a\", \"b c\"]\n";

fn plan_of(stack: &str, spec: &str) -> Result<Plan, Refused> {
    let cuda = "[package]\nversion = \"12.4.1\"\n";
    let files = FilesInMemory(&[
        ("stack.toml", stack),
        ("a.toml", spec),
        ("cuda.toml", cuda),
        ("file", ""),
    ]);
    let rules = Default::default();
    let request = PlanRequest {
        targets: &[],
        all: true,
        sets: &[],
        archs: None,
        rules: &rules,
        host: &BareHost,
    };
    plan(&spec::load(&files, Path::new("s"))?, &request)
}

/// The steps, variables and expectations of a dependent of cuda, one on each line.
fn build_of(build: &str) -> String {
    let spec = format!(
        "[package]\nversion = \"1\"\n[options]\non = true\n[dependencies]\ncuda = \"*\"\n[build]\n{build}"
    );
    let plan = plan_of(STACK, &spec).unwrap();
    let recipe = &plan.get("a").unwrap().recipe;
    let mut lines = Vec::new();
    for step in &recipe.steps {
        lines.push(step.command.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "));
        lines.extend(step.defines.iter().map(|(key, value)| format!("  {key}={value}")));
    }
    let variables = recipe.build_env.iter().filter(|(_, value)| !value.encoded().is_empty());
    lines.extend(variables.map(|(key, value)| format!("{key}={value}")));
    lines.extend(recipe.expect.iter().map(|(key, value)| format!("expect {key}={value}")));
    lines.join("\n")
}

#[test]
fn cmake_gets_typed_defines_and_the_archs() {
    let build = r#"system = "cmake"
subdir = "./cmake/"
args = ["-DCMAKE_BUILD_TYPE=Debug"]
cudaflags = ["{{flags.g}}"]
defines = { ON = "{{options.on}}", LIST = "{{flags.g}}", MY_FLAGS = "{{flags.g}}", WAIVED = true, N = 1 }
expect = { WAIVED = "*", FOUND = true }
[[build.extra]]
when = { cuda = ">=12.4" }
defines = { N = 2 }
[[source]]
path = "file"
fetchcontent = "onnx"
"#;
    assert_eq!(
        build_of(build),
        "cmake -S {{src}}/cmake -B {{build}} -G Ninja -C {{support}}/init.cmake -DCMAKE_BUILD_TYPE=Debug
  CMAKE_CUDA_ARCHITECTURES=80-real;90
  CMAKE_INSTALL_LIBDIR=lib
  CMAKE_INSTALL_PREFIX={{a.prefix}}
  FETCHCONTENT_SOURCE_DIR_ONNX={{src}}/_deps/onnx
  LIST=-a;b c
  MY_FLAGS=-a 'b c'
  N=2
  ON=ON
  WAIVED=ON
ninja -j {{queue}}
ninja -j {{queue}} install
CUDAARCHS=80-real;90
CUDAFLAGS=-a 'b c'
expect FOUND=ON
expect ON=ON"
    );
}

#[test]
fn make_gets_its_prefix_optimisation_and_gencode_flags() {
    assert_eq!(
        build_of("system = \"make\"\ntargets = [\"lib\"]\ninstall-targets = []\ncflags = [\"-O3\"]"),
        "make -j {{queue}} lib
  PREFIX={{a.prefix}}
  prefix={{a.prefix}}
CFLAGS=-O2 -O3
CUDAARCHS=80-real;90
CUDAFLAGS=-gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=sm_90 -gencode=arch=compute_90,code=compute_90
CXXFLAGS=-O2"
    );
}

#[test]
fn an_extra_with_a_system_replaces_the_build() {
    let extra =
        "[[build.extra]]\nwhen = { options.on = true }\nsystem = \"unpack\"\npost-install = \"ls\"";
    assert_eq!(
        build_of(&format!("system = \"cmake\"\ncflags = [\"-g\"]\n{extra}")),
        "bash -euo pipefail -c ls"
    );
}

const SPEC: &str = r#"[package]
version = "1.0"
[options]
on = true
[dependencies]
cuda = { version = ">=12", when = { options.on = true } }
[[source]]
url = ["https://example.org/{{version}}.tgz"]
sha256 = "1111111111111111111111111111111111111111111111111111111111111111"
into = "a/b"
[[patch]]
source-file = "x.patch"
when = { cuda = "<13", archs = ">=80", cpu = "x86_64" }
[build]
system = "cmake"
cflags = ["{{flags.g}}", "é{{cuda.prefix}}"]
[build.defines]
A = ["{{archs.nvcc}}", 1]
[resources]
c-memory = "1GiB"
[[test]]
name = "t"
run = "true"
timeout = "1m"
"#;

fn scrap() -> impl Strategy<Value = &'static str> {
    select(vec![
        "",
        "\"",
        "{{",
        "}}",
        "[",
        "]",
        "{",
        "}",
        "=",
        ".",
        ",",
        "\n",
        "é",
        "\\u0000",
        "1.10",
        "2024-07-02",
        "true",
        "-1",
        "99999999999999999999",
        "../",
        "[[x]]",
        "[]",
        "{}",
        "\"\"",
        "options",
        "when",
    ])
}

/// `text` with words and signs replaced by scraps.
fn damaged(text: &str, edits: &[(Index, &str)]) -> String {
    let tokens = regex_lite::Regex::new(r#""[^"]*"|\w+|(?s:.)"#).unwrap();
    let mut tokens: Vec<_> = tokens.find_iter(text).map(|token| token.as_str()).collect();
    for (index, scrap) in edits {
        *index.get_mut(&mut tokens) = scrap;
    }
    tokens.concat()
}

proptest! {
    #![proptest_config(Config {
        cases: 600,
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn damage_is_refused_at_a_place_and_never_panics(
        edits in prop::collection::vec((any::<Index>(), scrap()), 1..3),
        in_stack in prop::bool::weighted(0.2),
    ) {
        let result = match in_stack {
            true => plan_of(&damaged(STACK, &edits), SPEC),
            false => plan_of(STACK, &damaged(SPEC, &edits)),
        };
        for problem in result.err().into_iter().flat_map(|refused| refused.0) {
            prop_assert!(!problem.labels.is_empty(), "{problem:?}");
            for label in &problem.labels {
                prop_assert!(label.place.file.text.get(label.place.span.clone()).is_some());
            }
        }
    }

    #[test]
    fn lists_of_flags_share_a_hash_only_if_they_are_equal(
        lists in prop::array::uniform2(prop::collection::vec("[a' ]{0,2}", 0..3)),
        key in select(vec!["cflags", "args"]),
    ) {
        let hashes = lists.clone().map(|list| {
            let spec = format!("[package]\nversion = \"1\"\n[build]\nsystem = \"make\"\n{key} = {}", serde_json::json!(list));
            plan_of("", &spec).unwrap().get("a").unwrap().hash
        });
        prop_assert_eq!(hashes[0] == hashes[1], lists[0] == lists[1]);
    }
}
