//! Runs a test on this machine, with its devices and network, in a scratch directory.

use std::{
    io::Read,
    path::Path,
    process::{Child, ExitStatus, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use fs_err::File;
use rustix::process::{Pid, Signal, kill_process};

use super::{CaseOutput, TestCase, TestRunner};
use crate::{
    exec::diagnose,
    model::Advice,
    sys::{
        files, host,
        sandbox::{self, SandboxedCommand},
    },
};

/// How much of the end of a test's output, and of its metrics, is kept.
const KEPT_BYTES: u64 = 256 << 10;
const POLL_INTERVAL: Duration = Duration::from_millis(10);

pub struct LocalRunner {
    /// Whether a failed test's scratch directory stays.
    pub keep_failed: bool,
}

impl TestRunner for LocalRunner {
    fn run(&self, case: &TestCase) -> Result<CaseOutput> {
        let dir = tempfile::Builder::new().prefix("gpudist-test-").tempdir()?.keep();
        let mut ran = run_in(case, &std::path::absolute(&dir)?);
        match &mut ran {
            Ok(ran) if self.keep_failed && ran.exit_code != Some(0) => {
                ran.kept = Some(dir.display().to_string());
            }
            // A leftover says nothing about the test.
            _ => _ = files::remove(&dir),
        }
        ran
    }
}

fn run_in(case: &TestCase, dir: &Path) -> Result<CaseOutput> {
    let [work, temporary, script, metrics, output] =
        ["work", "tmp", "test.sh", "metrics", "output"].map(|name| dir.join(name));
    fs_err::create_dir(&work)?;
    fs_err::create_dir(&temporary)?;
    fs_err::write(&script, &case.script)?;
    fs_err::write(&metrics, "")?;

    let text = |path: &Path| path.display().to_string();
    let mut env = case.env.apply(|name| {
        // With no PATH at all, the system's programs are found by default, and must stay so.
        std::env::var(name).ok().or_else(|| (name == "PATH").then(|| "/usr/bin:/bin".into()))
    });
    env.extend([("METRICS".into(), text(&metrics)), ("TMPDIR".into(), text(&temporary))]);
    let bash = host::find("bash").context("tests need bash, and it is not on PATH")?;
    let command = vec![text(&bash), "-euo".into(), "pipefail".into(), text(&script)];
    let job = SandboxedCommand {
        command,
        dir: work,
        env,
        mounts: None,
        interactive: false,
        has_proxy: false,
    };

    let log = File::options().create(true).append(true).open(&output)?.into_parts().0;
    let mut helper = job.helper(&dir.join("job.json"))?;
    helper.envs(std::env::vars_os()).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    let started = Instant::now();
    let status = wait(&mut helper.spawn()?, case.timeout)?;
    Ok(CaseOutput {
        exit_code: status.map(sandbox::exit_code),
        seconds: started.elapsed().as_secs_f64(),
        output: kept_output(&output, &case.advice)?,
        metrics: String::from_utf8_lossy(&diagnose::end_of(&metrics, KEPT_BYTES)?).into_owned(),
        kept: None,
    })
}

/// `None` if the time ran out.
fn wait(helper: &mut Child, limit: Duration) -> Result<Option<ExitStatus>> {
    let started = Instant::now();
    while started.elapsed() < limit {
        if let Some(status) = helper.try_wait()? {
            return Ok(Some(status));
        }
        thread::sleep(POLL_INTERVAL);
    }
    // The helper then kills all that the test started.
    kill_process(Pid::from_child(helper), Signal::TERM)?;
    helper.wait()?;
    Ok(None)
}

/// The end of a test's output, behind the first line that each advice is about in what came before.
fn kept_output(path: &Path, advice: &[Advice]) -> Result<String> {
    let (end, file) = (diagnose::end_of(path, KEPT_BYTES)?, File::open(path)?);
    let skipped = file.metadata()?.len().saturating_sub(end.len() as u64);
    let advised = diagnose::advised_lines(advice, file.take(skipped));
    let advised: String = advised.iter().map(|line| format!("{line}\n…\n")).collect();
    Ok(advised + &String::from_utf8_lossy(&end))
}
