//! sbatch, squeue, scancel and sinfo. None of them needs the accounting database.

use std::{collections::HashMap, os::unix::process::CommandExt, process::Command};

use anyhow::{Context, Result};

use super::reasons::{self, SubmitRefusal};
use crate::{
    model::{ByteSize, Diagnostic},
    schedule::{
        Capacity,
        cluster::{Allocation, Interruption},
    },
    sys::{child, host},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct QueueEntry {
    pub id: u64,
    pub state: SlurmState,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum SlurmState {
    /// With Slurm's reason.
    Queued(String),
    /// With its node. Every state that is not final counts as this.
    Running(String),
    Interrupted(Interruption),
    /// Its script exited.
    Exited,
    /// Someone stopped it on purpose. With Slurm's word for that.
    Stopped(String),
}

impl SlurmState {
    pub fn is_over(&self) -> bool {
        !matches!(self, Self::Queued(_) | Self::Running(_))
    }
}

fn command(program: &str) -> Command {
    let mut command = child::command(program);
    // Ctrl-C must not cut a submission in two.
    command.process_group(0);
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(misleads) {
            command.env_remove(name);
        }
    }
    command
}

/// A user's filters would hide our jobs, and a job that we run in would pass its size on to ours.
fn misleads(variable: &str) -> bool {
    let begins = |starts: &[&str]| starts.iter().any(|start| variable.starts_with(start));
    begins(&[
        "SQUEUE_",
        "SCANCEL_",
        "SINFO_",
        "SLURM_",
        "CUDA_VISIBLE_DEVICES",
        "SBATCH_WAIT",
        "SBATCH_ARRAY",
    ]) && !begins(&["SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT", "SLURM_SACK"])
}

fn output(command: &mut Command) -> Result<String> {
    Ok(String::from_utf8_lossy(&child::output(command)?).into_owned())
}

pub(super) fn require() -> Result<()> {
    let programs = ["sbatch", "squeue", "scancel", "sinfo"];
    if let Some(absent) = programs.into_iter().find(|name| host::find(name).is_none()) {
        let problem = Diagnostic::error(format!("--executor slurm needs `{absent}` on PATH"));
        Err(problem.help("run this on a login node of the cluster").refuse())?;
    }
    Ok(())
}

/// The site's `arguments` come first, so that they cannot change what the protocol stands on.
pub(super) fn sbatch(arguments: &[String], name: &str, size: Allocation) -> Command {
    let mut sbatch = command("sbatch");
    sbatch.args(arguments).args(["--parsable", "--nodes=1", "--ntasks=1", "--export=ALL"]);
    // We submit again ourselves, in a new directory and perhaps larger.
    sbatch.arg("--no-requeue");
    // The script redirects itself, since Slurm would read a `%` in its path as a pattern.
    sbatch.args(["--output=/dev/null", "--chdir=/"]).args([
        format!("--job-name={name}"),
        format!("--cpus-per-task={}", size.cores),
        format!("--time={}", size.minutes),
    ]);
    if size.counts_memory() {
        sbatch.arg(format!("--mem={}M", (size.memory.0 >> 20).max(1)));
    }
    sbatch
}

/// Refuses arguments that would be overridden, or would undo the sizing of jobs.
pub(super) fn check_arguments(arguments: &[String]) -> Result<()> {
    for (long, short, instead) in [
        ("--partition", "-p", "set `partition`"),
        ("--time", "-t", "set `first-minutes` and `max-minutes`"),
        ("--mem", "--mem-per-", "set `first-memory` and `max-memory`"),
        ("--cpus-per-task", "-c", "set `first-cores` and `max-cores`"),
        ("--array", "-a", "remove it"),
    ] {
        let is_it = |it: &&String| it.split('=').next() == Some(long) || it.starts_with(short);
        if let Some(found) = arguments.iter().find(is_it) {
            let problem =
                Diagnostic::error(format!("the Slurm setting `args` may not hold {found}"));
            Err(problem.help(instead).refuse())?;
        }
    }
    Ok(())
}

/// An sbatch that ran, and took no job.
pub(super) struct FailedSubmission {
    pub refusal: SubmitRefusal,
    pub printed: String,
}

pub(super) fn submit(sbatch: &mut Command) -> Result<Result<(), FailedSubmission>> {
    let output = sbatch.output().context("cannot run sbatch")?;
    let printed = String::from_utf8_lossy(&output.stderr).trim().to_owned();
    Ok(match output.status.success() {
        true => Ok(()),
        false => Err(FailedSubmission { refusal: reasons::refusal(&printed), printed }),
    })
}

/// This user's jobs by name, with those that ended in the last minutes.
pub(super) fn squeue() -> Result<HashMap<String, QueueEntry>> {
    // A field with no width may be cut at 20 characters.
    let columns = "--Format=JobID:20|,State:20|,NodeList:64|,exit_code:12|,Reason:64|,Name:255";
    let arguments = ["--noheader", "--me", "--all", "--states=all", columns];
    let mut jobs: Vec<_> =
        output(command("squeue").args(arguments))?.lines().filter_map(parse_job).collect();
    // The user's own jobs may share a name, and the last of them is kept.
    jobs.sort_by_key(|(_, job)| {
        (!job.state.is_over(), matches!(job.state, SlurmState::Running(_)))
    });
    Ok(jobs.into_iter().collect())
}

fn parse_job(line: &str) -> Option<(String, QueueEntry)> {
    let (line, name) = line.rsplit_once('|')?;
    let [id, state, node, status, reason] =
        line.splitn(5, '|').map(str::trim).collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let state = match state {
        "PENDING" => SlurmState::Queued(reason.into()),
        "FAILED" if is_sigkill(status) => SlurmState::Interrupted(Interruption::OutOfMemory),
        "COMPLETED" | "FAILED" => SlurmState::Exited,
        "PREEMPTED" => SlurmState::Interrupted(Interruption::Preempted),
        "NODE_FAIL" | "BOOT_FAIL" | "LAUNCH_FAILED" => {
            SlurmState::Interrupted(Interruption::NodeLost)
        }
        "OUT_OF_MEMORY" => SlurmState::Interrupted(Interruption::OutOfMemory),
        "TIMEOUT" => SlurmState::Interrupted(Interruption::OutOfTime),
        "CANCELLED" | "DEADLINE" => SlurmState::Stopped(state.into()),
        _ => SlurmState::Running(node.into()),
    };
    Some((name.trim().into(), QueueEntry { id: id.parse().ok()?, state }))
}

/// Without cgroups, that is all that shows of a kill for memory, by Slurm or by the kernel. It is
/// the script's own end or its worker's, as a wait status or as `CODE:SIGNAL`.
fn is_sigkill(status: &str) -> bool {
    matches!(status, "9" | "35072" | "0:9" | "137:0")
}

pub(super) fn scancel(ids: &[u64]) -> Result<()> {
    if !ids.is_empty() {
        output(command("scancel").arg("--quiet").args(ids.iter().map(u64::to_string)))?;
    }
    Ok(())
}

/// The largest node of these partitions, or of the default one, and its limit in minutes.
pub(super) fn largest_node(partitions: Option<&str>) -> Result<(Capacity, Option<u64>)> {
    let arguments = ["--noheader", "--all", "--exact", "--format=%P|%c|%m|%l"];
    let table = output(command("sinfo").args(arguments))?;
    Ok(largest_in(&table, partitions).map_err(Diagnostic::refuse)?)
}

fn largest_in(table: &str, wanted: Option<&str>) -> Result<(Capacity, Option<u64>), Diagnostic> {
    let rows: Vec<_> = table.lines().filter_map(parse_nodes).collect();
    let names = || rows.iter().map(|(partition, ..)| partition.trim_end_matches('*'));
    let mut known: Vec<_> = names().collect();
    known.dedup();
    let choose =
        format!("set `partition` under [slurm] or [slurm.gpu] to one of: {}", known.join(", "));
    let wanted: Vec<_> = wanted.iter().flat_map(|list| list.split(',')).collect();
    if let Some(unknown) = wanted.iter().find(|name| !known.contains(name)) {
        let problem = Diagnostic::error(format!("the cluster has no partition `{unknown}`"));
        return Err(problem.suggest(unknown, known, choose));
    }
    let is_wanted = |partition: &str| {
        wanted.contains(&partition.trim_end_matches('*'))
            || wanted.is_empty() && partition.ends_with('*')
    };
    (rows.iter().filter(|(partition, ..)| is_wanted(partition)))
        .map(|&(_, node, minutes)| (node, minutes))
        .max_by_key(|(node, _)| (node.memory, node.cores))
        .ok_or_else(|| Diagnostic::error("the cluster has no default partition").help(choose))
}

fn parse_nodes(line: &str) -> Option<(&str, Capacity, Option<u64>)> {
    let [partition, cores, mib, limit] = line.split('|').collect::<Vec<_>>()[..] else {
        return None;
    };
    let number = |text: &str| text.trim_end_matches('+').parse::<u32>().ok().filter(|&it| it > 0);
    // 1 is the default of `RealMemory`, on a cluster that does not share out memory.
    let memory = ByteSize::mib(number(mib).map(|mib| if mib == 1 { 0 } else { mib.into() })?);
    Some((partition, Capacity { cores: number(cores)? as usize, memory }, minutes(limit)))
}

/// Of `[DAYS-][HOURS:]MINUTES:SECONDS`. `None` for `infinite`.
fn minutes(time: &str) -> Option<u64> {
    let (days, clock) = time.split_once('-').unwrap_or(("0", time));
    let parts = clock.rsplit(':').zip([0, 1, 60]).chain([(days, 24 * 60)]);
    parts.map(|(count, unit)| Some(u64::from(count.parse::<u32>().ok()?) * unit)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_final_states_end_a_job() {
        let state = |word| parse_job(&format!("7|{word}|n1|0|None|a")).unwrap().1.state;
        for word in ["RUNNING", "COMPLETING", "CONFIGURING", "SUSPENDED", "EXPEDITING"] {
            assert_eq!(state(word), SlurmState::Running("n1".into()));
        }
        let killed = parse_job("7  |FAILED  |n1  |0:9  |NonZeroExitCode  |a  ").unwrap().1.state;
        assert_eq!(killed, SlurmState::Interrupted(Interruption::OutOfMemory));
        assert_eq!(state("BOOT_FAIL"), SlurmState::Interrupted(Interruption::NodeLost));
        assert_eq!(parse_job("7_[1-9]|PENDING||0|Priority|an array of the user's"), None);
        assert_eq!(parse_job("CLUSTER: other"), None);
    }

    #[test]
    fn the_largest_node_is_the_partitions_own() {
        let table = "cpu*|64|250000|1-12:00:00\ncpu*|32|500000|1-12:00:00\nshort|8|1000|30:00\n\
                     gpu|96|900000|infinite\n";
        let largest = |name| largest_in(table, name).map(|(node, limit)| (node.cores, limit));
        assert_eq!(largest(None), Ok((32, Some(2160))));
        assert_eq!(largest(Some("short")), Ok((8, Some(30))));
        assert_eq!(largest(Some("short,gpu")), Ok((96, None)));
        assert_eq!(largest(Some("shrt")).unwrap_err().notes[0].1, "did you mean `short`?");
    }
}
