//! Runs the engine on a chunk's entries, so that their files end up in an output.

mod bucket;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, sync_channel};
use std::time::Duration;

use haul_core::name::STATE_FOLDER;
use haul_engine::{Cause, CauseKind, Downloader, Event, JobBuilder, Place, Progress};

use crate::output::Kind;
use crate::{Entry, Error, Outcome, Output, Result, Terms};

const LOOK_EVERY: Duration = Duration::from_millis(25);
/// The engine waits while this many of its results have not been dealt with.
const MOST_WAITING: usize = 256;

/// A downloader, and how its jobs get access to the sources.
#[derive(Clone)]
pub struct Fetcher {
    /// The connections and limits.
    pub downloader: Downloader,
    /// Adds headers and credentials to a job.
    pub authorize: Arc<dyn Fn(JobBuilder) -> JobBuilder + Send + Sync>,
}

/// Follows the work on a chunk. Any error that it returns ends the work.
pub trait Watcher: Sync {
    /// These entries, by their places in the chunk, have ended for good.
    fn settled(&self, outcomes: Vec<(usize, Outcome)>) -> Result<()>;
    /// Called many times a second for each job that runs, with the bytes that it has received since the last call.
    fn progress(&self, progress: &Progress, received: u64) -> Result<()>;
    /// Takes what a person should know.
    fn warn(&self, warning: String);
}

/// The work on one chunk.
pub struct Carrier<'a> {
    /// How to fetch.
    pub fetcher: &'a Fetcher,
    /// The flags that the list was given.
    pub terms: &'a Terms,
    /// A local folder for the ledger and for files on their way to a bucket. Work in the same one is resumed. Its
    /// name is the one to [sweep](Output::sweep) for.
    pub scratch: &'a Path,
    /// Whether some of the files may be in the output already.
    pub is_resumed: bool,
    /// Who follows it.
    pub watcher: &'a dyn Watcher,
}

impl Carrier<'_> {
    /// Settles every one of `entries`, whose names differ, unless it fails.
    pub fn carry(&self, entries: &[Entry], output: &Output) -> Result<()> {
        match &output.0 {
            Kind::Bucket(bucket) => self.to_bucket(entries, bucket),
            Kind::Folder(folder) => {
                // A job that ends removes `.haul` if it is empty, from under another that is just starting.
                let keeper = folder.join(STATE_FOLDER).join("shared");
                std::fs::create_dir_all(&keeper).map_err(Error::disk("write to", folder))?;
                let job = self.job(self.fetcher.downloader.job(folder)).state(self.scratch);
                let job = job.overwrite(self.terms.overwrite).sync(!self.terms.no_sync);
                self.fetch(job, entries.iter().enumerate(), |outcomes| self.watcher.settled(outcomes))
            }
        }
    }

    pub(crate) fn job(&self, job: JobBuilder) -> JobBuilder {
        let job = (self.fetcher.authorize)(job).assume_unchanged(self.terms.assume_unchanged);
        self.terms.max_size.into_iter().fold(job, JobBuilder::max_size)
    }

    /// A job into the scratch folder, whose files are on their way elsewhere.
    pub(crate) fn staging_job(&self) -> JobBuilder {
        self.job(self.fetcher.downloader.job(self.scratch.join("files"))).overwrite(true).sync(false)
    }

    /// Runs a job on entries with their places, and gives `ended` their outcomes in batches.
    pub(crate) fn fetch<'e>(
        &self,
        job: JobBuilder,
        entries: impl Iterator<Item = (usize, &'e Entry)>,
        ended: impl FnMut(Vec<(usize, Outcome)>) -> Result<()>,
    ) -> Result<()> {
        self.fetch_watching(job, entries, ended, |_| {})
    }

    fn fetch_watching<'e>(
        &self,
        job: JobBuilder,
        entries: impl Iterator<Item = (usize, &'e Entry)>,
        mut ended: impl FnMut(Vec<(usize, Outcome)>) -> Result<()>,
        look: impl Fn(&Progress),
    ) -> Result<()> {
        let (mut open, mut items) = (HashMap::new(), Vec::new());
        for (place, entry) in entries {
            let mut item = entry.item();
            (item.place, item.columns) = (Some(Place::new("chunk", place as u64)), Vec::new());
            open.insert(entry.name.clone(), place);
            items.push(item);
        }
        let (sender, events) = sync_channel(MOST_WAITING);
        let job = job.on_event(move |event| _ = sender.send(event)).start(items)?;
        // Bound again so that it is dropped first: the job's end waits for its listener, which may be waiting for room.
        let (monitor, events, mut received) = (job.monitor(), events, 0);
        loop {
            let is_over = job.is_finished();
            let first = events.recv_timeout(if is_over { Duration::ZERO } else { LOOK_EVERY });
            let is_drained = is_over && first.is_err() || matches!(first, Err(RecvTimeoutError::Disconnected));
            let outcomes =
                first.into_iter().chain(events.try_iter().take(MOST_WAITING)).filter_map(|event| match event {
                    Event::Done { name, bytes, .. } => Some((open.remove(&name)?, Outcome::Done(bytes))),
                    Event::Failed(failure) => Some((open.remove(&failure.name?)?, failure.cause.into())),
                    Event::Warning(warning) => {
                        self.watcher.warn(warning);
                        None
                    }
                    _ => None,
                });
            let outcomes = Vec::from_iter(outcomes);
            if !outcomes.is_empty() {
                ended(outcomes)?;
            }
            let progress = monitor.progress();
            look(&progress);
            self.watcher
                .progress(&progress, progress.received - std::mem::replace(&mut received, progress.received))?;
            if is_drained {
                break;
            }
        }
        job.wait().map_err(|error| match error {
            haul_engine::Error::Disk { cause, .. } if cause.get_ref().is_some_and(|inner| inner.is::<Error>()) => {
                Error::unwrapped(cause)
            }
            error => error.into(),
        })?;
        // Only a chunk that was edited by hand has names that the engine would change or count as one.
        let unsafe_name = || Cause::new(CauseKind::BadName, "the name is not one that haul gave out").into();
        if open.is_empty() { Ok(()) } else { ended(open.into_values().map(|place| (place, unsafe_name())).collect()) }
    }
}
