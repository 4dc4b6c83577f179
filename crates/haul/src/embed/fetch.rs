//! Brings a request's items into memory, no further ahead of the program than it allows.

use std::collections::HashMap;
use std::num::NonZeroU64;
use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Waker, ready};

use anyhow::Result;
use bytes::Bytes;
use haul_engine::internals::Processed;
use haul_engine::{Event, Events, Item, ItemId, Job};
use haul_lists::{Items, RowBatches};
use haul_walk::Unseen;
use serde_json::Value;

use super::error::{Error, Failure};
use super::keywords::with_keywords;
use super::order::{Pacing, Reorder};
use super::request::Request;
use super::rows::{self, RowSender};
use super::startup;
use crate::caller::Caller;
use crate::commands::get::with_item_rules;
use crate::config::DownloadClient;
use crate::flags::GetFlags;
use crate::inputs::{self, Warn};
use crate::show::{ProgressLine, ProgressLines};

/// The read-ahead is topped up when about this part of it has been used. Chosen, not measured.
const BATCHES_OF_TURNS: u64 = 8;

/// An item of a fetch that has ended.
pub struct FetchedItem {
    /// Its position in the input, counted from 0.
    pub index: u64,
    /// What its row says.
    pub row: Item,
    /// Its bytes, or why there are none.
    pub data: Result<Bytes, Failure>,
    /// What is known of it as a picture, if the fetch checks pictures.
    picture: Option<Arc<Processed>>,
}

impl FetchedItem {
    /// The row's other columns as a JSON object, if it has any.
    pub fn columns_json(&self) -> Option<String> {
        if self.row.columns.is_empty() {
            return None;
        }
        // Only shards have columns with types.
        let columns = self.row.columns.iter().map(|(heading, cell)| (&**heading, cell.as_str()));
        Some(Value::from_iter(columns).to_string())
    }

    /// A picture's extension, sizes and SHA-256 as a JSON object.
    pub fn picture_json(&self) -> Option<String> {
        let picture = self.picture.as_ref()?;
        let facts = picture.facts.iter().cloned().chain([("extension", picture.extension.into())]);
        Some(Value::from_iter(facts).to_string())
    }
}

/// A fetch that is running. Dropping it cancels the work, and blocks until that has stopped.
pub struct Fetch {
    turns: Turns,
    stage: Stage,
    /// `None` if items are given as they end.
    order: Option<Reorder<FetchedItem>>,
    /// The rows that the job has taken, and those of them that have not ended, by index.
    taken_rows: mpsc::Receiver<Item>,
    taken_count: u64,
    pending_rows: HashMap<u64, Item>,
    warn: Warn,
    warnings: mpsc::Receiver<String>,
    lines: ProgressLines,
    waker: Waker,
}

enum Stage {
    Starting(mpsc::Receiver<Result<Running>>),
    Running(Running),
    Ended,
}

struct Running {
    events: Events,
    job: Job,
}

/// Lets the job take one more row for each item that the program has been given.
struct Turns {
    sender: mpsc::Sender<u64>,
    read_ahead: u64,
    granted: u64,
    delivered: u64,
}

impl Turns {
    fn grant(&mut self) {
        let due = self.delivered.saturating_add(self.read_ahead) - self.granted;
        // Turns come in batches, so that the list's thread is not woken for each.
        if due > self.read_ahead / BATCHES_OF_TURNS {
            self.granted += due;
            let _ = self.sender.send(due);
        }
    }
}

/// Lets an item through only when it has a turn, and sends a copy of each to `taken`.
fn in_turns(mut items: Items, turns: mpsc::Receiver<u64>, taken: mpsc::Sender<Item>) -> Items {
    let mut turns_left = 0;
    Box::new(std::iter::from_fn(move || {
        // The list's end needs no turn.
        let item = items.next()?;
        if let Ok(item) = &item {
            if turns_left == 0 {
                turns_left = turns.recv().ok()?;
            }
            turns_left -= 1;
            taken.send(item.clone()).ok()?;
        }
        Some(item)
    }))
}

fn start_job(
    flags: &GetFlags,
    rows: Option<RowBatches>,
    warn: &Warn,
    pace: impl FnOnce(Items) -> Items,
) -> Result<Running> {
    let client = DownloadClient::for_items(flags)?;
    let caller = Caller { rows, wants_one_item_a_row: true, ..Caller::default() };
    let items = pace(inputs::items(flags, None, &client, &Unseen::default(), warn, caller)?);
    let mut builder = with_item_rules(client.downloader.fetch(), flags, &client)?;
    let events = builder.events();
    Ok(Running { events, job: builder.try_start(items)? })
}

impl Fetch {
    /// Starts to fetch, at most `read_ahead` items ahead of the program. The sender is for a request whose source is rows.
    pub fn start(
        Request { flags, has_rows }: Request,
        is_ordered: bool,
        read_ahead: NonZeroU64,
        waker: Waker,
    ) -> Result<(Self, Option<RowSender>), Error> {
        let (sender, receiver) = has_rows.then(|| rows::channel(waker.clone())).unzip();
        let (warning_sender, warnings) = mpsc::channel();
        let warn: Warn = Arc::new(move |warning| drop(warning_sender.send(warning)));
        let (turn_sender, turn_receiver) = mpsc::channel();
        let (row_sender, taken_rows) = mpsc::channel();

        let list_warn = warn.clone();
        let starting = startup::spawn(waker.clone(), move || {
            start_job(&flags, receiver, &list_warn, |items| in_turns(items, turn_receiver, row_sender))
        })?;
        let mut turns = Turns { sender: turn_sender, read_ahead: read_ahead.get(), granted: 0, delivered: 0 };
        turns.grant();
        let fetch = Self {
            turns,
            stage: Stage::Starting(starting),
            order: is_ordered.then(Reorder::new),
            taken_rows,
            taken_count: 0,
            pending_rows: HashMap::new(),
            warn,
            warnings,
            lines: ProgressLines::new(),
            waker,
        };
        Ok((fetch, sender))
    }

    /// How many rows the job may have taken by now. A program need not send more than that.
    pub fn rows_wanted(&self) -> u64 {
        self.turns.granted
    }

    /// The fetch's progress, while it runs.
    pub fn progress(&mut self) -> Option<ProgressLine> {
        let Stage::Running(running) = &self.stage else { return None };
        Some(self.lines.line(&running.job.monitor().progress()))
    }

    /// The warnings since the last call.
    pub fn take_warnings(&self) -> Vec<String> {
        self.warnings.try_iter().map(|warning| with_keywords(&warning)).collect()
    }

    /// The next item, or `None` at the end. Nothing follows an error.
    pub fn poll_next(&mut self) -> Poll<Result<Option<FetchedItem>, Error>> {
        let item = ready!(self.poll_in_order())?;
        self.turns.delivered += 1;
        self.pace();
        Poll::Ready(Ok(item))
    }

    fn poll_in_order(&mut self) -> Poll<Result<Option<FetchedItem>, Error>> {
        loop {
            if let Some(item) = self.order.as_mut().and_then(Reorder::pop) {
                return Poll::Ready(Ok(Some(item)));
            }
            match (ready!(self.poll_ended_item())?, &mut self.order) {
                (Some(item), Some(order)) => {
                    let bytes = item.data.as_ref().map_or(0, Bytes::len);
                    order.push(item.index, item, bytes);
                    self.pace();
                }
                (item, _) => return Poll::Ready(Ok(item)),
            }
        }
    }

    /// Lets the job go further ahead, or holds it back if too much waits behind a slow item.
    fn pace(&mut self) {
        if let (Some(order), Stage::Running(running)) = (&mut self.order, &self.stage) {
            for change in order.pace(self.taken_count) {
                match change {
                    Pacing::Pause(index) => running.job.handle().pause(ItemId::new(index)),
                    Pacing::Resume(index) => running.job.handle().resume(ItemId::new(index)),
                }
            }
        }
        if !self.order.as_ref().is_some_and(Reorder::is_full) {
            self.turns.grant();
        }
    }

    fn poll_ended_item(&mut self) -> Poll<Result<Option<FetchedItem>, Error>> {
        while let Some(event) = ready!(self.poll_event())? {
            let (id, data, picture) = match event {
                Event::Done { id, data, processed, .. } => (id, Ok(data.unwrap_or_default()), processed),
                Event::Failed(haul_engine::Failure { id, url, name, cause, .. }) => {
                    (id, Err(Failure { index: Some(id.index()), url, name, cause }), None)
                }
                Event::Warning(warning) => {
                    (self.warn)(warning);
                    continue;
                }
                _ => continue,
            };
            for row in self.taken_rows.try_iter() {
                self.pending_rows.insert(self.taken_count, row);
                self.taken_count += 1;
            }
            let index = id.index();
            let row = self.pending_rows.remove(&index).expect("an item ends once, and after it was taken");
            return Poll::Ready(Ok(Some(FetchedItem { index, row, data, picture })));
        }
        Poll::Ready(Ok(None))
    }

    fn poll_event(&mut self) -> Poll<Result<Option<Event>, Error>> {
        if let Stage::Starting(starting) = &self.stage {
            let started = match starting.try_recv() {
                Ok(started) => started.map_err(Error::from),
                Err(mpsc::TryRecvError::Disconnected) => Err(Error::panicked()),
                Err(mpsc::TryRecvError::Empty) => return Poll::Pending,
            };
            self.stage = Stage::Ended;
            self.stage = Stage::Running(started?);
        }
        if let Stage::Running(running) = &mut self.stage
            && let Some(event) = ready!(pin!(running.events.recv()).poll(&mut Context::from_waker(&self.waker)))
        {
            return Poll::Ready(Ok(Some(event)));
        }
        // The events end with the job, so this does not block for long.
        if let Stage::Running(running) = std::mem::replace(&mut self.stage, Stage::Ended) {
            running.job.wait().map_err(anyhow::Error::from)?;
        }
        Poll::Ready(Ok(None))
    }
}

impl Drop for Fetch {
    fn drop(&mut self) {
        // Otherwise the job would start more items once nobody reads its events.
        if let Stage::Running(running) = &self.stage {
            running.job.monitor().cancel();
        }
    }
}
