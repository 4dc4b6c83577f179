//! Takes chunks from the queue, and gives each to the code for its task.

use std::sync::Arc;
use std::time::Duration;

use haul_queue::{Consumer, Disposition, Latch, Lease};
use tracing::debug;

use super::downloads::Downloads;
use super::{chunk_message, lookups};
use crate::app::{App, Files};
use crate::error::Result;
use crate::store::chunks::{self, LeasedChunk};
use crate::store::task::JobTask;

/// How long the chunks of a server that was killed stay untouched. The docs promise a takeover within ten seconds.
const LEASE: Duration = Duration::from_secs(9);
/// The chunks that one server works on at once. Each takes a few threads. Chosen, not measured.
const CONCURRENT_CHUNKS: u64 = 24;
/// A chunk whose server has died this often in a row is taken to be the cause. Chosen, not measured.
const MAX_LOST_LEASES: u64 = 5;
/// The delay before a chunk is retried after a failure of the database or the disk. Chosen, not measured.
const RETRY_DELAY: Duration = Duration::from_secs(3);
/// A message that is not a server's is left on the queue, and repeats its warning this often. Chosen, not measured.
const FOREIGN_MESSAGE_DELAY: Duration = Duration::from_secs(60);

struct ChunkWorker {
    app: Arc<App>,
    downloads: Downloads,
}

impl ChunkWorker {
    fn handle_message(&self, lease: &Lease) -> Result<Disposition> {
        let app = &self.app;
        lease.set_weight(1);
        let Some(id) = chunk_message::decode(&lease.delivery.body) else {
            (app.warn)("the queue has a message that is not this server's; give the server a queue of its own".into());
            return Ok(Disposition::RetryAfter(FOREIGN_MESSAGE_DELAY));
        };
        let Some(chunk) = app.write_progress(|tx| chunks::lease(tx, id))? else {
            debug!(chunk = id, "dropping the message of a chunk that is finished");
            return Ok(Disposition::Done);
        };
        debug!(chunk = id, job = %chunk.job, task = chunk.task.as_stored(), chunk.lost_leases, "took a chunk");
        let result = self.work_on(&chunk, lease);
        let was_current = match result {
            Ok(Disposition::Done) => app.change(|tx| chunk.finish(tx))?,
            _ => app.change(|tx| chunk.hand_back(tx))?,
        };
        if !was_current {
            debug!(chunk = id, "the chunk has a newer lease, so its message stays on the queue");
            return Ok(Disposition::RetryAfter(RETRY_DELAY));
        }
        match result {
            Ok(Disposition::Done) => debug!(chunk = id, "finished a chunk"),
            Ok(Disposition::RetryAfter(delay)) => debug!(chunk = id, ?delay, "will retry a chunk"),
            Err(_) => {}
        }
        result
    }

    fn work_on(&self, chunk: &LeasedChunk, lease: &Lease) -> Result<Disposition> {
        if chunk.lost_leases >= MAX_LOST_LEASES {
            debug!(chunk = chunk.id, "giving up on a chunk whose leases keep being lost");
            let cause = format!("The server was stopped {MAX_LOST_LEASES} times while it worked on this row.");
            self.app.write_progress(|tx| chunk.fail_rows(tx, &cause))?;
            return Ok(Disposition::Done);
        }
        match &chunk.task {
            JobTask::Download => self.downloads.work(&self.app, chunk, lease),
            JobTask::Lookup(service) => lookups::work(&self.app, chunk, service, lease),
        }
    }
}

/// Works until the server stops, and then hands its chunks back.
pub(crate) fn run(app: &Arc<App>, files: Arc<Files>) -> Result<()> {
    let worker = ChunkWorker { app: app.clone(), downloads: Downloads::new(files) };
    let consumer = Consumer {
        queue: app.queue.clone(),
        lease: LEASE,
        capacity: CONCURRENT_CHUNKS,
        stop: app.stop.clone(),
        exit_when_idle: Latch::default(),
        warn: app.warn.clone(),
    };
    Ok(consumer.run(move |lease| {
        worker.handle_message(lease).unwrap_or_else(|error| {
            (worker.app.warn)(format!("{error}; the chunk goes back on the queue"));
            Disposition::RetryAfter(RETRY_DELAY)
        })
    })?)
}
