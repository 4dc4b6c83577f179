//! The terminal as the bars are drawn on it, in such a way that Ctrl-C leaves none behind.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use console::Term;
use haul_os::process::TERMINAL_MAY_LACK_ANSI;
use indicatif::{ProgressDrawTarget, TermLike};

/// indicatif's default.
const DRAWS_A_SECOND: u8 = 20;

static IS_CLOSED: AtomicBool = AtomicBool::new(false);

#[derive(Debug)]
struct Canvas {
    terminal: Term,
    /// The width of what has been written since the last line break.
    column: AtomicUsize,
}

/// Standard error, which must be a terminal.
pub(super) fn open() -> ProgressDrawTarget {
    // This comes first, since it notes whether a console has ANSI on, and any question about colours turns that on.
    let canvas = Canvas { terminal: Term::buffered_stderr(), column: AtomicUsize::new(0) };
    let has_colours = !TERMINAL_MAY_LACK_ANSI && console::colors_enabled_stderr();
    // A bar follows the setting for standard error, or that for standard output if it was styled on this canvas.
    console::set_colors_enabled_stderr(has_colours);
    console::set_colors_enabled(has_colours);
    ProgressDrawTarget::term_like_with_hz(Box::new(canvas), DRAWS_A_SECOND)
}

/// Leaves no room for bars from now on.
pub(super) fn close() {
    IS_CLOSED.store(true, SeqCst);
}

impl TermLike for Canvas {
    fn height(&self) -> u16 {
        if IS_CLOSED.load(SeqCst) { 0 } else { self.terminal.height() }
    }

    /// indicatif leaves the cursor at the right edge. There the echo of Ctrl-C would start a new line, and the next
    /// draw would clear the wrong ones.
    fn flush(&self) -> io::Result<()> {
        self.column.store(0, SeqCst);
        self.terminal.write_str("\r")?;
        self.terminal.flush()
    }

    fn width(&self) -> u16 {
        self.terminal.width().saturating_sub(TERMINAL_MAY_LACK_ANSI.into()).max(1)
    }

    fn move_cursor_up(&self, count: usize) -> io::Result<()> {
        self.terminal.move_cursor_up(count)
    }

    fn move_cursor_down(&self, count: usize) -> io::Result<()> {
        self.terminal.move_cursor_down(count)
    }

    fn move_cursor_right(&self, count: usize) -> io::Result<()> {
        self.terminal.move_cursor_right(count)
    }

    fn move_cursor_left(&self, count: usize) -> io::Result<()> {
        self.terminal.move_cursor_left(count)
    }

    fn write_line(&self, line: &str) -> io::Result<()> {
        self.terminal.write_line(line)
    }

    /// indicatif fills each line, and counts on the terminal to wrap only when more comes. One without ANSI wraps at
    /// once, so there the last column stays free and the lines are broken here.
    fn write_str(&self, text: &str) -> io::Result<()> {
        if TERMINAL_MAY_LACK_ANSI && !text.is_empty() {
            if self.column.load(SeqCst) >= self.width().into() {
                self.column.store(0, SeqCst);
                self.terminal.write_line("")?;
            }
            self.column.fetch_add(console::measure_text_width(text), SeqCst);
        }
        self.terminal.write_str(text)
    }

    fn clear_line(&self) -> io::Result<()> {
        self.terminal.clear_line()
    }
}
