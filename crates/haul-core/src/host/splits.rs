//! Holds back the splitting of a host's files while it has refused ranges and served none. The numbers here were
//! chosen, not measured.

use std::time::{Duration, Instant};

use crate::feedback::RangeSignal;

/// The wait after the first refusal. It doubles with each.
const FIRST_WAIT: Duration = Duration::from_millis(200);
/// The refusals may have been a cap on connections, so the host is never written off for good.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub(super) struct SplitBackoff {
    has_served_range: bool,
    wait: Duration,
    until: Option<Instant>,
}

impl SplitBackoff {
    pub(super) fn handle_signal(&mut self, now: Instant, signal: RangeSignal) {
        match signal {
            RangeSignal::Served => *self = Self { has_served_range: true, ..Self::default() },
            RangeSignal::SplitRefused if self.has_served_range => {}
            RangeSignal::SplitRefused => {
                self.wait = (self.wait * 2).clamp(FIRST_WAIT, LONGEST_WAIT);
                self.until = Some(now + self.wait);
            }
        }
    }

    pub(super) fn has_served_range(&self) -> bool {
        self.has_served_range
    }

    pub(super) fn until(&self) -> Option<Instant> {
        self.until
    }
}
