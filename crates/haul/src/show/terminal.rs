//! Standard error, which messages, the log and the progress bars share.

use std::io::{IsTerminal, Write};
use std::sync::OnceLock;
use std::time::SystemTime;

use haul_core::text::printable;
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget};

use super::canvas;

/// Every bar of the process, so that a line from any thread can be written above them.
static BARS: OnceLock<MultiProgress> = OnceLock::new();

/// Whether standard error is a terminal that can redraw a line.
pub(super) fn can_redraw() -> bool {
    std::io::stderr().is_terminal() && haul_os::process::terminal_moves_cursor()
}

pub(super) fn all_bars() -> &'static MultiProgress {
    let target = || if can_redraw() { canvas::open() } else { ProgressDrawTarget::hidden() };
    BARS.get_or_init(|| MultiProgress::with_draw_target(target()))
}

/// Takes the bars away for good, since the process may now end at any moment.
pub(crate) fn hide_bars() {
    canvas::close();
    if let Some(bars) = BARS.get() {
        let _ = bars.clear();
    }
}

/// Shows a bar that stays below the lines written meanwhile.
pub(crate) fn add_bar(bar: ProgressBar) -> ProgressBar {
    all_bars().add(bar)
}

/// Writes whole lines, as they are, above any bars. A reader that has gone away does not stop the work.
pub(crate) fn write_stderr(lines: &str) {
    let _ = above_bars(|| std::io::stderr().write_all(lines.as_bytes()));
}

/// Takes any bars off the terminal while `write` runs.
pub(crate) fn above_bars<T>(write: impl FnOnce() -> T) -> T {
    match BARS.get() {
        Some(bars) => bars.suspend(write),
        None => write(),
    }
}

/// Writes a line, with any control characters in it spelled out.
pub(crate) fn say(line: &str) {
    write_stderr(&format!("{}\n", printable(line)));
}

/// Writes a line after the time, for a process that runs for long. It shows with or without `-v`.
pub(crate) fn log(line: &str) {
    say(&format!("{} {line}", humantime::format_rfc3339_seconds(SystemTime::now())));
}
