//! Shows one job while it runs, as bars, lines of text or JSON lines, and collects what is printed at its end.

use std::io::IsTerminal;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use haul_core::text::count;
use haul_engine::internals::FailureRules;
use haul_engine::{Event, Job, Progress, SavedFile};
use parking_lot::Mutex;

use super::bars::Bars;
use super::failures::{FailedItem, FailureList, LISTED};
use super::json::JsonLines;
use super::meter::{Estimate, SpeedMeter};
use super::relay::Relay;
use super::terminal::{can_redraw, hide_bars, say};
use super::text::{FIRST_LINE, LONGEST_GAP, headline};
use crate::exit::ExitStatus;
use crate::flags::DisplayFlags;
use crate::signals;

/// Ten frames a second look smooth on a terminal.
const REDRAW_INTERVAL: Duration = Duration::from_millis(100);
/// docs/cli.md promises a `progress` event each second.
const JSON_INTERVAL: Duration = Duration::from_secs(1);
/// A wait in a job's first moments is not worth a line of its own. Chosen, not measured.
const FIRST_WAIT_LINE: Duration = Duration::from_millis(500);

/// Something that runs, and can be watched and cancelled from another thread.
pub(crate) trait Watched: Sync {
    fn progress(&self) -> Progress;
    fn cancel(&self);
}

impl Watched for haul_engine::Monitor {
    fn progress(&self) -> Progress {
        self.progress()
    }

    fn cancel(&self) {
        self.cancel();
    }
}

/// What else a command does with standard output.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum StdoutUse {
    /// Nothing, so `--json` goes there.
    Free,
    /// It carries a file or a dry run, so `--json` goes to standard error.
    Data,
}

enum DisplayMode {
    Bars(Bars),
    /// A line of text now and then, for a file or a terminal that cannot redraw.
    Lines,
    Json(JsonLines),
    Quiet,
    /// A program that embeds haul gets it all, and nothing is printed.
    Relay(Arc<Relay>),
}

pub(crate) struct Reporter {
    mode: DisplayMode,
    is_quiet: bool,
    began: Instant,
    summary: Mutex<JobSummary>,
    failure_rules: FailureRules,
    accepted_failures: AtomicU64,
}

/// What a command needs for its closing lines.
#[derive(Default)]
pub(crate) struct JobSummary {
    /// Those that are not accepted.
    pub(crate) failures: FailureList,
    accepted: FailureList,
    /// The name of the first file that was done.
    pub(crate) first_name: Option<String>,
    warnings: usize,
}

impl Reporter {
    pub(crate) fn new(flags: DisplayFlags, stdout: StdoutUse) -> Arc<Self> {
        Self::accepting(flags, stdout, FailureRules::default(), None)
    }

    /// A reporter to which the failures that `failure_rules` accept are warnings.
    pub(crate) fn accepting(
        flags: DisplayFlags,
        stdout: StdoutUse,
        failure_rules: FailureRules,
        relay: Option<Arc<Relay>>,
    ) -> Arc<Self> {
        let would_draw_over_data = stdout == StdoutUse::Data && std::io::stdout().is_terminal();
        let mode = if let Some(relay) = relay {
            DisplayMode::Relay(relay)
        } else if flags.json {
            DisplayMode::Json(match stdout {
                StdoutUse::Free => JsonLines::Stdout,
                StdoutUse::Data => JsonLines::Stderr,
            })
        } else if flags.quiet {
            DisplayMode::Quiet
        } else if can_redraw() && !would_draw_over_data {
            DisplayMode::Bars(Bars::default())
        } else {
            DisplayMode::Lines
        };
        Arc::new(Self {
            mode,
            is_quiet: flags.quiet,
            began: Instant::now(),
            summary: Mutex::default(),
            failure_rules,
            accepted_failures: AtomicU64::new(0),
        })
    }

    /// Says something that `-q` and `--json` leave out.
    pub(crate) fn note(&self, line: &str) {
        if let DisplayMode::Relay(relay) = &self.mode {
            relay.relayed.lock().notes.push(line.into());
        } else if self.shows_notes() {
            say(line);
        }
    }

    /// Whether a program gets the failures, and needs no advice on commands.
    pub(crate) fn is_relayed(&self) -> bool {
        matches!(self.mode, DisplayMode::Relay(_))
    }

    fn shows_notes(&self) -> bool {
        matches!(self.mode, DisplayMode::Bars(_) | DisplayMode::Lines)
    }

    pub(crate) fn warn(&self, warning: &str) {
        if let DisplayMode::Relay(relay) = &self.mode {
            return relay.relayed.lock().warnings.push(warning.into());
        }
        if let DisplayMode::Json(json) = &self.mode {
            json.warning(warning);
        }
        let mut summary = self.summary.lock();
        summary.warnings += 1;
        if summary.warnings <= LISTED {
            self.note(&format!("warning: {warning}"));
        }
    }

    pub(crate) fn fail(&self, failure: FailedItem) {
        if let DisplayMode::Relay(relay) = &self.mode {
            return relay.relayed.lock().failures.push(failure);
        }
        if let DisplayMode::Json(json) = &self.mode {
            json.failure(&failure, &self.failure_rules);
        }
        if self.failure_rules.accepts(&failure.cause) {
            self.accepted_failures.fetch_add(1, SeqCst);
            self.summary.lock().accepted.add(failure);
        } else {
            self.summary.lock().failures.add(failure);
        }
    }

    /// How many of a job's failures are not accepted.
    pub(crate) fn unaccepted(&self, progress: &Progress) -> u64 {
        progress.failed.saturating_sub(self.accepted_failures.load(SeqCst))
    }

    pub(crate) fn saved(&self, file: &SavedFile) {
        if let DisplayMode::Json(json) = &self.mode {
            json.saved(file);
        }
    }

    pub(crate) fn is_json(&self) -> bool {
        matches!(self.mode, DisplayMode::Json(_))
    }

    pub(crate) fn pruned(&self, name: &str) {
        if let DisplayMode::Json(json) = &self.mode {
            json.pruned(name);
        }
    }

    /// The callback for a job's events.
    pub(crate) fn listener(self: &Arc<Self>) -> impl FnMut(Event) + Send + 'static {
        let reporter = self.clone();
        let mut has_first_name = false;
        move |event| match event {
            Event::Done { name, .. } if !has_first_name => {
                has_first_name = true;
                reporter.summary.lock().first_name = Some(name);
            }
            Event::Saved(file) => reporter.saved(&file),
            Event::Pruned { name, .. } => reporter.pruned(&name),
            Event::Warning(warning) => reporter.warn(&warning),
            Event::Failed(failure) => reporter.fail(failure.into()),
            _ => {}
        }
    }

    /// Shows a job until it ends, and cancels it on Ctrl-C.
    pub(crate) fn follow(&self, job: Job) -> (Progress, anyhow::Result<()>) {
        self.follow_watched(&job.monitor(), || Ok(job.wait().map(drop)?))
    }

    /// Shows `work` until `wait` returns, and cancels it on Ctrl-C.
    pub(crate) fn follow_watched(
        &self,
        work: &impl Watched,
        wait: impl FnOnce() -> anyhow::Result<()>,
    ) -> (Progress, anyhow::Result<()>) {
        let stop = || {
            work.cancel();
            hide_bars();
        };
        let result = match &self.mode {
            DisplayMode::Relay(relay) => relay.follow(|| work.progress(), || work.cancel(), wait),
            _ => signals::interruptible(stop, || self.show_during(work, wait)),
        };
        let progress = work.progress();
        match &self.mode {
            DisplayMode::Bars(bars) => bars.clear(),
            DisplayMode::Json(json) => {
                let status = match &result {
                    Ok(()) => ExitStatus::unless_failed(self.unaccepted(&progress)),
                    Err(error) => ExitStatus::of(error),
                };
                json.end(&progress, self.elapsed(), status, result.as_ref().err());
            }
            DisplayMode::Lines | DisplayMode::Quiet | DisplayMode::Relay(_) => {}
        }
        if progress.timeouts > 0 {
            let requests = count(progress.timeouts, "request");
            self.note(&format!("warning: {requests} met a server that was silent for longer than --timeout"));
        }
        (progress, result)
    }

    /// Redraws on another thread while `wait` blocks this one. With `-q` nothing is drawn, so nothing wakes.
    fn show_during<T>(&self, work: &impl Watched, wait: impl FnOnce() -> T) -> T {
        if self.is_quiet {
            return wait();
        }
        std::thread::scope(|scope| {
            // Nothing is sent. Dropping the sender wakes the thread and ends it.
            let (_running, ended) = mpsc::channel::<()>();
            scope.spawn(move || {
                let mut meter = SpeedMeter::default();
                let mut schedule = LineSchedule::new(&self.mode);
                while ended.recv_timeout(REDRAW_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    let progress = work.progress();
                    let now = self.elapsed();
                    self.redraw(&progress, &meter.estimate(now, &progress), now, &mut schedule);
                }
            });
            wait()
        })
    }

    fn redraw(&self, progress: &Progress, estimate: &Estimate, now: Duration, schedule: &mut LineSchedule) {
        match &self.mode {
            DisplayMode::Bars(bars) => bars.draw(progress, estimate, now),
            DisplayMode::Json(json) if now >= schedule.next_line_at => {
                json.progress(progress, estimate, now);
                schedule.next_line_at = now + JSON_INTERVAL;
            }
            DisplayMode::Lines if schedule.is_text_due(progress, now) => {
                let mut line = headline(progress, estimate);
                if let Some(wait) = progress.waits.first() {
                    line += &format!("; {wait}");
                    schedule.next_wait_line_at = now + LONGEST_GAP;
                }
                say(&line);
                schedule.next_line_at = now + now.clamp(FIRST_LINE, LONGEST_GAP);
            }
            _ => {}
        }
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    /// Hands over what was collected, says how many warnings were too many to show, and names the accepted failures.
    pub(crate) fn close(&self) -> JobSummary {
        let summary = std::mem::take(&mut *self.summary.lock());
        if summary.warnings > LISTED {
            let hidden = count((summary.warnings - LISTED) as u64, "more warning");
            self.note(&format!("warning: and {hidden}; --json gives them all"));
        }
        if self.shows_notes() {
            summary.accepted.print_accepted();
        }
        summary
    }
}

/// When the next line of text or JSON is due, as times since the job began.
struct LineSchedule {
    next_line_at: Duration,
    /// From this time on, a job that waits gets a line at once, to say why.
    next_wait_line_at: Duration,
}

impl LineSchedule {
    fn new(mode: &DisplayMode) -> Self {
        let next_line_at = if matches!(mode, DisplayMode::Json(_)) { Duration::ZERO } else { FIRST_LINE };
        Self { next_line_at, next_wait_line_at: FIRST_WAIT_LINE }
    }

    fn is_text_due(&self, progress: &Progress, now: Duration) -> bool {
        now >= self.next_line_at || (!progress.waits.is_empty() && now > self.next_wait_line_at)
    }
}
