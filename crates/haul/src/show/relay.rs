//! Keeps what a job has to show for a program that embeds haul, which shows it in its own way.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use haul_engine::Progress;
use parking_lot::Mutex;

use super::failures::FailedItem;
use super::meter::SpeedMeter;
use super::text::headline;

/// Ten updates a second look smooth.
const UPDATE_INTERVAL: Duration = Duration::from_millis(100);

/// A job's progress, ready to be drawn.
#[derive(Clone)]
pub struct ProgressLine {
    /// How much of the job is behind it, from 0 to 1.
    pub share: f64,
    /// Its counts, its speed and why it waits, without control characters.
    pub text: String,
}

/// Makes the lines of one job.
pub(crate) struct ProgressLines {
    began: Instant,
    meter: SpeedMeter,
}

impl ProgressLines {
    pub(crate) fn new() -> Self {
        Self { began: Instant::now(), meter: SpeedMeter::default() }
    }

    pub(crate) fn line(&mut self, progress: &Progress) -> ProgressLine {
        let estimate = self.meter.estimate(self.began.elapsed(), progress);
        let mut text = headline(progress, &estimate);
        if let Some(wait) = progress.waits.first() {
            text += &format!("; {wait}");
        }
        ProgressLine { share: estimate.share, text: haul_core::text::printable(&text).into() }
    }
}

/// What a job has told so far.
#[derive(Default)]
pub(crate) struct Relayed {
    pub(crate) notes: Vec<String>,
    pub(crate) warnings: Vec<String>,
    pub(crate) failures: Vec<FailedItem>,
    pub(crate) line: Option<ProgressLine>,
    /// The job's counts, once it has ended.
    pub(crate) end: Option<Progress>,
}

enum Order {
    Cancel,
    Leave,
}

/// Stands between a job and the program, in place of the terminal and the signals.
#[derive(Default)]
pub(crate) struct Relay {
    pub(crate) relayed: Mutex<Relayed>,
    control: Mutex<Control>,
}

#[derive(Default)]
struct Control {
    is_cancelled: bool,
    /// The way to the thread that follows the job, from the job's start on.
    follower: Option<mpsc::Sender<Order>>,
}

impl Relay {
    /// Has the job stop, now or as soon as it starts. Returns whether it has started, and so has a place to save.
    pub(crate) fn cancel(&self) -> bool {
        let mut control = self.control.lock();
        control.is_cancelled = true;
        let Some(follower) = &control.follower else { return false };
        let _ = follower.send(Order::Cancel);
        true
    }

    /// Notes the job's `progress` until `wait` returns, and calls `cancel` if the program asks for that.
    pub(super) fn follow<T>(
        &self,
        progress: impl Fn() -> Progress + Sync,
        cancel: impl Fn() + Sync,
        wait: impl FnOnce() -> T,
    ) -> T {
        let (follower, orders) = mpsc::channel();
        let mut control = self.control.lock();
        if control.is_cancelled {
            cancel();
        }
        control.follower = Some(follower.clone());
        drop(control);

        let (progress, cancel) = (&progress, &cancel);
        let result = std::thread::scope(|scope| {
            let _leave = LeaveOnDrop(follower);
            scope.spawn(move || {
                let mut lines = ProgressLines::new();
                loop {
                    match orders.recv_timeout(UPDATE_INTERVAL) {
                        Ok(Order::Cancel) => cancel(),
                        Ok(Order::Leave) | Err(RecvTimeoutError::Disconnected) => return,
                        Err(RecvTimeoutError::Timeout) => {
                            let line = lines.line(&progress());
                            self.relayed.lock().line = Some(line);
                        }
                    }
                }
            });
            wait()
        });
        self.relayed.lock().end = Some(progress());
        result
    }
}

/// Ends the thread that follows a job, also when the job panics.
struct LeaveOnDrop(mpsc::Sender<Order>);

impl Drop for LeaveOnDrop {
    fn drop(&mut self) {
        let _ = self.0.send(Order::Leave);
    }
}
