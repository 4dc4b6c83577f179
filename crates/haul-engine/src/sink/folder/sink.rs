//! A folder as a [`Sink`].

use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use haul_core::cause::Cause;

use super::attribute;
use super::journal::{JournalReader, JournalWriter, find_journals};
use super::part::{FolderPart, PartContext};
use super::tree::Tree;
use super::unsynced::Unsynced;
use super::workspace::Workspace;
use crate::platform::disk::{Disk, FileReader, IfTaken, Metadata, Stamp};
use crate::sink::file::{Committed, Existing, FileInfo, JournalNote, Receipt, Source};
use crate::sink::interface::{Part, Sink, SinkError};
use crate::sink::options::{CommitMode, SinkOptions, WriteOrder};

/// Near the most that ext4 takes. A length past both this and the whole disk is a server's mistake, and must fail its
/// item and not pass for a full disk.
const LARGEST_LIKELY_FILE: u64 = 15 << 40;

pub(crate) struct FolderOptions {
    /// A number that no other run in this workspace has.
    pub(crate) run: i64,
    pub(crate) syncs: bool,
    /// Whether files get haul's extended attribute, since the ledger is not meant to stay.
    pub(crate) writes_attributes: bool,
    /// Whether that attribute makes a file haul's own.
    pub(crate) reads_attributes: bool,
    /// Whether other runs were using the ledger when this one began. They may save files, and die before recording them.
    pub(crate) has_other_runs: bool,
    /// The key of the job's hook, which the journal notes with each file.
    pub(crate) hook: Option<String>,
}

pub(crate) struct FolderSink {
    context: Arc<PartContext>,
    workspace: Workspace,
    earlier_journals: JournalReader,
    /// Whether there were any when this run began.
    had_journals: bool,
    options: FolderOptions,
    parts_opened: AtomicU64,
}

impl FolderSink {
    /// A sink for the folder `disk`, which messages call `path`.
    pub(crate) fn new(disk: Arc<dyn Disk>, path: &Path, workspace: Workspace, options: FolderOptions) -> Self {
        let syncs = options.syncs && !disk.is_in_memory();
        let unsynced_parts = syncs.then(Arc::default);
        let own_journal = format!("{}.{}-", workspace.parts, options.run);
        let earlier_journals = JournalReader::new(disk.clone(), workspace.journal_prefix.clone(), own_journal.clone());
        let had_journals = !find_journals(&*disk, &workspace.journal_prefix).is_empty();
        let context = PartContext {
            journal: JournalWriter::new(disk.clone(), own_journal, unsynced_parts.clone()),
            tree: Tree::new(disk, path),
            unsynced_parts,
            unsynced_names: syncs.then(Unsynced::default),
            writes_attributes: options.writes_attributes,
            hook: options.hook.clone(),
        };
        Self {
            context: Arc::new(context),
            workspace,
            earlier_journals,
            had_journals,
            options,
            parts_opened: AtomicU64::new(0),
        }
    }

    fn disk(&self) -> &dyn Disk {
        &*self.context.tree.disk
    }

    fn sync(&self, unsynced: Option<&Unsynced>) -> io::Result<()> {
        unsynced.map_or(Ok(()), |unsynced| unsynced.sync(self.disk()))
    }

    fn sync_parts_and_journal(&self) -> io::Result<()> {
        self.context.journal.flush()?;
        self.sync(self.context.unsynced_parts.as_deref())
    }
}

impl Sink for FolderSink {
    fn options(&self) -> SinkOptions {
        SinkOptions {
            order: WriteOrder::ByPosition,
            commits: if self.context.unsynced_parts.is_some() { CommitMode::Synced } else { CommitMode::Immediate },
            memory: None,
            has_names: true,
            expects_free_names: !self.options.has_other_runs && self.context.tree.is_empty(),
            is_remote: false,
            trusts_length: true,
            largest_file: Some(self.disk().capacity().max(LARGEST_LIKELY_FILE)),
        }
    }

    fn open(&self, file: &FileInfo) -> Result<Box<dyn Part>, SinkError> {
        let name = format!("{}/{}-{}", self.workspace.parts, self.options.run, self.parts_opened.fetch_add(1, SeqCst));
        Ok(Box::new(FolderPart::create(self.context.clone(), name, file.length())?))
    }

    fn inspect(&self, name: &str, source: Option<&Source>) -> Result<Existing, SinkError> {
        let stamp = match self.disk().metadata(name) {
            Ok(Metadata::File(stamp)) => stamp,
            Ok(Metadata::Dir | Metadata::Other) => return Ok(Existing::NotAFile),
            // Whatever else is wrong with the name shows when a file is moved there.
            Err(_) => return Ok(Existing::Nothing),
        };
        let Some(source) = source else { return Ok(Existing::Foreign(stamp)) };
        let mut recognized = self.earlier_journals.recognize(name, stamp, source);
        if recognized.is_some()
            && let Some(unsynced) = &self.context.unsynced_names
        {
            // The run that renamed the file may have been killed before it could sync the name.
            unsynced.add_name(name);
        }
        if recognized.is_none() && self.options.reads_attributes {
            recognized = attribute::recognize(self.disk(), name, stamp, source);
        }
        Ok(recognized.unwrap_or(Existing::Foreign(stamp)))
    }

    fn find_name(&self, source: &Source) -> Option<String> {
        // This is asked for every unnamed item, so it must cost nothing in a run that is alone and follows no crash.
        if self.options.has_other_runs || self.had_journals { self.earlier_journals.find_name(source) } else { None }
    }

    fn journal_note(&self, name: &str, stamp: Stamp) -> Option<JournalNote> {
        self.earlier_journals.note(name, stamp)
    }

    fn marked_file(&self, name: &str, source: &Source) -> Option<Receipt> {
        let Ok(Metadata::File(stamp)) = self.disk().metadata(name) else { return None };
        match attribute::recognize(self.disk(), name, stamp, source)? {
            Existing::Own(receipt) => Some(receipt),
            _ => None,
        }
    }

    fn check_name(&self, name: &str) -> Result<(), Cause> {
        self.context.tree.check_name(name)
    }

    fn read(&self, name: &str) -> io::Result<Box<dyn Read + Send>> {
        Ok(Box::new(FileReader::open(self.disk(), name)?))
    }

    fn rename(&self, from: &str, to: &str, source: &Source, receipt: &Receipt) -> io::Result<Committed> {
        let journal_entry = self.context.journal.add(to, source, receipt, self.context.hook.as_deref())?;
        self.sync_parts_and_journal()?;
        self.disk().rename(from, to, IfTaken::Keep)?;
        if let Some(unsynced) = &self.context.unsynced_names {
            unsynced.add_name(to);
            // After an error the ledger keeps the old name, so the file must have it too.
            unsynced.sync(self.disk()).inspect_err(|_| _ = self.disk().rename(to, from, IfTaken::Keep))?;
        }
        Ok(Committed { modified: receipt.stamp.modified, data: None, journal_entry: Some(journal_entry) })
    }

    fn reopen(&self, key: &str) -> io::Result<Box<dyn Part>> {
        // The key comes from a ledger, which may be damaged.
        if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-') {
            return Err(ErrorKind::InvalidData.into());
        }
        Ok(Box::new(FolderPart::existing(self.context.clone(), format!("{}/{key}", self.workspace.parts))))
    }

    fn sync_parts(&self) -> Result<(), SinkError> {
        self.sync_parts_and_journal().map_err(|error| self.context.tree.fatal("sync", "", error))
    }

    fn sync_names(&self) -> Result<(), SinkError> {
        self.sync(self.context.unsynced_names.as_ref()).map_err(|error| self.context.tree.fatal("sync", "", error))
    }
}
