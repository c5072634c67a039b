//! cmsdist's real graph of 697 packages, with one-line builds. The data file names its source.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Write,
    path::Path,
};

use anyhow::Result;
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Graph {
    pub packages: BTreeMap<String, Package>,
}

#[derive(Clone, Deserialize)]
pub struct Package {
    pub version: String,
    pub requires: Vec<String>,
    pub build_requires: Vec<String>,
}

impl Package {
    pub fn needs(&self) -> impl Iterator<Item = &String> {
        self.requires.iter().chain(&self.build_requires)
    }

    pub fn only_to_build(&self) -> Vec<String> {
        self.build_requires.iter().filter(|name| !self.requires.contains(name)).cloned().collect()
    }

    fn renamed(&self, rename: impl Fn(&String) -> String) -> Self {
        Self {
            version: self.version.clone(),
            requires: self.requires.iter().map(&rename).collect(),
            build_requires: self.build_requires.iter().map(&rename).collect(),
        }
    }
}

impl Graph {
    /// `copies` of the graph side by side, so that nodes and edges both grow by that factor.
    pub fn cmsdist(copies: usize) -> Result<Self> {
        let mut graph: Self = serde_json::from_str(include_str!("../../data/cmsdist-14_0_X.json"))?;
        let original = graph.packages.clone();
        for copy in 1..copies {
            let renamed = |name: &String| format!("{name}-copy{copy}");
            graph
                .packages
                .extend(original.iter().map(|(name, it)| (renamed(name), it.renamed(renamed))));
        }
        Ok(graph)
    }

    /// Dependencies before dependents.
    pub fn order(&self) -> Vec<&String> {
        let (mut order, mut seen) = (Vec::new(), BTreeSet::new());
        let mut pending: Vec<_> = self.packages.keys().rev().map(|name| (name, false)).collect();
        while let Some((name, needs_are_in)) = pending.pop() {
            if needs_are_in {
                order.push(name);
            } else if seen.insert(name) {
                pending.push((name, true));
                pending.extend(self.packages[name].needs().map(|need| (need, false)));
            }
        }
        order
    }

    /// The first `count` packages to be built.
    pub fn part(&self, count: usize) -> Self {
        let first = self.order().into_iter().take(count);
        Self { packages: first.map(|name| (name.clone(), self.packages[name].clone())).collect() }
    }

    /// The packages that no other needs.
    pub fn roots(&self) -> Vec<String> {
        let needed: BTreeSet<_> = self.packages.values().flat_map(Package::needs).collect();
        self.packages.keys().filter(|name| !needed.contains(name)).cloned().collect()
    }

    /// The package that needs the most others to run.
    pub fn deepest(&self) -> &str {
        let mut closures = BTreeMap::<_, BTreeSet<_>>::new();
        for name in self.order() {
            let needs = self.packages[name].requires.iter();
            let all = needs.flat_map(|need| closures[need].iter().copied().chain([need])).collect();
            closures.insert(name, all);
        }
        closures.into_iter().max_by_key(|(_, all)| all.len()).map_or("", |(name, _)| name)
    }

    /// For tools that restrict the letters of a name.
    pub fn with_plain_names(&self) -> Self {
        let numbers: BTreeMap<_, _> = self.packages.keys().zip(0..).collect();
        let plain = |name: &String| format!("pkg{:03}", numbers[name]);
        Self {
            packages: self
                .packages
                .iter()
                .map(|(name, it)| (plain(name), it.renamed(plain)))
                .collect(),
        }
    }

    pub fn write_specs(&self, dir: &Path) -> Result<()> {
        self.write_specs_with(dir, |name| format!("echo {name} > \"$PREFIX/name\""))
    }

    pub fn write_specs_with(&self, dir: &Path, script: impl Fn(&str) -> String) -> Result<()> {
        fs_err::create_dir_all(dir)?;
        fs_err::write(
            dir.join("stack.toml"),
            "[stack]\nname = \"cmsdist\"\ntoolchain = \"host\"\n\n[gpu]\narchs = [\"70\"]\n",
        )?;
        for (name, package) in &self.packages {
            let mut spec = format!("[package]\nversion = {:?}\n", package.version);
            for (table, names) in [
                ("dependencies", package.requires.clone()),
                ("build-dependencies", package.only_to_build()),
            ] {
                writeln!(spec, "\n[{table}]")?;
                names.iter().try_for_each(|name| writeln!(spec, "{name:?} = \"*\""))?;
            }
            writeln!(spec, "\n[build]\nsystem = \"script\"\nscript = '''\n{}\n'''", script(name))?;
            fs_err::write(dir.join(format!("{name}.toml")), spec)?;
        }
        Ok(())
    }

    /// One Nix file whose value is the list of all packages.
    pub fn write_nix(&self, file: &Path) -> Result<()> {
        let mut text = String::from(
            "let make = name: version: deps: derivation {\n  inherit name version deps;\n  \
             system = builtins.currentSystem;\n  builder = \"/bin/sh\";\n  \
             args = [ \"-c\" \"echo ${name} > $out\" ];\n};\np = {\n",
        );
        for (name, package) in &self.packages {
            let needs: Vec<_> = package.needs().map(|name| format!("p.{name:?}")).collect();
            writeln!(
                text,
                "  {name:?} = make {name:?} {:?} [ {} ];",
                package.version,
                needs.join(" ")
            )?;
        }
        Ok(fs_err::write(file, text + "};\nin builtins.attrValues p\n")?)
    }
}
