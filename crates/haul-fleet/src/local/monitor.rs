//! Sums the chunks of a local run up as one job.

use std::collections::BTreeMap;
use std::sync::Arc;

use haul_datasets::StopSignal;
use haul_engine::{Monitor, Progress};
use parking_lot::Mutex;

use crate::records::ReportCounts;

/// Watches or cancels a local run from any thread. Clones watch the same run.
#[derive(Clone, Default)]
pub struct LocalMonitor {
    pub(super) stop: StopSignal,
    state: Arc<Mutex<RunState>>,
}

/// What the list has shown of a run's size.
#[derive(Clone, Copy, Default)]
pub(super) struct RunSize {
    /// The items that chunks will end.
    pub(super) to_fetch: u64,
    /// The items that were done before, and are left alone.
    pub(super) kept: u64,
    pub(super) kept_bytes: u64,
    /// The rows that have failed without a request.
    pub(super) rejected: u64,
    pub(super) repeated: u64,
    pub(super) is_complete: bool,
}

#[derive(Clone, Default)]
struct RunState {
    run_size: RunSize,
    /// What the finished chunks came to.
    ended: ReportCounts,
    kept: u64,
    /// The bytes that the jobs which have ended received.
    received: u64,
    /// Their requests that timed out.
    timeouts: u64,
    pruned: u64,
    jobs: BTreeMap<u64, Monitor>,
}

impl LocalMonitor {
    /// The run as it is now, or as it ended.
    pub fn progress(&self) -> Progress {
        let state = self.state.lock().clone();
        let run_size = state.run_size;
        let mut sum = Progress::default();
        sum.done = run_size.kept + state.ended.done;
        sum.kept = run_size.kept + state.kept;
        sum.failed = run_size.rejected + state.ended.failed;
        sum.bytes = run_size.kept_bytes + state.ended.bytes;
        sum.received = state.received;
        sum.timeouts = state.timeouts;
        for job in state.jobs.values().map(Monitor::progress) {
            sum.done += job.done;
            sum.kept += job.kept;
            sum.failed += job.failed;
            sum.bytes += job.bytes;
            sum.received += job.received;
            sum.timeouts += job.timeouts;
            sum.running.extend(job.running);
            for wait in job.waits {
                if !sum.waits.contains(&wait) {
                    sum.waits.push(wait);
                }
            }
        }
        sum.running.sort_by_key(|file| std::cmp::Reverse(file.length));
        sum.total = (run_size.kept + run_size.to_fetch + run_size.rejected).max(sum.done + sum.failed);
        sum.pruned = state.pruned;
        sum.repeated = run_size.repeated;
        sum.is_listing = !run_size.is_complete;
        sum
    }

    /// Has the run end with [`Error::CANCELLED`](crate::Error::CANCELLED). This returns at once.
    pub fn cancel(&self) {
        self.stop.stop();
    }

    pub(super) fn set_size(&self, run_size: RunSize) {
        self.state.lock().run_size = run_size;
    }

    /// Takes done items out of those that are left alone, since they have been worked on or let go after all.
    pub(super) fn remove_kept(&self, counts: ReportCounts) {
        let run_size = &mut self.state.lock().run_size;
        run_size.kept = run_size.kept.saturating_sub(counts.done);
        run_size.kept_bytes = run_size.kept_bytes.saturating_sub(counts.bytes);
    }

    pub(super) fn count_pruned(&self) {
        self.state.lock().pruned += 1;
    }

    pub(super) fn job_started(&self, chunk: u64, job: Monitor) {
        // A chunk of a picture set has a second job if it cannot copy what its repeated rows need.
        self.chunk_ended(chunk, None);
        self.state.lock().jobs.insert(chunk, job);
    }

    /// A chunk that was not finished may have no `counts`, since its items will be fetched or looked at again.
    pub(super) fn chunk_ended(&self, chunk: u64, counts: Option<ReportCounts>) {
        let job = self.state.lock().jobs.get(&chunk).cloned();
        let job = job.map(|job| job.progress()).unwrap_or_default();
        let mut state = self.state.lock();
        state.jobs.remove(&chunk);
        state.received += job.received;
        state.timeouts += job.timeouts;
        if let Some(counts) = counts {
            state.ended += counts;
            state.kept += job.kept.min(counts.done);
        }
    }
}
