//! Fetches a chunk of a download job's files, inside its owner's quota.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use haul_core::name::STATE_FOLDER;
use haul_datasets::{
    BatchEvent, BatchJob, BucketContents, BucketSink, ItemEnd, StopSignal, Store, StoredItem, memory_budget,
};
use haul_engine::sink::MemoryBudget;
use haul_engine::{CauseKind, JobBuilder, Progress};
use haul_queue::{Disposition, Lease};
use tokio::sync::Semaphore;
use tracing::debug;

use super::batch_names::BatchNames;
use super::meter::Meter;
use crate::app::{App, Files, until_set};
use crate::error::Result;
use crate::store::activity::{self, ChunkReport};
use crate::store::chunks::LeasedChunk;
use crate::store::jobs::{self, FileNames};
use crate::store::quota::{FetchedFile, OVER_QUOTA, QuotaUse, settle_files};
use crate::store::{file_warnings, rows};

/// Half of a server's chunks, so that long downloads leave room for look-ups.
const CHUNKS_AT_ONCE: usize = 12;
/// How long a chunk stays off the queue when that many are running. Chosen, not measured.
const RETRY_WHEN_BUSY: Duration = Duration::from_secs(2);
/// How often the bytes of unfinished files are counted against the quota. Chosen, not measured.
const METER_INTERVAL: Duration = Duration::from_millis(50);
/// How often the job is read from the database, where another server may have paused it or used up its owner's room.
/// Chosen, not measured.
const DATABASE_INTERVAL: Duration = Duration::from_millis(500);
/// Bounds the rows that one transaction settles. Chosen, not measured.
const MOST_SETTLED_AT_ONCE: usize = 256;
const CANNOT_STORE: &str = "The server cannot store files just now. Nothing is lost; it keeps trying.";
const SERVER_BUSY: &str = "The server is busy with other downloads. This goes on when one of them ends.";

pub(super) struct Downloads {
    files: Arc<Files>,
    permits: Semaphore,
    memory: MemoryBudget,
}

/// Why a run of the engine ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum BatchEnd {
    Finished,
    /// The files that were arriving do not fit in the quota together.
    OverQuota,
    /// The job is paused or gone, or the lease is lost.
    Interrupted,
}

/// One run of the engine on some of a chunk's items.
struct QuotaBatch<'a> {
    app: &'a App,
    files: &'a Files,
    store: &'a Store,
    chunk: &'a LeasedChunk,
    items: &'a [StoredItem],
    /// The positions of the items that have ended.
    ended: HashSet<usize>,
    meter: Meter,
    /// The bytes that the job's owner may still keep, as of `room_read_at`.
    room: u64,
    room_read_at: Instant,
    /// The received bytes that have been added to the metrics.
    counted_bytes: u64,
}

/// The bytes that a job's owner may still keep, unless the job is paused or gone or the lease is void.
fn room(tx: &mut haul_db::Tx, chunk: &LeasedChunk, quota: u64) -> haul_db::Result<Option<u64>> {
    let Some(job) = jobs::get(tx, chunk.job)? else { return Ok(None) };
    if job.is_paused || !chunk.is_current(tx)? {
        return Ok(None);
    }
    Ok(Some(quota.saturating_sub(jobs::bytes_kept(tx, job.account)? + jobs::partial_bytes_beside(tx, &job)?)))
}

/// Says why a chunk is not being worked on.
fn report_hold_up(app: &App, chunk: &LeasedChunk, reason: &str) -> Result<()> {
    let report = ChunkReport { reason: Some(reason.into()), ..ChunkReport::default() };
    Ok(app.write_progress(|tx| activity::report(tx, chunk, &report))?)
}

impl QuotaBatch<'_> {
    /// Settles the rows of `job` as they end, and cancels it if it may not go on.
    async fn follow(mut self, mut job: BatchJob) -> Result<BatchEnd> {
        let executor = self.files.fetcher.downloader.executor();
        let monitor = job.monitor();
        let mut end = BatchEnd::Finished;
        let mut meter_at = executor.now() + METER_INTERVAL;
        let mut work_changed = self.app.work_changed.listen();
        loop {
            let event = tokio::select! {
                biased;
                () = until_set(&work_changed) => None,
                event = executor.timeout_at(meter_at, job.next_event()) => event,
            };
            let interruption = match event {
                Some(None) => break,
                Some(Some(first)) => {
                    let others = std::iter::from_fn(|| job.ready_event()).take(MOST_SETTLED_AT_ONCE);
                    self.settle(std::iter::once(first).chain(others))?
                }
                // This server may have paused or deleted the job.
                None if work_changed.is_set() => {
                    work_changed = self.app.work_changed.listen();
                    self.read_room()?
                }
                None => None,
            };
            let interruption = if interruption.is_none() && executor.now() >= meter_at {
                meter_at = executor.now() + METER_INTERVAL;
                self.meter(&monitor.progress())?
            } else {
                interruption
            };
            if let Some(why) = interruption
                && end == BatchEnd::Finished
            {
                debug!(job = %self.chunk.job, ?why, "stopping a download");
                end = why;
                monitor.cancel();
            }
        }
        let finished = job.finish().await;
        self.count_bytes(&monitor.progress());
        match finished {
            Err(error) if !error.is_cancelled() => Err(error.into()),
            Err(_) if end == BatchEnd::Finished => Ok(BatchEnd::Interrupted),
            _ => Ok(end),
        }
    }

    /// Whether a warning names the ledger's folder or the output's, which are the operator's to look after.
    fn is_for_operator(&self, warning: &str) -> bool {
        let is_named = |folder: &Path| warning.contains(&*folder.to_string_lossy());
        is_named(&self.files.scratch) || self.store.as_folder().is_some_and(is_named)
    }

    /// Records the items that have ended, and removes the files for which there is no room.
    fn settle(&mut self, events: impl Iterator<Item = BatchEvent>) -> Result<Option<BatchEnd>> {
        let mut ends = Vec::<ItemEnd>::new();
        let mut warnings = Vec::new();
        for event in events {
            match event {
                BatchEvent::Ended(end) => ends.push(end),
                BatchEvent::Warning(warning) if self.is_for_operator(&warning) => (self.app.warn)(warning),
                BatchEvent::Warning(warning) => warnings.push(warning),
                BatchEvent::Planned(_) => {}
            }
        }
        self.ended.extend(ends.iter().map(|end| end.index));
        let fetched = ends.iter().map(|end| FetchedFile {
            name: end.name.as_deref().unwrap_or(&self.items[end.index].name),
            result: match &end.result {
                Ok(bytes) => Ok(*bytes),
                Err(cause) if cause.kind() == CauseKind::TooLarge => Err(OVER_QUOTA.into()),
                Err(cause) => Err(cause.to_string()),
            },
        });
        let fetched = Vec::from_iter(fetched);
        let settled = self.app.write_progress(|tx| {
            let Some(settled) = settle_files(tx, self.chunk, &fetched, self.files.quota)? else { return Ok(None) };
            for warning in &warnings {
                file_warnings::add(tx, self.chunk.job, warning)?;
            }
            Ok(Some(settled))
        })?;
        let Some(QuotaUse { room, surplus }) = settled else { return Ok(Some(BatchEnd::Interrupted)) };
        self.room = room;
        for name in surplus {
            self.store.remove(name)?;
        }
        Ok(None)
    }

    fn count_bytes(&mut self, progress: &Progress) {
        self.app.metrics.downloaded_bytes.inc_by(progress.received - self.counted_bytes);
        self.counted_bytes = progress.received;
    }

    /// Reads the owner's room from the database, and tells whether the batch must stop.
    fn read_room(&mut self) -> Result<Option<BatchEnd>> {
        let Some(room) = self.app.database.read(|tx| room(tx, self.chunk, self.files.quota))? else {
            return Ok(Some(BatchEnd::Interrupted));
        };
        self.room = room;
        Ok(None)
    }

    fn publish(&mut self, progress: &Progress) -> Result<()> {
        let pending = self.items.iter().enumerate().filter(|(index, _)| !self.ended.contains(index));
        let report = self.meter.report(Instant::now(), progress, pending.map(|(_, item)| item.url.as_str()));
        let partial_bytes = progress.running.iter().map(|file| file.received).sum();
        Ok(self.app.write_progress(|tx| {
            jobs::set_partial_bytes(tx, self.chunk.job, partial_bytes)?;
            activity::report(tx, self.chunk, &report)
        })?)
    }

    /// Publishes the progress, and tells whether the batch must stop.
    fn meter(&mut self, progress: &Progress) -> Result<Option<BatchEnd>> {
        self.count_bytes(progress);
        if self.room_read_at.elapsed() >= DATABASE_INTERVAL {
            if let Some(end) = self.read_room()? {
                return Ok(Some(end));
            }
            self.room_read_at = Instant::now();
            self.publish(progress)?;
        }
        let lengths = progress.running.iter().map(|file| file.length.unwrap_or(file.received));
        let is_over_quota = progress.running.len() > 1 && lengths.fold(0, u64::saturating_add) > self.room;
        Ok(if is_over_quota { Some(BatchEnd::OverQuota) } else { None })
    }
}

impl Downloads {
    pub(super) fn new(files: Arc<Files>) -> Self {
        Self { files, permits: Semaphore::new(CHUNKS_AT_ONCE), memory: memory_budget() }
    }

    fn job(&self, store: &Store, chunk: &LeasedChunk, contents: BucketContents) -> Result<JobBuilder> {
        let downloader = &self.files.fetcher.downloader;
        if let Some(bucket) = store.as_bucket() {
            return Ok(downloader.job_into(Arc::new(BucketSink::new(bucket, contents, &self.memory))));
        }
        let folder = store.as_folder().expect("a store is a bucket or a folder");
        // A job that ends removes `.haul` if it is empty, from under another chunk's that is just starting.
        std::fs::create_dir_all(folder.join(STATE_FOLDER).join("shared"))?;
        // A job's chunks share a ledger, so that a file goes on after a pause.
        Ok(downloader.job(folder).state(self.files.scratch.join(chunk.job.to_string())))
    }

    pub(super) fn work(&self, app: &App, chunk: &LeasedChunk, lease: &Lease) -> Result<Disposition> {
        let Ok(_permit) = self.permits.try_acquire() else {
            report_hold_up(app, chunk, SERVER_BUSY)?;
            return Ok(Disposition::RetryAfter(RETRY_WHEN_BUSY));
        };
        let stop = StopSignal::default();
        let on_lost = stop.clone();
        let _subscription = lease.on_lost(move || on_lost.stop());
        // The message's next holder would void this lease anyway. A chunk that is handed back does not count as lost.
        let in_overtime = stop.clone();
        let _overtime_subscription = lease.on_overtime(move || in_overtime.stop());
        let files = &*self.files;
        let store = files.of(chunk.job);
        let mut contents = if chunk.is_resumed { BucketContents::SomeObjects } else { BucketContents::Nothing };
        let file_names = app.database.read(|tx| jobs::file_names(tx, chunk.job))?;
        let mut batch_size = usize::MAX;
        loop {
            let (room, waiting) =
                app.database.read(|tx| Ok((room(tx, chunk, files.quota)?, rows::waiting_in(tx, chunk)?)))?;
            let mut names = HashSet::new();
            let entries = waiting.into_iter().filter_map(|row| Some((row.number, row.entry?)));
            let entries = entries.filter(|(_, item)| names.insert(item.name.clone())).take(batch_size);
            let (numbers, items): (Vec<u64>, Vec<StoredItem>) = entries.unzip();
            let Some(room) = room.filter(|_| !items.is_empty()) else { return Ok(Disposition::Done) };
            if room == 0 {
                app.write_progress(|tx| chunk.fail_rows(tx, OVER_QUOTA))?;
                continue;
            }
            let batch = QuotaBatch {
                app,
                files,
                store: &store,
                chunk,
                items: &items,
                ended: HashSet::new(),
                meter: Meter::new(Instant::now()),
                room,
                room_read_at: Instant::now(),
                counted_bytes: 0,
            };
            let run = || {
                let mut job = self.job(&store.with_stop(&stop), chunk, contents)?.overwrite(true).max_size(room);
                if file_names == FileNames::FromServers {
                    let names = BatchNames::new(&app.database, chunk, &items, &numbers);
                    job = job.shared_names(Arc::new(names)).names_from_redirects(true);
                }
                pollster::block_on(batch.follow(BatchJob::start((files.fetcher.authorize)(job), &items, &stop)?))
            };
            let end = run();
            // A bucket keeps nothing of an unfinished file.
            if store.as_bucket().is_some() {
                app.write_progress(|tx| activity::forget_files_of(tx, chunk))?;
            }
            match end {
                Ok(BatchEnd::Finished) => {}
                // Files that do not fit together go one by one, so that as many are kept as there is room for.
                Ok(BatchEnd::OverQuota) => batch_size = 1,
                Ok(BatchEnd::Interrupted) => return Ok(Disposition::RETRY_NOW),
                Err(error) => {
                    report_hold_up(app, chunk, CANNOT_STORE)?;
                    return Err(error);
                }
            }
            contents = BucketContents::SomeObjects;
        }
    }
}
