//! What makes a view an installation of Python.
//!
//! It has the interpreter itself, and not a link, beside links to the standard library. So Python
//! takes the view for its own prefix, and any tool that makes a venv takes it for the system.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::Result;
use fs_err::os::unix::fs::symlink;

use super::merge::{ViewLayer, write_wrapper};
use crate::{
    finish::{python, shebang},
    model::{Encoder, Name, path::is_python_site},
    sys::{files, host_python::HostPython},
};

pub enum Interpreter {
    /// `name` is `python3.11`, and the package is one of the view's.
    Package {
        name: String,
        prefix: PathBuf,
        dir: PathBuf,
    },
    Host(HostPython),
}

pub struct PythonView {
    pub interpreter: Interpreter,
    /// The interpreter's package, those that have modules, and the libraries that these name.
    pub packages: BTreeSet<Name>,
    /// Where those have their modules, from the top of a prefix.
    pub sites: BTreeSet<String>,
}

impl PythonView {
    fn name(&self) -> &str {
        match &self.interpreter {
            Interpreter::Package { name, .. } | Interpreter::Host(HostPython { name, .. }) => name,
        }
    }

    fn site(&self, kind: &str) -> String {
        format!("lib/{}/{kind}", self.name())
    }

    /// Adds what the packages do not decide: to the view's name, and to the digest of its content.
    pub(super) fn identify(&self, name: &mut Encoder, content: &mut Encoder) {
        name.add(self.name());
        content.add(python::hook());
        if let Interpreter::Host(host) = &self.interpreter {
            name.add(host.program.as_os_str().as_encoded_bytes());
            let found = host.program.metadata().and_then(|it| Ok((it.len(), it.modified()?)));
            content.add(format!("{:?} {:?}", found.ok(), host.pip));
        }
    }

    /// The directories in which [`Self::write`] puts files. None may be a link into a prefix.
    pub(super) fn real_dirs(&self) -> Vec<PathBuf> {
        let mut dirs = vec!["bin".into(), self.site("site-packages").into()];
        if let Interpreter::Host(host) = &self.interpreter {
            dirs.extend([self.site("dist-packages").into(), host.stdlib_dir.clone()]);
            dirs.push("include".into());
        }
        dirs
    }

    /// Completes the merged packages in `top`, which users will see at `seen_at`.
    pub(super) fn write(&self, top: &Path, seen_at: &Path, packages: &[ViewLayer]) -> Result<()> {
        self.real_dirs().iter().try_for_each(|dir| fs_err::create_dir_all(top.join(dir)))?;
        let put = |path: &Path, text: &str| python::replace(&top.join(path), text);
        let (name, site) = (self.name(), self.site("site-packages"));
        let stdlib = match &self.interpreter {
            Interpreter::Package { .. } => Path::new("lib").join(name),
            Interpreter::Host(host) => {
                link_host_files(host, top, &top.join(&site))?;
                // Outside a venv, Debian's Python looks only there.
                let debians = Path::new(&self.site("dist-packages")).join("gpudist-sites.pth");
                put(&debians, &line_that_adds(&site))?;
                host.stdlib_dir.clone()
            }
        };
        python::claim(&top.join(stdlib), &top.join(&site))?;
        let others = self.sites.iter().filter(|other| **other != site);
        let others: String = others.map(|other| line_that_adds(other)).collect();
        put(&Path::new(&site).join("gpudist-sites.pth"), &others)?;
        // With this file, Python never looks in the user's home.
        let home = seen_at.join("bin");
        let settings = format!("home = {}\ninclude-system-site-packages = false\n", home.display());
        put(Path::new("pyvenv.cfg"), &settings)?;
        self.write_programs(top, &home.join("python3"), packages)
    }

    fn write_programs(&self, top: &Path, view_python: &Path, packages: &[ViewLayer]) -> Result<()> {
        let (bin, name) = (top.join("bin"), self.name());
        for programs in packages.iter().map(|package| package.join("bin")) {
            for entry in std::fs::read_dir(&programs.dir).into_iter().flatten().flatten() {
                let (link, script) =
                    (bin.join(entry.file_name()), programs.join(entry.file_name()));
                if link.read_link().is_ok_and(|used| used == script.path)
                    && self.is_its_script(&script.dir)
                {
                    write_wrapper(&link, &[view_python, &script.path])?;
                }
            }
        }
        if top.join(self.site("site-packages/pip")).symlink_metadata().is_ok() {
            for pip in ["pip", "pip3"] {
                write_wrapper(&bin.join(pip), &[view_python, "-m".as_ref(), "pip".as_ref()])?;
            }
        }
        for program in [name, "python3", "python"] {
            files::remove(&bin.join(program))?;
        }
        match &self.interpreter {
            Interpreter::Package { dir, .. } => {
                let real = fs_err::canonicalize(dir.join("bin").join(name))?;
                if std::fs::hard_link(&real, bin.join(name)).is_err() {
                    fs_err::copy(real, bin.join(name))?;
                }
            }
            Interpreter::Host(host) => _ = fs_err::copy(&host.program, bin.join(name))?,
        }
        Ok(["python3", "python"].iter().try_for_each(|alias| symlink(name, bin.join(alias)))?)
    }

    /// Whether `script` runs on this interpreter. From the view it is to see all of the view.
    fn is_its_script(&self, script: &Path) -> bool {
        let Some(program) = shebang::interpreter_of(script) else { return false };
        match &self.interpreter {
            _ if python::is_commands_python(&program) => true,
            Interpreter::Package { prefix, .. } => {
                program.starts_with(&format!("{}/bin/python", prefix.display()))
            }
            Interpreter::Host(_) => false,
        }
    }
}

/// For a .pth file in `lib/pythonX.Y/*`. It holds no root's path, which might not be ASCII.
fn line_that_adds(site: &str) -> String {
    let path = format!("os.path.normpath(os.path.join(sitedir, '../../..', {site:?}))");
    format!("import os, site, sys; found = {path}; found in sys.path or site.addsitedir(found)\n")
}

/// All of the host's Python but its packages. Of those, only pip is taken.
fn link_host_files(host: &HostPython, top: &Path, site: &Path) -> Result<()> {
    let link = |target: &Path, dir: &Path| {
        let link = dir.join(target.file_name().unwrap_or_default());
        if link.symlink_metadata().is_ok() { Ok(()) } else { symlink(target, link) }
    };
    let link_each = |from: &Path, to: &Path, is_wanted: &dyn Fn(&str) -> bool| {
        let entries = std::fs::read_dir(from).into_iter().flatten().flatten();
        let mut wanted = entries.filter(|entry| is_wanted(&entry.file_name().to_string_lossy()));
        wanted.try_for_each(|entry| link(&entry.path(), to))
    };
    link_each(&host.prefix.join(&host.stdlib_dir), &top.join(&host.stdlib_dir), &|name| {
        !is_python_site(name.as_ref())
    })?;
    // The program may look for this from `$ORIGIN`.
    let library = format!("lib{}", host.name);
    link_each(&host.prefix.join("lib"), &top.join("lib"), &|name| name.starts_with(&library))?;
    link(&host.headers, &top.join("include"))?;
    Ok(host.pip.iter().try_for_each(|pip| link(pip, site))?)
}
