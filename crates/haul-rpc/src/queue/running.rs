//! Hands downloads to the engine as places come free, and records how their runs end.
//!
//! A download is active until its file is synced, and files are synced in batches. So that the network does not stand
//! idle meanwhile, the next one starts as soon as an active one is fetched. Clients see it start when that one has ended.

use std::fs::File;
use std::sync::Arc;
use std::time::Instant;

use haul_core::address::redact_for_log;
use haul_engine::internals::KeyedItem;
use haul_engine::{CauseKind, Change, Event, ItemId};
use tracing::debug;

use super::adding::is_metalink;
use super::downloads::rank_at_end;
use super::state::{Notice, Phase, Queue};
use crate::download::{FileState, JobId, Run, Stage, Status};
use crate::error::Error;
use crate::error_code::DownloadError;
use crate::gid::{Gid, Key};
use crate::jobs::JobNews;
use crate::plan::{CONTROL_SUFFIX, item_of, keyed_item_of, route_of};

/// A larger file is not read as a Metalink, since no call is answered meanwhile. A call could not bring it either.
const LARGEST_METALINK: u64 = 16 << 20;
/// Bounds the memory of downloads that wait for a slow sync. It is a few tenths of a second of small files.
const MOST_STARTED_EARLY: usize = 4096;

/// How a run has ended.
enum RunEnd {
    Done { name: String, bytes: u64, change: Option<Change> },
    Cancelled,
    Failed(DownloadError),
}

impl Queue {
    /// Starts what there is room for, and stores all changes. Nothing may be acknowledged before this has returned.
    pub(crate) fn commit(&mut self) -> Result<(), Error> {
        if self.phase == Phase::Reopening && self.jobs.are_all_closed() {
            self.phase = Phase::Working;
            self.resume_active();
        }
        if self.phase == Phase::Working {
            self.fill_places();
        }
        self.keep_results(self.global.number("max-download-result"));
        if self.runs.is_empty() {
            self.jobs.close_routes();
        }
        self.save()
    }

    /// Goes on with the downloads that were active when the last daemon ended.
    pub(crate) fn resume_active(&mut self) {
        for gid in Vec::from_iter(self.downloads.active.values().copied()) {
            self.start_run(gid);
        }
    }

    fn fill_places(&mut self) {
        let places = usize::try_from(self.global.number("max-concurrent-downloads")).unwrap_or(usize::MAX);
        while self.downloads.active.len() < places {
            let Some(&gid) = self.downloads.started_early.values().chain(self.downloads.startable.values()).next()
            else {
                break;
            };
            let rank = rank_at_end(&self.downloads.active);
            self.downloads.change(gid, |download| {
                download.status = Status::Active;
                download.rank = rank;
            });
            self.notify(Notice::Start, gid);
            if self.downloads.get(gid).run.is_none() {
                self.start_run(gid);
            }
        }
        while self.downloads.fetching.len() < places
            && self.downloads.started_early.len() < MOST_STARTED_EARLY
            && let Some(&gid) = self.downloads.startable.values().next()
            && self.downloads.get(gid).run.is_none()
        {
            self.start_run(gid);
        }
    }

    /// Gives a download a run, or else fails it.
    fn start_run(&mut self, gid: Gid) {
        match self.new_run(gid) {
            Ok(run) => {
                self.runs.insert((run.job, run.item), self.downloads.get(gid).key);
                self.downloads.change_run(gid, |download| download.run = Some(Box::new(run)));
            }
            Err(error) => self.fail(gid, error),
        }
    }

    fn new_run(&mut self, gid: Gid) -> Result<Run, DownloadError> {
        let download = self.downloads.get(gid);
        let of_job = |error| DownloadError::of_job(&error);
        let place = self.folders.place(&download.options).map_err(|refusal| DownloadError::bad_option(refusal.0))?;
        let route = self.jobs.route(route_of(download)).map_err(of_job)?;
        let keyed = Arc::new(KeyedItem { route, ..keyed_item_of(download, &place, self.bandwidth.clone()) });
        keyed.bandwidth.set_limit(Instant::now(), download.options.number("max-download-limit"));
        let (job, handle) = self.jobs.open(&place.root).map_err(of_job)?;
        // A job that is ending takes no item.
        let item = handle.add_keyed(item_of(download), keyed.clone());
        let item = item.ok_or_else(|| of_job(haul_engine::Error::Sink("its folder has just failed".into())))?;
        Ok(Run { job, item, keyed, place, stage: Stage::Fetching })
    }

    /// Tells a download's run to end, if it has one. Its bytes so far stay.
    pub(super) fn cancel_run(&mut self, gid: Gid) {
        self.downloads.change_run(gid, |download| {
            if let Some(run) = download.run.as_mut().filter(|run| run.stage != Stage::Cancelled) {
                run.stage = Stage::Cancelled;
                self.jobs.cancel(run.job, run.item);
            }
        });
    }

    pub(crate) fn handle_news(&mut self, news: JobNews) {
        match news {
            JobNews::Events(job, events) => events.into_iter().for_each(|event| self.handle_event(job, event)),
            JobNews::Ended(job, error) => self.handle_job_end(job, &error),
            JobNews::Stopping => {}
        }
    }

    fn handle_event(&mut self, job: JobId, event: Event) {
        match event {
            Event::Fetched { ids } => ids.into_iter().for_each(|id| self.handle_fetched(job, id)),
            Event::Done { id, name, bytes, change, .. } => self.end_run(job, id, RunEnd::Done { name, bytes, change }),
            Event::Failed(failure) => {
                // No download must fail for a deletion.
                self.recover_from_deletion();
                let end = match failure.cause.kind() {
                    CauseKind::Abandoned => RunEnd::Cancelled,
                    _ => RunEnd::Failed(DownloadError::of_item(&failure.cause)),
                };
                self.end_run(job, failure.id, end);
            }
            Event::Recorded { mut keys } => {
                keys.retain(|key| !self.needs_record(key));
                self.jobs.forget(&keys);
            }
            Event::Warning(warning) => (self.warn)(warning),
            _ => {}
        }
    }

    fn needs_record(&self, key: &str) -> bool {
        let parsed = Key::parse(key);
        let download = parsed.and_then(|key| self.downloads.with_key(key));
        let is_wanted = download.is_some_and(|download| !matches!(download.status, Status::Complete | Status::Removed));
        is_wanted || self.runs.values().any(|&running| Some(running) == parsed)
    }

    fn handle_fetched(&mut self, job: JobId, item: ItemId) {
        let Some(download) = self.runs.get(&(job, item)).and_then(|&key| self.downloads.with_key(key)) else { return };
        self.downloads.change_run(download.gid(), |download| {
            if let Some(run) = download.run.as_mut().filter(|run| run.stage == Stage::Fetching) {
                run.stage = Stage::Fetched;
            }
        });
    }

    fn handle_job_end(&mut self, job: JobId, error: &haul_engine::Error) {
        self.jobs.handle_ended(job);
        let is_fault = self.phase == Phase::Working;
        if is_fault {
            (self.warn)(error.to_string());
        }
        let items = Vec::from_iter(self.runs.keys().filter(|(of, _)| *of == job).map(|&(_, item)| item));
        for item in items {
            let end = if is_fault { RunEnd::Failed(DownloadError::of_job(error)) } else { RunEnd::Cancelled };
            self.end_run(job, item, end);
        }
    }

    fn end_run(&mut self, job: JobId, item: ItemId, end: RunEnd) {
        let Some(key) = self.runs.remove(&(job, item)) else { return };
        if self.downloads.with_key(key).is_none() {
            return self.pending.to_forget.push(key);
        }
        let gid = key.gid;
        let run = self.downloads.change(gid, |download| {
            download.file = download.file_now().map(Box::new);
            download.run.take()
        });
        let Some(run) = run else { return };
        match (self.downloads.get(gid).status, end) {
            (Status::Removed, _) => self.pending.to_forget.push(key),
            // A pause that has come too late cannot take the file back.
            (_, RunEnd::Done { name, bytes, change }) => self.complete(gid, run.place.path_of(&name), bytes, change),
            (_, RunEnd::Failed(error)) if run.stage != Stage::Cancelled => self.fail(gid, error),
            (Status::Active, _) if self.phase == Phase::Working => self.start_run(gid),
            _ => {}
        }
    }

    fn complete(&mut self, gid: Gid, path: String, bytes: u64, change: Option<Change>) {
        debug!(%gid, path, "the download is complete");
        if change == Some(Change::Replaced) {
            // If aria2 had begun the file, its control file would have the next download of this name replace it too.
            let _ = std::fs::remove_file(format!("{path}{CONTROL_SUFFIX}"));
        }
        let followed_by = self.follow_metalink(gid, &path, bytes);
        self.downloads.change(gid, |download| {
            let written = Vec::from_iter(std::iter::once(0..bytes));
            download.file = Some(Box::new(FileState { path, length: bytes, completed: bytes, written }));
            download.followed_by = followed_by;
        });
        self.pending.to_forget.push(self.downloads.get(gid).key);
        self.stop_download(gid, Status::Complete);
    }

    /// If a download has brought a Metalink, puts its files at the front of the queue.
    fn follow_metalink(&mut self, gid: Gid, path: &str, bytes: u64) -> Vec<Gid> {
        let options = &self.downloads.get(gid).options;
        if !is_metalink(path) || !options.is_on("follow-metalink") {
            return Vec::new();
        }
        let mut options = options.clone();
        if options.is_on("pause-metadata") {
            options.set("pause", "true");
        }
        let added = match File::open(path) {
            Ok(_) if bytes > LARGEST_METALINK => Err(format!("it is over {} MiB", LARGEST_METALINK >> 20)),
            Ok(file) => self.add_files_of_metalink(file, &options, Some(gid), Some(0)).map_err(|refusal| refusal.0),
            Err(error) => Err(error.to_string()),
        };
        added.unwrap_or_else(|why| {
            (self.warn)(format!("{path} is saved, but not followed: {why}"));
            Vec::new()
        })
    }

    fn fail(&mut self, gid: Gid, error: DownloadError) {
        let uri = self.downloads.get(gid).uris.first().map(|uri| redact_for_log(uri)).unwrap_or_default();
        (self.warn)(format!("{gid} has failed: {uri}: {}", error.message));
        self.downloads.change(gid, |download| download.error = Some(Box::new(error)));
        self.stop_download(gid, Status::Error);
    }

    /// Makes a download a result.
    pub(super) fn stop_download(&mut self, gid: Gid, status: Status) {
        if self.downloads.get(gid).status == Status::Waiting {
            self.notify(Notice::Start, gid);
        }
        let rank = rank_at_end(&self.downloads.stopped);
        self.downloads.change(gid, |download| {
            download.status = status;
            download.rank = rank;
        });
        self.stopped_total += 1;
        let notice = match status {
            Status::Complete => Notice::Complete,
            Status::Error => Notice::Error,
            _ => Notice::Stop,
        };
        self.notify(notice, gid);
    }

    /// Drops a download, and its part once any run has ended.
    pub(super) fn delete(&mut self, gid: Gid) {
        let download = self.downloads.delete(gid);
        if download.run.is_none() && download.status != Status::Complete {
            self.pending.to_forget.push(download.key);
        }
    }

    /// Drops the oldest results.
    pub(super) fn keep_results(&mut self, most: u64) {
        while self.downloads.stopped.len() as u64 > most
            && let Some(&oldest) = self.downloads.stopped.values().next()
        {
            self.delete(oldest);
        }
    }

    /// Has the engine save its place. The active downloads stay so, for the next daemon.
    pub(crate) fn stop(&mut self) {
        self.phase = Phase::Stopping;
        self.jobs.stop_all();
    }

    pub(crate) fn has_stopped(&self) -> bool {
        self.phase == Phase::Stopping && self.jobs.are_all_closed()
    }
}
