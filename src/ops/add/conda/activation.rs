//! What activating a conda environment would set, as a spec's `[env]`.
//!
//! The scripts are shell code, so they are run, in the sandbox where the machine allows one.

use std::{collections::BTreeMap, path::Path, process::Stdio};

use anyhow::{Context as _, Result};
use serde_json::Value;
use toml_edit::{Array, Item, Table};

use crate::{
    exec::Isolation,
    model::{CONDA_PREFIX, Events, Source, placeholder},
    source::Fetcher,
    spec::template::literal,
    sys::{
        child,
        sandbox::{Mount, SandboxedCommand},
    },
    workspace::Context,
};

const SCRIPTS: &str = "etc/conda/activate.d";
const VARIABLES: &str = "etc/conda/env_vars.d";
/// The value that a variable has before the scripts, so that one sees which of them extend it.
const EARLIER: &str = "/gpudist/earlier";
/// It prints the variables even if a script exits.
const ACTIVATE: &str = r#"exec 3>&1 >&2
trap 'for name in $(compgen -e); do printf "%s=%s\0" "$name" "${!name}"; done >&3' EXIT
shopt -s nullglob
for script in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do . "$script"; done
exit 0"#;
const OF_THE_SHELL: [&str; 5] = ["PWD", "OLDPWD", "SHLVL", "HOME", "PS1"];

type Variables = BTreeMap<String, String>;

#[derive(Default)]
pub struct Activation {
    set: Variables,
    prepend: BTreeMap<String, Vec<String>>,
}

/// Whether a package with this file sets variables.
pub fn is_activation(path: &str) -> bool {
    path.starts_with(SCRIPTS) && path.ends_with(".sh") || path.starts_with(VARIABLES)
}

impl Activation {
    /// `sources` are the packages that set variables, and `paths` the files of the whole spec.
    pub fn of(
        context: &Context,
        fetcher: &Fetcher,
        sources: &[Source],
        paths: &[&str],
    ) -> Result<Self> {
        let mut activation = Self::default();
        if !sources.is_empty() {
            activation.read(context, fetcher, sources, paths)?;
        }
        activation.add_module_dirs(paths);
        // Its shared store misreads the memory map that an old glibc has on a new kernel, and
        // MPI_Init then fails. This is the setting that its error asks for.
        if paths.contains(&"lib/libpmix.so") {
            activation.set.entry("PMIX_MCA_gds".into()).or_insert("hash".into());
        }
        Ok(activation)
    }

    fn read(
        &mut self,
        context: &Context,
        fetcher: &Fetcher,
        sources: &[Source],
        paths: &[&str],
    ) -> Result<()> {
        // Packages can be gigabytes, for which /tmp may have no room.
        fs_err::create_dir_all(&context.cache_dir)?;
        let scratch = tempfile::tempdir_in(&context.cache_dir)?;
        let dir = scratch.path().canonicalize()?.join("prefix");
        fs_err::create_dir(&dir)?;
        let isolation = Isolation::detect(context.site.sandbox, &Events::ignored())?;
        let prefix = match isolation {
            Isolation::Namespaces => format!("{}/prefix", placeholder::BASE),
            Isolation::None => dir.display().to_string(),
        };
        sources.iter().try_for_each(|source| fetcher.stage_source(source, &dir, &prefix))?;

        let search_path = format!("{EARLIER}:/usr/bin:/bin");
        let mut given = Variables::from([("CONDA_PREFIX".into(), prefix.clone())]);
        given.extend([("PATH".into(), search_path.clone()), ("HOME".into(), EARLIER.into())]);
        let alone = run_scripts(&dir, isolation, &given)?;
        for name in alone.keys() {
            given.entry(name.clone()).or_insert(EARLIER.into());
        }
        let extended = run_scripts(&dir, isolation, &given)?;

        let template = |value: &str| in_terms_of_prefix(value, &prefix, paths);
        for (name, value) in alone.iter().filter(|(name, _)| is_for_programs(name)) {
            let list =
                extended.get(name).map_or(String::new(), |it| it.replace(&search_path, EARLIER));
            if name == "PATH" || list != EARLIER && list.split(':').any(|entry| entry == EARLIER) {
                let entries = list.split(':').filter(|it| !it.is_empty() && !it.contains(EARLIER));
                self.prepend.insert(name.clone(), entries.map(template).collect());
            } else if !value.is_empty() && !value.contains(EARLIER) {
                self.set.insert(name.clone(), template(value));
            }
        }
        self.prepend.retain(|_, entries| !entries.is_empty());
        for (name, value) in declared_variables(&dir.join(VARIABLES))? {
            self.set.insert(name, template(&value));
        }
        Ok(())
    }

    /// R and Perl look for modules in their own prefix, which is not that of a later spec.
    fn add_module_dirs(&mut self, paths: &[&str]) {
        let languages = [
            ("bin/R", "R_LIBS", "lib/R/library/"),
            ("bin/perl", "PERL5LIB", "/site_perl/"),
            ("bin/perl", "PERL5LIB", "/vendor_perl/"),
        ];
        for (_, variable, dir) in languages.iter().filter(|(program, ..)| !paths.contains(program))
        {
            for path in paths.iter().filter(|path| path.starts_with("lib/")) {
                let Some(start) = path.find(dir) else { continue };
                let entry = format!("{{{{prefix}}}}/{}", &path[..start + dir.len() - 1]);
                let entries = self.prepend.entry(variable.to_string()).or_default();
                if !entries.contains(&entry) {
                    entries.push(entry);
                }
            }
        }
    }

    /// `None` if nothing is set.
    pub fn into_table(self) -> Option<Table> {
        let set = Table::from_iter(self.set);
        let lists = self.prepend.into_iter().map(|(name, all)| (name, Array::from_iter(all)));
        let tables = [("set", set), ("prepend", Table::from_iter(lists))];
        let tables = tables.into_iter().filter(|(_, table)| !table.is_empty());
        let mut env = Table::from_iter(tables.map(|(key, table)| (key, Item::Table(table))));
        env.set_implicit(true);
        (!env.is_empty()).then_some(env)
    }
}

fn run_scripts(dir: &Path, isolation: Isolation, given: &Variables) -> Result<Variables> {
    let mount = Mount::ReadOnly { from: dir.into(), at: given["CONDA_PREFIX"].clone().into() };
    let job = SandboxedCommand {
        command: ["bash", "-c", ACTIVATE].map(String::from).into(),
        dir: "/".into(),
        env: given.clone(),
        mounts: (isolation == Isolation::Namespaces)
            .then(|| vec![Mount::Empty { at: "/tmp".into() }, mount]),
        interactive: false,
        has_proxy: false,
    };
    let printed = child::output(job.helper(&dir.with_file_name("job"))?.stdin(Stdio::null()));
    let printed = printed.context("cannot run its activation scripts")?;
    let printed = String::from_utf8_lossy(&printed);
    let pairs = printed.split('\0').filter_map(|pair| pair.split_once('='));
    Ok(pairs.map(|(name, value)| (name.into(), value.into())).collect())
}

/// The rest is the shell's, or what deactivating would put back.
fn is_for_programs(name: &str) -> bool {
    !OF_THE_SHELL.contains(&name) && !name.starts_with('_') && !name.contains("CONDA")
}

fn declared_variables(dir: &Path) -> Result<Variables> {
    let entries = std::fs::read_dir(dir).into_iter().flatten().flatten();
    let mut files: Vec<_> =
        entries.map(|entry| entry.path()).filter(|it| !it.is_symlink()).collect();
    files.sort();
    let mut variables = Variables::new();
    for file in files {
        let name = file.file_name().unwrap_or_default().display();
        let declared: BTreeMap<String, Value> = serde_json::from_slice(&fs_err::read(&file)?)
            .with_context(|| format!("its {VARIABLES}/{name} is damaged"))?;
        let text = |value: Value| value.as_str().map_or(value.to_string(), String::from);
        variables.extend(declared.into_iter().map(|(name, value)| (name, text(value))));
    }
    Ok(variables)
}

/// A path that the spec has is spelled from its prefix, and any other from the merged one.
fn in_terms_of_prefix(value: &str, prefix: &str, paths: &[&str]) -> String {
    let value = literal(value);
    let mut parts = value.split(prefix);
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |done, rest| {
        let inner = rest.split([':', ' ', ';', ',']).next().unwrap_or_default().trim_matches('/');
        match !inner.is_empty() && paths.iter().any(|path| Path::new(path).starts_with(inner)) {
            true => format!("{done}{{{{prefix}}}}{rest}"),
            false => format!("{done}{{{{prefix}}}}/{CONDA_PREFIX}{rest}"),
        }
    })
}
