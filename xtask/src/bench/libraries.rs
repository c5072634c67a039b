//! cmsdist's graph, where each package compiles a library on its dependencies': built, released,
//! installed in another root and run. Then three times that graph.

use std::{fmt::Write, path::Path, process::Command};

use anyhow::Result;

use super::{
    Bench, Target,
    graph::Graph,
    measure::{self, Cost},
};

const STAGES: [&str; 4] = ["build", "release", "install", "env and the top program"];

pub fn run(bench: &mut Bench) -> Result<()> {
    let (one, three) = (whole_way(bench, 1)?, whole_way(bench, 3)?);
    for (stage, (one, three)) in STAGES.iter().zip(one.iter().zip(three)) {
        let growth = [three.cpu_seconds / one.cpu_seconds, three.megabytes / one.megabytes];
        for (what, growth) in ["CPU time", "memory"].into_iter().zip(growth) {
            let what = format!("{stage}, {what} per edge at three times the size");
            bench.judge(&what, growth / 3.0, Target::AtMost(1.25));
        }
    }
    Ok(())
}

fn whole_way(bench: &mut Bench, copies: usize) -> Result<Vec<Cost>> {
    let (graph, dir) =
        (Graph::cmsdist(copies)?.with_plain_names(), bench.dir.join(copies.to_string()));
    let specs = dir.join("specs");
    graph.write_specs_with(&specs, |name| script(&graph, name))?;
    let gpudist = |root: &str, arguments: &str| {
        let mut command = Command::new(&bench.gpudist);
        command.current_dir(&dir).env("XDG_CONFIG_HOME", &dir).env("XDG_CACHE_HOME", &dir);
        command.env_remove("GPUDIST_CONFIG").args(["--root", root]).args(arguments.split(' '));
        command
    };
    measure::once(&mut gpudist("built", "keygen key"))?;
    let top = graph.deepest();
    let mut used = Command::new("sh");
    let script = format!(r#"eval "$("$0" --root installed --release r env)"; {top}"#);
    used.current_dir(&dir).env("XDG_CACHE_HOME", &dir).args(["-ec", &script]).arg(&bench.gpudist);
    let commands = [
        gpudist("built", "build"),
        gpudist("built", "release r --allow uncommitted --to repo --key key"),
        gpudist("installed", "install r --from repo --trust key.pub"),
        used,
    ];
    let mut costs = Vec::new();
    for (stage, mut command) in STAGES.iter().zip(commands) {
        let cost = measure::once(&mut command)?;
        println!(
            "  {} packages, {stage}: {cost}, {:.1} s of CPU",
            graph.packages.len(),
            cost.cpu_seconds
        );
        costs.push(cost);
    }
    let prefix = gpudist("installed", &format!("--release r path {top}")).output()?.stdout;
    fs_err::rename(dir.join("built"), dir.join("out-of-reach"))?;
    let program = Path::new(str::from_utf8(&prefix)?.trim_end()).join("bin").join(top);
    println!(
        "  the top program, with an empty environment: {}",
        measure::once(Command::new(program).env_clear())?
    );
    Ok(costs)
}

/// A library that calls each direct dependency's, and a program that calls it.
fn script(graph: &Graph, name: &str) -> String {
    let (mut headers, mut calls, mut libraries) = (String::new(), String::new(), String::new());
    for need in &graph.packages[name].requires {
        let _ = writeln!(headers, "#include <{need}.h>");
        let _ = write!(calls, " && {need}()");
        let _ = write!(libraries, " -l{need}");
    }
    format!(
        "mkdir $PREFIX/{{bin,lib,include}}
echo 'int {name}(void);' > $PREFIX/include/{name}.h
cat > library.c <<END
{headers}int {name}(void) {{ static int works; return works = works || (1{calls}); }}
END
$CC -shared -fPIC library.c{libraries} -o $PREFIX/lib/lib{name}.so
echo 'int {name}(void); int main(void) {{ return !{name}(); }}' > main.c
$CC main.c -L$PREFIX/lib -l{name} -o $PREFIX/bin/{name}"
    )
}
