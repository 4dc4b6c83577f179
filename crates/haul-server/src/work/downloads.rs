//! Fetches a chunk of a download job's files, inside its owner's quota.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use haul_engine::{CauseKind, Progress};
use haul_fleet::{Carrier, Entry, Outcome, Output, Terms, Watcher};
use haul_queue::{Disposition, Lease};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::app::{App, Files};
use crate::error::Result;
use crate::store::chunks::LeasedChunk;
use crate::store::{jobs, rows};

/// Half of a server's chunks, so that long downloads leave room for look-ups.
const AT_ONCE: usize = 12;
const LOOK_EVERY: Duration = Duration::from_millis(500);
const OVER_QUOTA: &str = "There is no room for this file in your quota. Delete a job, then try it again.";
const CALLED_OFF: haul_fleet::Error = haul_fleet::Error::Engine(haul_engine::Error::Cancelled);

pub(super) struct Downloads {
    files: Arc<Files>,
    turns: Semaphore,
}

/// One run of the engine on some of a chunk's entries.
struct Run<'a> {
    app: &'a App,
    files: &'a Files,
    output: &'a Output,
    chunk: &'a LeasedChunk,
    lease: &'a Lease,
    entries: &'a [Entry],
    /// When the job was last looked at, and the room that its owner had then.
    looked: Mutex<(Instant, u64)>,
    is_overfull: AtomicBool,
}

/// The bytes that a job's owner may still keep, unless the job is paused or gone or the lease is void.
fn room(tx: &mut haul_db::Tx, chunk: &LeasedChunk, quota: u64) -> haul_db::Result<Option<u64>> {
    let job = jobs::get(tx, chunk.job)?.filter(|job| !job.is_paused);
    let (Some(job), true) = (job, chunk.is_current(tx)?) else { return Ok(None) };
    Ok(Some(quota.saturating_sub(jobs::bytes_kept(tx, job.account)? + jobs::partial_bytes_beside(tx, &job)?)))
}

impl Watcher for Run<'_> {
    fn settled(&self, outcomes: Vec<(usize, Outcome)>) -> haul_fleet::Result<()> {
        let settled = self.app.write_progress(|tx| {
            let mut surplus = Vec::new();
            let Some(job) = jobs::get(tx, self.chunk.job)? else { return Ok(None) };
            if !self.chunk.is_current(tx)? {
                return Ok(None);
            }
            let mut room = self.files.quota.saturating_sub(jobs::bytes_kept(tx, job.account)?);
            for (place, outcome) in &outcomes {
                let name = &self.entries[*place].name;
                let result = match outcome.result() {
                    Ok(bytes) if rows::has_file(tx, job.id, name)? => Ok(bytes),
                    Ok(bytes) if bytes <= room => Ok(bytes).inspect(|_| room -= bytes),
                    Ok(_) => Err(OVER_QUOTA.into()).inspect_err(|_| surplus.push(name)),
                    Err(cause) if cause.kind() == CauseKind::TooLarge => Err(OVER_QUOTA.into()),
                    Err(cause) => Err(cause.to_string()),
                };
                rows::settle_file(tx, job.id, name, result.as_ref().copied().map_err(String::as_str))?;
            }
            Ok(Some((room, surplus)))
        })?;
        let (room, surplus) = settled.ok_or(CALLED_OFF)?;
        self.looked.lock().1 = room;
        surplus.into_iter().try_for_each(|name| self.output.remove(name))
    }

    fn progress(&self, progress: &Progress, received: u64) -> haul_fleet::Result<()> {
        self.app.metrics.downloaded_bytes.inc_by(received);
        let mut looked = self.looked.lock();
        if looked.0.elapsed() >= LOOK_EVERY {
            let room = self.app.database.read(|tx| room(tx, self.chunk, self.files.quota))?;
            *looked = (Instant::now(), room.ok_or(CALLED_OFF)?);
            let reason = progress.waits.first().map(ToString::to_string);
            let biggest = progress.running.first().filter(|file| file.length.unwrap_or(file.received) >= 1 << 20);
            let receiving = biggest.map(|file| {
                let length =
                    file.length.map(|length| format!(" of {}", haul_core::text::size(length))).unwrap_or_default();
                format!("{}: {}{length}", file.name, haul_core::text::size(file.received))
            });
            let partial = Some(progress.running.iter().map(|file| file.received).sum());
            if reason.is_some() || !progress.running.is_empty() {
                self.app.write_progress(|tx| {
                    jobs::report_activity(tx, self.chunk.job, reason.as_deref(), receiving.as_deref(), partial)
                })?;
            }
        }
        let under_way: u64 =
            progress.running.iter().map(|file| file.length.unwrap_or(file.received)).fold(0, u64::saturating_add);
        let is_overfull = progress.running.len() > 1 && under_way > looked.1;
        self.is_overfull.fetch_or(is_overfull, SeqCst);
        if self.lease.is_held() && !is_overfull { Ok(()) } else { Err(CALLED_OFF) }
    }

    fn warn(&self, _: String) {}
}

impl Downloads {
    pub(super) fn new(files: Arc<Files>) -> Self {
        Self { files, turns: Semaphore::new(AT_ONCE) }
    }

    pub(super) fn work(&self, app: &App, chunk: &LeasedChunk, lease: &Lease) -> Result<Disposition> {
        let Ok(_turn) = self.turns.try_acquire() else { return Ok(Disposition::RetryAfter(Duration::from_secs(2))) };
        let (files, output) = (&*self.files, self.files.of(chunk.job));
        // In a folder, a job's chunks share a ledger, so that a file goes on after a pause.
        let own = output.as_folder().map_or(format!("{}-{}", chunk.job, chunk.id), |_| chunk.job.to_string());
        let (scratch, mut at_once) = (files.scratch.join(own), usize::MAX);
        loop {
            let (room, waiting) =
                app.database.read(|tx| Ok((room(tx, chunk, files.quota)?, rows::waiting_in(tx, chunk)?)))?;
            let mut names = HashSet::new();
            let entries =
                waiting.into_iter().filter_map(|row| row.entry).filter(|entry| names.insert(entry.name.clone()));
            let entries = Vec::from_iter(entries.take(at_once));
            let (Some(room), false) = (room, entries.is_empty()) else { return Ok(Disposition::Done) };
            if room == 0 {
                app.write_progress(|tx| chunk.fail_rows(tx, OVER_QUOTA))?;
                continue;
            }
            let looked = Mutex::new((Instant::now(), room));
            let run =
                Run { app, files, output: &output, chunk, lease, entries: &entries, looked, is_overfull: false.into() };
            let terms = Terms { max_size: Some(room), overwrite: true, ..Terms::default() };
            let carrier = Carrier {
                fetcher: &files.fetcher,
                terms: &terms,
                scratch: &scratch,
                is_resumed: chunk.is_resumed,
                watcher: &run,
            };
            match carrier.carry(&entries, &output) {
                Ok(()) => {}
                // Files that do not fit together go one by one, so that as many are kept as there is room for.
                Err(_) if run.is_overfull.load(SeqCst) => at_once = 1,
                Err(haul_fleet::Error::Engine(haul_engine::Error::Cancelled)) => {
                    return Ok(Disposition::RETRY_NOW);
                }
                Err(error) => {
                    let reason = "The server cannot store files just now. Nothing is lost; it keeps trying.";
                    app.write_progress(|tx| jobs::report_activity(tx, chunk.job, Some(reason), None, None))?;
                    return Err(error.into());
                }
            }
        }
    }
}
