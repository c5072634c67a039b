//! The grant server's side of the protocol: one task per launcher or gate.

use std::{sync::Arc, time::Duration};

use serde::de::DeserializeOwned;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    net::{UnixListener, UnixStream, unix::OwnedReadHalf},
    sync::mpsc,
    task::spawn_blocking,
};

use super::{shared::ServerShared, state::JobRequest};
use crate::{
    launcher::{
        gate::CommandRequest,
        protocol::{self, UsageReport},
    },
    schedule::JobId,
    sys::{panics, processes},
};

pub(super) async fn accept(shared: Arc<ServerShared>, package: usize, listener: UnixListener) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => _ = tokio::spawn(serve(shared.clone(), package, stream)),
            // Out of file descriptors: launchers wait in the backlog until others have ended.
            Err(_) => tokio::time::sleep(Duration::from_millis(20)).await,
        }
    }
}

async fn serve(shared: Arc<ServerShared>, package: usize, stream: UnixStream) -> Option<()> {
    // The kernel gives the pid as this process sees it, outside the build's namespace.
    let pid = stream.peer_cred().ok()?.pid().filter(|&pid| pid > 0)?;
    let (reader, mut writer) = stream.into_split();
    let mut lines = BufReader::with_capacity(1024, reader).lines();
    let line = lines.next_line().await.ok()??;
    let request = match CommandRequest::parse(&line) {
        Some(command) => JobRequest::Command(command),
        None => JobRequest::Compile(serde_json::from_str(&line).ok()?),
    };
    let parent = enclosing_command(&shared, package, pid);
    let (sender, mut replies) = mpsc::unbounded_channel();
    let id = shared.lock().ask(package, request, pid, parent, sender, shared.now())?;
    panics::test_point("grant");
    shared.sampler.get().inspect(|sampler| sampler.unpark());

    loop {
        tokio::select! {
            reply = replies.recv() => {
                let Some(reply) = reply else { break };
                if writer.write_all(&protocol::encode(&reply)).await.is_err() {
                    break;
                }
            }
            report = receive(&mut lines) => {
                let Some(report): Option<UsageReport> = report else { break };
                if shared.lock().was_killed(id, report.exit) {
                    // Stages that outlived their driver must not write under the next attempt.
                    _ = spawn_blocking(move || processes::kill_descendants(pid)).await;
                }
                shared.lock().report(id, report, shared.now());
            }
        }
    }
    shared.lock().hang_up(id, shared.now());
    Some(())
}

/// The running command that `pid` is a part of. It is found by descent, which holds whatever a
/// command does to its children's environment.
fn enclosing_command(shared: &ServerShared, package: usize, pid: i32) -> Option<JobId> {
    let commands = shared.lock().running_commands(package);
    if commands.is_empty() {
        return None;
    }
    let is_of_the_build = |pid: &i32| *pid > 1 && *pid != std::process::id() as i32;
    let mut current = pid;
    while !commands.contains_key(&current) {
        match processes::parent(current).filter(is_of_the_build) {
            Some(parent) => current = parent,
            // An orphan still belongs to its step.
            None => return shared.lock().running_step(package),
        }
    }
    Some(commands[&current])
}

async fn receive<T: DeserializeOwned>(lines: &mut Lines<BufReader<OwnedReadHalf>>) -> Option<T> {
    serde_json::from_str(&lines.next_line().await.ok()??).ok()
}
