//! Chooses the name of a keyed item, where a file or another item may have the one that it wants.

use std::sync::atomic::Ordering::SeqCst;

use haul_core::cause::{Cause, CauseKind};
use haul_core::name::SafeName;
use haul_core::naming::first_free;
use haul_core::version::Version;
use rusqlite::Result;

use super::state::Coordinator;
use crate::keyed::{IfNameTaken, NameRules};
use crate::ledger::{ItemState, LedgerItem, RowId};
use crate::mailbox::{ChosenName, KeyedClaim};
use crate::platform::disk::Stamp;
use crate::sink::file::{Existing, Receipt};

/// An item that is looking for a name.
pub(super) struct NameSearch<'a> {
    /// Its record, if it has one yet.
    pub(super) row: Option<RowId>,
    pub(super) rules: NameRules,
    pub(super) has_checksum: bool,
    /// The server's version, once a reply has shown it.
    pub(super) served: Option<&'a Version>,
}

impl NameSearch<'_> {
    /// Whether a file counts as the item's. Before a reply, it is whether it may turn out to.
    fn keeps(&self, file: Stamp) -> bool {
        let NameRules { keeps_same_length, keeps_current, .. } = self.rules;
        let Some(served) = self.served else { return keeps_same_length || keeps_current };
        let is_current = served.modified.is_some_and(|modified| modified as i64 <= file.modified_seconds());
        served.length == Some(file.size) && (keeps_same_length || (keeps_current && is_current))
    }
}

/// A running item holds its name, and so does a cancelled one, which may go on. A done one has its file to speak for it.
pub(super) fn holds_its_name(item: &LedgerItem) -> bool {
    let was_cancelled = item.cause.as_ref().is_some_and(|cause| cause.kind() == CauseKind::Abandoned);
    item.state == ItemState::Pending || was_cancelled
}

impl Coordinator {
    /// Answers a transfer whose reply has named its file, or whose name waited for the reply.
    pub(super) fn claim_keyed_name(&mut self, claim: KeyedClaim) -> Result<()> {
        let KeyedClaim { row, keyed, wanted, has_checksum, served, reply } = claim;
        let search = NameSearch { row: Some(row), rules: keyed.names, has_checksum, served: Some(&served) };
        let chosen = self.choose_keyed_name(&search, wanted)?;
        if let Ok((name, _)) = &chosen
            && !keyed.is_withdrawn.load(SeqCst)
        {
            self.ledger.rename(row, name, &keyed.key)?;
        }
        let _ = reply.send(chosen);
        Ok(())
    }

    pub(super) fn release_keyed_name(&mut self, key: &str) -> Result<()> {
        match (self.ledger.holder_of_source(key)?, SafeName::from_list(key)) {
            (Some(item), Ok(placeholder)) => self.ledger.rename(item.row, &placeholder, key),
            _ => Ok(()),
        }
    }

    /// The name, and what the file under it is to the item.
    pub(super) fn choose_keyed_name(&self, search: &NameSearch<'_>, wanted: SafeName) -> Result<ChosenName> {
        let why_taken = if self.is_held_by_other(search, &wanted)? {
            "another download is saving a file with this name"
        } else if let Some(existing) = self.judge_file(search, &wanted) {
            return Ok(Ok((wanted, existing)));
        } else {
            "a file already has this name"
        };
        if search.rules.if_taken != IfNameTaken::Number {
            return Ok(Err(Cause::new(CauseKind::Exists, format!("{wanted}: {why_taken}"))));
        }
        Ok(self.free_numbered_name(search, &wanted)?.map(|name| (name, Existing::Nothing)))
    }

    fn is_held_by_other(&self, search: &NameSearch<'_>, name: &SafeName) -> Result<bool> {
        let is_other = |holder: &LedgerItem| Some(holder.row) != search.row && holder.name == name.as_str();
        Ok(self.ledger.holders(name)?.iter().any(|holder| is_other(holder) && holds_its_name(holder)))
    }

    fn under_name(&self, name: &str) -> Existing {
        self.sink.inspect(name, None).unwrap_or(Existing::Nothing)
    }

    /// What the file under `name` is to the item, unless it keeps the item from having that name.
    fn judge_file(&self, search: &NameSearch<'_>, name: &SafeName) -> Option<Existing> {
        let found = self.under_name(name.as_str());
        if found == Existing::Nothing {
            return Some(found);
        }
        let file = found.stamp()?;
        let has_sibling = |suffix| self.under_name(&format!("{name}{suffix}")) != Existing::Nothing;
        let is_unfinished = search.rules.unfinished_suffix.is_some_and(has_sibling);
        let may_replace = search.rules.if_taken == IfNameTaken::Replace;
        if is_unfinished {
            Some(Existing::Replaceable(file))
        } else if !search.keeps(file) {
            may_replace.then_some(Existing::Replaceable(file))
        } else if search.served.is_some() && !search.has_checksum {
            Some(Existing::Own(Receipt::new(file)))
        } else if search.has_checksum && may_replace {
            Some(Existing::Replaceable(file))
        } else {
            // The reply or the checksum will tell.
            Some(Existing::Foreign(file))
        }
    }

    fn free_numbered_name(
        &self,
        search: &NameSearch<'_>,
        wanted: &SafeName,
    ) -> Result<std::result::Result<SafeName, Cause>> {
        // The numbers start at 1.
        let nth_name = |index: u64| wanted.numbered(index + 1);
        let is_taken = |index| -> Result<bool> {
            // A name that is too long ends the search, and is refused below.
            let Ok(name) = nth_name(index) else { return Ok(false) };
            Ok(self.is_held_by_other(search, &name)? || self.under_name(name.as_str()) != Existing::Nothing)
        };
        first_free(is_taken).map(nth_name)
    }
}
