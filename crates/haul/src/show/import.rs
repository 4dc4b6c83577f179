//! The progress of an import of books.

use std::time::{Duration, Instant};

use haul_core::text::grouped;
use haul_server::JobStatus;

use super::bars::{Bars, JOB, WAIT, is_watched};
use super::{FIRST_LINE, RAREST_LINE, say, time};

/// A bar on a terminal, and a line now and then elsewhere. The bar goes when this is dropped.
pub(crate) struct ImportBar {
    bars: Option<Bars>,
    began: Instant,
    /// When the next line is due, unless there are to be none.
    line_at: Option<Duration>,
}

impl ImportBar {
    pub(crate) fn new(is_quiet: bool) -> Self {
        Self {
            bars: (is_watched() && !is_quiet).then(Bars::new),
            began: Instant::now(),
            line_at: (!is_quiet).then_some(FIRST_LINE),
        }
    }

    pub(crate) fn show(&mut self, status: &JobStatus) {
        let mut line = format!("{} of {} found", grouped(status.done), grouped(status.total));
        line.extend((status.failed > 0).then(|| format!(", {} failed", grouped(status.failed))));
        line.extend(
            status.eta_seconds.map(|left| format!(", {} left", time(Duration::from_secs(left)).replace(".0 s", " s"))),
        );
        let (now, reason) = (self.began.elapsed(), status.reason.iter());
        if let Some(bars) = &self.bars {
            let share = (status.done + status.failed) as f64 / status.total as f64;
            bars.draw_lines(
                [(JOB, share, line)].into_iter().chain(reason.map(|reason| (WAIT, 0.0, reason.clone()))).collect(),
            );
        } else if let Some(line_at) = self.line_at.as_mut().filter(|at| now >= **at) {
            say(&reason.fold(line, |line, reason| format!("{line}. {reason}")));
            *line_at = now + now.min(RAREST_LINE);
        }
    }
}

impl Drop for ImportBar {
    fn drop(&mut self) {
        self.bars.iter().for_each(Bars::clear);
    }
}
