//! Runs the engine on a batch of stored items, and tells how each of them ends.

use std::sync::Arc;

use haul_engine::internals::PlannedItem;
use haul_engine::sink::Receipt;
use haul_engine::{Cause, CauseKind, Change, Downloader, Event, Events, Job, JobBuilder, Monitor};

use crate::error::Result;
use crate::item::StoredItem;
use crate::stop::StopSignal;

/// A downloader, and how its jobs get access to the sources.
#[derive(Clone)]
pub struct Fetcher {
    /// The connections and limits.
    pub downloader: Downloader,
    /// Adds headers and credentials to a job.
    pub authorize: Arc<dyn Fn(JobBuilder) -> JobBuilder + Send + Sync>,
}

/// How one item of a batch ended.
#[derive(Debug)]
pub struct ItemEnd {
    /// Its position in the batch.
    pub index: usize,
    /// The name that it ended under.
    pub name: Option<String>,
    /// The size of its file, or why there is none.
    pub result: std::result::Result<u64, Cause>,
    /// The CRC-32 of its file, if that is known.
    pub crc32: Option<u32>,
    /// If it has failed in an update: the size of the earlier file that stays, which `crc32` is then about.
    pub earlier_size: Option<u64>,
    /// Whether its file was there already.
    pub is_kept: bool,
    /// What saving its file has changed, if it was saved.
    pub change: Option<Change>,
}

/// Something that happened in a batch.
pub enum BatchEvent {
    /// An item has ended for good.
    Ended(ItemEnd),
    /// Something that a person should know.
    Warning(String),
    /// A job that only checks has found out what a run would do with an item.
    Planned(Box<PlannedItem>),
}

/// A job on items whose names differ.
pub struct BatchJob {
    job: Job,
    events: Events,
    stop: StopSignal,
    is_cancelled: bool,
}

impl BatchJob {
    /// Starts `job` on `items`. The job is cancelled if `stop` is given while its events are awaited.
    pub fn start<'a>(
        mut job: JobBuilder,
        items: impl IntoIterator<Item = &'a StoredItem>,
        stop: &StopSignal,
    ) -> Result<Self> {
        let events = job.events();
        let job = job.start(Vec::from_iter(items.into_iter().map(StoredItem::to_job_item)))?;
        Ok(Self { job, events, stop: stop.clone(), is_cancelled: false })
    }

    /// A handle for watching and cancelling the job.
    pub fn monitor(&self) -> Monitor {
        self.job.monitor()
    }

    /// Waits for the next event. There is none once the job has ended.
    pub async fn next_event(&mut self) -> Option<BatchEvent> {
        loop {
            tokio::select! {
                biased;
                () = self.stop.stopped(), if !self.is_cancelled => {
                    self.is_cancelled = true;
                    self.job.monitor().cancel();
                }
                event = self.events.recv() => {
                    if let Some(event) = translate(event?) {
                        return Some(event);
                    }
                }
            }
        }
    }

    /// The next event, if one is waiting.
    pub fn ready_event(&mut self) -> Option<BatchEvent> {
        std::iter::from_fn(|| self.events.try_recv()).find_map(translate)
    }

    /// Waits for the job to end, and tells what stopped it. Events that have not been read are dropped.
    pub async fn finish(mut self) -> Result<()> {
        while self.next_event().await.is_some() {}
        self.job.await?;
        Ok(())
    }
}

fn translate(event: Event) -> Option<BatchEvent> {
    let failed = |index: u64, name, cause, earlier_file: Option<&Receipt>| {
        BatchEvent::Ended(ItemEnd {
            index: index as usize,
            name,
            result: Err(cause),
            crc32: earlier_file.and_then(|file| file.crc32),
            earlier_size: earlier_file.map(|file| file.stamp.size),
            is_kept: false,
            change: None,
        })
    };
    Some(match event {
        Event::Done { id, name, bytes, kept, change, crc32, .. } => BatchEvent::Ended(ItemEnd {
            index: id.index() as usize,
            name: Some(name),
            result: Ok(bytes),
            crc32,
            earlier_size: None,
            is_kept: kept,
            change,
        }),
        Event::Failed(failure) => {
            failed(failure.id.index(), failure.name, failure.cause, failure.earlier_file.as_deref())
        }
        // Only a chunk that was edited by hand has one name twice.
        Event::Repeated { id, .. } => {
            failed(id.index(), None, Cause::new(CauseKind::BadName, "the name is not one that haul gave out"), None)
        }
        Event::Warning(warning) => BatchEvent::Warning(warning),
        Event::Planned(item) => BatchEvent::Planned(item),
        _ => return None,
    })
}
