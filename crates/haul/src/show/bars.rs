//! Progress on a terminal: one bar for the job, a few for its biggest files, and why it waits.

use std::time::Duration;

use haul_core::text::{count, printable};
use haul_engine::{Progress, Running};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use parking_lot::Mutex;

use super::meter::Estimate;
use super::terminal::{add_bar, all_bars};
use super::text::{headline, only_file, received};

/// With the job's own line, these fill a third of a terminal of 24 lines.
const MOST_FILES: usize = 4;
const MOST_WAITS: usize = 3;
/// Smaller files come and go too fast to be read.
const SMALLEST_FILE: u64 = 1 << 20;
/// The characters of a name that fit beside a bar and the sizes in 80 columns.
const LONGEST_NAME: usize = 28;
/// A job that ends sooner than this never shows a bar.
const FIRST_DRAW: Duration = Duration::from_millis(200);
/// indicatif counts in whole steps. This is more of them than a bar can show.
const STEPS: f64 = 1000.0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum BarStyle {
    Job,
    File,
    /// Dim text without a bar.
    Detail,
    /// Why the job waits, without a bar.
    Wait,
}

impl BarStyle {
    fn to_indicatif(self) -> ProgressStyle {
        let template = match self {
            Self::Job => "{bar:24.green/black.bright} {percent:>3}%  {wide_msg}",
            Self::File => "{bar:24.cyan/black.bright} {percent:>3}%  {wide_msg:.dim}",
            Self::Detail => "{wide_msg:.dim}",
            Self::Wait => "{wide_msg:.yellow}",
        };
        ProgressStyle::with_template(template).expect("the templates are valid").progress_chars("━╸─")
    }
}

/// One line of the display.
pub(super) struct BarLine {
    pub(super) style: BarStyle,
    /// How full its bar is, from 0 to 1.
    pub(super) share: f64,
    pub(super) text: String,
}

impl BarLine {
    pub(super) fn without_bar(style: BarStyle, text: String) -> Self {
        Self { style, share: 0.0, text }
    }

    fn of_file(file: &Running) -> Self {
        let mut text = format!("{}  {}", shortened(&file.name), received(file));
        if file.connections > 1 {
            text += &format!(", {}", count(file.connections.into(), "connection"));
        }
        let share = file.length.map_or(0.0, |length| file.received as f64 / length.max(1) as f64);
        Self { style: BarStyle::File, share, text }
    }
}

/// Cuts the start of a long name, since its end says more.
fn shortened(name: &str) -> String {
    match name.char_indices().nth_back(LONGEST_NAME - 1) {
        Some((start, _)) if start > 0 => format!("…{}", &name[start..]),
        _ => name.into(),
    }
}

#[derive(Default)]
pub(super) struct Bars {
    shown: Mutex<Vec<(BarStyle, ProgressBar)>>,
}

impl Bars {
    pub(super) fn draw(&self, progress: &Progress, estimate: &Estimate, elapsed: Duration) {
        if elapsed < FIRST_DRAW {
            return;
        }
        let mut lines =
            vec![BarLine { style: BarStyle::Job, share: estimate.share, text: headline(progress, estimate) }];
        if let Some(file) = only_file(progress) {
            let text = format!("{}, {}", file.name, count(file.connections.into(), "connection"));
            lines.push(BarLine::without_bar(BarStyle::Detail, text));
        } else {
            let big_files =
                progress.running.iter().filter(|file| file.length.unwrap_or(file.received) >= SMALLEST_FILE);
            lines.extend(big_files.take(MOST_FILES).map(BarLine::of_file));
        }
        for wait in progress.waits.iter().take(MOST_WAITS) {
            lines.push(BarLine::without_bar(BarStyle::Wait, wait.to_string()));
        }
        self.draw_lines(lines);
    }

    /// Replaces what is shown with `lines`.
    pub(super) fn draw_lines(&self, lines: Vec<BarLine>) {
        let mut shown = self.shown.lock();
        let kept = lines.len().min(shown.len());
        for (_, bar) in shown.drain(kept..) {
            all_bars().remove(&bar);
        }
        for (index, line) in lines.into_iter().enumerate() {
            if index == shown.len() {
                let bar = ProgressBar::new(STEPS as u64).with_style(line.style.to_indicatif());
                shown.push((line.style, add_bar(bar.with_finish(ProgressFinish::AndClear))));
            }
            let (style, bar) = &mut shown[index];
            if *style != line.style {
                *style = line.style;
                bar.set_style(style.to_indicatif());
            }
            bar.update(|state| state.set_pos((line.share * STEPS) as u64));
            bar.set_message(printable(&line.text).into_owned());
        }
    }

    pub(super) fn clear(&self) {
        self.draw_lines(Vec::new());
        let _ = all_bars().clear();
    }
}
