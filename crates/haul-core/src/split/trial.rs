//! One file's width over time: each change is measured, and undone if it was wrong. The numbers here were chosen, and
//! `fetch/tests/races.rs` holds what they must achieve.

use std::time::{Duration, Instant};

use super::width::{FEWEST_BYTES_IF_SLOW, Outlook, Widening};
use crate::feedback::SplitLesson;
use crate::latency::LatencyBound;

/// The shortest time over which a rate is measured in full.
const FULL_MEASUREMENT: LatencyBound = LatencyBound { at_least: Duration::from_millis(100), latencies: 2 };
/// A new file gets a first look after this long. It is split then only if the case is clear,
const FIRST_LOOK: Duration = Duration::from_millis(25);
/// and if it has this many bytes left.
const SMALLEST_FOR_FIRST_LOOK: u64 = 4 << 20;
/// How long a new width gets to show its worth.
const TRIAL_TIME: LatencyBound = LatencyBound { at_least: Duration::from_millis(600), latencies: 10 };
/// More connections have paid if the rate has grown by this factor at the end of the trial.
const LEAST_GAIN: f64 = 1.2;
/// They have paid before then if they bring this share of what they would if nothing else limited them.
const CLEAR_SHARE_OF_GAIN: f64 = 0.6;
/// A file keeps this many times the connections that its rate seems to need.
const SPARE_FACTOR: f64 = 2.0;
/// Fewer connections were a mistake if the rate has fallen below this share.
const LEAST_SHARE_KEPT: f64 = 0.7;
/// Each closed connection leaves a gap, which costs one of the others a latency. Enough stay open that this comes to no
/// more than this share of the time left.
const SHARE_FOR_GAPS: f64 = 0.02;
/// The wait after more connections have not paid. It doubles with each time in a row.
const FIRST_COOLDOWN: Duration = Duration::from_secs(4);
const LONGEST_COOLDOWN: Duration = Duration::from_secs(64);

/// A file's download at one moment.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SplitSample {
    pub(crate) received: u64,
    pub(crate) left: u64,
    /// How long a request waits for its reply.
    pub(crate) latency: Duration,
    /// Whether the disk, hashing or a rate limit on this side has been the bottleneck since the last sample.
    pub(crate) is_blocked: bool,
}

/// What to do with a file's connections after a tick.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum SplitChange {
    None,
    /// The target has risen, and each connection is expected to bring so many bytes a second.
    Widened {
        rate_of_one: f64,
    },
    /// The connections beyond the target should be closed.
    Narrowed,
}

/// A number of connections, and the bytes a second that they brought together.
#[derive(Clone, Copy, Debug)]
struct MeasuredWidth {
    connections: u32,
    rate: f64,
}

#[derive(Clone, Copy, Debug)]
enum Phase {
    /// Nothing has been measured in full yet.
    New,
    Steady,
    /// More connections are on trial.
    Widened {
        from: MeasuredWidth,
    },
    /// Fewer connections are on trial.
    Narrowed {
        from: MeasuredWidth,
    },
}

/// The number of connections that one file should have.
#[derive(Debug)]
pub(crate) struct Split {
    target: u32,
    max: u32,
    phase: Phase,
    /// The most connections that have been receiving at once since the target last changed.
    reached: u32,
    /// How many requests beyond those may be in flight.
    wave: u32,
    /// Whether connections are still being opened, with no sign that the target is out of reach.
    is_opening: bool,
    /// When the current measurement began.
    measured_since: Instant,
    /// The bytes received by then.
    received_before: u64,
    cooldown: Duration,
    next_trial_from: Instant,
    has_recalled: bool,
    /// Whether the file was split on a remembered rate. It then cannot confirm that rate, which must be left to expire.
    is_from_lesson: bool,
    /// What the host has yet to be told.
    lesson: Option<SplitLesson>,
}

impl Split {
    /// One connection, for a file of which `received` bytes are there.
    pub(crate) fn new(now: Instant, received: u64, max: u32) -> Self {
        Self {
            target: 1,
            max,
            phase: Phase::New,
            reached: 1,
            wave: 1,
            is_opening: false,
            measured_since: now,
            received_before: received,
            cooldown: FIRST_COOLDOWN,
            next_trial_from: now,
            has_recalled: false,
            is_from_lesson: false,
            lesson: None,
        }
    }

    /// How many connections to have.
    pub(crate) fn target(&self) -> u32 {
        self.target
    }

    /// How many requests may be in flight now, on the way to the target.
    pub(crate) fn room(&self) -> u32 {
        self.target.min(self.reached + self.wave)
    }

    /// For each connection that the file can count on beyond `in_flight`, after how many latencies it will receive.
    pub(crate) fn coming(&self, in_flight: u32) -> impl Iterator<Item = u32> + use<> {
        let expected = if self.is_opening { self.target } else { self.reached.min(self.target) };
        let (reached, wave) = (self.reached, self.wave);
        (in_flight + 1..=expected).map(move |nth| nth.saturating_sub(reached).div_ceil(wave).max(1))
    }

    /// When a file with `left` bytes to go should get its first look, if it has not had one.
    pub(crate) fn first_look_at(&self, left: u64) -> Option<Instant> {
        let is_due = matches!(self.phase, Phase::New) && left >= SMALLEST_FOR_FIRST_LOOK && self.max > 1;
        is_due.then(|| self.measured_since + FIRST_LOOK)
    }

    /// Whether what the host has taught could change anything for a file with `left` bytes to go.
    pub(crate) fn wants_lesson(&self, left: u64) -> bool {
        !self.has_recalled && matches!(self.phase, Phase::New) && left >= 2 * FEWEST_BYTES_IF_SLOW
    }

    /// Starts a new file from what the host's earlier files have shown.
    pub(crate) fn recall(&mut self, now: Instant, lesson: Option<SplitLesson>, sample: SplitSample) -> SplitChange {
        self.has_recalled = true;
        match lesson {
            Some(SplitLesson::Pays { rate_of_one }) => {
                let change = self.widen_if_needed(now, sample, rate_of_one as f64, 1.0);
                self.is_from_lesson = change != SplitChange::None;
                change
            }
            Some(SplitLesson::DoesNotPay) => {
                self.next_trial_from = now + FIRST_COOLDOWN;
                SplitChange::None
            }
            None => SplitChange::None,
        }
    }

    /// What the last trial has shown of the host, once.
    pub(crate) fn take_lesson(&mut self) -> Option<SplitLesson> {
        self.lesson.take()
    }

    /// Notes that a reply has begun, and that so many connections are now receiving.
    pub(crate) fn handle_reply(&mut self, now: Instant, received: u64, connections: u32) {
        let is_wider = connections > self.reached;
        // A resumed file is made before its first request, whose wait must not count as slowness.
        let is_first = matches!(self.phase, Phase::New) && received == self.received_before;
        if is_wider || is_first {
            self.reached = self.reached.max(connections);
            self.restart_measurement(now, received);
        }
    }

    /// Notes that a request has brought all of its range, by when the other connections should have been open.
    pub(crate) fn handle_range_complete(&mut self) {
        self.is_opening = false;
    }

    /// Notes that a request has failed without a usable reply. From here on, connections are added one at a time.
    pub(crate) fn handle_refusal(&mut self) {
        self.is_opening = false;
        self.wave = 1;
    }

    pub(crate) fn handle_tick(&mut self, now: Instant, sample: SplitSample) -> SplitChange {
        // More connections are of no use now. A trial of them must still come to its end, or they would stay.
        if sample.is_blocked && !matches!(self.phase, Phase::Widened { .. }) {
            self.restart_measurement(now, sample.received);
        }
        let elapsed = now - self.measured_since;
        if elapsed < FIRST_LOOK {
            return SplitChange::None;
        }
        let rate = (sample.received - self.received_before) as f64 / elapsed.as_secs_f64();
        if elapsed < FULL_MEASUREMENT.at(sample.latency) {
            if self.first_look_at(sample.left).is_none() {
                return SplitChange::None;
            }
            // The shorter the look, the further off it may be.
            let margin = FULL_MEASUREMENT.at_least.div_duration_f64(elapsed).max(1.0);
            return self.widen_if_needed(now, sample, rate, margin);
        }

        let is_time_up = elapsed >= TRIAL_TIME.at(sample.latency);
        let change = match self.phase {
            Phase::New | Phase::Steady => {
                self.phase = Phase::Steady;
                self.widen_if_needed(now, sample, rate, 1.0)
            }
            Phase::Widened { from } => {
                self.judge_widening(now, sample, MeasuredWidth { connections: self.reached, rate }, from)
            }
            Phase::Narrowed { from } if is_time_up => self.judge_narrowing(now, sample, rate, from),
            Phase::Narrowed { .. } => SplitChange::None,
        };
        if is_time_up {
            self.restart_measurement(now, sample.received);
        }
        change
    }

    fn outlook(&self, sample: SplitSample, rate: f64) -> Outlook {
        Outlook { left: sample.left, connections: self.reached.min(self.target), rate, latency: sample.latency }
    }

    /// Starts a trial of more connections if the need for them is `margin` times what would justify them.
    fn widen_if_needed(&mut self, now: Instant, sample: SplitSample, rate: f64, margin: f64) -> SplitChange {
        let outlook = self.outlook(sample, rate);
        let pace = if self.cooldown > FIRST_COOLDOWN { Widening::InSteps } else { Widening::AtOnceIfShort };
        let width = outlook.next_width(self.max, pace);
        let is_needed = outlook.need_for_more() > margin && width > self.target;
        if !is_needed || sample.is_blocked || now < self.next_trial_from {
            return SplitChange::None;
        }
        self.widen(outlook, width)
    }

    /// The trial's measurement begins when a new connection receives.
    fn widen(&mut self, outlook: Outlook, width: u32) -> SplitChange {
        self.phase = Phase::Widened { from: MeasuredWidth { connections: outlook.connections, rate: outlook.rate } };
        self.target = width;
        self.reached = outlook.connections;
        self.wave = outlook.wave(width);
        self.is_opening = true;
        SplitChange::Widened { rate_of_one: outlook.rate / f64::from(outlook.connections) }
    }

    fn judge_widening(
        &mut self,
        now: Instant,
        sample: SplitSample,
        to: MeasuredWidth,
        from: MeasuredWidth,
    ) -> SplitChange {
        let is_time_up = now - self.measured_since >= TRIAL_TIME.at(sample.latency);
        // The host has granted no more connections yet, so there is nothing to judge.
        if to.connections <= from.connections {
            if is_time_up {
                self.phase = Phase::Widened { from: to };
            }
            return SplitChange::None;
        }
        let gain = to.rate / from.rate.max(1.0);
        let full_gain = f64::from(to.connections) / f64::from(from.connections);
        let is_clear = gain > LEAST_GAIN && gain > full_gain * CLEAR_SHARE_OF_GAIN;
        if !is_clear && !is_time_up {
            return SplitChange::None;
        }

        self.phase = Phase::Steady;
        let has_paid = gain > LEAST_GAIN;
        if from.connections == 1 && !sample.is_blocked && !(has_paid && self.is_from_lesson) {
            self.lesson = Some(if has_paid {
                SplitLesson::Pays { rate_of_one: from.rate as u64 }
            } else {
                SplitLesson::DoesNotPay
            });
        }
        if is_clear {
            self.cooldown = FIRST_COOLDOWN;
            return self.widen_if_needed(now, sample, to.rate, 1.0);
        }
        self.next_trial_from = now + self.cooldown;
        self.cooldown = (self.cooldown * 2).min(LONGEST_COOLDOWN);
        let needed =
            if has_paid { (f64::from(from.connections) * gain * SPARE_FACTOR).ceil() as u32 } else { from.connections };
        self.narrow(now, sample, to, needed)
    }

    fn narrow(&mut self, now: Instant, sample: SplitSample, from: MeasuredWidth, needed: u32) -> SplitChange {
        let surplus = from.connections.saturating_sub(needed);
        let seconds_for_gaps = f64::from(surplus) * sample.latency.as_secs_f64();
        let affordable = self.outlook(sample, from.rate).seconds_left() * SHARE_FOR_GAPS;
        let width = needed.max((seconds_for_gaps / affordable).ceil() as u32);
        if width >= from.connections {
            return SplitChange::None;
        }
        self.phase = Phase::Narrowed { from };
        self.target = width;
        self.reached = width;
        self.is_opening = false;
        self.restart_measurement(now, sample.received);
        SplitChange::Narrowed
    }

    /// A server that sends a first burst and then throttles makes one connection look faster than it is.
    fn judge_narrowing(&mut self, now: Instant, sample: SplitSample, rate: f64, from: MeasuredWidth) -> SplitChange {
        self.phase = Phase::Steady;
        if rate >= from.rate * LEAST_SHARE_KEPT {
            return SplitChange::None;
        }
        self.lesson = Some(SplitLesson::Pays { rate_of_one: (rate / f64::from(self.target)) as u64 });
        self.next_trial_from = now;
        self.widen(self.outlook(sample, rate), from.connections)
    }

    fn restart_measurement(&mut self, now: Instant, received: u64) {
        self.measured_since = now;
        self.received_before = received;
    }
}
