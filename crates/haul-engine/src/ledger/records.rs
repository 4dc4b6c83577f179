//! Reads a folder's ledger from outside, also while a job is running.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use haul_core::cause::Cause;
use haul_core::item::{Item, Place};
use rusqlite::Connection;

use super::items::entries;
use super::lock::Hold;
use super::{Details, Entry, ItemState, ListId, Places, schema};
use crate::Error;

/// Rejected rows in the shape of items, under negative ids.
const REJECTED: &str = "SELECT -rowid, name, 0, url, checksum, details, list, line, 0, 2, NULL, NULL, NULL, NULL, NULL,
                        cause_kind, cause, NULL, NULL FROM rejected WHERE rowid > ? ORDER BY rowid LIMIT 1024";
const ITEMS: &str = entries!("WHERE id > ? ORDER BY id LIMIT 1024");
const FAILED_ITEMS: &str = entries!("WHERE id > ? AND state = 2 ORDER BY id LIMIT 1024");

/// What the jobs in one folder have recorded.
pub struct Records {
    connection: Connection,
    pub(crate) places: Places,
    hold: Option<Hold>,
}

/// The sum of a folder's records. `total` is always `done + failed + pending`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The items of all lists that were run into the folder.
    pub total: u64,
    /// Items whose file was whole and under its final name when a job last looked.
    pub done: u64,
    /// Items that failed in the last run that tried them.
    pub failed: u64,
    /// Items that wait for a run.
    pub pending: u64,
    /// The size of the done items.
    pub bytes: u64,
    /// The lists that have not been read to their end, so that they may hold items that are not counted.
    pub unread_lists: Vec<String>,
    /// Whether a job is at work.
    pub is_running: bool,
}

/// One item, and where it stands.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Record {
    /// The item, which a job can take again. It has no name if the server may yet give it one.
    pub item: Item,
    /// Where it stands.
    pub state: ItemState,
    /// The size of its file, if it is done.
    pub bytes: Option<u64>,
    /// Why it failed, if it did.
    pub cause: Option<Cause>,
}

impl Records {
    /// Opens the records of `folder`. `state` is the job's [state folder](crate::JobBuilder::state), if it had one.
    pub fn open(folder: impl AsRef<Path>, state: Option<&Path>) -> Result<Self, Error> {
        let places = Places::new(folder.as_ref(), state);
        let (hold, path) = (Hold::visit(&places.state).ok(), &places.ledger);
        let missing = || Error::NoRecords(state.unwrap_or(folder.as_ref()).into());
        if !path.try_exists().map_err(Error::disk("read", path))? {
            return Err(missing());
        }
        let connection = schema::connect(path).map_err(|error| schema::fault(path, &error))?;
        if schema::version(&connection, path)? == 0 {
            return Err(missing());
        }
        Ok(Self { connection, places, hold })
    }

    fn fault(&self, error: rusqlite::Error) -> Error {
        schema::fault(&self.places.ledger, &error)
    }

    /// Counts the items.
    pub fn status(&self) -> Result<Status, Error> {
        let counts = "SELECT count(*), count(*) FILTER (WHERE state = 1), count(*) FILTER (WHERE state = 2),
                      coalesce(sum(size) FILTER (WHERE state = 1), 0), (SELECT count(*) FROM rejected) FROM item";
        let counts = self.connection.query_row(counts, [], |row| row.try_into());
        let (items, done, failed, bytes, rejected): (u64, u64, u64, u64, u64) =
            counts.map_err(|error| self.fault(error))?;
        let mut unread_lists: Vec<String> =
            self.labels("NOT is_complete")?.values().map(|label| label.to_string()).collect();
        unread_lists.sort();
        Ok(Status {
            total: items + rejected,
            done,
            failed: failed + rejected,
            pending: items - done - failed,
            bytes,
            unread_lists,
            is_running: self.hold.as_ref().is_some_and(|hold| !hold.live_runs(false).is_empty()),
        })
    }

    fn labels(&self, condition: &str) -> Result<HashMap<ListId, Arc<str>>, Error> {
        let labels = self.connection.prepare(&format!("SELECT id, label FROM list WHERE {condition}"));
        labels
            .and_then(|mut labels| labels.query_map([], |row| row.try_into())?.collect())
            .map_err(|error| self.fault(error))
    }

    /// All items in the order in which they were first listed, and then the rows that never became items.
    pub fn all(&self) -> impl Iterator<Item = Result<Record, Error>> {
        self.entries(false).map(|found| found.map(|found| found.1))
    }

    /// Those of [`all`](Self::all) that failed.
    pub fn failed(&self) -> impl Iterator<Item = Result<Record, Error>> {
        self.entries(true).map(|found| found.map(|found| found.1))
    }

    /// Each record, with the CRC-32 of its file if that is known.
    pub(crate) fn entries(&self, only_failed: bool) -> impl Iterator<Item = Result<(Option<u32>, Record), Error>> {
        let labels = self.labels("label != ''").unwrap_or_default();
        let entries = self.pages(if only_failed { FAILED_ITEMS } else { ITEMS }).chain(self.pages(REJECTED));
        entries.map(move |entry| entry.map(|entry| (entry.crc, record(entry, &labels))))
    }

    /// Reads a page at a time, so that a slow reader holds no transaction open under a running job.
    fn pages(&self, sql: &'static str) -> impl Iterator<Item = Result<Entry, Error>> {
        let mut after = Some(0);
        let page = move || {
            let read = |after| self.connection.prepare_cached(sql)?.query_map([after], Entry::read)?.collect();
            let page: rusqlite::Result<Vec<Entry>> = read(after.take()?);
            after = page.as_ref().ok().and_then(|page| page.last()).map(|last| last.id.abs());
            Some(page.map_or_else(|error| vec![Err(self.fault(error))], |page| page.into_iter().map(Ok).collect()))
        };
        std::iter::from_fn(page).flatten()
    }
}

fn record(entry: Entry, labels: &HashMap<ListId, Arc<str>>) -> Record {
    let is_done = entry.state == ItemState::Done;
    let Details { mirrors, headers, columns } = Details::decode(entry.listing.details.as_deref());
    let mut item = Item::new(entry.listing.url);
    item.name = Some(entry.name).filter(|name| !name.is_empty() && (is_done || !entry.is_derived));
    item.checksum = entry.listing.checksum.and_then(|checksum| checksum.parse().ok());
    item.place = labels.get(&entry.listing.list).map(|label| Place::new(label.clone(), entry.listing.line));
    item.columns = columns.into_iter().map(|(name, value)| (name.into(), value)).collect();
    (item.mirrors, item.headers) = (mirrors, headers);
    Record { item, state: entry.state, bytes: entry.size.filter(|_| is_done), cause: entry.cause }
}
