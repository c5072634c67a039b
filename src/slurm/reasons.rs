//! What Slurm's words for a wait or a refusal mean for us. They are those of its reason codes page.

/// What will end the wait of a queued job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum QueueOutlook {
    /// Other jobs ending.
    Moving,
    /// Only a person, or nothing.
    Stalled,
    /// Nothing: the job must be asked for in another way. With the advice.
    Never(&'static str),
}

const LOWER_MINUTES: &str = "lower `max-minutes` under [slurm]";
const LOWER_MEMORY: &str = "lower `max-memory` under [slurm]";
const LOWER_CORES: &str = "lower `max-cores` under [slurm]";
const CHANGE_GRES: &str = "change `gres` under [slurm.gpu]";
const CHANGE_PLACE: &str =
    "change `partition`, `account`, `qos`, `constraint` or `args` under [slurm]";

/// `reason` is squeue's. `user_runs_jobs` says whether any job of this user is running.
pub(super) fn outlook(reason: &str, user_runs_jobs: bool) -> QueueOutlook {
    let has = |words: &[&str]| words.iter().any(|word| reason.contains(word));
    let is_limit_on_one_job = has(&["AssocMax", "QOSMax"]) && has(&["PerJob", "PerNode"]);
    match reason {
        "PartitionTimeLimit" => QueueOutlook::Never(LOWER_MINUTES),
        "MaxMemPerLimit" => QueueOutlook::Never(LOWER_MEMORY),
        _ if is_limit_on_one_job => QueueOutlook::Never(match () {
            () if has(&["Minutes", "Wall"]) => LOWER_MINUTES,
            () if has(&["Mem"]) => LOWER_MEMORY,
            () if has(&["Cpu", "Billing"]) => LOWER_CORES,
            () if has(&["GRES"]) => CHANGE_GRES,
            () => CHANGE_PLACE,
        }),
        "AccountNotAllowed"
        | "QOSNotAllowed"
        | "BadConstraints"
        | "PartitionNodeLimit"
        | "DependencyNeverSatisfied"
        | "ReservationDeleted" => QueueOutlook::Never(CHANGE_PLACE),
        _ if reason.starts_with("QOSMin") => QueueOutlook::Never(CHANGE_PLACE),
        // A cluster without accounting shows the first two for jobs that it then starts.
        "InvalidAccount" | "InvalidQOS" | "PartitionDown" | "PartitionInactive" => {
            QueueOutlook::Stalled
        }
        // Slurm shows this first, and replaces it with a more exact reason where it has one.
        "PartitionConfig" => QueueOutlook::Stalled,
        _ if has(&["Held", "held"]) => QueueOutlook::Stalled,
        // A group has used up its allocation. `RunMinutes` counts running jobs, and those end.
        _ if has(&["Grp"]) && has(&["Minutes", "Wall"]) && !has(&["RunMinutes"]) => {
            QueueOutlook::Stalled
        }
        // With nothing else to count, the job alone is over the user's limit.
        _ if has(&["PerUser", "AssocMaxJobs"]) && !user_runs_jobs => QueueOutlook::Stalled,
        _ => QueueOutlook::Moving,
    }
}

/// Why sbatch took no job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SubmitRefusal {
    /// The controller is busy or away, or others have filled the queue.
    Busy,
    /// The user may have no more jobs. Sites that want an account set that limit to 0 for the
    /// default one, so it also means that `--account` is missing.
    UserLimit,
    Final,
}

/// sbatch exits with 1 for all of them, so only what it printed can tell.
pub(super) fn refusal(printed: &str) -> SubmitRefusal {
    let has = |words: &[&str]| words.iter().any(|word| printed.contains(word));
    #[rustfmt::skip]
    const BUSY: [&str; 6] = [
        "timed out", "Unable to contact", "temporarily unavailable", "Zero Bytes",
        "GrpSubmitJobs", "MaxSubmitJobsPerAccount",
    ];
    match () {
        () if has(&BUSY) => SubmitRefusal::Busy,
        () if has(&["MaxSubmitJob"]) => SubmitRefusal::UserLimit,
        () => SubmitRefusal::Final,
    }
}

#[cfg(test)]
mod tests {
    use super::{QueueOutlook::*, *};

    #[test]
    fn only_a_wait_that_other_jobs_end_is_moving() {
        for (expected, reasons) in [
            (
                Never(LOWER_MEMORY),
                "AssocMaxMemPerJob AssocMaxMemPerNode QOSMaxMemoryPerJob MaxMemPerLimit",
            ),
            (Never(LOWER_CORES), "AssocMaxCpuPerNode QOSMaxCpuPerJobLimit QOSMaxBillingPerJob"),
            (
                Never(LOWER_MINUTES),
                "AssocMaxWallDurationPerJobLimit QOSMaxCpuMinutesPerJobLimit AssocMaxMemMinutesPerJob",
            ),
            (Never(CHANGE_GRES), "QOSMaxGRESPerJob AssocMaxGRESPerNode"),
            (
                Never(CHANGE_PLACE),
                "QOSMinGRES QOSMinCpuNotSatisfied BadConstraints AssocMaxNodePerJobLimit",
            ),
            (
                Stalled,
                "JobHeldAdmin PartitionDown InvalidAccount AssocGrpCPUMinutesLimit QOSGrpWallLimit",
            ),
            (
                Moving,
                "None Priority Resources ReqNodeNotAvail AssocGrpCPURunMinutesLimit QOSGrpMemLimit",
            ),
            (
                Moving,
                "QOSMaxJobsPerUserLimit QOSMaxMemoryPerUser AssocMaxJobsLimit MaxCpuPerAccount",
            ),
        ] {
            for reason in reasons.split(' ') {
                assert_eq!(outlook(reason, true), expected, "{reason}");
            }
        }
        assert_eq!(outlook("QOSMaxMemoryPerUser", false), Stalled);
    }
}
