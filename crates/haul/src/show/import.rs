//! The progress of an import of books.

use std::time::{Duration, Instant};

use haul_books::progress::ImportProgress;
use haul_core::text::grouped;

use super::bars::{BarLine, BarStyle, Bars};
use super::terminal::{can_redraw, say};
use super::text::{FIRST_LINE, LONGEST_GAP, time_left};

/// A bar on a terminal, and a line now and then elsewhere. The bar goes when this is dropped.
pub(crate) struct ImportBar {
    bars: Option<Bars>,
    began: Instant,
    next_line_at: Duration,
}

impl ImportBar {
    pub(crate) fn new() -> Self {
        Self { bars: can_redraw().then(Bars::default), began: Instant::now(), next_line_at: FIRST_LINE }
    }

    pub(crate) fn show(&mut self, progress: &ImportProgress) {
        let mut text = format!("{} of {} found", grouped(progress.done), grouped(progress.total));
        if progress.failed > 0 {
            text += &format!(", {} failed", grouped(progress.failed));
        }
        if let Some(seconds) = progress.eta_seconds {
            text += &format!(", {}", time_left(seconds));
        }
        let elapsed = self.began.elapsed();
        if let Some(bars) = &self.bars {
            let share = (progress.done + progress.failed) as f64 / progress.total as f64;
            let mut lines = vec![BarLine { style: BarStyle::Job, share, text }];
            if let Some(reason) = &progress.reason {
                lines.push(BarLine::without_bar(BarStyle::Wait, reason.clone()));
            }
            bars.draw_lines(lines);
        } else if elapsed >= self.next_line_at {
            if let Some(reason) = &progress.reason {
                text += &format!(". {reason}");
            }
            say(&text);
            self.next_line_at = elapsed + elapsed.min(LONGEST_GAP);
        }
    }
}

impl Drop for ImportBar {
    fn drop(&mut self) {
        if let Some(bars) = &self.bars {
            bars.clear();
        }
    }
}
