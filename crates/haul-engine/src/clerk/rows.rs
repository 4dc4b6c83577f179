//! The thread that reads a job's items, checks them, and hands them to the clerk in batches.

use std::sync::Arc;
use std::sync::mpsc::Sender;

use haul_core::address::Address;
use haul_core::cause::{Cause, CauseKind};
use haul_core::checksum::Checksum;
use haul_core::item::{Item, Place};
use haul_core::name::SafeName;
use parking_lot::{Condvar, Mutex};

use crate::Error;
use crate::ledger::{Details, Entry, Listing};
use crate::task::Note;

/// The most rows, and roughly the most bytes of them, that wait for the clerk.
const BATCH: (usize, usize) = (1024, 2 << 20);

/// An item that has been checked.
pub(crate) struct Row {
    pub(crate) place: Option<Place>,
    pub(crate) given_name: Option<String>,
    pub(crate) listing: Listing,
    pub(crate) plan: Result<Plan, Cause>,
}

/// How to fetch an item, and where to.
pub(crate) struct Plan {
    pub(crate) name: SafeName,
    pub(crate) sources: Vec<Address>,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) checksum: Option<Checksum>,
}

impl Row {
    pub(crate) fn check(item: Item, keep_paths: bool) -> Self {
        let given_name = item.name.filter(|name| !name.is_empty());
        let columns = item.columns.into_iter().map(|(name, value)| (name.to_string(), value)).collect();
        let details = Details { mirrors: item.mirrors, headers: item.headers, columns };
        let checksum = item.checksum.as_ref().map(Checksum::to_string);
        let listing = Listing { url: item.url, checksum, details: details.encode(), ..Listing::default() };
        let plan = match item.problem {
            Some(problem) => Err(Cause::new(CauseKind::BadRow, problem)),
            None => Plan::new(&listing.url, details, item.checksum, |address| match &given_name {
                Some(name) => SafeName::from_list(name),
                None if keep_paths => Ok(SafeName::from_url_path(address)),
                None => Ok(SafeName::from_url(address)),
            }),
        };
        Self { place: item.place, given_name, listing, plan }
    }
}

impl Plan {
    fn new(
        url: &str,
        details: Details,
        checksum: Option<Checksum>,
        name: impl FnOnce(&Address) -> Result<SafeName, Cause>,
    ) -> Result<Self, Cause> {
        // A mirror that haul cannot use, such as one over FTP, is left out while there is one that it can.
        let first = Address::parse(url);
        let mut sources = Vec::with_capacity(1 + details.mirrors.len());
        let refusal = first.map(|first| sources.push(first)).err();
        sources.extend(details.mirrors.iter().filter_map(|mirror| Address::parse(mirror).ok()));
        if let Some(refusal) = refusal.filter(|_| sources.is_empty()) {
            return Err(refusal);
        }
        for (name, value) in &details.headers {
            haul_net::check_header(name, value).map_err(|why| Cause::new(CauseKind::BadRow, why.to_string()))?;
        }
        Ok(Self { name: name(&sources[0])?, sources, headers: details.headers, checksum })
    }

    /// The plan of an item that has waited in the ledger.
    pub(crate) fn of_entry(entry: &Entry) -> Result<Self, Cause> {
        let Listing { url, checksum, details, .. } = &entry.listing;
        let checksum = checksum.as_deref().map(str::parse::<Checksum>).transpose();
        let checksum = checksum.map_err(|error| Cause::new(CauseKind::BadRow, error.to_string()))?;
        Self::new(url, Details::decode(details.as_deref()), checksum, |_| SafeName::from_list(&entry.name))
    }
}

/// Rows on their way from the reading thread to the clerk.
#[derive(Default)]
pub(crate) struct Inbox {
    waiting: Mutex<Waiting>,
    has_room: Condvar,
}

#[derive(Default)]
struct Waiting {
    rows: Vec<Row>,
    bytes: usize,
    end: Option<Result<(), Error>>,
    is_closed: bool,
}

/// Ends the list with an error if the program's iterator panics.
struct Reading<'a> {
    inbox: &'a Inbox,
    notes: &'a Sender<Note>,
    end: Option<Result<(), Error>>,
}

impl Drop for Reading<'_> {
    fn drop(&mut self) {
        let end = self.end.take().unwrap_or_else(|| Err(Error::List("reading the items panicked".into())));
        self.inbox.waiting.lock().end = Some(end);
        let _ = self.notes.send(Note::Rows);
    }
}

impl Inbox {
    /// Reads `items` until they end or the inbox is closed.
    pub(crate) fn fill(
        self: Arc<Self>,
        items: impl Iterator<Item = Result<Item, Error>>,
        keep_paths: bool,
        notes: Sender<Note>,
    ) {
        let mut reading = Reading { inbox: &self, notes: &notes, end: None };
        for item in items {
            let row = match item {
                Ok(item) => Row::check(item, keep_paths),
                Err(error) => return reading.end = Some(Err(error)),
            };
            let mut waiting = self.waiting.lock();
            self.has_room.wait_while(&mut waiting, |waiting| waiting.rows.len() >= BATCH.0 || waiting.bytes >= BATCH.1);
            if waiting.is_closed {
                break;
            }
            waiting.bytes += row.listing.url.len() + row.listing.details.as_ref().map_or(0, String::len);
            waiting.rows.push(row);
            if waiting.rows.len() == 1 {
                let _ = notes.send(Note::Rows);
            }
        }
        reading.end = Some(Ok(()));
    }

    /// The rows that wait, and how the list ended if they are its last.
    pub(super) fn take(&self) -> (Vec<Row>, Option<Result<(), Error>>) {
        let mut waiting = self.waiting.lock();
        waiting.bytes = 0;
        self.has_room.notify_one();
        let next = Vec::with_capacity(waiting.rows.len());
        (std::mem::replace(&mut waiting.rows, next), waiting.end.take())
    }

    pub(super) fn close(&self) {
        *self.waiting.lock() = Waiting { is_closed: true, ..Waiting::default() };
        self.has_room.notify_one();
    }
}
