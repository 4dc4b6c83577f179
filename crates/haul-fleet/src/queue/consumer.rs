//! Takes as many messages as there is room for, and keeps their leases while they are worked on.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::{Duration, Instant};

use haul_core::retry::backoff;
use parking_lot::Mutex;

use super::{Delivery, Queue};
use crate::{Error, Result};

const TICK: Duration = Duration::from_millis(20);
/// A poll that is cut off can take a message with it, so one that is running is waited for and must be short.
const POLL: Duration = Duration::from_secs(1);
/// A message that is nearly done may be all that keeps the next of its group back, and not every queue ends a running
/// poll when a group comes free. So a message in hand gets this long to end before a long poll begins.
const LAST_ITEMS: Duration = Duration::from_millis(300);
/// Work that has not wound down this long after a stop is handed back as it is.
const GRACE: Duration = Duration::from_millis(1500);
/// SQS counts its messages roughly, so one look is not enough to call it empty.
const EMPTY_LOOKS: u32 = 2;

/// What becomes of a message.
pub enum Verdict {
    /// It has been dealt with.
    Done,
    /// It is to be handed out again after this long.
    Again(Duration),
}

/// The hold on one message.
pub struct Lease {
    /// The message.
    pub delivery: Delivery,
    until: Mutex<Instant>,
    weight: AtomicU64,
    stop: Arc<AtomicBool>,
}

impl Lease {
    /// Whether the work should go on: the lease has not run out, and the process is not stopping.
    pub fn is_held(&self) -> bool {
        !self.stop.load(SeqCst) && Instant::now() < *self.until.lock()
    }

    /// Says how much of the room this message takes. Until that is known, it takes all.
    pub fn occupy(&self, weight: u64) {
        self.weight.store(weight, SeqCst);
    }
}

/// The loop of a worker.
pub struct Consumer {
    /// Where the messages come from.
    pub queue: Arc<dyn Queue>,
    /// How long a message stays with a worker that has died.
    pub lease: Duration,
    /// Messages are taken while their weights add up to less than this.
    pub room: u64,
    /// Set to hand everything back and return.
    pub stop: Arc<AtomicBool>,
    /// Set to return once the queue is empty.
    pub ends_when_idle: Arc<AtomicBool>,
    /// Takes the failures of the queue that are waited out.
    pub warn: Arc<dyn Fn(String) + Send + Sync>,
}

fn is_running(lease: &Arc<Lease>) -> bool {
    Arc::strong_count(lease) > 1
}

impl Consumer {
    /// Runs `work` for each message, on a thread of its own.
    pub fn run(&self, work: impl Fn(&Lease) -> Verdict + Send + Sync + 'static) -> Result<()> {
        let (work, mut held) = (Arc::new(work), Vec::<Arc<Lease>>::new());
        let (mut empty_looks, mut failures, mut was_dry) = (0, 0, false);
        thread::scope(|scope| {
            while !self.stop.load(SeqCst) && empty_looks < EMPTY_LOOKS {
                held.retain(is_running);
                if held.iter().map(|lease| lease.weight.load(SeqCst)).sum::<u64>() >= self.room {
                    thread::sleep(TICK / 4);
                    continue;
                }
                let (asked, may_end) = (Instant::now(), held.is_empty() && self.ends_when_idle.load(SeqCst));
                let is_last_look = may_end && self.queue.is_empty().unwrap_or(false);
                let is_glance = !held.is_empty() && !was_dry;
                let wait = if is_last_look || is_glance { Duration::ZERO } else { POLL };
                match self.queue.receive(self.lease, wait) {
                    Ok(None) => {
                        (empty_looks, failures, was_dry) = (if is_last_look { empty_looks + 1 } else { 0 }, 0, true);
                        while is_glance && asked.elapsed() < LAST_ITEMS && held.iter().all(is_running) {
                            thread::sleep(TICK / 4);
                        }
                    }
                    Ok(Some(delivery)) => {
                        let (until, weight) = (Mutex::new(asked + self.lease), self.room.into());
                        let lease = Arc::new(Lease { delivery, until, weight, stop: self.stop.clone() });
                        held.push(lease.clone());
                        let work = work.clone();
                        scope.spawn(move || self.keep(lease, work));
                        (empty_looks, failures, was_dry) = (0, 0, false);
                    }
                    Err(Error::Service(why)) => {
                        failures += 1;
                        if failures == 1 {
                            (self.warn)(format!("{why}; trying again until it is back"));
                        }
                        thread::sleep(backoff(failures).min(POLL));
                    }
                    Err(error) => {
                        self.stop.store(true, SeqCst);
                        return Err(error);
                    }
                }
            }
            Ok(())
        })
    }

    fn keep(&self, lease: Arc<Lease>, work: Arc<impl Fn(&Lease) -> Verdict + Send + Sync + 'static>) {
        let ((ended, verdict), worked_on) = (channel(), lease.clone());
        // A poll that was running at a stop may bring the very message that has just been handed back.
        thread::spawn(move || {
            ended.send(if worked_on.is_held() { work(&worked_on) } else { Verdict::Again(Duration::ZERO) })
        });
        let (receipt, mut stopped_at, mut tried_at) = (&lease.delivery.receipt, None, None::<Instant>);
        let verdict = loop {
            match verdict.recv_timeout(TICK * 2) {
                Ok(verdict) => break verdict,
                Err(RecvTimeoutError::Disconnected) => break Verdict::Again(POLL),
                Err(RecvTimeoutError::Timeout) => {}
            }
            let now = Instant::now();
            if self.stop.load(SeqCst) && now > *stopped_at.get_or_insert(now) + GRACE {
                break Verdict::Again(Duration::ZERO);
            }
            let left = lease.until.lock().saturating_duration_since(now);
            if !left.is_zero() && left < self.lease * 2 / 3 && tried_at.is_none_or(|at| now > at + self.lease / 12) {
                tried_at = Some(now);
                if let Ok(is_held) = self.queue.extend(receipt, self.lease) {
                    *lease.until.lock() = if is_held { now + self.lease } else { now };
                }
            }
        };
        let told = match verdict {
            Verdict::Done => self.queue.acknowledge(receipt),
            // A stale receipt may still work, and would then end the lease of the message's new holder.
            Verdict::Again(_) if Instant::now() >= *lease.until.lock() => Ok(()),
            Verdict::Again(wait) => self.queue.extend(receipt, wait).map(drop),
        };
        if let Err(error) = told {
            (self.warn)(format!("{error}; the chunk comes back when its lease ends"));
        }
    }
}
