//! The work that goes on whether or not a page is open: feeding the queue, and taking chunks from it.

pub(crate) mod covers;
mod downloads;
pub(crate) mod housekeeping;
mod lookups;

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use haul_queue::{Consumer, Disposition, Lease, Message};
use serde::{Deserialize, Serialize};

use crate::app::{App, Files};
use crate::error::{Error, Result};
use crate::store::{DOWNLOAD, chunks};

/// How long the chunks of a server that was killed stay untouched.
const LEASE: Duration = Duration::from_secs(9);
const CHUNKS_AT_ONCE: u64 = 24;
const MOST_LOST_LEASES: u64 = 5;
const AFTER_TROUBLE: Duration = Duration::from_secs(3);
const FORMAT: u64 = 1;

/// A chunk's message.
#[derive(Serialize, Deserialize)]
struct Ticket {
    /// The number of this format.
    haul_server: u64,
    chunk: i64,
}

/// Runs `step` until the server stops. A failure is told once, and again only after the step has worked.
fn repeat(app: &App, mut step: impl FnMut() -> Result<()>) {
    let mut is_failing = false;
    while !app.stop.is_set() {
        let error = step().err();
        if let Some(error) = &error {
            if !is_failing {
                (app.warn)(format!("{error}; trying again until it works"));
            }
            thread::sleep(Duration::from_secs(1));
        }
        is_failing = error.is_some();
    }
}

/// A chunk is stored before its message is sent and marked after, so a crash at worst sends it twice.
fn feed(app: &App) -> Result<()> {
    let unsent = app.database.write(|tx| chunks::cut(tx, &app.services).and_then(|()| chunks::unsent(tx)))?;
    if unsent.is_empty() {
        return Ok(());
    }
    let message = |chunk: &chunks::Unsent| Message {
        id: format!("{}-{}", chunk.id, chunk.send_at),
        group: chunk.lane.clone(),
        body: serde_json::to_string(&Ticket { haul_server: FORMAT, chunk: chunk.id }).unwrap_or_default(),
    };
    app.queue.send(&Vec::from_iter(unsent.iter().map(message)))?;
    Ok(app.database.write(|tx| unsent.iter().try_for_each(|chunk| chunks::note_sent(tx, chunk.id)))?)
}

struct Workers {
    app: Arc<App>,
    lookups: lookups::Lookups,
    downloads: Option<downloads::Downloads>,
}

impl Workers {
    fn work(&self, lease: &Lease) -> Result<Disposition> {
        lease.set_weight(1);
        let Ok(Ticket { haul_server: FORMAT, chunk }) = serde_json::from_str(&lease.delivery.body) else {
            (self.app.warn)(
                "the queue has a message that is not this server's; give the server a queue of its own".into(),
            );
            return Ok(Disposition::RetryAfter(Duration::from_secs(60)));
        };
        let Some(chunk) = self.app.database.write(|tx| chunks::lease(tx, chunk))? else { return Ok(Disposition::Done) };
        let worked = match &self.downloads {
            _ if chunk.lost_leases >= MOST_LOST_LEASES => {
                let cause = format!("The server was stopped {MOST_LOST_LEASES} times while it worked on this row.");
                self.app
                    .database
                    .write(|tx| chunk.fail_rows(tx, &cause))
                    .map(|()| Disposition::Done)
                    .map_err(Error::from)
            }
            Some(downloads) if chunk.service == DOWNLOAD => downloads.work(&self.app, &chunk, lease),
            _ => self.lookups.work(&self.app, &chunk, lease),
        };
        let is_done = matches!(worked, Ok(Disposition::Done));
        let was_current = self.app.change(|tx| chunk.end_lease(tx, is_done))?;
        // The message stays for whoever holds the chunk now.
        if was_current { worked } else { Ok(Disposition::RetryAfter(AFTER_TROUBLE)) }
    }
}

/// Works until the server stops, and then hands its chunks back.
pub(crate) fn run(app: &Arc<App>, files: Option<Arc<Files>>) -> Result<()> {
    let feeder = app.clone();
    thread::spawn(move || {
        repeat(&feeder, || {
            let changed = feeder.work_changed.listen_until(&feeder.stop);
            feed(&feeder)?;
            changed.wait_timeout(Duration::from_millis(500));
            Ok(())
        })
    });
    let workers = Workers {
        app: app.clone(),
        lookups: lookups::Lookups::new(app),
        downloads: files.map(downloads::Downloads::new),
    };
    let consumer = Consumer {
        queue: app.queue.clone(),
        lease: LEASE,
        capacity: CHUNKS_AT_ONCE,
        stop: app.stop.clone(),
        exit_when_idle: Default::default(),
        warn: app.warn.clone(),
    };
    Ok(consumer.run(move |lease| {
        workers.work(lease).unwrap_or_else(|error| {
            (workers.app.warn)(format!("{error}; the chunk goes back on the queue"));
            Disposition::RetryAfter(AFTER_TROUBLE)
        })
    })?)
}
