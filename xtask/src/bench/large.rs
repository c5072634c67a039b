//! A large package of the shipped stack: its cold build, its bytes, and another user's first patch.

use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::{Bench, Target, measure::once, trace::Trace};
use crate::command::{checkout, json, output};

struct LargePackage {
    name: &'static str,
    stack: &'static str,
    options: &'static [&'static str],
    /// An ordinary source file, and its first line.
    patched: (&'static str, &'static str),
    /// The target for a patch to it, in % of the cold build's CPU time.
    patch_share: Option<f64>,
}

pub fn onnxruntime(bench: &mut Bench) -> Result<()> {
    let package = LargePackage {
        name: "onnxruntime",
        stack: "specs/overlays/cuda13",
        options: &[],
        patched: ("onnxruntime/core/providers/cpu/nn/conv.cc", "/**"),
        patch_share: Some(1.5),
    };
    package.run(bench)
}

pub fn magma(bench: &mut Bench) -> Result<()> {
    let package = LargePackage {
        name: "magma",
        stack: "specs",
        options: &["--archs=90"],
        patched: ("src/dgetrf.cpp", "/*"),
        patch_share: None,
    };
    package.run(bench)
}

pub fn pytorch(bench: &mut Bench) -> Result<()> {
    let package = LargePackage {
        name: "pytorch",
        stack: "specs",
        options: &["--archs=90"],
        patched: ("aten/src/ATen/native/Cross.cpp", "#define TORCH_ASSERT_ONLY_METHOD_OPERATORS"),
        patch_share: Some(1.5),
    };
    package.run(bench)
}

impl LargePackage {
    /// The first build has the user's own compile cache, so an interrupted one goes on where it was.
    fn run(&self, bench: &mut Bench) -> Result<()> {
        output(
            Command::new("cp")
                .current_dir(checkout())
                .args(["-r", "specs", "patches"])
                .arg(&bench.dir),
        )?;
        print!("{}", output(self.gpudist(bench, "root").args(["test", self.name]))?);
        let patch = self.patch_a_release(bench)?;

        // It fails if any byte differs.
        let cold = once(self.gpudist(bench, "root").args(["verify", "--rebuild", self.name]))?;
        let trace = Trace::of(&bench.dir.join("root"))?;
        println!(
            "  `verify --rebuild` gives the same bytes: {} files in {:.1} min of CPU time, \
             with a peak of {:.1} GiB and {} retries",
            trace.compiled().len(),
            cold.cpu_seconds / 60.0,
            trace.peak_gib(),
            trace.retries(),
        );
        let (what, share) = ("that patch, in % of cold", patch / cold.cpu_seconds * 100.0);
        match self.patch_share {
            Some(target) => bench.judge(what, share, Target::AtMost(target)),
            None => println!("  {what}: {share:.2}"),
        }
        Ok(())
    }

    /// The CPU time that a user with an empty compile cache takes, in seconds.
    fn patch_a_release(&self, bench: &mut Bench) -> Result<f64> {
        output(self.gpudist(bench, "root").args(["keygen", "key"]))?;
        let release = "--allow uncommitted --to repo --key key".split(' ');
        let released =
            json(self.gpudist(bench, "root").args(["release", "r1", self.name]).args(release))?;
        let mut packages = released["packages"].as_array().into_iter().flatten();
        let pack =
            packages.find(|it| it["name"] == self.name).and_then(|it| it["pack"]["size"].as_f64());
        let pack = pack.context("the release has no pack")?;

        let (name, (file, first_line)) = (self.name, self.patched);
        fs_err::write(
            bench.dir.join(format!("patches/{name}/one-file.patch")),
            format!(
                "--- a/{file}\n+++ b/{file}\n@@ -1 +1,2 @@\n+int patched = 1;\n {first_line}\n"
            ),
        )?;
        let spec = bench.dir.join(format!("specs/{name}.toml"));
        let released_spec = fs_err::read_to_string(&spec)?;
        fs_err::write(&spec, format!("{released_spec}\n[[patch]]\nfile = \"one-file.patch\"\n"))?;
        fs_err::write(bench.dir.join("user.toml"), "[compile-cache]\ndir = \"empty\"\n")?;
        // The dependencies are installed already, as they are for the cold build.
        let from = "--upstream root --config user.toml --cache repo --trust key.pub".split(' ');
        let cost = once(self.gpudist(bench, "user").args(["build", name]).args(from))?;
        fs_err::write(spec, released_spec)?;

        let trace = Trace::of(&bench.dir.join("user"))?;
        let compiled = trace.compiled();
        ensure!(compiled.contains(&file), "{file} was not compiled");
        println!(
            "  another user's patch, with a pack of {:.0} MB: {:.1} s of CPU time, compiling {}",
            pack / 1e6,
            cost.cpu_seconds,
            compiled.join(", ")
        );
        // Packs hold no precompiled headers.
        let sources = compiled.iter().filter(|file| !file.contains("cmake_pch")).count();
        bench.judge("sources that it compiled", sources as f64, Target::AtMost(1.0));
        Ok(cost.cpu_seconds)
    }

    fn gpudist(&self, bench: &Bench, root: &str) -> Command {
        let mut command = bench.command(&bench.dir.join(self.stack), &bench.dir.join(root));
        command.current_dir(&bench.dir).args(self.options);
        command
    }
}
