//! Turns the engine's progress into what a job's page says: the speed, the files under way, and what holds them up.

use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use haul_books::progress::roughly;
use haul_core::address::Address;
use haul_core::text::count;
use haul_engine::Progress;

use crate::store::activity::{ChunkReport, PartialFile};

/// The speed is the mean over this long. Chosen, not measured.
const SPEED_WINDOW: Duration = Duration::from_secs(3);
/// Hosts that have sent nothing for this long are called silent, well before their requests time out.
/// Chosen, not measured.
const SILENCE: Duration = Duration::from_secs(5);
/// Each reported file is a write to the database. This is twice as many as one host sends at once by default.
const MOST_REPORTED_FILES: usize = 64;

struct Sample {
    at: Instant,
    received: u64,
}

/// Watches one run of the engine.
pub(super) struct Meter {
    /// Oldest first, and never empty.
    samples: VecDeque<Sample>,
    ended_items: u64,
    /// When a byte last came or an item ended.
    moved_at: Instant,
}

fn describe_silence<'a>(urls: impl Iterator<Item = &'a str>, silence: Duration) -> Option<String> {
    let addresses = urls.filter_map(|url| Address::parse(url).ok());
    let hosts = BTreeSet::from_iter(addresses.map(|address| address.host().authority().to_owned()));
    let first = hosts.first()?;
    let others = match hosts.len() as u64 - 1 {
        0 => String::new(),
        others => format!(" or {}", count(others, "other host")),
    };
    Some(format!("Nothing has come from {first}{others} for {}. haul keeps trying.", roughly(silence.as_secs())))
}

impl Meter {
    pub(super) fn new(now: Instant) -> Self {
        Self { samples: [Sample { at: now, received: 0 }].into(), ended_items: 0, moved_at: now }
    }

    /// Takes a sample, and returns the bytes a second.
    fn speed(&mut self, now: Instant, received: u64) -> u64 {
        while self.samples.get(1).is_some_and(|second| now - second.at >= SPEED_WINDOW) {
            self.samples.pop_front();
        }
        self.samples.push_back(Sample { at: now, received });
        let first = &self.samples[0];
        ((received - first.received) as f64 / (now - first.at).as_secs_f64()).ceil() as u64
    }

    /// `pending_urls` are those of the items that have not ended.
    pub(super) fn report<'a>(
        &mut self,
        now: Instant,
        progress: &Progress,
        pending_urls: impl Iterator<Item = &'a str>,
    ) -> ChunkReport {
        let ended_items = progress.done + progress.failed;
        let has_new_bytes = self.samples.back().is_some_and(|last| last.received < progress.received);
        // A file that is whole is being checked or stored, and waits for no host.
        let has_whole_file = progress.running.iter().any(|file| file.length == Some(file.received));
        if has_new_bytes || has_whole_file || ended_items > self.ended_items {
            self.moved_at = now;
        }
        self.ended_items = ended_items;
        let silence = now - self.moved_at;
        let reason = match progress.waits.first() {
            Some(wait) => Some(wait.to_string()),
            None if silence >= SILENCE => describe_silence(pending_urls, silence),
            None => None,
        };
        let files = progress.running.iter().take(MOST_REPORTED_FILES).map(|file| PartialFile {
            name: file.name.clone(),
            received: file.received,
            length: file.length,
        });
        ChunkReport { reason, bytes_per_second: self.speed(now, progress.received), files: files.collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_speed_is_recent_and_silent_hosts_are_named() {
        let start = Instant::now();
        let mut meter = Meter::new(start);
        let mut report = |second, received| {
            let mut progress = Progress::default();
            progress.received = received;
            let urls = ["http://a.test/1", "http://b.test/2", "http://b.test/3"].into_iter();
            let report = meter.report(start + Duration::from_secs(second), &progress, urls);
            (report.bytes_per_second, report.reason)
        };
        assert_eq!([report(1, 100), report(2, 400), report(5, 400)], [(100, None), (200, None), (0, None)]);
        let silence = "Nothing has come from a.test or 1 other host for 5 seconds. haul keeps trying.";
        assert_eq!(report(7, 400), (0, Some(silence.into())));
        assert_eq!(report(8, 700), (100, None));
    }
}
