//! A folder's ledger, as a program sees it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use haul_core::cause::Cause;
use haul_core::item::{Item, Place};
use haul_core::name::STATE_FOLDER;

use crate::error::Error;
use crate::ledger::{Details, ItemState, LedgerFilter, LedgerItem, LedgerReader, ListId};
use crate::platform::disk::{FileSystem, Metadata};
use crate::platform::os_disk::OsFileSystem;
use crate::step::StepRecord;

/// What the jobs in one folder have recorded. It can be read while a job is running.
pub struct Records {
    pub(super) ledger: LedgerReader,
    pub(super) folder: PathBuf,
    pub(super) state: Option<PathBuf>,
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
    /// Those of the failed items that still have the file that an earlier run gave them, as after a failed update.
    pub failed_updates: u64,
    /// Those of the failed items whose file was saved, and whose command of `haul get --exec` has failed.
    pub failed_commands: u64,
    /// The files for which that command has yet to succeed.
    pub commands_due: u64,
    /// The items whose files may have been taken away, since the run that finished them had `--archive`.
    pub archived: u64,
    /// Items that wait for a run.
    pub pending: u64,
    /// The size of the done items.
    pub bytes: u64,
    /// The bytes of unfinished files that the next run can resume from. They are no part of `bytes`.
    pub partial_bytes: u64,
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
    /// The size of its file, if it is done, only its command has failed, or it is being [verified](Records::verify).
    pub bytes: Option<u64>,
    /// Why it failed, if it did.
    pub cause: Option<Cause>,
    pub(super) crc32: Option<u32>,
    /// Whether it may do without its file.
    pub(super) is_archived: bool,
}

impl Records {
    /// Opens the records of `folder`. `state` is the job's [state folder](crate::JobBuilder::state), if it had one.
    pub fn open(folder: impl AsRef<Path>, state: Option<&Path>) -> Result<Self, Error> {
        let folder = folder.as_ref();
        match LedgerReader::open(state.unwrap_or(&folder.join(STATE_FOLDER)))? {
            Some(ledger) => Ok(Self { ledger, folder: folder.into(), state: state.map(PathBuf::from) }),
            None => Err(Error::NoRecords(state.unwrap_or(folder).into())),
        }
    }

    /// The step that the files have been through, which a repair needs too.
    #[doc(hidden)]
    pub fn step(&self) -> Result<Option<StepRecord>, Error> {
        self.ledger.step()
    }

    /// Counts the items.
    pub fn status(&self) -> Result<Status, Error> {
        let totals = self.ledger.totals()?;
        let mut failed_updates = 0;
        if totals.failed > 0 {
            failed_updates = self.failed_updates().try_fold(0, |count, record| record.map(|_| count + 1))?;
        }
        Ok(Status {
            failed_updates,
            failed_commands: totals.failed_hooks,
            commands_due: totals.hooks_due,
            archived: totals.archived,
            total: totals.items + totals.rejected_rows,
            done: totals.done,
            failed: totals.failed + totals.rejected_rows,
            pending: totals.items - totals.done - totals.failed,
            bytes: totals.bytes,
            partial_bytes: self.ledger.partial_bytes()?,
            unread_lists: self.ledger.unread_lists()?,
            is_running: self.ledger.has_live_run(),
        })
    }

    /// All items in the order in which they were first listed, and then the rows that never became items.
    pub fn all(&self) -> impl Iterator<Item = Result<Record, Error>> {
        self.select(LedgerFilter::All)
    }

    /// Those of [`all`](Self::all) that failed.
    pub fn failed(&self) -> impl Iterator<Item = Result<Record, Error>> {
        self.select(LedgerFilter::Failed)
    }

    /// The items whose files the last job saved. Jobs that ran at the same time count as one, and a repair adds to
    /// the job before it.
    pub fn changed(&self) -> impl Iterator<Item = Result<Record, Error>> {
        let labels = self.ledger.list_labels().unwrap_or_default();
        self.ledger.changed_items().map(move |item| Ok(record(item?, &labels)))
    }

    /// The failed items whose earlier file is still there, with its name and size.
    pub(super) fn failed_updates(&self) -> impl Iterator<Item = Result<Record, Error>> {
        let labels = self.ledger.list_labels().unwrap_or_default();
        let disk = OsFileSystem.open_folder(&self.folder).ok();
        let has_file = move |item: &LedgerItem| match disk.as_ref().map(|disk| disk.metadata(&item.name)) {
            Some(Ok(Metadata::File(stamp))) => item.size == Some(stamp.size),
            _ => false,
        };
        let items = self.ledger.failed_updates().filter(move |item| item.as_ref().map_or(true, &has_file));
        items.map(move |item| {
            let item = item?;
            let name = item.name.clone();
            let bytes = item.size;
            let mut record = Record { bytes, ..record(item, &labels) };
            record.item.name = Some(name);
            Ok(record)
        })
    }

    fn select(&self, selection: LedgerFilter) -> impl Iterator<Item = Result<Record, Error>> {
        let labels = self.ledger.list_labels().unwrap_or_default();
        self.ledger.items(selection).map(move |item| Ok(record(item?, &labels)))
    }
}

fn record(stored: LedgerItem, labels: &HashMap<ListId, Arc<str>>) -> Record {
    let is_done = stored.state == ItemState::Done;
    let state = if stored.has_failed_hook() { ItemState::Failed } else { stored.state };
    let is_archived = stored.is_archived && stored.hook_due.is_none();
    let listed = stored.listed;
    let details = Details::decode(listed.details.as_deref());
    let mut item = Item::new(listed.url);
    if !stored.name.is_empty() && (is_done || !stored.is_derived) {
        item.name = Some(stored.name);
    }
    item.checksum = listed.checksum.and_then(|checksum| checksum.parse().ok());
    item.place = labels.get(&listed.list).map(|label| Place::new(label.clone(), listed.line));
    item.columns = details.columns.into_iter().map(|(name, value)| (name.into(), value)).collect();
    item.mirrors = details.mirrors;
    item.headers = details.headers;
    item.size = details.size;
    let bytes = if is_done { stored.size } else { None };
    Record { item, state, bytes, cause: stored.cause, crc32: stored.crc32, is_archived }
}
