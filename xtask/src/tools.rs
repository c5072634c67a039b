//! Other people's programs, for tests and benchmarks. They are installed once, in the user's cache.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use crate::command::{as_root, checkout, output, run};

pub struct Tool {
    pub name: &'static str,
    pub from: Registry,
}

pub enum Registry {
    /// Packages of conda-forge, installed into `dir()/NAME`.
    Conda(&'static [&'static str]),
    /// Packages of PyPI, installed into a virtual environment at `dir()/NAME`.
    Pypi(&'static [&'static str]),
    /// Debian's packages, installed on the machine unless the file is already there.
    Debian { packages: &'static [&'static str], file: &'static str },
}

pub const CMAKE: Tool =
    Tool { name: "cmake", from: Registry::Conda(&["cmake=3.28.3", "ninja=1.13"]) };

pub const MICROMAMBA: Tool = Tool { name: "micromamba", from: Registry::Conda(&["micromamba=2"]) };

pub const ZSTD: Tool =
    Tool { name: "zstd", from: Registry::Debian { packages: &["zstd"], file: "/usr/bin/zstd" } };

pub const UMOCI: Tool =
    Tool { name: "umoci", from: Registry::Debian { packages: &["umoci"], file: "/usr/bin/umoci" } };

pub const BUBBLEWRAP: Tool = Tool {
    name: "bubblewrap",
    from: Registry::Debian { packages: &["bubblewrap"], file: "/usr/bin/bwrap" },
};

/// What `cargo xtask test` installs. Benchmarks install their own.
pub const FOR_TESTS: &[Tool] = &[
    CMAKE,
    Tool {
        name: "debian-cmake",
        from: Registry::Debian { packages: &["cmake", "make"], file: "/usr/bin/cmake" },
    },
    Tool {
        name: "debian-ninja",
        from: Registry::Debian { packages: &["ninja-build"], file: "/usr/bin/ninja" },
    },
    Tool {
        name: "gfortran",
        from: Registry::Debian { packages: &["gfortran"], file: "/usr/bin/gfortran" },
    },
    Tool { name: "conda", from: Registry::Conda(&["conda"]) },
    MICROMAMBA,
    Tool {
        name: "pip",
        from: Registry::Debian { packages: &["python3-pip"], file: "/usr/bin/pip3" },
    },
    Tool {
        name: "gpg",
        from: Registry::Debian { packages: &["gpg", "gpg-agent"], file: "/usr/bin/gpg-agent" },
    },
    Tool { name: "curl", from: Registry::Debian { packages: &["curl"], file: "/usr/bin/curl" } },
    Tool { name: "bzip2", from: Registry::Debian { packages: &["bzip2"], file: "/usr/bin/bzip2" } },
    Tool { name: "lzip", from: Registry::Debian { packages: &["lzip"], file: "/usr/bin/lzip" } },
    Tool { name: "patch", from: Registry::Debian { packages: &["patch"], file: "/usr/bin/patch" } },
    Tool { name: "xz", from: Registry::Debian { packages: &["xz-utils"], file: "/usr/bin/xz" } },
    Tool { name: "python", from: Registry::Conda(&["python=3.11", "pip", "setuptools"]) },
    Tool {
        name: "slurm",
        from: Registry::Debian {
            packages: &["slurmctld", "slurmd", "slurm-client"],
            file: "/usr/sbin/slurmd",
        },
    },
    Tool {
        name: "strace",
        from: Registry::Debian { packages: &["strace"], file: "/usr/bin/strace" },
    },
    Tool {
        name: "pkg-config",
        from: Registry::Debian { packages: &["pkg-config"], file: "/usr/bin/pkg-config" },
    },
    Tool { name: "tcsh", from: Registry::Debian { packages: &["tcsh"], file: "/usr/bin/tcsh" } },
    Tool { name: "fish", from: Registry::Debian { packages: &["fish"], file: "/usr/bin/fish" } },
    Tool { name: "nginx", from: Registry::Conda(&["nginx"]) },
    Tool { name: "seaweedfs", from: Registry::Conda(&["seaweedfs>=4.18"]) },
    // From different registries, since each refuses to install the two together.
    Tool { name: "lmod", from: Registry::Conda(&["lmod"]) },
    Tool {
        name: "modules",
        from: Registry::Debian { packages: &["environment-modules"], file: "/usr/bin/modulecmd" },
    },
    Tool {
        name: "minisign",
        from: Registry::Debian { packages: &["minisign"], file: "/usr/bin/minisign" },
    },
    Tool { name: "cyclonedx", from: Registry::Conda(&["cyclonedx-python-lib", "jsonschema"]) },
    ZSTD,
    Tool { name: "gdb", from: Registry::Debian { packages: &["gdb"], file: "/usr/bin/gdb" } },
    UMOCI,
    BUBBLEWRAP,
];

/// tests/cli/support looks in the same place.
pub fn dir() -> PathBuf {
    let in_home = || std::env::home_dir().unwrap_or_default().join(".cache/gpudist-xtask");
    std::env::var_os("GPUDIST_XTASK_DIR").map_or_else(in_home, PathBuf::from)
}

fn on_path(name: &str) -> bool {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .any(|dir| dir.join(name).is_file())
}

impl Tool {
    /// Installs it if need be, and returns the directory of its programs.
    pub fn install(&self) -> Result<PathBuf> {
        fs_err::create_dir_all(dir())?;
        let lock = std::fs::File::create(dir().join("lock"))?;
        lock.lock()?;
        match self.from {
            Registry::Conda(packages) => {
                let (prefix, wanted) = (dir().join(self.name), packages.join(" "));
                let stamp = prefix.join("installed");
                if std::fs::read_to_string(&stamp).ok().as_ref() != Some(&wanted) {
                    eprintln!("installing {wanted}");
                    let client =
                        ["micromamba", "mamba", "conda"].into_iter().find(|client| on_path(client));
                    let mut create =
                        Command::new(client.context("install micromamba, mamba or conda first")?);
                    let _ = std::fs::remove_dir_all(&prefix);
                    create.args([
                        "create",
                        "--yes",
                        "--override-channels",
                        "-c",
                        "conda-forge",
                        "-p",
                    ]);
                    output(create.arg(&prefix).args(packages))?;
                    fs_err::write(stamp, wanted)?;
                }
                Ok(prefix.join("bin"))
            }
            Registry::Pypi(packages) => {
                let (prefix, wanted) = (dir().join(self.name), packages.join(" "));
                let stamp = prefix.join("installed");
                if std::fs::read_to_string(&stamp).ok().as_ref() != Some(&wanted) {
                    eprintln!("installing {wanted}");
                    output(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&prefix))?;
                    output(Command::new(prefix.join("bin/pip")).arg("install").args(packages))?;
                    fs_err::write(stamp, wanted)?;
                }
                Ok(prefix.join("bin"))
            }
            Registry::Debian { packages, file } => {
                if !Path::new(file).exists() {
                    eprintln!("installing {}", packages.join(" "));
                    let install = || {
                        output(
                            apt_get()
                                .args(["install", "--yes", "--no-install-recommends"])
                                .args(packages),
                        )
                    };
                    install()
                        .or_else(|_| output(apt_get().arg("update")).and_then(|_| install()))?;
                }
                Ok(Path::new(file).parent().unwrap_or(Path::new("/")).into())
            }
        }
    }
}

fn apt_get() -> Command {
    let mut command = as_root();
    command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get"]);
    command
}

/// What benchmarks of the whole shipped stack build: `gpu-probe` and three libraries from source.
pub const BENCHMARK_STACK: [&str; 3] = ["gpu-probe", "re2", "zlib"];

/// gpudist, on the shipped stack and a root that stays.
pub fn on_shipped_stack(gpudist: &Path) -> Result<Command> {
    let mut command = Command::new(gpudist);
    command.arg("--stack").arg(checkout().join("specs")).arg("--root").arg(dir().join("shipped"));
    // Tests that change a shipped spec unpack its sources from here, offline.
    let (config, sources) = (dir().join("shipped.toml"), dir().join("sources"));
    fs_err::create_dir_all(dir())?;
    fs_err::write(&config, format!("[sources]\ndir = {sources:?}\n"))?;
    command.arg("--config").arg(config);
    Ok(command)
}

/// Builds packages of the shipped stack, and returns their root.
pub fn shipped(gpudist: &Path, packages: &[&str]) -> Result<PathBuf> {
    run(on_shipped_stack(gpudist)?.arg("build").args(packages))?;
    Ok(dir().join("shipped"))
}

/// Builds one package of the shipped stack, and returns its prefix.
pub fn shipped_prefix(gpudist: &Path, package: &str) -> Result<PathBuf> {
    shipped(gpudist, &[package])?;
    Ok(output(on_shipped_stack(gpudist)?.args(["path", package]))?.trim_end().into())
}
