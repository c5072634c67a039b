//! Runs one compile or link under a grant, again if it is killed, and shows only the last attempt.

use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Seek, Write},
    os::unix::{
        net::UnixStream,
        process::{CommandExt, ExitStatusExt},
    },
    path::{Path, PathBuf},
    process::{Child, Command, ExitCode, ExitStatus},
};

use anyhow::{Context, Result, bail};
use rustix::{
    fs::{MemfdFlags, memfd_create},
    process::{getpid, set_child_subreaper},
};

use super::{
    arguments, compiler,
    invocation::{Invocation, InvocationKind},
    killed,
    protocol::{self, GRANTED_VARIABLE, GrantReply, GrantRequest, SOCKET_VARIABLE, UsageReport},
};
use crate::{
    model::{ByteSize, JobExit},
    sys::sandbox::exit_code,
};

/// `command[0]` is the real compiler.
pub fn run(command: &[OsString]) -> ExitCode {
    launch(command).unwrap_or_else(|error| {
        _ = writeln!(io::stderr(), "gpudist: error: {error:#}");
        ExitCode::FAILURE
    })
}

fn launch(command: &[OsString]) -> Result<ExitCode> {
    let [program, given @ ..] = command else { bail!("the launcher was given no compiler") };
    let cannot_run = || format!("cannot run {}", program.display());
    if env::var_os(GRANTED_VARIABLE).is_some() {
        return Err(Command::new(program).args(given).exec()).with_context(cannot_run);
    }
    let invocation = Invocation::parse(command);
    let mut command = command.to_vec();
    if invocation.is_nvcc {
        command.splice(1.., arguments::without_threads(given));
    }
    let socket = env::var_os(SOCKET_VARIABLE).filter(|_| invocation.kind != InvocationKind::Other);
    let Some(socket) = socket else {
        return Err(prepare(&command, 1).exec()).with_context(cannot_run);
    };

    let input = saved_input(&invocation)?;
    let request = request(&invocation)?;
    let mut server = GrantClient::connect(Path::new(&socket))?;
    // Stages that outlive a killed driver stay below this process, where the grant server looks.
    set_child_subreaper(Some(getpid()))?;
    let mut reply = server.exchange(&request)?;
    while let GrantReply::Run { threads } = reply {
        let attempt = |threads| CompilerRun::run(prepare(&command, threads), input.as_ref());
        let mut last = attempt(threads).with_context(cannot_run)?;
        if threads > 1 && last.predates_threads() {
            last = attempt(1).with_context(cannot_run)?;
        }
        if last.report.exit == JobExit::Success {
            // A success always stands, so the build need not wait for the answer.
            server.send(&last.report)?;
            return last.show();
        }
        reply = server.exchange(&last.report)?;
        if reply == GrantReply::Done {
            return last.show();
        }
        if reply == GrantReply::GiveUp {
            io::stderr().write_all(&last.stderr)?;
        }
    }
    if reply == GrantReply::Cancelled {
        io::stderr().write_all(protocol::CANCELLED.as_bytes())?;
        return Ok(ExitCode::FAILURE);
    }
    bail!("the compiler was killed on {}, and again when it ran alone", request.file)
}

fn request(invocation: &Invocation) -> Result<GrantRequest> {
    let cwd = env::current_dir().context("cannot find the current directory")?;
    let file = invocation.sources.first().or(invocation.output.as_ref());
    let file: PathBuf = cwd.join(file.map_or(Path::new("a.out"), PathBuf::as_path));
    Ok(GrantRequest {
        kind: invocation.kind,
        language: invocation.language,
        is_probe: invocation.is_probe(&cwd),
        file: file.to_string_lossy().into_owned(),
        sources: invocation.sources.len(),
        archs: invocation.archs,
        is_nvcc: invocation.is_nvcc,
    })
}

fn prepare(command: &[OsString], threads: usize) -> Command {
    let mut command = command.to_vec();
    if threads > 1 {
        command.extend(["--threads".into(), threads.to_string().into()]);
    }
    let mut compiler = compiler::command(&command);
    compiler.env(GRANTED_VARIABLE, "1");
    for variable in ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"] {
        if let Some(flags) = env::var_os(variable) {
            compiler.env(variable, arguments::flags_without_threads(&flags));
        }
    }
    compiler
}

/// A source on standard input, kept so that a retry can read it again.
fn saved_input(invocation: &Invocation) -> Result<Option<File>> {
    if !invocation.sources.iter().any(|source| source == "-" || source == "/dev/stdin") {
        return Ok(None);
    }
    let mut saved = memory_file()?;
    io::copy(&mut io::stdin(), &mut saved)?;
    Ok(Some(saved))
}

fn memory_file() -> io::Result<File> {
    Ok(memfd_create("gpudist", MemfdFlags::CLOEXEC)?.into())
}

struct GrantClient(BufReader<UnixStream>);

impl GrantClient {
    fn connect(socket: &Path) -> Result<Self> {
        let stream = protocol::with_short_path(socket, |path| UnixStream::connect(path))
            .with_context(|| format!("cannot reach the build at {}", socket.display()))?;
        Ok(Self(BufReader::new(stream)))
    }

    const GONE: &str = "the build that started this compile has ended";

    fn send(&mut self, message: &impl serde::Serialize) -> Result<()> {
        self.0.get_mut().write_all(&protocol::encode(message)).context(Self::GONE)
    }

    fn exchange(&mut self, message: &impl serde::Serialize) -> Result<GrantReply> {
        let mut line = String::new();
        self.send(message)?;
        if self.0.read_line(&mut line).unwrap_or(0) == 0 {
            bail!(Self::GONE);
        }
        Ok(serde_json::from_str(&line)?)
    }
}

struct CompilerRun {
    status: ExitStatus,
    stdout: File,
    stderr: Vec<u8>,
    report: UsageReport,
}

impl CompilerRun {
    fn run(mut compiler: Command, input: Option<&File>) -> io::Result<Self> {
        let (stdout, mut errors) = (memory_file()?, memory_file()?);
        compiler.stdout(stdout.try_clone()?).stderr(errors.try_clone()?);
        if let Some(mut input) = input {
            input.rewind()?;
            compiler.stdin(input.try_clone()?);
        }
        let (status, usage) = wait(spawn_as_first_victim(&mut compiler)?)?;

        let mut stderr = Vec::new();
        errors.rewind()?;
        errors.read_to_end(&mut stderr)?;
        let millis = |time: libc::timeval| time.tv_sec as u64 * 1000 + time.tv_usec as u64 / 1000;
        let report = UsageReport {
            exit: killed::classify(status, &stderr),
            largest_process: ByteSize((usage.ru_maxrss as u64) << 10),
            cpu_millis: millis(usage.ru_utime) + millis(usage.ru_stime),
        };
        Ok(Self { status, stdout, stderr, report })
    }

    /// nvcc has had `--threads` since 11.2.
    fn predates_threads(&self) -> bool {
        self.report.exit == JobExit::Error
            && self.stderr.starts_with(b"nvcc fatal   : Unknown option '--threads'")
    }

    fn show(mut self) -> Result<ExitCode> {
        self.stdout.rewind()?;
        io::copy(&mut self.stdout, &mut io::stdout())?;
        io::stdout().flush()?;
        io::stderr().write_all(&self.stderr)?;
        Ok(exit_code(self.status).into())
    }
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
