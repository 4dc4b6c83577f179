//! Progress in words, and how often it is printed where there are no bars.

use std::time::Duration;

use haul_core::text::{grouped, size};
use haul_engine::{Progress, Running};

use super::meter::Estimate;

/// Off a terminal, the first line of progress comes after this long, so that a short job prints none. Chosen, not
/// measured.
pub(super) const FIRST_LINE: Duration = Duration::from_secs(2);
/// The gaps between lines then double up to this, which keeps the output of a long job short. Chosen, not measured.
pub(super) const LONGEST_GAP: Duration = Duration::from_secs(30);

pub(crate) fn time(time: Duration) -> String {
    match time.as_secs() {
        0..10 => format!("{:.1} s", time.as_secs_f64()),
        seconds @ 10..90 => format!("{seconds} s"),
        seconds @ 90..3600 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
    }
}

pub(super) fn time_left(seconds: u64) -> String {
    format!("{} left", time(Duration::from_secs(seconds)).replace(".0 s", " s"))
}

/// `1.00 MiB of 4.00 MiB`, or the first alone if the length is unknown.
pub(super) fn received(file: &Running) -> String {
    match file.length {
        Some(length) => format!("{} of {}", size(file.received), size(length)),
        None => size(file.received),
    }
}

/// The running file of a job that has no other.
pub(super) fn only_file(progress: &Progress) -> Option<&Running> {
    match &progress.running[..] {
        [file] if progress.total == 1 => Some(file),
        _ => None,
    }
}

/// The job in one line, without its bar.
pub(super) fn headline(progress: &Progress, estimate: &Estimate) -> String {
    let mut parts = Vec::new();
    if let Some(file) = only_file(progress) {
        parts.push(received(file));
    } else {
        let more = if progress.is_listing { "+" } else { "" };
        parts.push(format!("{} of {}{more}", grouped(progress.done), grouped(progress.total)));
        parts.push(size(estimate.bytes));
    }
    if progress.failed > 0 {
        parts.push(format!("{} failed", grouped(progress.failed)));
    }
    parts.push(format!("{}/s", size(estimate.speed as u64)));
    if let Some(left) = estimate.left {
        // Rounded up, so that a running job never has "0 s left".
        parts.push(time_left(left.as_secs() + 1));
    }
    parts.join(", ")
}
