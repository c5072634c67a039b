//! A build tool offers its jobs in its own order, and only a queue of them at once. A long job that
//! it offers late would end long after the rest.

use std::cmp::Reverse;

use super::{
    Capacity, Millis,
    workload::{Bounds, WorkloadPackage, WorkloadStage},
};

impl WorkloadPackage {
    /// How many jobs its build tool should offer at once: so many that no long job is offered
    /// too late to end with the rest of its stage.
    pub fn queue(&self, capacity: Capacity) -> usize {
        let needed = self.stages.iter().flat_map(|stage| stage.queues_needed(capacity));
        needed.fold(capacity.queue(), usize::max).min(capacity.deepest_queue())
    }
}

impl WorkloadStage {
    /// What each job adds to its priority. Where even the deepest queue offers a long job too late,
    /// the shortest jobs before it take on its time, since ending them brings it into the queue.
    pub fn inherited_times(&self, capacity: Capacity) -> Vec<Millis> {
        let mut inherited = vec![0; self.jobs.len()];
        let (queue, needed) = (capacity.deepest_queue(), self.queues_needed(capacity));
        let late = (0..needed.len()).filter(|&position| needed[position] > queue);
        let longest = late.clone().map(|position| self.jobs[position].time).max().unwrap_or(0);
        if let Some(last) = late.max() {
            let mut before: Vec<_> = (0..last).collect();
            before.sort_by_key(|&position| self.jobs[position].time);
            before.truncate(last + 1 - queue);
            before.into_iter().for_each(|position| inherited[position] = longest);
        }
        inherited
    }

    /// For each job, the queue that offers it in time. Empty if any queue holds all the jobs.
    fn queues_needed(&self, capacity: Capacity) -> Vec<usize> {
        if self.jobs.len() <= capacity.queue() {
            return Vec::new();
        }
        let length = Bounds::of(self.jobs.iter(), capacity).greatest();
        // The longest jobs take the cores first, and the queue stands still until one ends.
        let mut times: Vec<_> = self.jobs.iter().map(|job| Reverse(job.time)).collect();
        let (_, &mut Reverse(standstill), _) = times.select_nth_unstable(capacity.cores - 1);
        // When the queue has moved on by each number of jobs.
        let mut moved = vec![0];
        let (mut work, mut needed) = (0, Vec::new());
        for (position, job) in self.jobs.iter().enumerate() {
            let in_time = moved.partition_point(|at| at + job.time <= length + length / 100);
            needed.push(position + 2 - in_time);
            work += job.time;
            moved.push(standstill + work / capacity.cores as u64);
        }
        needed
    }
}
