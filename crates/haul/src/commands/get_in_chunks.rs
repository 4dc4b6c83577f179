//! `haul get` to a bucket or into shards: a submit and a worker in one process, with a queue of their own.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use haul_engine::Progress;
use haul_fleet::{Entry, Observer, Outcome, Output, Submitted, Worker};
use haul_queue::{Consumer, Latch, TableQueue};
use parking_lot::Mutex;

use super::submit::{check_for_chunks, label, submission};
use crate::config::DownloadClient;
use crate::exit::ExitStatus;
use crate::flags::{GetFlags, as_flag};
use crate::inputs::{self, Warn};
use crate::show::{self, FailedItem, Reporter, StdoutUse, Watched, count, say, size};

/// Nobody else can take a chunk, so its lease need never end, not even while the machine sleeps.
const LEASE: Duration = Duration::from_secs(365 * 86_400);

/// Sums the chunks up as one job.
struct Sum {
    reporter: Arc<Reporter>,
    stop: Latch,
    is_listed: Latch,
    counts: Mutex<Counts>,
}

#[derive(Default)]
struct Counts {
    submitted: Submitted,
    bad: u64,
    received: u64,
    /// What the finished chunks came to.
    ended: haul_fleet::Tally,
    /// Each unfinished chunk's job, and the items that it has settled.
    running: BTreeMap<u64, (Progress, haul_fleet::Tally, Vec<FailedItem>)>,
}

impl Observer for Sum {
    fn warn(&self, warning: String) {
        self.reporter.warn(&warning);
    }

    fn is_stopped(&self) -> bool {
        self.stop.is_set()
    }

    fn submitted(&self, so_far: &Submitted) {
        self.counts.lock().submitted = *so_far;
    }

    fn refused(&self, entry: &Entry) {
        self.counts.lock().bad += 1;
        FailedItem::of_entry(entry).into_iter().for_each(|failure| self.reporter.fail(failure));
    }

    fn settled(&self, chunk: u64, entry: &Entry, outcome: &Outcome) {
        let mut counts = self.counts.lock();
        let (_, tally, failures) = counts.running.entry(chunk).or_default();
        tally.add(outcome);
        if outcome.result().is_err() {
            failures.extend(FailedItem::of_entry(&Entry { outcome: Some(outcome.clone()), ..entry.clone() }));
        }
    }

    fn received(&self, chunk: u64, bytes: u64, progress: &Progress) {
        let mut counts = self.counts.lock();
        counts.received += bytes;
        counts.running.entry(chunk).or_default().0 = progress.clone();
    }

    /// A chunk that was not finished is done again, so its items count only now.
    fn left(&self, _: &str, chunk: u64, tally: Option<haul_fleet::Tally>) {
        let mut counts = self.counts.lock();
        let (_, _, failures) = counts.running.remove(&chunk).unwrap_or_default();
        if let Some(tally) = tally {
            counts.ended += tally;
            failures.into_iter().for_each(|failure| self.reporter.fail(failure));
        }
    }
}

impl Watched for Sum {
    fn progress(&self) -> Progress {
        let (counts, mut progress) = (self.counts.lock(), Progress::default());
        let (earlier, mut sum) = (counts.submitted.earlier, counts.ended);
        for (job, tally, _) in counts.running.values() {
            sum += *tally;
            progress.running.extend(job.running.iter().cloned());
            progress
                .waits
                .extend(job.waits.iter().filter(|wait| !progress.waits.contains(wait)).cloned().collect::<Vec<_>>());
        }
        progress.running.sort_by_key(|file| std::cmp::Reverse(file.length));
        (progress.done, progress.kept, progress.failed) =
            (sum.done + earlier.done, earlier.done, sum.failed + counts.bad);
        (progress.bytes, progress.received) = (sum.bytes + earlier.bytes, counts.received);
        progress.total = (earlier.done + counts.submitted.items + counts.bad).max(progress.done + progress.failed);
        progress.is_listing = !self.is_listed.is_set();
        progress
    }

    fn cancel(&self) {
        self.stop.set();
    }
}

pub(super) fn run(flags: GetFlags) -> Result<ExitStatus> {
    check_for_chunks(&flags)?;
    let (client, reporter) = (DownloadClient::new(&flags.network)?, Reporter::new(flags.display, StdoutUse::Free));
    let to = flags.to.clone().unwrap_or_else(|| flags.folder.path().to_string_lossy().into());
    let (output, warner) = (Output::open(&to)?, reporter.clone());
    let warn: Warn = Arc::new(move |warning| warner.warn(&warning));
    let (items, list) = (inputs::items(&flags, flags.output.clone(), &client, &warn)?, label(&flags));

    let scratch = tempfile::Builder::new().prefix("haul-").tempdir()?;
    let queue = haul_db::Database::sqlite(&scratch.path().join("queue.sqlite"))
        .map_err(Into::into)
        .and_then(TableQueue::open)?;
    let sum = Arc::new(Sum {
        reporter: reporter.clone(),
        stop: Latch::default(),
        is_listed: Latch::default(),
        counts: Mutex::default(),
    });
    let (capacity, stop, exit_when_idle) =
        (client.limits.jobs.unwrap_or(256).into(), sum.stop.clone(), sum.is_listed.clone());
    let consumer = Consumer { queue: Arc::new(queue), lease: LEASE, capacity, stop, exit_when_idle, warn };
    let fetcher = client.clone().into_fetcher();
    let worker = Worker::new(move |_| Ok(fetcher.clone()), sum.clone());

    // Never joined after a stop: it may be waiting on a pipe for ever.
    let (queue, submitter, place) = (consumer.queue.clone(), sum.clone(), output.clone());
    let submit = std::thread::spawn(move || {
        let submitted = submission((&flags, &client, &list), &place, &*queue, &*submitter).run(items);
        submitted.iter().for_each(|submitted| submitter.submitted(submitted));
        submitter.is_listed.set();
        submitted.map(drop)
    });
    let (progress, result) = reporter.follow_watched(&*sum, || {
        worker.run(&consumer)?;
        if sum.is_stopped() {
            return Err(haul_engine::Error::Cancelled.into());
        }
        Ok(submit.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?)
    });

    if result.is_ok() && progress.done > 0 {
        let (saved, kept, time) = (
            count(progress.done - progress.kept, "file"),
            count(progress.kept, "file"),
            show::time(reporter.elapsed()),
        );
        reporter.note(&match (progress.done - progress.kept, progress.kept) {
            (0, _) => format!("Nothing new: {kept} already there ({}).", size(progress.bytes)),
            (_, 0) => format!("Saved {saved} ({}) to {to} in {time}.", size(progress.bytes)),
            _ => format!("Saved {saved} to {to} in {time}; {kept} already there, {} in all.", size(progress.bytes)),
        });
    }
    reporter.close().failures.print(progress.total);
    if result.as_ref().is_err_and(|error| ExitStatus::of(error) == ExitStatus::Interrupted) {
        say("Interrupted. Run the same command to go on.");
    } else if progress.failed > 0 {
        say(&format!(
            "Run the same command to try again, or `haul report --failed{}` for a list.",
            as_flag("--to", &to)
        ));
    }
    result.map(|()| ExitStatus::unless_failed(progress.failed))
}
