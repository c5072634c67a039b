//! `cargo xtask corpus`: `new` and `build`, with no edit, on libraries from Debian's archives. A
//! program must then link and run against each.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{
    command::{self, output},
    tools,
};

const LIST: &str = include_str!("../data/corpus.txt");
const TARGET_PERCENT: usize = 90;
/// Compiles `$2` with `$1` against all that the prefix `$3` holds, and runs it in no environment.
const LINK_AND_RUN: &str = r#"
shopt -s nullglob
flags=(-L"$3/lib" -Wl,--as-needed,--start-group)
flags+=(-I"$3/include")
while read -r dir; do flags+=(-idirafter "$dir"); done < <(find "$3/include" -mindepth 1 -maxdepth 1 -type d 2> /dev/null)
while read -r module; do flags+=(-I"${module%/*}"); done < <(find "$3" -name '*.mod')
libraries=("$3"/lib/lib*.so)
[ ${#libraries[@]} -gt 0 ] || libraries=("$3"/lib/lib*.a)
[ ${#libraries[@]} -gt 0 ] || { echo "error: it installed no library"; exit 1; }
for library in "${libraries[@]}"; do flags+=(-l:"${library##*/}"); done
if [ ! -e "$2" ]; then
  symbol=$(nm -g --defined-only $([[ $libraries == *.so ]] && echo -D) "${libraries[@]}" |
    awk '$2 == "T" && $3 !~ /^_(init|fini)/ && !found { sub(/@.*/, "", $3); found = $3 } END { print found }')
  echo "extern \"C\" void $symbol(); int main() { void (*volatile f)() = $symbol; return !f; }" > "$2"
fi
"$1" "$2" "${flags[@]}" -Wl,--end-group -o "$2.out"
env -i "$2.out"
"#;

struct Library<'a> {
    /// `SUITE/PACKAGE`.
    source: &'a str,
    /// The header or module, and the code. Without them, a program only takes a function's address.
    usage: Option<(&'a str, &'a str)>,
}

impl<'a> Library<'a> {
    fn parse(line: &'a str) -> Self {
        let mut fields = line.splitn(3, " | ");
        Self { source: fields.next().unwrap_or(line), usage: fields.next().zip(fields.next()) }
    }

    fn name(&self) -> &'a str {
        self.source.rsplit('/').next().unwrap_or(self.source)
    }
}

/// `arguments` are names on the list, `SUITE/PACKAGE` for any other library, or `--failed`.
pub fn run(arguments: &[String]) -> Result<()> {
    let corpus = Corpus::new()?;
    let results_file = corpus.dir.join("results.json");
    let earlier = std::fs::read(&results_file).ok().filter(|_| !arguments.is_empty());
    // For each library its build system, and what failed if anything did.
    let mut results: BTreeMap<String, (String, Option<String>)> =
        earlier.map_or(Ok(BTreeMap::new()), |bytes| serde_json::from_slice(&bytes))?;
    let has_failed = |name: &str| results.get(name).is_none_or(|(_, failure)| failure.is_some());
    let is_chosen = |library: &Library<'_>| {
        let names_it =
            |it: &String| it == library.name() || it == "--failed" && has_failed(library.name());
        arguments.is_empty() || arguments.iter().any(names_it)
    };
    let listed = LIST.lines().filter(|line| !line.starts_with('#')).map(Library::parse);
    let others = arguments.iter().filter(|it| it.contains('/')).map(|it| Library::parse(it));
    let libraries: Vec<_> = listed.filter(is_chosen).chain(others).collect();
    ensure!(!libraries.is_empty(), "no library is chosen");

    let systems: Vec<_> = libraries.iter().map(|library| corpus.write_spec(library)).collect();
    let written = libraries.iter().zip(&systems).filter(|(_, system)| system.is_ok());
    let mut build = corpus.gpudist();
    build.args(["build", "--keep-going", "gcc"]).args(written.map(|(library, _)| library.name()));
    // Each package is judged below, by whether it is there.
    build.status()?;
    for (library, system) in libraries.iter().zip(systems) {
        let shown = system.as_ref().map_or("none".into(), String::clone);
        let outcome = system.and_then(|_| corpus.link_and_run(library));
        outcome.as_ref().err().inspect(|error| eprintln!("{}: {error:#}", library.name()));
        results
            .insert(library.name().into(), (shown, outcome.err().map(|error| error.to_string())));
    }
    fs_err::write(results_file, serde_json::to_vec(&results)?)?;

    for (name, (system, failure)) in &results {
        println!("{name:20} {system:20} {}", failure.as_deref().unwrap_or("ok"));
    }
    let right = results.values().filter(|(_, failure)| failure.is_none()).count();
    println!("{right} of {} came out right with no edit", results.len());
    ensure!(right * 100 >= results.len() * TARGET_PERCENT, "that is under {TARGET_PERCENT}%");
    Ok(())
}

struct Corpus {
    dir: PathBuf,
    program: PathBuf,
}

impl Corpus {
    fn new() -> Result<Self> {
        let program = command::debug_gpudist()?;
        let dir = tools::dir().join("corpus");
        fs_err::create_dir_all(&dir)?;
        // The root stays, so that a second run builds only what has changed.
        let config = format!(
            "[sources]\ndir = {:?}\n[compile-cache]\ndir = {:?}\n",
            tools::dir().join("sources"),
            dir.join("compiles")
        );
        fs_err::write(dir.join("config.toml"), config)?;
        for shipped in ["specs", "patches"] {
            let _ = std::fs::remove_dir_all(dir.join(shipped));
        }
        output(Command::new(&program).arg("init").arg(&dir))?;
        Ok(Self { dir, program })
    }

    fn gpudist(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.current_dir(&self.dir).args(["--config", "config.toml", "--root", "root"]);
        command
    }

    /// Returns its build system.
    fn write_spec(&self, library: &Library<'_>) -> Result<String> {
        let address = format!("debian:{}", library.source);
        let printed = output(self.gpudist().args(["new", "--json", library.name(), &address]));
        let written: Value = serde_json::from_str(&printed.context("`new` failed")?)?;
        let has_fortran =
            written["dependencies"].as_array().is_some_and(|all| all.contains(&"gfortran".into()));
        Ok(format!(
            "{}{}",
            written["system"].as_str().unwrap_or_default(),
            if has_fortran { ", Fortran" } else { "" }
        ))
    }

    fn link_and_run(&self, library: &Library<'_>) -> Result<()> {
        let prefix =
            output(self.gpudist().args(["path", library.name()])).context("the build failed")?;
        let scratch = tempfile::tempdir()?;
        let (mut compiler, mut file) = ("c++", scratch.path().join("main.cc"));
        if let Some((interface, code)) = library.usage {
            let text = match interface.strip_prefix("fortran").map(str::trim) {
                Some(module) => {
                    (compiler, file) = ("gfortran", file.with_extension("f90"));
                    format!(
                        "{}{module}\n{code}\nend\n",
                        if module.is_empty() { "" } else { "use " }
                    )
                }
                None => {
                    let line = |word: &str| match word.split_once('=') {
                        Some((name, value)) => format!("#define {name} {value}\n"),
                        None => format!("#include <{word}>\n"),
                    };
                    let words = ["stdint.h", "string.h"].into_iter().chain(interface.split(' '));
                    words.map(line).collect::<String>()
                        + &format!("int main() {{ return !({code}); }}\n")
                }
            };
            fs_err::write(&file, text)?;
        }
        let mut run = self.gpudist();
        run.args([
            "run",
            library.name(),
            "--",
            "bash",
            "-ec",
            LINK_AND_RUN,
            "link-and-run",
            compiler,
        ]);
        output(run.arg(file).arg(Path::new(prefix.trim_end())))
            .context("no program links and runs")
            .map(drop)
    }
}
