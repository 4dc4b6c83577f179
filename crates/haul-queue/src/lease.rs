//! The lease on one message, and the thread that renews it while the message is worked on.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::channel;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::debug;

use crate::error::Result;
use crate::latch::{Latch, Notifier, Subscription};
use crate::queue::{Delivery, Extension, Queue};

/// Work that has not ended this long after a stop is abandoned, and its message handed back. Chosen, not measured.
const STOP_GRACE: Duration = Duration::from_millis(1500);
/// Keeps a message whose work panics from coming back in a tight loop. SQS counts in whole seconds.
const RETRY_AFTER_PANIC: Duration = Duration::from_secs(1);
/// A lease is renewed when a third of it has passed, which leaves two thirds for retries.
const RENEWALS_PER_LEASE: u32 = 3;
/// A renewal that failed is retried after a twelfth of the lease, so about eight retries fit. Chosen, not measured.
const RENEWAL_RETRIES_PER_LEASE: u32 = 12;

/// What is to become of a message after the work on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposition {
    /// It has been dealt with, and is removed.
    Done,
    /// It is handed out again after this long.
    RetryAfter(Duration),
}

impl Disposition {
    /// It is handed out again at once.
    pub const RETRY_NOW: Self = Self::RetryAfter(Duration::ZERO);
}

/// The right to work on one message.
pub struct Lease {
    /// The message.
    pub delivery: Delivery,
    /// How long each renewal lasts.
    pub duration: Duration,
    expires_at: Mutex<Instant>,
    weight: AtomicU64,
    lost: Latch,
    overtime: Latch,
    /// Wakes the consumer when the weight changes.
    consumer: Notifier,
}

impl Lease {
    pub(crate) fn new(delivery: Delivery, from: Instant, duration: Duration, weight: u64, consumer: Notifier) -> Self {
        Self {
            delivery,
            duration,
            expires_at: Mutex::new(from + duration),
            weight: weight.into(),
            lost: Latch::default(),
            overtime: Latch::default(),
            consumer,
        }
    }

    /// Whether the work should go on: the lease has not expired or is in overtime, and the consumer is not stopping.
    pub fn is_held(&self) -> bool {
        !self.lost.is_set() && !self.has_expired()
    }

    /// Runs `callback` as soon as the lease is no longer held, or at once if it is lost already. The callback must
    /// not block. Keep the subscription for as long as the callback is wanted.
    pub fn on_lost(&self, callback: impl FnOnce() + Send + 'static) -> Subscription {
        self.lost.on_set(callback)
    }

    /// Whether the lease has reached the longest that its queue allows. The work goes on, since a new start would only
    /// run into the same limit. But the queue is about to hand the message out again.
    pub fn is_in_overtime(&self) -> bool {
        self.overtime.is_set()
    }

    /// Runs `callback` when the lease goes [into overtime](Self::is_in_overtime). The callback must not block.
    pub fn on_overtime(&self, callback: impl FnOnce() + Send + 'static) -> Subscription {
        self.overtime.on_set(callback)
    }

    /// Sleeps for `duration`, but wakes at once if the lease is lost.
    pub fn sleep(&self, duration: Duration) {
        self.lost.wait_timeout(duration);
    }

    /// Says how much of the consumer's capacity this message takes. Until this is called, it takes all of it.
    pub fn set_weight(&self, weight: u64) {
        if self.weight.swap(weight, SeqCst) != weight {
            self.consumer.notify();
        }
    }

    pub(crate) fn weight(&self) -> u64 {
        self.weight.load(SeqCst)
    }

    fn has_expired(&self) -> bool {
        self.deadline().is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// When the work must stop unless the lease is renewed.
    fn deadline(&self) -> Option<Instant> {
        if self.is_in_overtime() { None } else { Some(*self.expires_at.lock()) }
    }
}

/// Runs the work on one message and renews its lease meanwhile.
pub(crate) struct LeaseKeeper<'a> {
    pub(crate) queue: &'a dyn Queue,
    pub(crate) lease: &'a Arc<Lease>,
    pub(crate) stop: &'a Latch,
}

enum KeeperWakeup {
    WorkEnded(Disposition),
    Stopping,
    /// The queue says that the lease is someone else's.
    LeaseRefused,
}

impl LeaseKeeper<'_> {
    /// Runs `work`, and then tells the queue what becomes of the message.
    pub(crate) fn run(&self, work: impl FnOnce(&Lease) -> Disposition + Send + 'static) -> Result<()> {
        let (sender, wakeups) = channel();
        let _lost_on_stop = self.stop.forward_to(&self.lease.lost);
        let stop_sender = sender.clone();
        let _woken_on_stop = self.stop.on_set(move || _ = stop_sender.send(KeeperWakeup::Stopping));

        // This thread is not joined, since work that ignores a stop must not hold the process up.
        let lease = self.lease.clone();
        let work_sender = sender.clone();
        thread::spawn(move || _ = work_sender.send(KeeperWakeup::WorkEnded(run_if_held(&lease, work))));

        let work_ended = Latch::default();
        let disposition = thread::scope(|scope| {
            // Renewals have a thread of their own, so that one that hangs does not delay the news of the expiry.
            scope.spawn(|| self.renew_until(&work_ended, || _ = sender.send(KeeperWakeup::LeaseRefused)));
            let mut abandon_at = None;
            let disposition = loop {
                if self.lease.has_expired() && !self.lease.lost.is_set() {
                    debug!("the lease on a message is lost");
                    self.lease.lost.set();
                }
                let deadline = if self.lease.lost.is_set() { abandon_at } else { self.lease.deadline() };
                let wakeup = match deadline {
                    Some(deadline) => wakeups.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok(),
                    None => wakeups.recv().ok(),
                };
                match wakeup {
                    Some(KeeperWakeup::WorkEnded(disposition)) => break disposition,
                    Some(KeeperWakeup::Stopping) => abandon_at = Some(Instant::now() + STOP_GRACE),
                    Some(KeeperWakeup::LeaseRefused) | None => {}
                }
                if abandon_at.is_some_and(|at| Instant::now() >= at) {
                    debug!("abandoning work that did not end after the stop");
                    break Disposition::RETRY_NOW;
                }
            };
            work_ended.set();
            disposition
        });
        self.settle(disposition)
    }

    fn renew_until(&self, work_ended: &Latch, on_refused: impl FnOnce()) {
        let duration = self.lease.duration;
        let interval = duration / RENEWALS_PER_LEASE;
        let mut renew_at = *self.lease.expires_at.lock() - duration + interval;
        while !work_ended.wait_timeout(renew_at.saturating_duration_since(Instant::now())) && !self.lease.has_expired()
        {
            let asked_at = Instant::now();
            match self.queue.extend(&self.lease.delivery.receipt, duration) {
                Ok(Extension::Granted) => {
                    *self.lease.expires_at.lock() = asked_at + duration;
                    renew_at = asked_at + interval;
                }
                Ok(Extension::LimitReached) => {
                    debug!("the queue extends a lease no further; the work goes on without it");
                    return self.lease.overtime.set();
                }
                Ok(Extension::Lost) => {
                    *self.lease.expires_at.lock() = asked_at;
                    return on_refused();
                }
                Err(error) => {
                    debug!(%error, "cannot renew a lease; will retry");
                    renew_at = asked_at + duration / RENEWAL_RETRIES_PER_LEASE;
                }
            }
        }
    }

    fn settle(&self, disposition: Disposition) -> Result<()> {
        let receipt = &self.lease.delivery.receipt;
        match disposition {
            Disposition::Done => self.queue.acknowledge(receipt),
            // SQS may accept a stale receipt, which would end the lease of the message's new holder.
            Disposition::RetryAfter(_) if self.lease.has_expired() || self.lease.is_in_overtime() => Ok(()),
            Disposition::RetryAfter(delay) => {
                debug!(?delay, "handing a message back to the queue");
                self.queue.extend(receipt, delay).map(drop)
            }
        }
    }
}

fn run_if_held(lease: &Lease, work: impl FnOnce(&Lease) -> Disposition) -> Disposition {
    // A long poll that was running at a stop can bring a message, even the one that has just been handed back.
    if !lease.is_held() {
        return Disposition::RETRY_NOW;
    }
    catch_unwind(AssertUnwindSafe(|| work(lease))).unwrap_or(Disposition::RetryAfter(RETRY_AFTER_PANIC))
}
