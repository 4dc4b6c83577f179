//! Progress on a terminal: one bar for the job, a few for its biggest files, and why it waits.

use std::time::Duration;

use haul_core::text::printable;
use haul_engine::{Progress, Running};
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use parking_lot::Mutex;

use super::meter::Reading;
use super::{count, headline, size};

const MOST_FILES: usize = 4;
const MOST_WAITS: usize = 3;
/// Smaller files come and go too fast to be read.
const SMALLEST_FILE: u64 = 1 << 20;
/// A job that ends sooner than this never shows a bar.
const FIRST_DRAW: Duration = Duration::from_millis(200);
const STEPS: f64 = 1000.0;

pub(super) const JOB: &str = "{bar:24.green/black.bright} {percent:>3}%  {wide_msg}";
const FILE: &str = "{bar:24.cyan/black.bright} {percent:>3}%  {wide_msg:.dim}";
pub(super) const WAIT: &str = "{wide_msg:.yellow}";

/// Whether standard error is a terminal that can redraw a line.
pub(super) fn is_watched() -> bool {
    std::io::IsTerminal::is_terminal(&std::io::stderr()) && std::env::var_os("TERM").is_some_and(|term| term != "dumb")
}

pub(super) struct Bars {
    all: MultiProgress,
    /// Each line with its template.
    lines: Mutex<Vec<(&'static str, ProgressBar)>>,
}

fn file_line(file: &Running) -> (&'static str, f64, String) {
    let length = file.length.map(|length| format!(" of {}", size(length))).unwrap_or_default();
    let connections = if file.connections > 1 {
        format!(", {}", count(file.connections.into(), "connection"))
    } else {
        String::new()
    };
    let share = file.length.map_or(0.0, |length| file.received as f64 / length.max(1) as f64);
    (FILE, share, format!("{}  {}{length}{connections}", short(&file.name), size(file.received)))
}

/// The end of a name says more than its start.
fn short(name: &str) -> String {
    name.char_indices()
        .nth_back(27)
        .filter(|(at, _)| *at > 0)
        .map_or_else(|| name.into(), |(at, _)| format!("…{}", &name[at..]))
}

impl Bars {
    pub(super) fn new() -> Self {
        Self { all: MultiProgress::new(), lines: Mutex::default() }
    }

    pub(super) fn draw(&self, progress: &Progress, reading: &Reading, now: Duration) {
        if now < FIRST_DRAW {
            return;
        }
        let mut wanted = vec![(JOB, reading.share, headline(progress, reading))];
        match (&progress.running[..], progress.total) {
            ([file], 1) => wanted.push((
                "{wide_msg:.dim}",
                0.0,
                format!("{}, {}", file.name, count(file.connections.into(), "connection")),
            )),
            (files, _) => wanted.extend(
                files
                    .iter()
                    .filter(|file| file.length.unwrap_or(file.received) >= SMALLEST_FILE)
                    .take(MOST_FILES)
                    .map(file_line),
            ),
        }
        wanted.extend(progress.waits.iter().take(MOST_WAITS).map(|wait| (WAIT, 0.0, wait.to_string())));
        self.draw_lines(wanted);
    }

    /// Draws lines of a template, a share and a text.
    pub(super) fn draw_lines(&self, wanted: Vec<(&'static str, f64, String)>) {
        let mut lines = self.lines.lock();
        let kept = wanted.len().min(lines.len());
        lines.drain(kept..).for_each(|(_, bar)| self.all.remove(&bar));
        for (index, (template, share, text)) in wanted.into_iter().enumerate() {
            if index == lines.len() {
                lines.push(("", self.all.add(ProgressBar::new(STEPS as u64).with_finish(ProgressFinish::AndClear))));
            }
            let (current, bar) = &mut lines[index];
            if std::mem::replace(current, template) != template {
                bar.set_style(
                    ProgressStyle::with_template(template).expect("the templates are valid").progress_chars("━╸─"),
                );
            }
            bar.update(|state| state.set_pos((share * STEPS) as u64));
            bar.set_message(printable(&text).into_owned());
        }
    }

    /// Runs `print` with the bars out of the way.
    pub(super) fn above(&self, print: impl FnOnce()) {
        self.all.suspend(print);
    }

    pub(super) fn clear(&self) {
        self.lines.lock().drain(..).for_each(|(_, bar)| self.all.remove(&bar));
        let _ = self.all.clear();
    }
}
