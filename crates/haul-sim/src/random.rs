//! The random choices that the simulation makes. All of them follow from its seed.

use std::ops::Range;
use std::time::Duration;

/// A seeded source of choices.
pub(crate) struct Random(fastrand::Rng);

impl Random {
    pub(crate) fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    /// A source of its own for one component, so that its choices do not shift those of the others.
    pub(crate) fn fork(&mut self) -> Self {
        Self(self.0.fork())
    }

    /// True in `percent` cases of a hundred.
    pub(crate) fn chance(&mut self, percent: u32) -> bool {
        self.0.u32(..100) < percent
    }

    pub(crate) fn within(&mut self, range: Range<usize>) -> usize {
        self.0.usize(range)
    }

    /// One of `choices`. A choice that is listed twice is twice as likely.
    pub(crate) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.within(0..choices.len())]
    }

    pub(crate) fn shuffle<T>(&mut self, things: &mut [T]) {
        self.0.shuffle(things);
    }

    /// A number in `range` for which each order of magnitude is as likely as the others. The range must start above 0.
    pub(crate) fn magnitude(&mut self, range: Range<usize>) -> usize {
        let doublings = (range.end / range.start).max(2).ilog2();
        let low = range.start << self.0.u32(..doublings);
        let high = if low * 4 > range.end { range.end } else { low * 2 };
        self.within(low..high)
    }

    /// A time with a [`magnitude`](Self::magnitude) of so many milliseconds.
    pub(crate) fn millis(&mut self, range: Range<usize>) -> Duration {
        Duration::from_micros(self.magnitude(range.start * 1000..range.end * 1000) as u64)
    }
}
