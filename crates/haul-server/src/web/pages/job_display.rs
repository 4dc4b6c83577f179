//! The text and the shares that the templates show for a job.

use haul_books::progress::roughly;
use haul_core::text::{count, grouped, size};

use crate::store::activity::PartialFile;
use crate::store::jobs::JobKind;
use crate::store::status::{JobState, JobStatus};

/// A job's state as people see it, which tells more than the state that programs get.
pub(super) struct StateBadge {
    pub(super) label: String,
    /// Its class in the style sheet.
    pub(super) tone: &'static str,
}

/// `18.00 MiB of 40.00 MiB`, or the first alone.
fn size_of_whole(part: u64, whole: Option<u64>) -> String {
    whole.map_or_else(|| size(part), |whole| format!("{} of {}", size(part), size(whole)))
}

impl JobStatus {
    pub(super) fn is_import(&self) -> bool {
        self.kind == JobKind::Import
    }

    pub(super) fn title(&self) -> &str {
        self.preview.as_deref().unwrap_or(&self.name)
    }

    /// What it is and when it was made, such as `Files · 2025-03-01 14:05 UTC`.
    pub(super) fn origin(&self) -> String {
        let kind = if self.is_import() { "Books" } else { "Files" };
        let pasted = if self.preview.is_some() { ", pasted" } else { "" };
        let to_the_minute = self.created_at.rsplit_once(':').unwrap_or_default().0;
        format!("{kind}{pasted} · {} UTC", to_the_minute.replace('T', " "))
    }

    pub(super) fn badge(&self) -> StateBadge {
        let (label, tone) = match self.state {
            JobState::Queued => ("Queued".into(), "plain"),
            JobState::Running if self.is_stalled => ("Waiting".into(), "note"),
            JobState::Running => ("Running".into(), "good"),
            JobState::Paused => ("Paused".into(), "note"),
            JobState::Cancelled => ("Cancelled".into(), "plain"),
            JobState::Finished if self.failed == 0 => ("Finished".into(), "good"),
            JobState::Finished if self.done == 0 => ("Failed".into(), "bad"),
            JobState::Finished => (format!("Finished, {} failed", grouped(self.failed)), "note"),
        };
        StateBadge { label, tone }
    }

    /// The rows that were tried and failed, without those that were cancelled.
    pub(super) fn truly_failed(&self) -> u64 {
        self.failed.saturating_sub(self.cancelled)
    }

    /// The green part of the bar, in rows. Bytes decide once all sizes are known. Until then, a file that is under way
    /// counts as a part of its row.
    pub(super) fn rows_achieved(&self) -> f64 {
        match self.share_of_bytes() {
            Some(share) => (self.done + self.waiting) as f64 * share,
            None => self.done as f64 + self.partial_files.iter().map(PartialFile::share).sum::<f64>(),
        }
    }

    /// The size of the whole job, while it is unfinished and every file's size is known.
    fn bytes_to_reach(&self) -> Option<u64> {
        self.expected_bytes.filter(|&expected| expected > 0 && !self.has_ended())
    }

    /// From 0 to 1.
    fn share_of_bytes(&self) -> Option<f64> {
        self.bytes_to_reach().map(|expected| (self.received_bytes as f64 / expected as f64).min(1.0))
    }

    /// The share of the bytes if that is known, or else of the rows. It says 100 only when every row is done.
    pub(super) fn percent(&self) -> u64 {
        if self.done == self.total {
            return 100;
        }
        let percent = match self.share_of_bytes() {
            Some(share) => share * 100.0,
            None => self.rows_achieved() * 100.0 / self.total as f64,
        };
        (percent as u64).min(99)
    }

    /// What [`Self::percent`] is a share of.
    pub(super) fn percent_caption(&self) -> String {
        match self.bytes_to_reach() {
            Some(expected) => format!("of {}", size(expected)),
            None => format!("of {}", count(self.total, "row")),
        }
    }

    pub(super) fn done_word(&self) -> &'static str {
        if self.is_import() { "found" } else { "saved" }
    }

    pub(super) fn size_so_far(&self) -> String {
        size_of_whole(self.received_bytes, self.bytes_to_reach())
    }

    /// The speed and the time left.
    pub(super) fn pace(&self) -> String {
        if !self.is_active() || self.is_stalled {
            return String::new();
        }
        let speed = self.bytes_per_second.filter(|&speed| speed > 0).map(|speed| format!("{}/s", size(speed)));
        let time_left = self.eta_seconds.map(|seconds| format!("About {} left", roughly(seconds)));
        let parts = Vec::from_iter(speed.into_iter().chain(time_left));
        let has_begun = self.done > 0 || self.received_bytes > 0 || self.reason.is_some();
        if parts.is_empty() && !has_begun { "Getting started…".into() } else { parts.join(" · ") }
    }

    pub(super) fn summary(&self) -> String {
        let mut summary = format!("{} of {} {}", grouped(self.done), count(self.total, "row"), self.done_word());
        if !self.is_import() {
            summary += &format!(" ({})", self.size_so_far());
        }
        let others = [(self.truly_failed(), "failed"), (self.cancelled, "cancelled"), (self.repeated, "repeated")];
        for (rows, word) in others.into_iter().filter(|&(rows, _)| rows > 0) {
            summary += &format!(", {} {word}", grouped(rows));
        }
        summary
    }

    /// Why there are fewer books or files than rows.
    pub(super) fn repeats_note(&self) -> Option<String> {
        let repeats = match self.repeated {
            0 => return None,
            1 => "1 row repeats an earlier one".into(),
            rows => format!("{} rows repeat earlier ones", grouped(rows)),
        };
        let once = if self.is_import() { "book is in your library" } else { "file is saved" };
        Some(format!("{repeats}. Every row is counted, but each {once} only once."))
    }
}

impl PartialFile {
    /// From 0 to 1. It is 0 if the length is unknown.
    fn share(&self) -> f64 {
        self.length.filter(|&length| length > 0).map_or(0.0, |length| (self.received as f64 / length as f64).min(1.0))
    }

    pub(super) fn size_so_far(&self) -> String {
        size_of_whole(self.received, self.length)
    }
}
