//! Gives out the names that servers suggest, so that no two items get the same one.
//!
//! The first reply takes the name, and a later one gets a suffix. If that later reply is for an earlier row of the list,
//! the two files change places once both are done, so that the result does not depend on which server was quicker. The
//! event of an item that a server has named is held until no such change can come.

use haul_core::cause::Cause;
use haul_core::name::SafeName;
use haul_core::naming::{names_for_suggestion, no_free_name, source_key};
use rusqlite::Result;
use tracing::debug;

use super::outcomes::done_event;
use super::state::{Coordinator, ServerNames};
use crate::existing::inspect;
use crate::intake::row::Download;
use crate::intake::row_set::RowSet;
use crate::ledger::{HeldEvent, ItemKey, LedgerItem, RowId};
use crate::mailbox::NameClaim;
use crate::sink::file::{Existing, Receipt, Validators};
use crate::sink::interface::SinkError;

/// Bounds the memory. While this many items wait for a lost name, the first reply keeps any further one.
const MOST_LOST_NAMES: usize = 65_536;
/// Held events are sent in batches of this many, so that a slow reader can hold the rest back.
const EVENTS_PER_RELEASE: usize = 1024;

/// A file that is to get another name.
struct Move {
    item: LedgerItem,
    to: SafeName,
}

impl ServerNames {
    /// Notes that an item will claim no name from now on.
    pub(super) fn handle_end(&mut self, row: RowId) {
        self.unnamed.remove(row);
        self.may_release = self.held_events > 0;
    }

    fn prefers_earlier_rows(&self) -> bool {
        self.shared.as_ref().is_none_or(|shared| shared.prefers_earlier_rows())
    }

    fn reserve(&self, key: ItemKey, name: &SafeName) -> bool {
        self.shared.as_ref().is_none_or(|shared| shared.reserve(key.id, name))
    }
}

impl Coordinator {
    pub(super) fn may_be_named_by_server(&self, key: ItemKey, item: &LedgerItem) -> bool {
        match &self.names.shared {
            Some(shared) => shared.is_derived(key.id),
            None => self.names.are_used && item.is_derived,
        }
    }

    /// Gives an unnamed item the name that an earlier run saved or moved its file to, if a crash kept that from the ledger.
    pub(super) fn recover_name(&self, key: ItemKey, item: &mut LedgerItem, download: &mut Download) -> Result<()> {
        if self.sink_options.is_remote || !self.may_be_named_by_server(key, item) {
            return Ok(());
        }
        let found = self.sink.find_name(&download.source()).and_then(|name| SafeName::from_list(&name).ok());
        if let Some(name) = found
            && self.ledger.holders(&name)?.is_empty()
            && self.names.reserve(key, &name)
        {
            debug!(from = item.name, to = %name, "the file was saved under its server's name before a crash");
            self.ledger.rename(item.row, &name, &source_key(&item.listed.url))?;
            item.name = name.to_string();
            // What the ledger says of the old name must not keep the sink from being asked about this one.
            item.modified = None;
            download.checked.name = name;
        }
        Ok(())
    }

    pub(super) fn claim_name(&mut self, mut claim: NameClaim) -> Result<()> {
        let item = self.ledger.item(claim.key.row)?;
        let inspected = claim.inspected.take().map_or_else(|| self.inspect_names(&claim, &item), Ok);
        let answer = match inspected {
            Ok(existing) => self.choose_name(&claim, &item, existing)?,
            Err(error) => match self.mailbox.item_cause(error) {
                Some(cause) => Err(cause),
                None => return Ok(()),
            },
        };
        let _ = claim.reply.send(answer);
        Ok(())
    }

    fn inspect_names(&self, claim: &NameClaim, item: &LedgerItem) -> std::result::Result<Vec<Existing>, SinkError> {
        let recorded = |name: &SafeName| item.saved_stamp().filter(|_| item.name == name.as_str());
        claim.names.iter().map(|name| inspect(&*self.sink, name.as_str(), &claim.source, recorded(name))).collect()
    }

    /// Takes the first of the claim's names that no other item has. `existing` says what is under each.
    fn choose_name(
        &mut self,
        claim: &NameClaim,
        item: &LedgerItem,
        existing: Vec<Existing>,
    ) -> Result<std::result::Result<(SafeName, Existing), Cause>> {
        let wanted = &claim.names[0];
        // An item keeps its suffix. So does a file that a run without a ledger, or a killed one, has left under it.
        let mut variants = claim.names.iter().zip(&existing).skip(1);
        let has_suffix = variants.any(|(name, existing)| item.name == name.as_str() || *existing != Existing::Nothing);
        for (name, existing) in claim.names.iter().zip(existing).skip(usize::from(has_suffix)) {
            let has_other_items_file = matches!(existing, Existing::OtherSource(_));
            if item.name == name.as_str() && !has_other_items_file {
                return Ok(Ok((name.clone(), existing)));
            }
            let mut others = self.ledger.holders(name)?;
            others.retain(|holder| holder.row != item.row);
            if let Some(holder) = others.iter().find(|holder| !self.intake.is_stale(&self.ledger, holder)) {
                let is_owed = name == wanted && holder.row > item.row && self.names.prefers_earlier_rows();
                if is_owed && self.names.lost.len() < MOST_LOST_NAMES {
                    self.names.lost.insert(item.row, name.clone());
                }
                continue;
            }
            if has_other_items_file || !self.names.reserve(claim.key, name) {
                continue;
            }
            others.iter().try_for_each(|stale| self.ledger.delete(stale.row))?;
            debug!(from = item.name, to = %name, "the server has named the file");
            if self.pruning.is_some() && self.has_saved_file(item) {
                self.ledger.record_former_file(item.row)?;
            }
            self.ledger.rename(item.row, name, &source_key(&item.listed.url))?;
            if self.names.prefers_earlier_rows() {
                self.names.movable.insert(item.row);
            }
            return Ok(Ok((name.clone(), existing)));
        }
        Ok(Err(no_free_name()))
    }

    fn has_saved_file(&self, item: &LedgerItem) -> bool {
        let found = || self.sink.inspect(&item.name, None).ok()?.stamp();
        item.saved_stamp().is_some_and(|saved| found() == Some(saved))
    }

    /// Sends a batch of the held events whose names are final, earliest first.
    pub(super) async fn release_held_events(&mut self) {
        for _ in 0..EVENTS_PER_RELEASE {
            if !self.names.may_release {
                return;
            }
            // It stays false if the ledger fails.
            self.names.may_release = false;
            for change in self.in_transaction(Self::release_first_event).await {
                if !self.move_file(change).await {
                    break;
                }
            }
        }
    }

    /// Sends every held event, since the job is ending and no item will claim a name any more.
    pub(super) async fn release_all_held_events(&mut self) {
        self.names.unnamed = RowSet::default();
        self.names.may_release = self.names.held_events > 0;
        while self.names.may_release {
            self.release_held_events().await;
        }
    }

    /// Sends the first held event if its name is final, or returns the moves that will make it so.
    fn release_first_event(&mut self) -> Result<Vec<Move>> {
        let Some(held) = self.ledger.first_held_event()? else { return Ok(Vec::new()) };
        let row = held.key.row;
        if self.names.unnamed.first().is_some_and(|unnamed| unnamed < row) {
            return Ok(Vec::new());
        }
        let item = self.ledger.item(row)?;
        if let Some(wanted) = self.names.lost.get(&row).cloned() {
            let holder = self.ledger.holders(&wanted)?.pop();
            if holder.as_ref().is_some_and(|holder| self.names.unnamed.contains(holder.row)) {
                return Ok(Vec::new());
            }
            self.names.lost.remove(&row);
            self.names.may_release = true;
            return holder.map_or(Ok(Vec::new()), |holder| self.plan_moves(item, holder, wanted));
        }
        self.ledger.remove_held_event(row)?;
        self.names.movable.remove(row);
        self.names.held_events -= 1;
        self.names.may_release = self.names.held_events > 0;
        self.deliver(held.key, done_event(item, held), None)?;
        Ok(Vec::new())
    }

    /// The moves that give `wanted` to the earlier `item`. There are none unless haul wrote both files in this run.
    fn plan_moves(&self, item: LedgerItem, holder: LedgerItem, wanted: SafeName) -> Result<Vec<Move>> {
        let Some(HeldEvent { key: holders_key, .. }) = self.ledger.held_event(holder.row)? else {
            return Ok(Vec::new());
        };
        let [_, aside, ..] = names_for_suggestion(&wanted, &holder.listed.url);
        let can_move = holder.name == wanted.as_str()
            && item.saved_stamp().is_some()
            && holder.saved_stamp().is_some()
            && self.ledger.holders(&aside)?.is_empty()
            && self.names.reserve(holders_key, &aside);
        if !can_move {
            return Ok(Vec::new());
        }
        Ok(vec![Move { item: holder, to: aside }, Move { item, to: wanted }])
    }

    /// Renames a done item's file and its record, and returns whether that has worked.
    async fn move_file(&mut self, Move { item, to }: Move) -> bool {
        let (Ok(download), Some(stamp)) = (Download::of_item(&item), item.saved_stamp()) else { return false };
        let source = download.source();
        let receipt = Receipt { stamp, crc32: item.crc32, validators: item.version().map(Validators) };
        let renamed = self.mailbox.catch_panic(|| self.sink.rename(&item.name, to.as_str(), &source, &receipt));
        let Some(Ok(committed)) = renamed else { return false };
        debug!(from = item.name, %to, "moved a file, so that the earlier row has the server's name");
        self.in_transaction(|this| {
            this.ledger.rename(item.row, &to, &source_key(&item.listed.url))?;
            this.ledger.release_when_durable(committed.journal_entry);
            Ok(())
        })
        .await;
        // The record is synced at once, so that it never points at a name that the next move gives to another file.
        if !self.is_ledger_lost {
            let synced = self.ledger.commit_and_sync();
            self.stop_if_ledger_failed(synced);
        }
        !self.is_ledger_lost
    }
}
