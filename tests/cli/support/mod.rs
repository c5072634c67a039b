//! A user's machine in a temporary directory: a stack, a root, a home and an empty environment.

#![allow(dead_code, reason = "each topic uses a part")]

mod outcome;
mod snapshot;
mod tools;

use std::{
    ffi::OsStr,
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

pub use outcome::Ran;
pub use snapshot::{assert_snapshot, assert_transcript, snapshot_file};
pub use tools::{needs, tool};

pub const GPUDIST: &str = env!("CARGO_BIN_EXE_gpudist");
pub const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

pub struct World {
    /// The current directory of commands. It holds `specs/`, `patches/`, `root/`, `home/` and `tools/bin/`.
    pub dir: PathBuf,
    pub root: PathBuf,
    /// Added to every command's environment.
    pub env: Vec<(String, String)>,
    _temporary: tempfile::TempDir,
}

impl World {
    /// An empty stack on the host's compiler.
    pub fn new() -> Self {
        let temporary = tempfile::Builder::new().prefix("gpudist").tempdir().unwrap();
        let dir = temporary.path().canonicalize().unwrap();
        let world = Self { root: dir.join("root"), dir, env: Vec::new(), _temporary: temporary };
        world.stack("");
        world.config("");
        fs::create_dir_all(world.path("tools/bin")).unwrap();
        world
    }

    /// With CMake and ninja on the host: xtask's, or in its second pass the distribution's own.
    pub fn with_cmake() -> Self {
        if std::env::var_os("GPUDIST_TEST_DISTRIBUTION_TOOLS").is_some() {
            return Self::new();
        }
        Self::new().with_tool("cmake/bin/cmake").with_tool("cmake/bin/ninja")
    }

    /// An overlay on the shipped stack, for sm_80, whose gcc, cmake, ninja and cuda are built.
    pub fn on_shipped_stack() -> Self {
        let world = Self::new();
        let stack = format!("[stack]\nextends = \"{CHECKOUT}/specs\"\n[gpu]\narchs = [\"80\"]\n");
        world.write("specs/stack.toml", stack);
        world.config(&format!("upstream = {:?}\n", tool("shipped")));
        world
    }

    /// Puts one of xtask's programs on `PATH`: `cmake/bin/ninja`.
    pub fn with_tool(self, path: &str) -> Self {
        symlink(tool(path), self.path("tools/bin").join(Path::new(path).file_name().unwrap()))
            .unwrap();
        self
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.dir.join(path)
    }

    pub fn write(&self, path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        path
    }

    pub fn write_program(&self, path: impl AsRef<Path>, text: &str) -> PathBuf {
        // Written by another process: one of our threads could fork while we held it open.
        let (source, path) = (self.write("home/program", text), self.write(path, ""));
        fs::remove_file(&path).unwrap();
        Ran::of(Command::new("cp").args([&source, &path])).ok();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.path(path);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    #[track_caller]
    pub fn replace(&self, path: &str, old: &str, new: &str) {
        let text = self.read(path);
        assert!(text.contains(old), "{path} has no {old:?}:\n{text}");
        self.write(path, text.replace(old, new));
    }

    /// Writes stack.toml. `more` follows the name and toolchain in `[stack]`.
    pub fn stack(&self, more: &str) {
        self.write(
            "specs/stack.toml",
            format!("[stack]\nname = \"test\"\ntoolchain = \"host\"\n{more}"),
        );
    }

    pub fn config(&self, text: &str) {
        self.write("home/.config/gpudist/config.toml", text);
    }

    pub fn spec(&self, name: &str, text: &str) {
        self.write(format!("specs/{name}.toml"), text);
    }

    /// A package of version 1.0 that `script` builds.
    pub fn script(&self, name: &str, dependencies: &[&str], script: &str) {
        let needs: String = dependencies.iter().map(|name| format!("{name} = \"*\"\n")).collect();
        let build = format!("[build]\nsystem = \"script\"\nscript = '''\n{script}\n'''\n");
        self.spec(
            name,
            &format!("[package]\nversion = \"1.0\"\n\n[dependencies]\n{needs}\n{build}"),
        );
    }

    /// A package of version 1.0 that `system` builds from `files`, which go in `specs/NAME/`.
    pub fn project(&self, name: &str, system: &str, dependencies: &[&str], files: &[(&str, &str)]) {
        for (file, text) in files {
            self.write(format!("specs/{name}/{file}"), text);
        }
        let needs: String = dependencies.iter().map(|name| format!("{name} = \"*\"\n")).collect();
        let rest = format!("[[source]]\npath = \"{name}\"\n\n[build]\nsystem = \"{system}\"\n");
        self.spec(
            name,
            &format!("[package]\nversion = \"1.0\"\n\n[dependencies]\n{needs}\n{rest}"),
        );
    }

    pub fn append(&self, path: &str, more: &str) {
        self.write(path, self.read(path) + more);
    }

    /// Any program, in this world's directory and environment.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.dir).stdin(Stdio::null()).env_clear();
        command.env("PATH", format!("{}:/usr/bin:/bin", self.path("tools/bin").display()));
        command.env("HOME", self.path("home")).env("GPUDIST_ROOT", &self.root);
        for role in ["AUTHOR", "COMMITTER"] {
            command
                .env(format!("GIT_{role}_NAME"), "test")
                .env(format!("GIT_{role}_EMAIL"), "test@localhost");
        }
        command.envs(self.env.iter().cloned());
        command
    }

    /// gpudist with these arguments, split as a shell would.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.program(GPUDIST);
        command.args(shlex::split(arguments).unwrap());
        command
    }

    pub fn run(&self, arguments: &str) -> Ran {
        let ran = Ran::of(&mut self.command(arguments));
        snapshot::record(arguments, &ran);
        ran
    }

    /// A shell command that must succeed, with gpudist as `$GPUDIST`. Returns its trimmed output.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let mut shell = self.program("bash");
        Ran::of(shell.env("GPUDIST", GPUDIST).args(["-euo", "pipefail", "-c", script]))
            .ok()
            .stdout
            .trim()
            .into()
    }

    /// `build --json`, which must succeed.
    #[track_caller]
    pub fn build(&self, arguments: &str) -> Ran {
        self.run(&format!("build --json {arguments}")).ok()
    }

    #[track_caller]
    pub fn prefix(&self, name: &str) -> PathBuf {
        self.run(&format!("path {name}")).ok().stdout.trim_end().into()
    }

    #[track_caller]
    pub fn hash(&self, name: &str) -> String {
        self.run(&format!("plan --json {name}")).ok().field(name, "hash")
    }
}

/// Waits for something that must come, however loaded the machine is.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(120), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn sha256_of(bytes: &[u8]) -> String {
    hex::encode(<sha2::Sha256 as sha2::Digest>::digest(bytes))
}

/// Lets Ctrl-C reach `command` as it does in a terminal. A CI runner starts tests with it ignored,
/// and every child inherits that.
pub fn with_default_sigint(command: &mut Command) -> &mut Command {
    let restore = || {
        // SAFETY: the default action runs none of our code.
        unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
        Ok(())
    };
    // SAFETY: the closure makes one system call.
    unsafe { std::os::unix::process::CommandExt::pre_exec(command, restore) }
}
