//! Gives out the names that servers suggest, so that no two items get the same one.

use std::collections::HashMap;

use haul_core::address::Address;
use haul_core::cause::{Cause, CauseKind};
use haul_core::name::SafeName;

use super::id_set::IdSet;
use super::intake::Intake;
use crate::disk::folder::Folder;
use crate::ledger::{Entry, ItemState, Ledger, Result};
use crate::task::{ItemId, Occupant, Target};

/// Past this many contested names in one run, the first reply keeps the plain name.
const MOST_CONTESTS: usize = 65_536;

/// Replies come in any order, so which of several items gets a plain name is settled when the run ends.
#[derive(Default)]
pub(super) struct Naming {
    /// For each name, the earliest item that lost it to a later one.
    contests: HashMap<SafeName, ItemId>,
    /// The items that got their names in this run. An earlier run's names never move.
    named: IdSet,
}

fn identity_of(entry: &Entry) -> String {
    Address::parse(&entry.listing.url).map_or_else(|_| entry.listing.url.clone(), |url| url.identity_unnamed().into())
}

impl Naming {
    pub(super) fn claim(
        &mut self,
        ledger: &Ledger,
        (intake, folder): (&Intake, &Folder),
        id: ItemId,
        wanted: SafeName,
    ) -> Result<std::result::Result<Target, Cause>> {
        let entry = ledger.entry(id)?;
        let identity = identity_of(&entry);
        let ([short, long], [_, exact]) = (wanted.alternatives(&identity), wanted.alternatives(&entry.listing.url));
        // A run that kept no ledger may have left the file under its suffix.
        let has_suffix = [&short, &long]
            .iter()
            .any(|name| entry.name == name.as_str() || folder.occupant(name.as_str(), None) != Occupant::Nobody);
        for name in [wanted.clone(), short, long, exact].into_iter().skip(usize::from(has_suffix)) {
            if entry.name == name.as_str() {
                return Ok(Ok(Target { occupant: folder.occupant(name.as_str(), entry.written()), name }));
            }
            let holders = ledger.holders(&name)?;
            if let Some(holder) = holders.iter().find(|holder| holder.id != id && !intake.is_stale(ledger, holder)) {
                if name == wanted && holder.id > id && self.contests.len() < MOST_CONTESTS {
                    self.contests.entry(name).and_modify(|first| *first = id.min(*first)).or_insert(id);
                }
                continue;
            }
            holders.iter().filter(|holder| holder.id != id).try_for_each(|stale| ledger.delete(stale.id))?;
            ledger.rename(id, &name, &identity)?;
            self.named.insert(id);
            return Ok(Ok(Target { occupant: folder.occupant(name.as_str(), None), name }));
        }
        Ok(Err(Cause::new(CauseKind::BadName, "other URLs have this name and its variants")))
    }

    /// Moves each contested name to the earliest item that wanted it.
    pub(super) fn settle(&mut self, ledger: &mut Ledger, folder: &Folder) -> Result<()> {
        for (wanted, first) in self.contests.drain() {
            ledger.begin()?;
            let (first, holder) = (ledger.entry(first)?, ledger.holders(&wanted)?.pop());
            let is_movable = |entry: &Entry| {
                self.named.contains(entry.id) && entry.state == ItemState::Done && entry.modified.is_some()
            };
            let Some(holder) = holder.filter(|holder| is_movable(holder) && is_movable(&first)) else { continue };
            let Ok([aside, _]) = SafeName::from_list(&holder.name).map(|name| name.alternatives(&identity_of(&holder)))
            else {
                continue;
            };
            for (entry, name) in [(holder, aside), (first, wanted)] {
                ledger.begin()?;
                if !ledger.holders(&name)?.is_empty() || folder.rename(&entry.name, name.as_str()).is_err() {
                    break;
                }
                // Committed one by one, so that no record ever points at another item's file.
                ledger.rename(entry.id, &name, &identity_of(&entry))?;
                ledger.commit()?;
            }
        }
        Ok(())
    }
}
