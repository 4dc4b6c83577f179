//! Knows a file for haul's own by its mark, where no ledger was kept and the server now has another version.

use rusqlite::Result;

use super::state::Coordinator;
use crate::event::Event;
use crate::intake::row::Download;
use crate::ledger::RowId;
use crate::outcome::Outcome;
use crate::sink::file::Existing;
use crate::sink::interface::name_in_use;

impl Coordinator {
    /// Keeps a file that is in an item's way if it is the item's own, as a run with a ledger would, and warns that it
    /// is out of date. Any other outcome is returned as it is.
    pub(super) fn keep_marked_file(&mut self, row: RowId, outcome: Outcome) -> Result<Outcome> {
        let reads_marks = !self.policy.has_step && !self.mailbox.has_keyed_items();
        if !reads_marks || !matches!(&outcome, Outcome::Failed(cause) if *cause == name_in_use()) {
            return Ok(outcome);
        }
        let Ok(download) = Download::of_item(&self.ledger.item(row)?) else { return Ok(outcome) };
        let name = download.checked.name.clone();
        let Some(receipt) = self.sink.marked_file(name.as_str(), &download.source()) else { return Ok(outcome) };
        self.events.push(Event::Warning(format!("{name} has changed on the server; use --update to replace it")));
        Ok(Outcome::Kept { name, existing: Existing::Own(receipt), crc32: None, version: None })
    }
}
