//! The regular look at a running fetch: silence, crawling connections, and whether to split.

use std::time::{Duration, Instant};

use super::{Ending, Fetch, Lane};
use crate::cause::{Cause, CauseKind};
use crate::split::Reading;

/// How long a mirror may keep an item waiting when there are others to ask.
const MIRROR_TIMEOUT: Duration = Duration::from_secs(3);

impl Fetch {
    /// Looks at the lanes. Call it many times a second while any run. `is_behind` says that checking the file, and not
    /// receiving it, is the bottleneck.
    pub fn handle_tick(&mut self, now: Instant, is_behind: bool) {
        self.break_silence(now);
        let is_held = std::mem::take(&mut self.was_held) || is_behind || self.lanes.iter().any(|lane| lane.is_held);
        let (can_join, is_hashed) = (self.can_join() && self.outcome.is_none(), self.is_hashed());
        let Some(content) = self.content.as_mut().filter(|_| can_join) else { return };
        let reading = Reading {
            received: content.plan.received(),
            left: content.plan.left(),
            lanes: self.lanes.iter().filter(|lane| lane.is_reading && lane.ending.is_none()).count() as u32,
            latency: content.plan.latency(),
            is_held,
        };
        let mut unwanted = if is_held {
            content.plan.handle_held(now);
            Vec::new()
        } else {
            content.plan.poll_slow(now)
        };
        if self.sources.len() > 1 {
            // A slow mirror would be as slow on a new connection, so it sits out for a while.
            for lane in self.lanes.iter().filter(|lane| unwanted.contains(&lane.id)) {
                let source = &mut self.sources[lane.source];
                source.setbacks += 1;
                source.not_before = Some(now + Duration::from_millis(250 << source.setbacks.min(7)));
            }
        }
        if content.split.handle_tick(now, reading) {
            unwanted.extend(content.plan.lanes_beyond(content.split.target() as usize));
        }
        if self.rules.in_order && content.split.target() > 1 {
            content.plan.keep_in_order(content.split.target());
        } else if !self.rules.in_order && is_hashed {
            content.plan.keep_near_hashing(content.split.target());
        }
        // What a source without ranges has begun, no other request to it could take up.
        unwanted.retain(|id| self.lanes.iter().any(|lane| lane.id == *id && self.sources[lane.source].is_ranged()));
        self.abort_where(|lane| unwanted.contains(&lane.id), || Ending::Dropped);
    }

    fn break_silence(&mut self, now: Instant) {
        let untried = self.sources.iter().filter(|source| source.dropped.is_none() && source.attempts.failures() == 0);
        let timeout = self.rules.timeout;
        let for_head = if untried.count() > 1 { timeout.min(MIRROR_TIMEOUT) } else { timeout };
        for (is_reading, timeout) in [(true, timeout), (false, for_head)] {
            let is_silent = |lane: &Lane| lane.is_reading == is_reading && !lane.is_held && now - lane.heard > timeout;
            let cause = || Cause::new(CauseKind::Silent, format!("the server was silent for {timeout:?}"));
            self.abort_where(is_silent, || Ending::Failed(cause().into()));
        }
    }
}
