//! A job's speed and the time that it has left, from its last few seconds.

use std::collections::VecDeque;
use std::time::Duration;

use haul_engine::Progress;

const SPAN: Duration = Duration::from_secs(5);
const SHORTEST_SPAN: Duration = Duration::from_millis(300);

pub(crate) struct Reading {
    /// How much of the job is behind it, from 0 to 1.
    pub(super) share: f64,
    /// The bytes of done and running files.
    pub(super) bytes: u64,
    pub(super) speed: f64,
    pub(super) left: Option<Duration>,
}

/// When, the bytes received by then, and the items fetched, those under way in part.
type Sample = (Duration, u64, f64);

#[derive(Default)]
pub(super) struct Meter(VecDeque<Sample>);

impl Meter {
    pub(super) fn read(&mut self, now: Duration, progress: &Progress) -> Reading {
        let files = || progress.running.iter();
        let under_way: f64 = files().filter_map(|file| Some(file.received as f64 / file.length?.max(1) as f64)).sum();
        let fetched = (progress.done - progress.kept + progress.failed) as f64 + under_way;
        self.0.push_back((now, progress.received, fetched));
        while self.0.len() > 2 && now - self.0[1].0 >= SPAN {
            self.0.pop_front();
        }
        let (since, received, fetched_before) = self.0[0];
        let seconds = (now - since).as_secs_f64();
        let speed = if seconds > 0.0 {
            (progress.received - received) as f64 / seconds
        } else {
            progress.received as f64 / now.as_secs_f64()
        };

        let bytes = progress.bytes + files().map(|file| file.received).sum::<u64>();
        // Once every pending file is running its length is known, and bytes say more than items.
        let missing: u64 = files().filter_map(|file| Some(file.length?.saturating_sub(file.received))).sum();
        let is_all_known = progress.pending() == files().filter(|file| file.length.is_some()).count() as u64;
        let to_do = (progress.pending() as f64 - under_way).max(0.0);
        let (by_bytes, by_items) = (missing as f64 / speed, to_do * seconds / (fetched - fetched_before));
        let left = if is_all_known { by_bytes } else { by_items.max(by_bytes) };
        let share = match is_all_known && progress.total <= 16 {
            true => bytes as f64 / (bytes + missing).max(1) as f64,
            false => 1.0 - to_do / progress.total.max(1) as f64,
        };
        let is_known = !progress.is_listing && now - since >= SHORTEST_SPAN && left < 1e7;
        Reading {
            share: if progress.total == 0 { 0.0 } else { share },
            bytes,
            speed,
            left: Duration::try_from_secs_f64(left).ok().filter(|_| is_known),
        }
    }
}
