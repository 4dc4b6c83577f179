//! Refusals that come at random, whatever the load. The numbers here were chosen, not measured.

/// How many of the latest replies are remembered: one for each bit of [`RefusalNoise::recent`].
const REMEMBERED: u32 = u32::BITS;
/// This many times the refusals that are expected among those are tolerated,
const TOLERANCE_FACTOR: u32 = 2;
/// and this many more, since they come in clusters.
const TOLERANCE_MARGIN: u32 = 4;
/// Each time that refusals again turn out to be noise, at least this many more are tolerated.
const TOLERANCE_STEP: u32 = 2;
/// A host that refuses more than this, three in four, is overloaded whatever the reason.
const MAX_TOLERATED: u32 = 24;
/// After this many answers in a row the noise has stopped.
const QUIET_AFTER: u32 = 256;

/// How many refusals a host is allowed before it is slowed down. That is none, until slowing down has not helped.
#[derive(Debug, Default)]
pub(super) struct RefusalNoise {
    /// The latest replies, newest in the lowest bit, 1 for a refusal.
    recent: u32,
    tolerated: u32,
    served_in_a_row: u32,
}

impl RefusalNoise {
    pub(super) fn handle_served(&mut self) {
        self.recent <<= 1;
        self.served_in_a_row = self.served_in_a_row.saturating_add(1);
        if self.served_in_a_row == QUIET_AFTER {
            self.tolerated = 0;
        }
    }

    pub(super) fn handle_refusal(&mut self) {
        self.recent = (self.recent << 1) | 1;
        self.served_in_a_row = 0;
    }

    /// Whether there have lately been more refusals than noise explains.
    pub(super) fn is_exceeded(&self) -> bool {
        self.recent.count_ones() > self.tolerated
    }

    /// Notes that this share of all requests is refused at any rate.
    pub(super) fn tolerate(&mut self, refused_share: f64) {
        let wanted = (refused_share * f64::from(REMEMBERED * TOLERANCE_FACTOR)) as u32 + TOLERANCE_MARGIN;
        self.tolerated = wanted.max(self.tolerated + TOLERANCE_STEP).min(MAX_TOLERATED);
    }
}
