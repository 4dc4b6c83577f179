//! Virtual time, which passes only when the scheduler moves it.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

/// The time of day at which every simulation starts: 1 January 2025.
const START: Duration = Duration::from_secs(1_735_689_600);

/// A timer's deadline, and a serial number that orders timers with the same one.
type TimerKey = (Duration, u64);

/// The time since the simulation started, and the timers that wait for it.
pub(crate) struct Clock {
    /// An `Instant` cannot be made from nothing. Only differences from this one are used.
    origin: Instant,
    state: Mutex<ClockState>,
}

#[derive(Default)]
struct ClockState {
    elapsed: Duration,
    timers: BTreeMap<TimerKey, Waker>,
    serial: u64,
}

/// A future that is ready at its deadline.
pub(crate) struct Sleep {
    clock: Arc<Clock>,
    key: TimerKey,
}

impl Clock {
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self { origin: Instant::now(), state: Mutex::default() })
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.state.lock().elapsed
    }

    pub(crate) fn now(&self) -> Instant {
        self.origin + self.elapsed()
    }

    pub(crate) fn time_of_day(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + START + self.elapsed()
    }

    pub(crate) fn sleep(self: &Arc<Self>, time: Duration) -> Sleep {
        self.sleep_until(self.now() + time)
    }

    pub(crate) fn sleep_until(self: &Arc<Self>, deadline: Instant) -> Sleep {
        let mut state = self.state.lock();
        state.serial += 1;
        Sleep { clock: self.clone(), key: (deadline.saturating_duration_since(self.origin), state.serial) }
    }

    /// The time until the next timer is due, if there is one.
    pub(crate) fn until_next_timer(&self) -> Option<Duration> {
        let state = self.state.lock();
        let ((deadline, _), _) = state.timers.first_key_value()?;
        Some(deadline.saturating_sub(state.elapsed))
    }

    /// Lets time pass, and wakes the timers that are due by then.
    pub(crate) fn advance(&self, time: Duration) {
        let mut due = Vec::new();
        let mut state = self.state.lock();
        state.elapsed += time;
        let elapsed = state.elapsed;
        while let Some(timer) = state.timers.first_entry()
            && timer.key().0 <= elapsed
        {
            due.push(timer.remove());
        }
        drop(state);
        for waker in due {
            waker.wake();
        }
    }
}

impl Future for Sleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let mut state = self.clock.state.lock();
        if state.elapsed >= self.key.0 {
            return Poll::Ready(());
        }
        state.timers.insert(self.key, context.waker().clone());
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        self.clock.state.lock().timers.remove(&self.key);
    }
}
