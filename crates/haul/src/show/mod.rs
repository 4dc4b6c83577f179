//! What a person or a program sees of a running job.

mod bars;
mod failures;
pub(crate) mod import;
pub(crate) mod json;
mod meter;

use std::io::{IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use bars::{Bars, is_watched};
pub(crate) use failures::{Failure, Failures, LISTED};
pub(crate) use haul_core::text::{count, size};
use haul_core::text::{grouped, printable};
use haul_engine::{Event, Job, Progress};
use meter::{Meter, Reading};
use parking_lot::Mutex;

use crate::ending::Ending;
use crate::flags::Voice;

const TICK: Duration = Duration::from_millis(100);
/// Off a terminal, the first line of progress comes after this long, and the next ones ever more rarely.
const FIRST_LINE: Duration = Duration::from_secs(2);
const RAREST_LINE: Duration = Duration::from_secs(30);

/// Writes a line to standard error, with any control characters in it spelled out.
pub(crate) fn say(line: &str) {
    let _ = std::io::stderr().write_all(format!("{}\n", printable(line)).as_bytes());
}

/// Says a line after the time, for a process that runs for long.
pub(crate) fn log(line: &str) {
    say(&format!("{} {line}", humantime::format_rfc3339_seconds(std::time::SystemTime::now())));
}

pub(crate) fn time(time: Duration) -> String {
    match time.as_secs() {
        0..10 => format!("{:.1} s", time.as_secs_f64()),
        seconds @ 10..90 => format!("{seconds} s"),
        seconds @ 90..3600 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
    }
}

/// The job in one line, without its bar.
fn headline(progress: &Progress, reading: &Reading) -> String {
    let mut parts = match (&progress.running[..], progress.total) {
        ([file], 1) => {
            vec![size(file.received) + &file.length.map(|length| format!(" of {}", size(length))).unwrap_or_default()]
        }
        (_, total) => {
            let more = if progress.is_listing { "+" } else { "" };
            vec![format!("{} of {}{more}", grouped(progress.done), grouped(total)), size(reading.bytes)]
        }
    };
    parts.extend((progress.failed > 0).then(|| format!("{} failed", grouped(progress.failed))));
    parts.push(format!("{}/s", size(reading.speed as u64)));
    parts.extend(
        reading
            .left
            .map(|left| format!("{} left", time(Duration::from_secs(left.as_secs() + 1)).replace(".0 s", " s"))),
    );
    parts.join(", ")
}

/// Something that runs, and can be watched and called off from another thread.
pub(crate) trait Work: Sync {
    fn progress(&self) -> Progress;
    fn cancel(&self);
}

impl Work for haul_engine::Monitor {
    fn progress(&self) -> Progress {
        self.progress()
    }

    fn cancel(&self) {
        self.cancel();
    }
}

/// Shows one job, and gathers what its last words need.
pub(crate) struct Screen {
    voice: Voice,
    json: Option<json::Lines>,
    bars: Option<Bars>,
    began: Instant,
    gathered: Mutex<Gathered>,
}

#[derive(Default)]
pub(crate) struct Gathered {
    pub(crate) failures: Failures,
    /// The name of the first file that was done.
    pub(crate) first_name: Option<String>,
    warnings: usize,
}

impl Screen {
    /// JSON goes to standard output, unless that `carries_data`.
    pub(crate) fn new(voice: Voice, carries_data: bool) -> Arc<Self> {
        let is_in_the_way = carries_data && std::io::stdout().is_terminal();
        let bars = (is_watched() && !is_in_the_way && !voice.quiet && !voice.json).then(Bars::new);
        let json = voice.json.then_some(json::Lines { to_stderr: carries_data });
        Arc::new(Self { voice, json, bars, began: Instant::now(), gathered: Mutex::default() })
    }

    /// Says something that `-q` and `--json` leave out.
    pub(crate) fn note(&self, line: &str) {
        match &self.bars {
            Some(bars) => bars.above(|| say(line)),
            None if self.voice.quiet || self.voice.json => {}
            None => say(line),
        }
    }

    pub(crate) fn warn(&self, warning: &str) {
        self.json.iter().for_each(|json| json.warning(warning));
        let mut gathered = self.gathered.lock();
        gathered.warnings += 1;
        if gathered.warnings <= LISTED {
            self.note(&format!("warning: {warning}"));
        }
    }

    pub(crate) fn fail(&self, failure: Failure) {
        self.json.iter().for_each(|json| json.failure(&failure));
        self.gathered.lock().failures.add(failure);
    }

    pub(crate) fn listener(self: &Arc<Self>) -> impl FnMut(Event) + Send + 'static {
        let (screen, mut has_name) = (self.clone(), false);
        move |event| match event {
            Event::Done { name, .. } if !std::mem::replace(&mut has_name, true) => {
                screen.gathered.lock().first_name = Some(name)
            }
            Event::Warning(warning) => screen.warn(&warning),
            Event::Failed(failure) => screen.fail(failure.into()),
            _ => {}
        }
    }

    pub(crate) fn follow(&self, job: Job) -> (Progress, anyhow::Result<()>) {
        self.follow_work(&job.monitor(), || Ok(job.wait().map(drop)?))
    }

    /// Shows `work` until `wait` returns, and cancels it on Ctrl-C.
    pub(crate) fn follow_work(
        &self,
        work: &impl Work,
        wait: impl FnOnce() -> anyhow::Result<()>,
    ) -> (Progress, anyhow::Result<()>) {
        let is_interrupted = Arc::default();
        crate::signals::set_on_interrupt(&is_interrupted);
        let result = std::thread::scope(|scope| {
            let (running, ended) = mpsc::channel::<()>();
            scope.spawn(|| self.keep_showing(work, ended, &is_interrupted));
            let result = wait();
            drop(running);
            result
        });
        // From here on there is no place to save, so the first signal ends the process.
        is_interrupted.store(true, SeqCst);
        self.bars.iter().for_each(Bars::clear);
        let progress = work.progress();
        let ending = result.as_ref().map_or_else(Ending::of, |()| Ending::unless_failed(progress.failed));
        self.json.iter().for_each(|json| json.end(&progress, self.elapsed(), ending, result.as_ref().err()));
        (progress, result)
    }

    fn keep_showing(&self, work: &impl Work, ended: mpsc::Receiver<()>, is_interrupted: &AtomicBool) {
        let (mut meter, mut is_cancelled) = (Meter::default(), false);
        let (mut line_at, mut wait_told_at) = (if self.json.is_some() { TICK } else { FIRST_LINE }, None);
        while ended.recv_timeout(TICK) == Err(mpsc::RecvTimeoutError::Timeout) {
            if is_interrupted.load(SeqCst) && !std::mem::replace(&mut is_cancelled, true) {
                work.cancel();
            }
            let (progress, now) = (work.progress(), self.elapsed());
            let reading = meter.read(now, &progress);
            let wait = progress
                .waits
                .first()
                .filter(|_| now > TICK * 5 && wait_told_at.is_none_or(|at| now > at + RAREST_LINE));
            match (&self.bars, &self.json) {
                (Some(bars), _) => bars.draw(&progress, &reading, now),
                (_, Some(json)) if now >= line_at && !self.voice.quiet => {
                    json.progress(&progress, &reading, now);
                    line_at = now + Duration::from_secs(1);
                }
                (_, None) if now >= line_at || wait.is_some() => {
                    let waiting = progress.waits.first().map(|wait| format!("; {wait}")).unwrap_or_default();
                    self.note(&(headline(&progress, &reading) + &waiting));
                    (line_at, wait_told_at) = (
                        now + now.clamp(FIRST_LINE, RAREST_LINE),
                        progress.waits.first().map(|_| now).or(wait_told_at),
                    );
                }
                _ => {}
            }
        }
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    /// What was gathered. Warnings that were too many to show are counted now.
    pub(crate) fn close(&self) -> Gathered {
        let gathered = std::mem::take(&mut *self.gathered.lock());
        if gathered.warnings > LISTED {
            self.note(&format!(
                "warning: and {}; --json gives them all",
                count((gathered.warnings - LISTED) as u64, "more warning")
            ));
        }
        gathered
    }
}
