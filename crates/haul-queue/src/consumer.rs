//! Takes as many messages from a queue as there is capacity for.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use haul_core::retry::backoff;
use tracing::debug;

use crate::error::Result;
use crate::latch::{Latch, Notifier};
use crate::lease::{Disposition, Lease, LeaseKeeper};
use crate::queue::Queue;

/// Cutting off a long poll at SQS can lose a message until its lease ends, so a stop waits for the poll. This is the
/// shortest that SQS offers.
const LONG_POLL: Duration = Duration::from_secs(1);
/// A message that is nearly done may be all that holds back the next of its group, and not every queue ends a long
/// poll when a group comes free. So running work gets this long to end before a long poll. Chosen, not measured.
const WAIT_BEFORE_LONG_POLL: Duration = Duration::from_millis(300);

/// The loop of a worker.
pub struct Consumer {
    /// Where the messages come from.
    pub queue: Arc<dyn Queue>,
    /// How long a message stays with a worker that has died.
    pub lease: Duration,
    /// Messages are taken while their weights add up to less than this. See [`Lease::set_weight`].
    pub capacity: u64,
    /// Set it to hand every message back and return.
    pub stop: Latch,
    /// Set it to return once the queue has seemed empty for as long as its counts can lag.
    pub exit_when_idle: Latch,
    /// Takes the failures of the queue that are retried.
    pub warn: Arc<dyn Fn(String) + Send + Sync>,
}

/// A message that is being worked on.
struct MessageInFlight {
    lease: Arc<Lease>,
    settled: Latch,
}

impl Consumer {
    /// Runs `work` for each message, on a thread of its own. An error that a retry cannot mend sets `stop`.
    pub fn run(&self, work: impl Fn(&Lease) -> Disposition + Send + Sync + 'static) -> Result<()> {
        let work = Arc::new(work);
        let changes = Notifier::default();
        let _subscriptions = [&self.stop, &self.exit_when_idle].map(|latch| {
            let changes = changes.clone();
            latch.on_set(move || changes.notify())
        });
        let mut in_flight = Vec::<MessageInFlight>::new();
        let count_lag = self.queue.count_lag();
        let mut empty_since = None;
        let mut failures = 0;
        let mut last_came_empty = false;

        thread::scope(|scope| {
            loop {
                let changed = changes.listen();
                if self.stop.is_set() {
                    return Ok(());
                }
                in_flight.retain(|message| !message.settled.is_set());
                if in_flight.iter().map(|message| message.lease.weight()).sum::<u64>() >= self.capacity {
                    changed.wait();
                    continue;
                }

                let may_exit = in_flight.is_empty() && self.exit_when_idle.is_set();
                let seems_empty = may_exit && self.queue.is_empty().unwrap_or(false);
                let is_short_poll = !in_flight.is_empty() && !last_came_empty;
                // Only a long poll asks all of SQS's servers, so a short one is no sign of an empty queue.
                let is_surely_empty = seems_empty && count_lag.is_zero();
                let wait = if is_surely_empty || is_short_poll { Duration::ZERO } else { LONG_POLL };
                let asked_at = Instant::now();
                let delivery = match self.queue.receive_until(self.lease, wait, &changed) {
                    Ok(delivery) => delivery,
                    Err(error) if error.is_transient() => {
                        failures += 1;
                        empty_since = None;
                        debug!(%error, failures, "cannot receive from the queue; will retry");
                        if failures == 1 {
                            (self.warn)(format!("{error}; trying again until it is back"));
                        }
                        self.stop.wait_timeout(backoff(failures).min(LONG_POLL));
                        continue;
                    }
                    Err(error) => {
                        self.stop.set();
                        return Err(error);
                    }
                };
                failures = 0;
                last_came_empty = delivery.is_none();
                if seems_empty && last_came_empty {
                    if asked_at - *empty_since.get_or_insert(asked_at) >= count_lag {
                        return Ok(());
                    }
                } else {
                    empty_since = None;
                }

                if let Some(delivery) = delivery {
                    debug!(deliveries = delivery.count, "took a message from the queue");
                    let lease = Arc::new(Lease::new(delivery, asked_at, self.lease, self.capacity, changes.clone()));
                    let settled = Latch::default();
                    in_flight.push(MessageInFlight { lease: lease.clone(), settled: settled.clone() });
                    let work = work.clone();
                    let changes = &changes;
                    scope.spawn(move || {
                        self.work_on(&lease, move |lease| work(lease));
                        settled.set();
                        changes.notify();
                    });
                } else if is_short_poll {
                    self.wait_for_any(&in_flight, WAIT_BEFORE_LONG_POLL.saturating_sub(asked_at.elapsed()));
                }
            }
        })
    }

    fn work_on(&self, lease: &Arc<Lease>, work: impl FnOnce(&Lease) -> Disposition + Send + 'static) {
        let keeper = LeaseKeeper { queue: &*self.queue, lease, stop: &self.stop };
        if let Err(error) = keeper.run(work) {
            (self.warn)(format!("{error}; the chunk comes back when its lease ends"));
        }
    }

    /// Waits until one of the messages is settled, the consumer is stopped, or `timeout` has passed.
    fn wait_for_any(&self, in_flight: &[MessageInFlight], timeout: Duration) {
        let woken = Latch::default();
        let latches = in_flight.iter().map(|message| &message.settled).chain([&self.stop]);
        let _subscriptions = Vec::from_iter(latches.map(|latch| latch.forward_to(&woken)));
        woken.wait_timeout(timeout);
    }
}
