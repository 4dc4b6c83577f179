//! The lists that a run reads, and what becomes of the bad rows that earlier runs found in them.

use std::collections::BTreeMap;
use std::sync::Arc;

use haul_core::item::is_piped_list;
use rusqlite::Result;

use super::row::RowOrigin;
use crate::ledger::{Ledger, ListId, RowId};

struct ListState {
    id: ListId,
    /// Whether it has an item that the ledger knew, and so is a later state of the same list and not just a namesake.
    is_known: bool,
    /// The last of the rejected rows that earlier lists left under its label, and that may be a namesake's.
    last_earlier_rejected: Option<RowId>,
}

impl ListState {
    fn begin(ledger: &Ledger, label: &str) -> Result<Self> {
        let id = ledger.begin_list(label)?;
        let mut last_earlier_rejected = ledger.last_rejected(id)?;
        if let Some(last) = last_earlier_rejected.take_if(|_| !is_piped_list(label)) {
            ledger.forget_rejected(id, last)?;
        }
        Ok(Self { id, is_known: false, last_earlier_rejected })
    }
}

/// By label. Rows from no list have the empty one.
#[derive(Default)]
pub(crate) struct Lists(BTreeMap<Arc<str>, ListState>);

impl Lists {
    fn list_of(&mut self, ledger: &Ledger, origin: &RowOrigin) -> Result<&mut ListState> {
        let label = origin.place.as_ref().map_or("", |place| &place.list);
        if !self.0.contains_key(label) {
            self.0.insert(label.into(), ListState::begin(ledger, label)?);
        }
        Ok(self.0.get_mut(label).expect("the list has just been added"))
    }

    /// The id of a row's list. The first row of a list begins it in the ledger.
    pub(crate) fn id_of(&mut self, ledger: &Ledger, origin: &RowOrigin) -> Result<ListId> {
        Ok(self.list_of(ledger, origin)?.id)
    }

    /// Notes that a row's list has an item that the ledger knew.
    pub(super) fn mark_known(&mut self, ledger: &Ledger, origin: &RowOrigin) -> Result<()> {
        self.list_of(ledger, origin)?.is_known = true;
        Ok(())
    }

    /// The lists that have such an item.
    pub(super) fn known(&self) -> impl Iterator<Item = ListId> {
        self.0.values().filter(|list| list.is_known).map(|list| list.id)
    }

    /// Whether this run has read rows of `list`.
    pub(crate) fn contains(&self, list: ListId) -> bool {
        self.0.values().any(|read| read.id == list)
    }

    /// Notes that the lists have been read to their ends, and forgets the bad rows that have left them.
    pub(crate) fn complete(&self, ledger: &Ledger) -> Result<()> {
        for list in self.0.values() {
            ledger.complete_list(list.id)?;
            match list.last_earlier_rejected {
                Some(last) if list.is_known => ledger.forget_rejected(list.id, last)?,
                Some(last) => ledger.forget_rejected_again(list.id, last)?,
                None => {}
            }
        }
        Ok(())
    }
}
