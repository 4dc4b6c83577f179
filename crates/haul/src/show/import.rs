//! The progress of an import of books.

use std::time::{Duration, Instant};

use haul_core::text::grouped;
use haul_server::JobStatus;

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

    pub(crate) fn show(&mut self, status: &JobStatus) {
        let mut text = format!("{} of {} found", grouped(status.done), grouped(status.total));
        if status.failed > 0 {
            text += &format!(", {} failed", grouped(status.failed));
        }
        if let Some(seconds) = status.eta_seconds {
            text += &format!(", {}", time_left(seconds));
        }
        let elapsed = self.began.elapsed();
        if let Some(bars) = &self.bars {
            let share = (status.done + status.failed) as f64 / status.total as f64;
            let mut lines = vec![BarLine { style: BarStyle::Job, share, text }];
            if let Some(reason) = &status.reason {
                lines.push(BarLine::without_bar(BarStyle::Wait, reason.clone()));
            }
            bars.draw_lines(lines);
        } else if elapsed >= self.next_line_at {
            if let Some(reason) = &status.reason {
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
