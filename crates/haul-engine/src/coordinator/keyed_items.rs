//! Starts and forgets keyed items. They never wait in the backlog, since their program decides how many run.

use std::sync::Arc;

use haul_core::cause::{Cause, CauseKind};
use haul_core::name::SafeName;
use rusqlite::Result;

use super::keyed_names::{NameSearch, holds_its_name};
use super::state::Coordinator;
use crate::event::Event;
use crate::intake::row::{Download, IncomingRow, Start};
use crate::keyed::KeyedItem;
use crate::ledger::{Details, ItemKey, ItemState, LedgerItem, ListId, ListRow};
use crate::outcome::cancelled;
use crate::sink::file::{Existing, Source};
use crate::transfer::state::{Inspection, NewTransfer, Transfer};

/// A download that is ready for its record, with its subfolder in its name.
struct KeyedDownload {
    download: Download,
    keyed: Arc<KeyedItem>,
    /// What the ledger holds for a name that is not settled.
    placeholder: SafeName,
}

impl KeyedDownload {
    fn new(download: std::result::Result<Download, Cause>, keyed: Arc<KeyedItem>) -> std::result::Result<Self, Cause> {
        let mut download = download?;
        download.checked.name = keyed.in_folder(download.checked.name)?;
        Ok(Self { download, placeholder: SafeName::from_list(&keyed.key)?, keyed })
    }

    /// The ledger keeps the name that was asked for, so that it can tell when the program has chosen another.
    fn listed(&self, list: ListId, url: String) -> ListRow {
        let details = Details { asked_name: Some(self.download.checked.name.to_string()), ..Details::default() };
        ListRow { url, list, details: details.encode(), ..ListRow::default() }
    }
}

impl Coordinator {
    /// Tells the program which keys the ledger has, so that it can have those forgotten that a crash has left.
    pub(super) fn announce_keys(&mut self) -> Result<()> {
        if self.mailbox.has_keyed_items() {
            self.events.push(Event::Recorded { keys: self.ledger.all_keys()? });
        }
        Ok(())
    }

    pub(super) fn forget_keyed(&mut self, key: &str) -> Result<()> {
        let Some(item) = self.ledger.holder_of_source(key)? else { return Ok(()) };
        if let Some(part) = item.checkpoint().and_then(|checkpoint| self.sink.reopen(&checkpoint.part_key).ok()) {
            part.discard();
        }
        self.ledger.delete(item.row)
    }

    pub(super) fn admit_keyed(&mut self, row: IncomingRow, keyed: Arc<KeyedItem>) -> Result<()> {
        let IncomingRow { origin, download, start, .. } = row;
        self.counts.total += 1;
        let download = if start == Start::Cancelled { Err(cancelled()) } else { download };
        let checked = KeyedDownload::new(download, keyed).and_then(|new| self.check_subfolders(new));
        let new = match checked {
            Ok(new) => new,
            Err(cause) => {
                self.report_failure(origin.into_failure(cause));
                return Ok(());
            }
        };
        let id = origin.id;
        let list = self.intake.lists.id_of(&self.ledger, &origin)?;
        let listed = new.listed(list, origin.into_url());
        let known = self.find_record(&new.keyed.key, &listed)?;
        if let Some(done) = known.clone().filter(|item| item.state == ItemState::Done) {
            return self.report_already_done(id, done);
        }
        let source = Arc::new(new.download.source_with_key(&new.keyed.key));
        let settled = self.settle_before_reply(&new, &source, known.as_ref(), &listed)?;
        let recorded_name = settled.as_ref().map_or(&new.placeholder, |(name, _)| name);
        let item = self.record_keyed(&new, known, listed, recorded_name)?;

        let Some(job) = self.job.clone() else { return Ok(()) };
        let KeyedDownload { mut download, keyed, .. } = new;
        let mut existing = Inspection::Skipped;
        if let Some((name, found)) = settled {
            download.checked.name = name;
            existing = Inspection::Done(found);
        }
        let new = NewTransfer {
            key: ItemKey { row: item.row, id },
            checkpoint: item.checkpoint(),
            unnamed_url: download.checked.is_derived.then_some(item.listed.url),
            download,
            source,
            existing,
            saved_version: None,
            recorded: None,
            window: None,
            keyed: Some(keyed),
        };
        let transfer = Transfer::new(job, new);
        self.dispatcher.add(&transfer);
        self.transfers.insert(transfer);
        Ok(())
    }

    /// Refuses a name that leads through a link out of the folder, before anything is looked at there.
    fn check_subfolders(&self, new: KeyedDownload) -> std::result::Result<KeyedDownload, Cause> {
        let name = &new.download.checked.name;
        match name.parent().map(|_| self.sink.check_name(name.as_str())) {
            Some(Err(cause)) if cause.kind() == CauseKind::BadName => Err(cause),
            _ => Ok(new),
        }
    }

    /// The item's own record, or else that of a failed download of the same file, whose part it takes over.
    fn find_record(&self, key: &str, listed: &ListRow) -> Result<Option<LedgerItem>> {
        if let Some(own) = self.ledger.holder_of_source(key)? {
            return Ok(Some(own));
        }
        let failed = self.ledger.failed_with_part(&listed.url)?;
        if let Some(failed) = &failed {
            self.ledger.set_key(failed.row, key)?;
        }
        Ok(failed)
    }

    /// The item's name and what is under it, unless that takes a reply to decide.
    fn settle_before_reply(
        &self,
        new: &KeyedDownload,
        source: &Source,
        known: Option<&LedgerItem>,
        listed: &ListRow,
    ) -> Result<Option<(SafeName, Existing)>> {
        // A run that was killed may have saved the file, and only its journal knows.
        if let Some(name) = self.sink.find_name(source).and_then(|name| SafeName::from_list(&name).ok())
            && let Ok(own @ Existing::Own(_)) = self.sink.inspect(name.as_str(), Some(source))
        {
            return Ok(Some((name, own)));
        }
        let keeps_name = |item: &&LedgerItem| {
            holds_its_name(item) && item.listed.details == listed.details && item.name != new.placeholder.as_str()
        };
        let earlier_name = known.filter(keeps_name).and_then(|item| SafeName::from_list(&item.name).ok());
        let search = NameSearch {
            row: known.map(|item| item.row),
            rules: new.keyed.names,
            has_checksum: source.checksum.is_some(),
            served: None,
        };
        let wanted = earlier_name.unwrap_or_else(|| new.download.checked.name.clone());
        let chosen = self.choose_keyed_name(&search, wanted)?.ok();
        // A file under the URL's name proves nothing while the server may give another.
        let is_final = |existing: &Existing| match existing {
            Existing::Nothing => true,
            Existing::Replaceable(_) => !new.download.checked.is_derived || source.checksum.is_none(),
            _ => false,
        };
        Ok(chosen.filter(|(_, existing)| is_final(existing)))
    }

    fn record_keyed(
        &self,
        new: &KeyedDownload,
        known: Option<LedgerItem>,
        listed: ListRow,
        name: &SafeName,
    ) -> Result<LedgerItem> {
        let key = &new.keyed.key;
        let Some(mut item) = known else {
            let mut item = LedgerItem { name: name.to_string(), ..LedgerItem::new(&new.download.checked, listed) };
            self.ledger.insert(&mut item, name, Some(key))?;
            return Ok(item);
        };
        self.ledger.update_listed(item.row, &listed)?;
        self.ledger.rename(item.row, name, key)?;
        self.ledger.take(&item, ItemState::Pending)?;
        item.listed = listed;
        Ok(item)
    }
}
