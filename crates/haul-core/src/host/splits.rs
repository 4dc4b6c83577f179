//! What is known about splitting a host's files: whether it pays, and whether to hold it back because the host has
//! refused ranges and served none. The numbers here were chosen, not measured.

use std::time::{Duration, Instant};

use crate::feedback::{RangeSignal, SplitLesson};

/// The wait after the first refusal. It doubles with each.
const FIRST_WAIT: Duration = Duration::from_millis(200);
/// The refusals may have been a cap on connections, so the host is never written off for good.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// Links and servers change, so what a split has shown is forgotten after this long.
const LESSON_HOLDS_FOR: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub(super) struct HostSplits {
    has_served_range: bool,
    wait: Duration,
    until: Option<Instant>,
    lesson: Option<(SplitLesson, Instant)>,
}

impl HostSplits {
    pub(super) fn handle_signal(&mut self, now: Instant, signal: RangeSignal) {
        match signal {
            RangeSignal::Served => *self = Self { has_served_range: true, lesson: self.lesson, ..Self::default() },
            RangeSignal::SplitRefused if self.has_served_range => {}
            RangeSignal::SplitRefused => {
                self.wait = (self.wait * 2).clamp(FIRST_WAIT, LONGEST_WAIT);
                self.until = Some(now + self.wait);
            }
        }
    }

    pub(super) fn handle_lesson(&mut self, now: Instant, lesson: SplitLesson) {
        self.lesson = Some((lesson, now + LESSON_HOLDS_FOR));
    }

    /// The last lesson, and until when it holds.
    pub(super) fn lesson(&self) -> Option<(SplitLesson, Instant)> {
        self.lesson
    }

    pub(super) fn has_served_range(&self) -> bool {
        self.has_served_range
    }

    pub(super) fn until(&self) -> Option<Instant> {
        self.until
    }
}
