//! `cargo xtask other-hosts`: builds the shipped stack in two other root file systems, as a user who
//! is not root, and compares every tree with this machine's.

use std::{
    collections::BTreeMap,
    os::unix::{
        fs::{PermissionsExt, chown, symlink},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::{
    command::{as_root, is_root, output},
    dist,
    tools::{self, Registry, Tool},
};

const BUBBLEWRAP: Tool = Tool {
    name: "bubblewrap",
    from: Registry::Debian { packages: &["bubblewrap"], file: "/usr/bin/bwrap" },
};
const DEBOOTSTRAP: Tool = Tool {
    name: "debootstrap",
    from: Registry::Debian {
        packages: &["debootstrap", "debian-archive-keyring"],
        file: "/usr/sbin/debootstrap",
    },
};
/// Who builds, if xtask itself runs as root.
const NOBODY: u32 = 65534;
/// These name files that a client needs to trust this machine's mirrors.
const CERTIFICATE_VARIABLES: [&str; 4] =
    ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT"];

/// Run in the new Debian: BusyBox takes the place of every tool that it has, and apt has no source.
const MAKE_IT_DIFFER: &str = "for tool in $(busybox --list); do
    [ $tool = busybox ] || [ ! -e /usr/bin/$tool ] || busybox ln -sf busybox /usr/bin/$tool
done
rm -rf /etc/apt/sources.list /etc/apt/sources.list.d /var/lib/apt/lists /var/cache/apt";

#[derive(Deserialize)]
struct BuildReport {
    packages: Vec<BuiltPackage>,
}

#[derive(Deserialize)]
struct BuiltPackage {
    name: String,
    tree: String,
    marks: Vec<String>,
}

/// No packages means the default stack.
pub fn run(packages: &[String]) -> Result<()> {
    let gpudist = crate::command::given_gpudist_or(dist::build)?;
    let ours = trees(tools::on_shipped_stack(&gpudist)?.args(["build", "--json"]).args(packages))?;

    // Not under the home directory, which another user may be unable to enter.
    let scratch = tempfile::tempdir()?;
    let dir = scratch.path();
    fs_err::set_permissions(dir, std::fs::Permissions::from_mode(0o755))?;
    for name in ["bin", "sources"] {
        user_dir(&dir.join(name))?;
    }
    fs_err::copy(&gpudist, dir.join("bin/gpudist"))?;
    fs_err::copy(tools::MICROMAMBA.install()?.join("micromamba"), dir.join("bin/micromamba"))?;
    fs_err::write(dir.join("bin/config.toml"), "[sources]\ndir = \"/sources\"\n")?;

    let mut differing = 0;
    let bare = bare_system(&gpudist, &dir.join("bare"))?;
    let trixie = debian(dir)?;
    // The first downloads everything. The second has no client, and uses those files.
    for (name, system, flags) in
        [("Debian trixie", &trixie, &["--jobs=1"][..]), ("bare glibc 2.28", &bare, &["--offline"])]
    {
        println!("{name}:");
        let home = tempfile::tempdir_in(dir)?;
        user_dir(home.path())?;
        output(enter(system, dir, home.path())?.arg("init"))?;
        let mut build = enter(system, dir, home.path())?;
        let theirs = trees(build.args(["build", "--json"]).args(flags).args(packages))?;
        ensure!(theirs.keys().eq(ours.keys()), "{name} built other packages");
        for (package, tree) in &theirs {
            let is_same = *tree == ours[package];
            println!("  {package:14} {} {}", &tree[..12], if is_same { "same" } else { "DIFFERS" });
            differing += usize::from(!is_same);
        }
    }
    ensure!(differing == 0, "{differing} trees differ from this machine's");
    Ok(())
}

/// Runs a `build --json`, and returns each package's tree.
fn trees(build: &mut Command) -> Result<BTreeMap<String, String>> {
    let report: BuildReport = serde_json::from_str(&output(build.stderr(Stdio::inherit()))?)?;
    let marked = report.packages.iter().find(|package| !package.marks.is_empty());
    marked.map_or(Ok(()), |it| Err(anyhow::anyhow!("{} is marked {:?}", it.name, it.marks)))?;
    Ok(report.packages.into_iter().map(|package| (package.name, package.tree)).collect())
}

fn user_dir(dir: &Path) -> Result<()> {
    fs_err::create_dir_all(dir)?;
    Ok(chown(dir, is_root().then_some(NOBODY), None)?)
}

/// Only glibc's loader and libraries: no shell, and no /etc.
fn bare_system(gpudist: &Path, system: &Path) -> Result<PathBuf> {
    let glibc = tools::shipped_prefix(gpudist, "gpudist-base")?.join("usr/lib64");
    fs_err::create_dir_all(system.join("usr/lib64"))?;
    for library in dist::GLIBC_LIBRARIES {
        fs_err::copy(glibc.join(library), system.join("usr/lib64").join(library))?;
    }
    symlink("usr/lib64", system.join("lib64"))?;
    Ok(system.into())
}

/// It is made once, and unpacked into `dir`. `DEBIAN_MIRROR` names another archive than Debian's own.
fn debian(dir: &Path) -> Result<PathBuf> {
    let (archive, system) = (tools::dir().join("trixie.tar"), dir.join("trixie"));
    if !archive.exists() {
        eprintln!("installing Debian trixie");
        let (made, partial) = (dir.join("debootstrap"), archive.with_extension("partial"));
        let mut bootstrap = as_root();
        bootstrap.arg(DEBOOTSTRAP.install()?.join("debootstrap"));
        bootstrap.args(["--variant=minbase", "--include=busybox,ca-certificates", "trixie"]);
        let pack = || {
            output(as_root().arg("chroot").arg(&made).args(["sh", "-ec", MAKE_IT_DIFFER]))?;
            let mut tar = as_root();
            tar.args(["tar", "-c", "--exclude=./dev", "-C"]).arg(&made).arg(".");
            output(tar.stdout(std::fs::File::create(&partial)?))
        };
        let packed = output(bootstrap.arg(&made).args(std::env::var_os("DEBIAN_MIRROR")));
        let packed = packed.and_then(|_| pack());
        output(as_root().args(["rm", "-rf", "--one-file-system"]).arg(&made))?;
        packed?;
        fs_err::rename(partial, &archive)?;
    }
    fs_err::create_dir(&system)?;
    output(
        Command::new("tar").args(["--no-same-owner", "-xf"]).arg(archive).arg("-C").arg(&system),
    )?;
    // The network's settings are this machine's.
    for file in ["etc/hosts", "etc/resolv.conf", "etc/ssl/certs/ca-certificates.crt"] {
        if let Ok(text) = std::fs::read(Path::new("/").join(file)) {
            fs_err::write(system.join(file), text)?;
        }
    }
    Ok(system)
}

/// gpudist, with `system` as its root. A chroot would not do: Linux allows no user namespace in one.
fn enter(system: &Path, dir: &Path, home: &Path) -> Result<Command> {
    let mut bwrap = Command::new(BUBBLEWRAP.install()?.join("bwrap"));
    bwrap.env_clear().current_dir("/").args(["--unshare-user", "--die-with-parent"]);
    if is_root() {
        bwrap.uid(NOBODY).gid(NOBODY);
    }
    for name in ["usr", "etc", "bin", "sbin", "lib", "lib64"] {
        let (path, at) = (system.join(name), format!("/{name}"));
        match path.read_link() {
            Ok(target) => bwrap.arg("--symlink").arg(target).arg(at),
            Err(_) => bwrap.arg("--ro-bind-try").arg(path).arg(at),
        };
    }
    bwrap.args(["--dev", "/dev", "--bind", "/proc", "/proc", "--tmpfs", "/tmp"]);
    bwrap.arg("--ro-bind").arg(dir.join("bin")).arg("/opt/bin");
    bwrap.arg("--bind").arg(dir.join("sources")).arg("/sources");
    bwrap.arg("--bind").arg(home).args(["/home/user", "--chdir", "/home/user"]);
    bwrap.env("HOME", "/home/user").env("PATH", "/opt/bin:/usr/bin");
    bwrap.envs(std::env::vars().filter(|(name, _)| name.to_lowercase().ends_with("_proxy")));
    for variable in CERTIFICATE_VARIABLES {
        if let Some(file) = std::env::var_os(variable) {
            fs_err::copy(file, dir.join("bin").join(variable)).context(variable)?;
            bwrap.env(variable, format!("/opt/bin/{variable}"));
        }
    }
    bwrap.args(["gpudist", "--config", "/opt/bin/config.toml"]);
    Ok(bwrap)
}
