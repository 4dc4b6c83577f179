//! Gives each saved object its command, a few at a time and at least once.
//!
//! The records learn of an object only when its chunk ends. So a run with a command marks a chunk before it saves
//! anything, and removes the mark when the records are up to date. The next run finds the mark of one that was killed,
//! and looks for the objects that it saved.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use haul_datasets::{DueCommand, ItemResult, Result, StopSignal, StoredItem, StoredObject};
use haul_engine::Cause;
use haul_engine::internals::{Executor, Hook};
use tokio::sync::{Semaphore, oneshot};
use tracing::debug;

use crate::parallel::map_in_parallel;
use crate::records::{ArrivalMark, ChunkFiles, ChunkId, ChunkRecords, fingerprint};

/// Runs the commands of all chunks of a run.
pub(crate) struct Commands {
    hook: Arc<dyn Hook>,
    /// What the records call the command.
    pub(crate) key: String,
    turns: Arc<Semaphore>,
    executor: Arc<dyn Executor>,
    stop: StopSignal,
    is_interrupted: AtomicBool,
}

/// How a command has ended.
pub(super) enum CommandEnd {
    Succeeded,
    Failed(Cause),
    /// The run has stopped, so the command is still due.
    Stopped,
}

impl Commands {
    pub(crate) fn new(hook: Arc<dyn Hook>, executor: Arc<dyn Executor>, stop: &StopSignal) -> Self {
        Self {
            key: fingerprint(&hook.identity()),
            turns: Arc::new(Semaphore::new(hook.at_once().max(1))),
            hook,
            executor,
            stop: stop.clone(),
            is_interrupted: AtomicBool::new(false),
        }
    }

    /// Waits for a turn, and runs the command for the object under `name`.
    pub(super) async fn run(&self, name: String) -> Result<CommandEnd> {
        let turn = tokio::select! {
            biased;
            () = self.stop.stopped() => return Ok(CommandEnd::Stopped),
            turn = self.turns.clone().acquire_owned() => turn,
        };
        debug!(name, "running the command");
        let (sender, mut ended) = oneshot::channel();
        let hook = self.hook.clone();
        let task = async move {
            let _ = sender.send(hook.run(&name).await);
            drop(turn);
        };
        self.executor.spawn_thread("haul-hook", Box::pin(task)).map_err(haul_engine::Error::System)?;
        let result = tokio::select! {
            biased;
            result = &mut ended => result,
            () = self.stop.stopped() => {
                if !self.is_interrupted.swap(true, SeqCst) {
                    self.hook.interrupt();
                }
                ended.await
            }
        };
        Ok(match result {
            Ok(Ok(())) => CommandEnd::Succeeded,
            // What has stopped the run has most likely ended the command too.
            Ok(Err(_)) if self.stop.is_stopped() => CommandEnd::Stopped,
            Ok(Err(cause)) => CommandEnd::Failed(cause),
            Err(_) => return Err(haul_datasets::Error::Local("the thread haul-hook has panicked".into())),
        })
    }
}

/// Records the objects that killed runs have saved in the marked `chunks` as waiting for their commands. It blocks.
pub(crate) fn recover_arrivals(records: &ChunkRecords, chunks: &mut BTreeMap<ChunkId, ChunkFiles>) -> Result<()> {
    for (id, files) in chunks {
        for mark in files.arrival_marks.clone() {
            let Some(marked_at) = records.arrival_mark_time(id, &mark)? else { continue };
            let mut items = records.current_items(id, files)?;
            let objects = map_in_parallel(&items, |item| StoredObject::look_up(&records.store, item))?;
            let mut recovered = 0;
            for (item, object) in items.iter_mut().zip(objects) {
                if let Some(object) = object.filter(|object| is_unrecorded(object, item, &mark, marked_at)) {
                    record_arrival(item, object, &mark);
                    recovered += 1;
                }
            }
            debug!(chunk = id.number(), recovered, "looked for objects that a run has saved without their commands");
            if recovered > 0 {
                records.store_items(id, files, &items)?;
            }
            records.remove_arrival_mark(id, &mark)?;
        }
    }
    Ok(())
}

/// Whether the run that left `mark` may have saved `object` without recording it.
fn is_unrecorded(object: &StoredObject, item: &StoredItem, mark: &ArrivalMark, marked_at: i64) -> bool {
    if item.saved_in == Some(mark.run) || object.source.is_none() {
        return false;
    }
    // A store's dates are in whole seconds, so an object of the mark's own second may be the newer one.
    let may_be_newer = object.modified >= marked_at;
    if object.source != item.source_fingerprint() {
        // The killed update may have had a newly signed URL for a done item.
        return may_be_newer && item.size().is_some();
    }
    may_be_newer || item.stored_size() != Some(object.size) || (object.crc32.is_some() && object.crc32 != item.crc32)
}

fn record_arrival(item: &mut StoredItem, object: StoredObject, mark: &ArrivalMark) {
    if item.size().is_some() {
        item.result = Some(ItemResult::Done(object.size));
    } else {
        item.earlier_size = Some(object.size);
    }
    item.crc32 = object.crc32;
    item.version = object.version;
    item.saved_in = Some(mark.run);
    item.command = Some(DueCommand { key: mark.command_key.clone(), failure: None });
}
