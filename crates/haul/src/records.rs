//! What is recorded about an output, whether in a ledger or in the reports of chunks.

use anyhow::{Result, bail};
use haul_engine::{Cause, CauseKind, Item, ItemState, Record, Records, Status};
use haul_fleet::{ChunkRecords, Selection, Store, StoredItem, tar_name};

use crate::flags::{RecordFlags, as_flag};
use crate::show::say;

pub(crate) enum RecordSource {
    Ledger(Records),
    Chunks(ChunkRecords),
}

/// One item, and where it stands.
pub(crate) struct ReportRow {
    pub(crate) item: Item,
    pub(crate) state: ItemState,
    pub(crate) bytes: Option<u64>,
    pub(crate) cause: Option<Cause>,
    /// Only the rows of a picture set have this.
    pub(crate) sample: Option<SamplePlace>,
}

/// Where a row's sample is.
pub(crate) struct SamplePlace {
    /// Only a row that is done has one.
    pub(crate) shard: Option<String>,
    /// A bad row has none. A failed row has the one that its sample will get.
    pub(crate) key: Option<String>,
}

impl ReportRow {
    fn of_picture_set(stored: StoredItem) -> Self {
        let shard = stored.picture.as_ref().map(|picture| tar_name(picture.chunk));
        Self { sample: Some(SamplePlace { shard, key: stored.key.clone() }), ..stored.into() }
    }
}

impl From<Record> for ReportRow {
    fn from(Record { item, state, bytes, cause, .. }: Record) -> Self {
        Self { item, state, bytes, cause, sample: None }
    }
}

impl From<StoredItem> for ReportRow {
    fn from(stored: StoredItem) -> Self {
        let state = if stored.has_failed() {
            ItemState::Failed
        } else if stored.size().is_some() {
            ItemState::Done
        } else {
            ItemState::Pending
        };
        let cause = stored.cause();
        let has_only_command_failed = cause.as_ref().is_some_and(|cause| cause.kind() == CauseKind::Command);
        let bytes = if has_only_command_failed { stored.earlier_size } else { stored.size() };
        Self { item: stored.to_item(), state, bytes, cause, sample: None }
    }
}

impl RecordSource {
    /// A folder may have both kinds. `--to` then means the chunks, and `-d` the ledger.
    pub(crate) fn open(flags: &RecordFlags) -> Result<Self> {
        match &flags.to {
            Some(to) => Self::open_output(to),
            None => Self::open_folder(flags),
        }
    }

    fn open_output(to: &str) -> Result<Self> {
        let store = Store::open(to)?;
        if let Some(chunks) = ChunkRecords::open(&store)? {
            return Ok(Self::Chunks(chunks));
        }
        match store.as_folder().map(|folder| Records::open(folder, None)) {
            None | Some(Err(haul_engine::Error::NoRecords(_))) => bail!("haul has no records in {store}"),
            Some(ledger) => Ok(Self::Ledger(ledger?)),
        }
    }

    fn open_folder(flags: &RecordFlags) -> Result<Self> {
        let folder = flags.folder.path();
        let chunks = ChunkRecords::open(&Store::folder(&folder)?);
        match Records::open(&folder, flags.folder.state.as_deref()) {
            Err(missing @ haul_engine::Error::NoRecords(_)) => Ok(Self::Chunks(chunks?.ok_or(missing)?)),
            ledger => {
                if matches!(chunks, Ok(Some(_))) {
                    let flag = as_flag("--to", &folder.to_string_lossy());
                    say(&format!("warning: this leaves out the folder's shards or fleet files; for those use{flag}"));
                }
                Ok(Self::Ledger(ledger?))
            }
        }
    }

    pub(crate) fn status(&self) -> Result<Status> {
        let chunks = match self {
            Self::Ledger(records) => return Ok(records.status()?),
            Self::Chunks(records) => records.status()?,
        };
        let mut status = Status::default();
        status.done = chunks.ended.done - chunks.failed_commands;
        status.failed = chunks.ended.failed + chunks.failed_commands;
        status.failed_commands = chunks.failed_commands;
        status.commands_due = chunks.commands_due;
        status.archived = chunks.archived;
        status.failed_updates = chunks.failed_updates;
        status.bytes = chunks.ended.bytes;
        status.pending = chunks.pending;
        status.total = status.done + status.failed + status.pending;
        status.unread_lists = chunks.unread_lists;
        Ok(status)
    }

    pub(crate) fn rows(&self, selection: Selection) -> Result<Box<dyn Iterator<Item = Result<ReportRow>> + '_>> {
        Ok(match (self, selection) {
            (Self::Ledger(records), Selection::Failed) => Box::new(records.failed().map(|record| Ok(record?.into()))),
            (Self::Ledger(records), Selection::All) => Box::new(records.all().map(|record| Ok(record?.into()))),
            (Self::Ledger(records), Selection::Changed) => Box::new(records.changed().map(|record| Ok(record?.into()))),
            (Self::Chunks(records), _) if records.is_picture_set() => {
                Box::new(records.items(selection)?.map(|item| item.map(ReportRow::of_picture_set).map_err(Into::into)))
            }
            (Self::Chunks(records), _) => Box::new(records.items(selection)?.map(|item| Ok(item?.into()))),
        })
    }
}
