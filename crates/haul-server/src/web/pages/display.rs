//! The text that the templates show for a job and for a book.

use haul_books::progress::roughly;
use haul_core::text::{count, grouped, size};

use crate::store::jobs::JobKind;
use crate::store::library::LibraryBook;
use crate::store::status::{JobState, JobStatus};

/// The colours that the style sheet has for books without a cover.
const COVER_COLOURS: u64 = 8;

impl JobStatus {
    pub(super) fn is_import(&self) -> bool {
        self.kind == JobKind::Import
    }

    pub(super) fn state_label(&self) -> &'static str {
        match self.state {
            JobState::Queued => "Queued",
            JobState::Running => "Running",
            JobState::Paused => "Paused",
            JobState::Finished => "Finished",
            JobState::Cancelled => "Cancelled",
        }
    }

    /// It never says 100 while a row waits.
    pub(super) fn percent(&self) -> u64 {
        (self.done + self.failed) * 100 / self.total.max(1)
    }

    pub(super) fn time_left(&self) -> String {
        match (self.state, self.eta_seconds) {
            (JobState::Running, Some(seconds)) => format!("About {} left", roughly(seconds)),
            (JobState::Running | JobState::Queued, _) if self.reason.is_none() && self.receiving.is_none() => {
                "Getting started…".into()
            }
            _ => String::new(),
        }
    }

    pub(super) fn summary(&self) -> String {
        let done = if self.is_import() { "found".into() } else { format!("saved ({})", size(self.bytes)) };
        let failed = if self.failed > 0 { format!(", {} failed", grouped(self.failed)) } else { String::new() };
        format!("{} of {} {done}{failed}", grouped(self.done), count(self.total, "row"))
    }

    pub(super) fn day(&self) -> &str {
        self.created_at.split('T').next().unwrap_or_default()
    }
}

impl LibraryBook {
    pub(super) fn title(&self) -> String {
        self.book.title.clone().unwrap_or_else(|| format!("ISBN {}", self.isbn))
    }

    pub(super) fn authors(&self) -> String {
        self.book.authors.join(", ")
    }

    /// Picks a colour from the ISBN without its check digit. The factor keeps books with neighbouring numbers apart.
    pub(super) fn cover_colour(&self) -> u64 {
        self.isbn.number() / 10 * 3 % COVER_COLOURS
    }

    /// The rating as stars, and as a number for those who cannot see them.
    pub(super) fn stars(&self) -> Option<(String, f64)> {
        let hundredths = self.rating?;
        Some((
            "★".repeat(hundredths as usize / 100) + ["", "¼", "½", "¾"][hundredths as usize % 100 / 25],
            hundredths as f64 / 100.0,
        ))
    }
}
