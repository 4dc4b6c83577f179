//! The task that keeps time: for retries and host pauses, for the requests in flight, and for idle connections.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use super::schedule::{Dispatcher, Queues};
use crate::transfer::state::MemoryShare;

/// How often idle connections are closed, as the transport asks.
const TIDY_EVERY: Duration = Duration::from_secs(1);
/// With this much still to hash, more connections would not finish a file sooner.
const HASH_LAG: u64 = 32 << 20;

impl Dispatcher {
    pub(super) async fn keep_time(self: Arc<Self>) {
        let mut tidy_at = self.executor.now() + TIDY_EVERY;
        loop {
            let alarm_at = self.set_alarm(tidy_at);
            self.executor.timeout_at(alarm_at, self.alarm.notified()).await;
            let now = self.executor.now();
            if self.take_tick(now) {
                self.tick();
                self.mark_stalled_requests();
            }
            if now >= tidy_at {
                tidy_at = now + TIDY_EVERY;
                self.transport.close_idle(now);
                // Look-ups outlast their requests, and with none in flight there is no tick.
                self.note_queued_lookups();
                let unwanted =
                    self.queues.lock().scheduler.remove_extra(|waiting| waiting.transfer.is_finished.load(SeqCst));
                drop(unwanted);
            }
            self.start_all();
        }
    }

    fn set_alarm(&self, latest: Instant) -> Instant {
        let mut queues = self.queues.lock();
        queues.alarm_at = queues.next_wake().map_or(latest, |at| at.min(latest));
        queues.alarm_at
    }

    /// Whether a tick is due. If so, it sets the next.
    fn take_tick(&self, now: Instant) -> bool {
        let mut queues = self.queues.lock();
        if queues.tick_at.is_none_or(|at| at > now) {
            return false;
        }
        queues.tick_at = queues.has_requests_in_flight().then(|| now + Queues::TICK);
        true
    }

    fn tick(self: &Arc<Self>) {
        for transfer in self.in_flight(|_| true) {
            let mut state = transfer.state.lock();
            let now = self.executor.now();
            if state.part.as_ref().is_some_and(|part| part.unhashed() > HASH_LAG) {
                state.fetch.handle_local_lag();
            }
            if matches!(state.memory, MemoryShare::WaitingWithRequest) {
                state.fetch.handle_waiting_for_room();
            }
            state.fetch.handle_tick(now);
            if !state.fetch.is_over() {
                transfer.save_checkpoint_if_due(&mut state, now);
            }
            self.advance(&transfer, &mut state);
        }
    }
}
