//! What is recorded about an output, whether in a ledger or in the reports of chunks.

use anyhow::{Result, bail};
use haul_engine::{Cause, Item, ItemState, Record, Status};
use haul_fleet::{Entry, Output};

use crate::flags::RecordFlags;

pub(crate) enum RecordSource {
    Ledger(haul_engine::Records),
    Chunks(haul_fleet::Records),
}

/// One item, and where it stands.
pub(crate) struct ReportRow {
    pub(crate) item: Item,
    pub(crate) state: ItemState,
    pub(crate) bytes: Option<u64>,
    pub(crate) cause: Option<Cause>,
}

impl From<Record> for ReportRow {
    fn from(Record { item, state, bytes, cause, .. }: Record) -> Self {
        Self { item, state, bytes, cause }
    }
}

impl From<Entry> for ReportRow {
    fn from(entry: Entry) -> Self {
        let (state, bytes, cause) = match entry.outcome.as_ref().map(haul_fleet::Outcome::result) {
            Some(Ok(bytes)) => (ItemState::Done, Some(bytes), None),
            Some(Err(cause)) => (ItemState::Failed, None, Some(cause)),
            None => (ItemState::Pending, None, None),
        };
        Self { item: entry.item(), state, bytes, cause }
    }
}

impl RecordSource {
    /// A folder may have both kinds. `--to` then means the chunks, and `-d` the ledger.
    pub(crate) fn open(RecordFlags { folder, to }: &RecordFlags) -> Result<Self> {
        let output = to.as_deref().map_or_else(|| Output::folder(&folder.path()), Output::open)?;
        let path = if to.is_some() { output.as_folder().map(Into::into) } else { Some(folder.path()) };
        let ledger = path.map(|path| haul_engine::Records::open(path, folder.state.as_deref()));
        let has_ledger = ledger.as_ref().is_some_and(|ledger| !matches!(ledger, Err(haul_engine::Error::NoRecords(_))));
        let chunks = if has_ledger && to.is_none() { None } else { haul_fleet::Records::open(&output)? };
        match (chunks, ledger) {
            (Some(chunks), _) => Ok(Self::Chunks(chunks)),
            (None, Some(ledger)) if has_ledger || to.is_none() => Ok(Self::Ledger(ledger?)),
            (None, _) => bail!("haul has no records in {output}"),
        }
    }

    pub(crate) fn status(&self) -> Result<Status> {
        let (haul_fleet::Status { ended, pending, unread_lists }, mut status) = match self {
            Self::Ledger(records) => return Ok(records.status()?),
            Self::Chunks(records) => (records.status()?, Status::default()),
        };
        (status.done, status.failed, status.bytes, status.pending) = (ended.done, ended.failed, ended.bytes, pending);
        (status.total, status.unread_lists) = (ended.done + ended.failed + pending, unread_lists);
        Ok(status)
    }

    pub(crate) fn lines(&self, only_failed: bool) -> Result<Box<dyn Iterator<Item = Result<ReportRow>> + '_>> {
        Ok(match self {
            Self::Ledger(records) if only_failed => Box::new(records.failed().map(|record| Ok(record?.into()))),
            Self::Ledger(records) => Box::new(records.all().map(|record| Ok(record?.into()))),
            Self::Chunks(records) => Box::new(records.all(only_failed)?.map(|entry| Ok(entry?.into()))),
        })
    }
}
