//! The terminal as the bars are drawn on it, in such a way that Ctrl-C leaves none behind.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use console::Term;
use indicatif::{ProgressDrawTarget, TermLike};

/// indicatif's default.
const DRAWS_A_SECOND: u8 = 20;

static IS_CLOSED: AtomicBool = AtomicBool::new(false);

#[derive(Debug)]
struct Canvas(Term);

/// Standard error, which must be a terminal.
pub(super) fn open() -> ProgressDrawTarget {
    // For a terminal of another type than its own, indicatif would ask whether standard output has colours.
    console::set_colors_enabled(console::colors_enabled_stderr());
    ProgressDrawTarget::term_like_with_hz(Box::new(Canvas(Term::buffered_stderr())), DRAWS_A_SECOND)
}

/// Leaves no room for bars from now on.
pub(super) fn close() {
    IS_CLOSED.store(true, SeqCst);
}

impl TermLike for Canvas {
    fn height(&self) -> u16 {
        if IS_CLOSED.load(SeqCst) { 0 } else { self.0.height() }
    }

    /// indicatif leaves the cursor at the right edge. There the echo of Ctrl-C would start a new line, and the next
    /// draw would clear the wrong ones.
    fn flush(&self) -> io::Result<()> {
        self.0.write_str("\r")?;
        self.0.flush()
    }

    fn width(&self) -> u16 {
        self.0.width()
    }

    fn move_cursor_up(&self, count: usize) -> io::Result<()> {
        self.0.move_cursor_up(count)
    }

    fn move_cursor_down(&self, count: usize) -> io::Result<()> {
        self.0.move_cursor_down(count)
    }

    fn move_cursor_right(&self, count: usize) -> io::Result<()> {
        self.0.move_cursor_right(count)
    }

    fn move_cursor_left(&self, count: usize) -> io::Result<()> {
        self.0.move_cursor_left(count)
    }

    fn write_line(&self, line: &str) -> io::Result<()> {
        self.0.write_line(line)
    }

    fn write_str(&self, text: &str) -> io::Result<()> {
        self.0.write_str(text)
    }

    fn clear_line(&self) -> io::Result<()> {
        self.0.clear_line()
    }
}
