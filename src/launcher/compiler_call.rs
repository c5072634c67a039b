//! One command for a real compiler, and one attempt at running it.
//!
//! nvcc writes its pid and its temporary files' names into objects. So it runs with the observer,
//! which gives it a constant pid, and with a temporary directory that only its files decide.

use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    io::{self, Read, Seek, Write},
    os::unix::process::{CommandExt, ExitStatusExt},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus},
};

use anyhow::{Context, Result};
use rustix::fs::{MemfdFlags, memfd_create};

use super::{
    arguments, exit_cause,
    invocation::Invocation,
    observer::log::ObserverLog,
    protocol::{GRANTED_VARIABLE, UsageReport},
    settings::{self, LauncherSettings},
};
use crate::model::{ByteSize, ContentDigest, Encoder};

pub struct CompilerCall<'a> {
    pub settings: &'a LauncherSettings,
    /// The file to run, by its absolute path.
    pub program: OsString,
    /// It starts with the name that the compiler is to know itself by.
    pub command: Vec<OsString>,
    pub invocation: Invocation,
    pub dir: PathBuf,
    /// A source on standard input, kept so that every attempt can read it.
    pub input: Option<Vec<u8>>,
    /// nvcc's temporary directory, which exists only during an attempt.
    pub private_tmp: Option<PathBuf>,
}

pub struct CompilerRun {
    pub status: ExitStatus,
    pub messages: CompilerMessages,
    pub report: UsageReport,
    pub log: Option<ObserverLog>,
}

pub struct CompilerMessages {
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl CompilerMessages {
    pub fn show(&self) -> io::Result<()> {
        io::stdout().write_all(&self.stdout)?;
        io::stdout().flush()?;
        io::stderr().write_all(&self.stderr)
    }
}

impl<'a> CompilerCall<'a> {
    pub fn new(
        settings: &'a LauncherSettings,
        program: OsString,
        command: Vec<OsString>,
        invocation: Invocation,
    ) -> Result<Self> {
        let dir = env::current_dir().context("cannot find the current directory")?;
        let mut input = None;
        if invocation.sources.iter().any(|source| source == "-" || source == "/dev/stdin") {
            io::stdin().read_to_end(input.insert(Vec::new()))?;
        }
        let private_tmp = invocation.is_nvcc.then(|| {
            let mut encoder = Encoder::new("nvcc directory");
            for path in invocation.output.iter().chain(&invocation.sources) {
                encoder.add(dir.join(path).as_os_str().as_encoded_bytes());
            }
            settings.tmp.join(format!("nvcc-{}", ContentDigest::from(encoder).short()))
        });
        Ok(Self { settings, program, command, invocation, dir, input, private_tmp })
    }

    /// The first source, or a link's output.
    pub fn file(&self) -> PathBuf {
        let file = self.invocation.sources.first().or(self.invocation.output.as_ref());
        self.dir.join(file.map_or(Path::new("a.out"), PathBuf::as_path))
    }

    pub fn attempt(&self, threads: usize) -> Result<CompilerRun> {
        let tmp = self.private_tmp.as_deref().map(PrivateTmp::create).transpose()?;
        let mut process = self.process(threads);
        process.envs(tmp.as_ref().map(|tmp| ("TMPDIR", tmp.dir)));
        self.run(process, threads)
            .with_context(|| format!("cannot run {}", self.command[0].display()))
    }

    fn process(&self, threads: usize) -> Command {
        let mut process = Command::new(&self.program);
        process.arg0(&self.command[0]).args(&self.command[1..]).env(GRANTED_VARIABLE, "1");
        if threads > 1 {
            process.args(["--threads", &threads.to_string()]);
        }
        for variable in ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"] {
            if let Some(flags) = env::var_os(variable) {
                process.env(variable, arguments::flags_without_threads(&flags));
            }
        }
        if self.settings.observes() || self.invocation.is_nvcc {
            let observer = self.settings.dir.join(settings::OBSERVER).into_os_string();
            let preloaded: Vec<_> =
                [observer].into_iter().chain(env::var_os("LD_PRELOAD")).collect();
            process.env("LD_PRELOAD", preloaded.join(" ".as_ref()));
        }
        process
    }

    fn run(&self, mut process: Command, threads: usize) -> io::Result<CompilerRun> {
        let (stdout, stderr) = (memory_file(&[])?, memory_file(&[])?);
        process.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        if let Some(input) = &self.input {
            process.stdin(memory_file(input)?);
        }
        let log =
            self.settings.observes().then(|| ObserverLog::create(&mut process).ok()).flatten();
        let (status, usage) = wait(spawn_as_first_victim(&mut process)?)?;
        let messages = CompilerMessages { stdout: contents(stdout)?, stderr: contents(stderr)? };
        let millis = |time: libc::timeval| time.tv_sec as u64 * 1000 + time.tv_usec as u64 / 1000;
        let report = UsageReport {
            exit: exit_cause::classify(status, &messages.stderr, threads > 1),
            largest_process: ByteSize((usage.ru_maxrss as u64) << 10),
            cpu_millis: millis(usage.ru_utime) + millis(usage.ru_stime),
        };
        Ok(CompilerRun { status, messages, report, log })
    }
}

struct PrivateTmp<'a> {
    dir: &'a Path,
    /// Two commands can have the same files, as with `-o /dev/null`. They take turns.
    _turn: File,
}

impl<'a> PrivateTmp<'a> {
    fn create(dir: &'a Path) -> Result<Self> {
        let turn: File = fs_err::File::create(dir.with_extension("lock"))?.into();
        _ = turn.lock();
        // What a killed launcher left would shift the names that nvcc picks.
        _ = fs::remove_dir_all(dir);
        fs_err::create_dir(dir)?;
        Ok(Self { dir, _turn: turn })
    }
}

impl Drop for PrivateTmp<'_> {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(self.dir);
    }
}

fn memory_file(bytes: &[u8]) -> io::Result<File> {
    let mut file = File::from(memfd_create("gpudist", MemfdFlags::CLOEXEC)?);
    file.write_all(bytes)?;
    file.rewind()?;
    Ok(file)
}

fn contents(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// If the kernel must kill, a compiler is what can be run again; ninja and gpudist are not.
fn spawn_as_first_victim(compiler: &mut Command) -> io::Result<Child> {
    const SCORE: &str = "/proc/self/oom_score_adj";
    let before = fs::read(SCORE);
    _ = fs::write(SCORE, "1000");
    let child = compiler.spawn();
    _ = before.and_then(|score| fs::write(SCORE, score));
    child
}

fn wait(child: Child) -> io::Result<(ExitStatus, libc::rusage)> {
    let mut status = 0;
    // SAFETY: `rusage` holds only integers.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: both pointers are to live locals, and nothing else waits for this child.
    while unsafe { libc::wait4(child.id() as i32, &mut status, 0, &mut usage) } < 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    Ok((ExitStatus::from_raw(status), usage))
}
