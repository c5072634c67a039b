//! Which waiters start now.
//!
//! They are taken by priority. The first that does not fit is promised the memory of the jobs that
//! should end soonest, and those behind it start only if they leave that promise whole. A compile
//! that is in no hurry gets no promise, and goes after lighter ones where that keeps the cores busy.

use super::{AdmissionPolicy, Grant, PolicyJob, RunningJob, usage::Usage};
use crate::{
    model::ByteSize,
    schedule::{Demand, Estimate, JobId, JobKind, Millis},
};

/// After this many grants to others, the longest waiter goes first whatever its priority.
pub(super) const PATIENCE: usize = 32;

/// Cores count as idle only once no job has asked for this long: a build tool starts its commands
/// one by one, and the first must not take the cores of the rest.
const QUIET: Millis = 50;
/// A job waits no longer than this for quiet.
const MAX_WAIT_FOR_QUIET: Millis = 250;

/// What may still start in front of a waiter that does not fit yet.
struct Reservation {
    /// When it should fit.
    due: Millis,
    /// The memory that it leaves for others then.
    spare: u64,
}

impl Reservation {
    fn allows(&mut self, need: u64, job: &PolicyJob, now: Millis) -> bool {
        if job.demand.time.is_some_and(|time| now.saturating_add(time) <= self.due) {
            return true;
        }
        self.spare.checked_sub(need).map(|spare| self.spare = spare).is_some()
    }
}

/// What is left of the budget.
struct Headroom {
    cores: usize,
    memory: u64,
}

impl Headroom {
    fn take(&mut self, id: JobId, job: &PolicyJob, need: u64) -> Grant {
        self.cores = if job.must_run_alone() { 0 } else { self.cores - 1 };
        self.memory = self.memory.saturating_sub(need);
        Grant { job: id, threads: 1, memory: ByteSize(need) }
    }
}

impl AdmissionPolicy {
    /// Starts every waiter that may start. Call it after each event, and after each sample.
    pub fn admit(&mut self, now: Millis) -> Vec<Grant> {
        self.held_cores.retain(|_, until| *until > now);
        // What a stopped job frees is meant for those that still run.
        if self.running.iter().any(|run| run.job.must_run_alone() || run.stopping) {
            return Vec::new();
        }
        let mut room = self.room(now);
        let mut grants = self.choose(&mut room, now);
        if grants.is_empty() {
            grants.extend(self.grant_after_stall(room.memory));
        } else if room.cores > 0 && grants.len() == self.waiting.len() {
            self.share_idle_cores(&mut grants, room, now);
        }
        for grant in &grants {
            self.start(grant, now);
        }
        grants
    }

    fn room(&self, now: Millis) -> Headroom {
        let held = if self.cores_in_use() == 0 { 0 } else { self.held_cores.len() };
        let taken = self.reserved(now).0.max(self.resident() + self.overhead);
        Headroom {
            cores: self.capacity.cores.saturating_sub(self.cores_in_use() + held),
            memory: self.capacity.memory.0.saturating_sub(taken),
        }
    }

    fn overdue(&self) -> Option<JobId> {
        self.waiting.keys().next().copied().filter(|_| self.overtaken >= PATIENCE)
    }

    pub(super) fn waiters(&self) -> impl Iterator<Item = (JobId, &PolicyJob)> {
        let overdue = self.overdue();
        let others =
            self.by_priority.iter().map(|(_, id)| *id).filter(move |id| Some(*id) != overdue);
        overdue.into_iter().chain(others).map(|id| (id, &self.waiting[&id]))
    }

    fn choose(&self, room: &mut Headroom, now: Millis) -> Vec<Grant> {
        let mut grants = Vec::new();
        let mut promise: Option<Reservation> = None;
        let mut deferred = Vec::new();
        let mut unmeasured = self.unmeasured_allowance(room.memory, now);
        // Where no core is in use, the running commands all wait for their children. Another that
        // does not fit would only add to the memory that they hold.
        let deepest = (self.cores_in_use() == 0)
            .then(|| self.waiting.values().map(|job| job.depth).max().unwrap_or(0));
        for (id, job) in self.waiters() {
            if room.cores == 0 {
                break;
            }
            let (need, is_unmeasured) = (self.need(job), self.is_unmeasured(job));
            let is_lone = grants.is_empty()
                && deepest.is_some_and(|it| job.demand.kind.runs_compiler() || job.depth == it);
            if is_unmeasured && unmeasured == 0 {
                continue;
            }
            if job.must_run_alone() && !is_lone {
                if promise.is_none() {
                    break;
                }
            } else if !is_lone && self.can_wait(id, job, need) && !self.suits(room, need) {
                deferred.push((id, job, need));
            } else if need > room.memory && !is_lone {
                promise.get_or_insert_with(|| self.promise(need, room.memory, &grants, now));
            } else if promise.as_mut().is_none_or(|it| it.allows(need, job, now)) || is_lone {
                unmeasured -= u64::from(is_unmeasured);
                grants.push(room.take(id, job, need));
            }
        }
        for (id, job, need) in deferred {
            let fits = room.cores > 0 && need <= room.memory;
            if fits && promise.as_mut().is_none_or(|it| it.allows(need, job, now)) {
                grants.push(room.take(id, job, need));
            }
        }
        grants
    }

    /// Whether a compile loses nothing by letting lighter ones pass: its package has twice its time
    /// in waiting work for every core, and it is light enough to fit again soon without a promise.
    fn can_wait(&self, id: JobId, job: &PolicyJob, need: u64) -> bool {
        let Demand { kind, package, time, .. } = job.demand;
        let backlog = self.backlogs[&package] / self.capacity.cores as u64;
        !matches!(kind, JobKind::Link | JobKind::Command)
            && time.is_some_and(|time| time * 2 < backlog)
            && need / 2 <= self.share()
            && self.overdue() != Some(id)
    }

    /// Whether `need` fits, and is either no more than a core's share or leaves each other free core
    /// its own. The longest files are the heaviest, and together they would leave cores idle.
    fn suits(&self, room: &Headroom, need: u64) -> bool {
        let for_others = (room.cores as u64 - 1) * self.share();
        (room.memory.checked_sub(need))
            .is_some_and(|left| need <= self.share() || left >= for_others)
    }

    fn share(&self) -> u64 {
        self.capacity.memory.0 / self.capacity.cores as u64
    }

    fn promise(&self, need: u64, mut free: u64, starting: &[Grant], now: Millis) -> Reservation {
        // A job of unknown length, or one that is late, may end at any moment.
        let end = |job: &PolicyJob, started: Millis| {
            started.saturating_add(job.demand.time.unwrap_or(0)).max(now)
        };
        let running = self.running.iter().map(|run| (end(&run.job, run.started), run.charge(now)));
        let starting =
            starting.iter().map(|grant| (end(&self.waiting[&grant.job], now), grant.memory.0));
        let mut releases: Vec<_> = running.chain(starting).collect();
        // Stable, so among equals the oldest jobs are promised, and newcomers never extend the wait.
        releases.sort_by_key(|(end, _)| *end);

        let mut due = now;
        for (end, memory) in releases {
            if free >= need {
                break;
            }
            due = end;
            free = free.saturating_add(memory);
        }
        Reservation { due, spare: free.min(self.capacity.memory.0).saturating_sub(need) }
    }

    /// Hands the cores that nobody waits for to the jobs that can use more than one.
    fn share_idle_cores(&self, grants: &mut Vec<Grant>, mut room: Headroom, now: Millis) {
        if now < self.last_asked + QUIET {
            grants.retain(|grant| {
                let job = &self.waiting[&grant.job];
                job.demand.max_threads == 1 || now >= job.asked + MAX_WAIT_FOR_QUIET
            });
            return;
        }
        let mut widened = true;
        while std::mem::take(&mut widened) {
            for grant in grants.iter_mut() {
                let job = &self.waiting[&grant.job];
                let need = self.need(job);
                if grant.threads < job.demand.max_threads && room.cores > 0 && need <= room.memory {
                    grant.threads += 1;
                    grant.memory.0 += need;
                    room.cores -= 1;
                    room.memory -= need;
                    widened = true;
                }
            }
        }
    }

    fn start(&mut self, grant: &Grant, now: Millis) {
        let is_longest_waiter = self.waiting.keys().next() == Some(&grant.job);
        self.overtaken = if is_longest_waiter { 0 } else { self.overtaken + 1 };
        let Some(mut job) = self.dequeue(grant.job) else { return };
        if self.program_estimate(&job).is_some() {
            job.demand.memory = Estimate::Known(grant.memory);
        }
        let had_company = self.cores_in_use() > 0;
        self.running.iter_mut().for_each(|other| other.had_company = true);
        self.running.push(RunningJob {
            id: grant.job,
            job,
            started: now,
            threads: grant.threads,
            children: 0,
            idle: 0,
            reserved: grant.memory.0,
            usage: Usage::new(now),
            had_company,
            stopping: false,
        });
    }
}
