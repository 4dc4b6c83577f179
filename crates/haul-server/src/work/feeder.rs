//! Makes chunks from the waiting rows, and puts their messages on the queue.

use std::sync::Arc;
use std::time::Duration;

use haul_queue::Message;
use tracing::debug;

use super::background::{self, RunAgain};
use super::chunk_message;
use crate::app::App;
use crate::error::Result;
use crate::store::chunks::{self, UnsentChunk};
use crate::store::scheduling;

/// How soon work that another server has left is noticed. Chosen, not measured.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub(crate) fn start(app: &Arc<App>) {
    background::spawn(app, &app.work_changed, |app| {
        feed(app)?;
        Ok(RunAgain::OnChange { poll_interval: POLL_INTERVAL })
    });
}

/// A chunk is stored before its message is sent and marked after, so a crash at worst sends it twice.
fn feed(app: &App) -> Result<()> {
    let unsent = app.database.write(|tx| {
        scheduling::make_chunks(tx, app.services())?;
        chunks::unsent(tx)
    })?;
    if unsent.is_empty() {
        return Ok(());
    }
    let message = |chunk: &UnsentChunk| Message {
        id: format!("{}-{}", chunk.id, chunk.send_at),
        group: chunk.group.clone(),
        body: chunk_message::encode(chunk.id),
    };
    app.queue.send(&Vec::from_iter(unsent.iter().map(message)))?;
    debug!(chunks = unsent.len(), "put chunks on the queue");
    Ok(app.database.write(|tx| unsent.iter().try_for_each(|chunk| chunks::mark_sent(tx, chunk.id)))?)
}
