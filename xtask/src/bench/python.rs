//! Python packages from the real PyPI: many wheels against pip and uv, and each common build backend.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use super::{
    Bench, Target,
    measure::{Cost, median, once},
    release::copy_shipped_specs,
};
use crate::{
    command::{checkout, output, run},
    tools,
};

const ROUNDS: usize = 3;
/// It also runs a notebook, for which Jupyter must find its kernel and templates under `sys.prefix`.
const USE_THEM: &str = r#"
python3 -c 'import jupyterlab, matplotlib.pyplot, numpy, pandas, scipy.stats'
pip check
python3 -c 'from nbformat import v4, write; write(v4.new_notebook(cells=[v4.new_code_cell("import numpy; print(numpy.ones(12345).sum())")]), "a.ipynb")'
HOME=$PWD jupyter nbconvert --execute --to markdown --stdout a.ipynb | grep -F 12345.0
"#;
const BUILD_REQUIREMENTS: &str = "pypi:cython pypi:hatch-vcs pypi:meson-python pypi:patchelf \
    pypi:pybind11 pypi:scikit-build-core pypi:setuptools pypi:setuptools-scm";
const PROJECTS: &str = "by-cython by-hatch by-meson pysaxpy pysaxpy-by-cmake";

/// A stack in the benchmark's directory, on the shipped root and its source cache.
struct PythonStack<'a> {
    bench: &'a Bench,
    shipped: PathBuf,
}

impl PythonStack<'_> {
    fn gpudist(&self, arguments: &str) -> Command {
        let dir = &self.bench.dir;
        let mut command = self.bench.command(&dir.join("specs"), &dir.join("root"));
        command.current_dir(dir).arg("--upstream").arg(&self.shipped);
        command.arg("--config").arg(tools::dir().join("shipped.toml"));
        command.args(arguments.split_whitespace());
        command
    }

    /// Links each wheel of the source cache into `dir`, under its own name.
    fn link_wheels(&self, dir: &Path) -> Result<Vec<PathBuf>> {
        fs_err::create_dir(dir)?;
        let bom: serde_json::Value =
            serde_json::from_str(&output(&mut self.gpudist("export sbom"))?)?;
        let mut wheels = Vec::new();
        for component in bom["components"].as_array().into_iter().flatten() {
            let purl = component["purl"].as_str().filter(|purl| purl.starts_with("pkg:pypi/"));
            let Some((_, file)) = purl.and_then(|purl| purl.split_once("file_name=")) else {
                continue;
            };
            let sha256 =
                component["hashes"][0]["content"].as_str().context("it has no checksum")?;
            fs_err::hard_link(tools::dir().join("sources/sha256").join(sha256), dir.join(file))?;
            wheels.push(dir.join(file));
        }
        Ok(wheels)
    }
}

pub fn wheels(bench: &mut Bench) -> Result<()> {
    let program = |name: &str, path| {
        Ok::<_, anyhow::Error>(tools::shipped_prefix(&bench.gpudist, name)?.join(path))
    };
    let (python, uv) = (program("python", "bin/python3")?, program("uv", "bin/uv")?);
    let stack = PythonStack { bench, shipped: tools::shipped(&bench.gpudist, &["python"])? };
    let dir = &bench.dir;
    // Not the whole shipped stack, whose old numpy would hold the others back.
    fs_err::create_dir(dir.join("specs"))?;
    fs_err::write(dir.join("specs/stack.toml"), "[stack]\ntoolchain = \"gcc\"\n")?;
    for spec in ["gcc.toml", "gpudist-base.toml", "python.toml"] {
        fs_err::copy(checkout().join("specs").join(spec), dir.join("specs").join(spec))?;
    }
    let added = once(stack.gpudist("add -r").arg(checkout().join("xtask/data/requirements.txt")))?;
    output(&mut stack.gpudist("fetch"))?;
    let wheels = stack.link_wheels(&dir.join("wheels"))?;
    println!("  add, {} packages: {added}", wheels.len());

    let install = |program: &Path, arguments: &str| {
        let mut command = Command::new(program);
        command.current_dir(dir).args(arguments.split(' '));
        command.args(["--no-deps", "--no-index", "--no-cache-dir"]).args(&wheels);
        command
    };
    let mut commands = [
        install(&python, "-m pip --python venv/bin/python install"),
        install(&uv, "pip install --python venv/bin/python --compile-bytecode"),
        install(&uv, "pip install --python venv/bin/python"),
        stack.gpudist("build"),
    ];
    let mut costs: [Vec<Cost>; 4] = Default::default();
    for _ in 0..ROUNDS {
        for (command, costs) in commands.iter_mut().zip(&mut costs) {
            let afresh = r#"rm -rf root venv; "$0" -m venv --without-pip venv; sync -f ."#;
            output(Command::new("sh").current_dir(dir).args(["-ec", afresh]).arg(&python))?;
            costs.push(once(command)?);
        }
    }
    let [pip, uv, bare_uv, ours] = costs.map(median);
    for (what, cost) in
        [("pip", pip), ("uv", uv), ("uv, without bytecode", bare_uv), ("build", ours)]
    {
        println!("  {what}: {cost}, {:.1} s of CPU", cost.cpu_seconds);
    }

    output(stack.gpudist("run -- sh -ec").arg(USE_THEM))?;
    output(&mut stack.gpudist("verify"))?;
    output(&mut stack.gpudist("keygen key"))?;
    let released = once(&mut stack.gpudist("release r1 --allow uncommitted --to repo --key key"))?;
    output(Command::new("rm").current_dir(dir).args(["-rf", "root", "venv"]))?;
    let elsewhere = |arguments: &str| {
        let mut command = Command::new(&bench.gpudist);
        command.env("XDG_CONFIG_HOME", dir).args(["--root", "another root"]);
        command.current_dir(dir).args(arguments.split(' '));
        command
    };
    let installed = once(&mut elsewhere("install r1 --from repo --trust key.pub"))?;
    output(elsewhere("--release r1 run -- sh -ec").arg(USE_THEM))?;
    println!("  release: {released}\n  install in another root: {installed}");
    println!("  in both roots, they import, pass `pip check` and run a notebook");
    let count = wheels.len() as f64;
    println!("  build over uv: {:.2}", ours.seconds / uv.seconds);
    bench.judge("packages", count, Target::AtLeast(100.0));
    bench.judge("build over pip", ours.seconds / pip.seconds, Target::AtMost(1.0));
    Ok(())
}

/// Builds the projects of `xtask/data/python-sources`, and runs their tests.
pub fn sources(bench: &mut Bench) -> Result<()> {
    let shipped = tools::shipped(&bench.gpudist, &["cmake", "cuda", "ninja", "python"])?;
    let stack = PythonStack { bench, shipped };
    copy_shipped_specs(&bench.dir)?;
    output(&mut stack.gpudist(&format!("add {BUILD_REQUIREMENTS}")))?;
    let projects = checkout().join("xtask/data/python-sources/.");
    output(Command::new("cp").arg("-r").args([projects, bench.dir.join("specs")]))?;
    println!("  build: {}", once(&mut stack.gpudist(&format!("build {PROJECTS}")))?);
    run(&mut stack.gpudist(&format!("test {PROJECTS}")))
}
