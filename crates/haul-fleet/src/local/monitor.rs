//! Sums the chunks of a local run up as one job.

use std::collections::BTreeMap;
use std::sync::Arc;

use haul_datasets::StopSignal;
use haul_engine::{Monitor, Progress};
use parking_lot::Mutex;

use crate::records::ItemCounts;

/// Watches or cancels a local run from any thread. Clones watch the same run.
#[derive(Clone, Default)]
pub struct LocalMonitor {
    pub(super) stop: StopSignal,
    state: Arc<Mutex<RunState>>,
}

/// What the list has shown of a run's size.
#[derive(Clone, Copy, Default)]
pub(super) struct Workload {
    /// The items that chunks will end.
    pub(super) to_fetch: u64,
    /// The items that were done before, and are left alone.
    pub(super) kept: u64,
    pub(super) kept_bytes: u64,
    pub(super) rejected: u64,
    pub(super) repeated: u64,
    pub(super) is_complete: bool,
}

#[derive(Clone, Default)]
struct RunState {
    workload: Workload,
    /// What the finished chunks came to.
    ended: ItemCounts,
    kept: u64,
    /// The bytes that the jobs which have ended received.
    received: u64,
    jobs: BTreeMap<u64, Monitor>,
}

impl LocalMonitor {
    /// The run as it is now, or as it ended.
    pub fn progress(&self) -> Progress {
        let state = self.state.lock().clone();
        let workload = state.workload;
        let mut sum = Progress::default();
        sum.done = workload.kept + state.ended.done;
        sum.kept = workload.kept + state.kept;
        sum.failed = workload.rejected + state.ended.failed;
        sum.bytes = workload.kept_bytes + state.ended.bytes;
        sum.received = state.received;
        for job in state.jobs.values().map(Monitor::progress) {
            sum.done += job.done;
            sum.kept += job.kept;
            sum.failed += job.failed;
            sum.bytes += job.bytes;
            sum.received += job.received;
            sum.running.extend(job.running);
            for wait in job.waits {
                if !sum.waits.contains(&wait) {
                    sum.waits.push(wait);
                }
            }
        }
        sum.running.sort_by_key(|file| std::cmp::Reverse(file.length));
        sum.total = (workload.kept + workload.to_fetch + workload.rejected).max(sum.done + sum.failed);
        sum.repeated = workload.repeated;
        sum.is_listing = !workload.is_complete;
        sum
    }

    /// Has the run end with [`Error::CANCELLED`](crate::Error::CANCELLED). This returns at once.
    pub fn cancel(&self) {
        self.stop.stop();
    }

    pub(super) fn set_workload(&self, workload: Workload) {
        self.state.lock().workload = workload;
    }

    pub(super) fn job_started(&self, chunk: u64, job: Monitor) {
        self.state.lock().jobs.insert(chunk, job);
    }

    /// A chunk that was not finished has no `counts`, since its items will be fetched or looked at again.
    pub(super) fn chunk_ended(&self, chunk: u64, counts: Option<ItemCounts>) {
        let job = self.state.lock().jobs.get(&chunk).cloned();
        let job = job.map(|job| job.progress()).unwrap_or_default();
        let mut state = self.state.lock();
        state.jobs.remove(&chunk);
        state.received += job.received;
        if let Some(counts) = counts {
            state.ended += counts;
            state.kept += job.kept.min(counts.done);
        }
    }
}
