//! Runs one compile or link under a grant, and again if it is killed.

use std::{
    io::{self, BufRead, BufReader, Write},
    os::unix::net::UnixStream,
    path::Path,
};

use anyhow::{Context, Result, bail};
use rustix::process::{getpid, set_child_subreaper};

use super::{
    compiler_call::{CompilerCall, CompilerRun},
    invocation::InvocationKind,
    protocol::{self, GrantReply, GrantRequest},
};
use crate::model::JobExit;

/// The last attempt, or `None` if the build has failed and this need not run.
pub fn run(call: &CompilerCall) -> Result<Option<CompilerRun>> {
    let needs_grant = call.invocation.kind != InvocationKind::Other;
    let Some(socket) = call.settings.grants.as_deref().filter(|_| needs_grant) else {
        return call.attempt(1).map(Some);
    };
    let request = request(call);
    let mut server = GrantClient::connect(socket)?;
    // Stages that outlive a killed driver stay below this process, where the grant server looks.
    set_child_subreaper(Some(getpid()))?;
    let mut reply = server.exchange(&request)?;
    while let GrantReply::Run { threads } = reply {
        let mut last = call.attempt(threads)?;
        if threads > 1 && predates_threads(&last) {
            last = call.attempt(1)?;
        }
        if last.report.exit == JobExit::Success {
            // A success always stands, so the build need not wait for the answer.
            server.send(&last.report)?;
            return Ok(Some(last));
        }
        reply = server.exchange(&last.report)?;
        if reply == GrantReply::Done {
            return Ok(Some(last));
        }
        if reply == GrantReply::GiveUp {
            io::stderr().write_all(&last.messages.stderr)?;
        }
    }
    if reply == GrantReply::Cancelled {
        io::stderr().write_all(protocol::CANCELLED.as_bytes())?;
        return Ok(None);
    }
    bail!("the compiler was killed on {}, and again when it ran alone", request.file)
}

fn request(call: &CompilerCall) -> GrantRequest {
    let invocation = &call.invocation;
    GrantRequest {
        kind: invocation.kind,
        language: invocation.language,
        is_probe: invocation.is_probe(&call.dir),
        file: call.file().to_string_lossy().into_owned(),
        sources: invocation.sources.len(),
        archs: invocation.archs,
        is_nvcc: invocation.is_nvcc,
    }
}

/// nvcc has had `--threads` since 11.2.
fn predates_threads(run: &CompilerRun) -> bool {
    run.report.exit == JobExit::Error
        && run.messages.stderr.starts_with(b"nvcc fatal   : Unknown option '--threads'")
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
