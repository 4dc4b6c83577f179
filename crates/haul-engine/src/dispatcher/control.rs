//! What a job and its handles ask of the dispatcher: to stop, to pause or cancel an item, and what is going on.

use std::sync::Arc;

use haul_core::cause::Cause;
use haul_core::fetch::FetchEnd;
use haul_core::host::HostDelay;

use super::schedule::Dispatcher;
use crate::progress::{Counters, Running, Wait};
use crate::sink::options::WriteOrder;
use crate::transfer::context::JobContext;
use crate::transfer::state::{MemoryShare, Transfer, TransferState};

/// More than a screen has room for.
const MOST_WAITS: usize = 16;

/// Whether a transfer's requests can be aborted and taken up again.
fn can_interrupt(transfer: &Transfer, state: &TransferState) -> bool {
    let Some(content) = state.fetch.content() else { return true };
    let would_break_stream = transfer.job.sink_options.order == WriteOrder::Stream && !state.fetch.can_join();
    // An empty file is complete with its head, and only waits for its name.
    !would_break_stream && content.version.length != Some(0)
}

impl Dispatcher {
    /// Takes the requests of stopping jobs out of the queues, and aborts those in flight.
    pub(crate) fn stop_jobs(self: &Arc<Self>) {
        let removed = self.queues.lock().scheduler.remove(|waiting| waiting.transfer.job.is_stopping());
        drop(removed);
        for transfer in self.in_flight(JobContext::is_stopping) {
            self.advance(&transfer, &mut transfer.state.lock());
        }
    }

    /// Takes a transfer's requests out of the queues. It asks for them again when it next advances.
    fn withdraw(&self, transfer: &Arc<Transfer>, state: &mut TransferState) {
        let removed = self.queues.lock().scheduler.remove(|waiting| Arc::ptr_eq(&waiting.transfer, transfer));
        for waiting in removed {
            state.fetch.withdraw(waiting.request);
        }
    }

    pub(crate) fn pause(self: &Arc<Self>, transfer: &Arc<Transfer>) {
        self.change(transfer, |state| {
            state.is_paused = true;
            state.window = None;
            if let MemoryShare::Held(_) | MemoryShare::WaitingWithRequest = state.memory {
                state.memory = MemoryShare::None;
            }
            self.withdraw(transfer, state);
            if can_interrupt(transfer, state) {
                state.fetch.interrupt();
            }
        });
    }

    pub(crate) fn resume(self: &Arc<Self>, transfer: &Arc<Transfer>) {
        self.change(transfer, |state| state.is_paused = false);
    }

    pub(crate) fn move_to_front(self: &Arc<Self>, transfer: &Arc<Transfer>) {
        self.change(transfer, |state| {
            state.goes_first = true;
            self.withdraw(transfer, state);
        });
    }

    pub(crate) fn cancel(self: &Arc<Self>, transfer: &Arc<Transfer>, cause: Cause) {
        self.change(transfer, |state| {
            state.cancelled = Some(cause.clone());
            self.withdraw(transfer, state);
            state.fetch.finish(FetchEnd::Failed(cause));
        });
    }

    /// What the job with these `counters` is receiving, biggest first, and what it is waiting for.
    pub(crate) fn activity(&self, counters: &Arc<Counters>) -> (Vec<Running>, Vec<Wait>) {
        let is_own = |job: &JobContext| Arc::ptr_eq(&job.counters, counters);
        let mut running = Vec::from_iter(self.in_flight(is_own).iter().filter_map(|transfer| transfer.running()));
        let size = |file: &Running| file.length.unwrap_or(file.received);
        running.sort_by(|a, b| size(b).cmp(&size(a)).then_with(|| a.name.cmp(&b.name)));

        let queues = self.queues.lock();
        let now = self.executor.now();
        let delays = queues.scheduler.delays(now, |waiting| is_own(&waiting.transfer.job)).map(|(host, delay)| {
            let host = host.authority().to_owned();
            match delay {
                HostDelay::Paused(until) => Wait::Asked { host, left: until - now },
                HostDelay::Failing(until, cause) => Wait::Failing { host, cause, left: until - now },
                HostDelay::RateLimited(rate) => Wait::Paced { host, rate },
            }
        });
        let mut waits = Vec::from_iter(delays.take(MOST_WAITS));
        if running.is_empty()
            && waits.is_empty()
            && let Some((items, first_at)) = queues.scheduler.retries(|waiting| is_own(&waiting.transfer.job))
        {
            waits.push(Wait::Retries { items: items as u64, left: first_at - now });
        }
        (running, waits)
    }
}
