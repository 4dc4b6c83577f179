//! Finds the items that have left the lists, and says what becomes of each. It changes nothing.

use std::sync::atomic::AtomicBool;

use super::failed_rows::FailedRows;
use super::files::{Files, Verdict};
use super::going_files::GoingFiles;
use super::limit::{PruneLimit, PruneRefusal};
use super::warning::{COMMAND_IS_DUE, ROW_HAS_FAILED};
use crate::error::Error;
use crate::intake::row_set::RowSet;
use crate::ledger::{Ledger, LedgerItem, RowId};

const IS_LISTED_TOO: &str = "a listed name leads to the same file";

/// Each batch costs a sync of its folders and one of the ledger, so it has this many items if there are so many.
const BATCH_SIZE: usize = 1024;

#[derive(Default)]
pub(crate) struct Survey {
    /// The unlisted items that have not been handed out yet.
    unlisted: RowSet,
    /// Those that a failed row may stand for.
    spared: RowSet,
    /// Those whose file is also a listed item's.
    shared: RowSet,
    /// How many have a file to remove, or one that is gone already.
    going: u64,
}

/// An unlisted item, and what becomes of it.
pub(crate) struct Judged {
    pub(crate) item: LedgerItem,
    pub(crate) verdict: Verdict,
}

impl Survey {
    pub(crate) fn take(
        ledger: &Ledger,
        is_listed: &dyn Fn(RowId) -> bool,
        failed: &mut FailedRows,
        files: &Files,
    ) -> Result<Self, Error> {
        let mut unlisted = RowSet::default();
        ledger.each_folded_name(|row, _| {
            if !is_listed(row) {
                unlisted.insert(row);
            }
            Ok(())
        })?;
        let mut survey = Self::default();
        let mut going = GoingFiles::default();
        while let Some(row) = unlisted.pop_first() {
            let Some(item) = ledger.find_item(row)? else { continue };
            survey.unlisted.insert(row);
            if failed.spares(&item.name, &item.listed.url).map_err(Error::temporary_file)? {
                survey.spared.insert(row);
            }
            let verdict = survey.judge(&item, files);
            survey.going += u64::from(matches!(verdict, Verdict::Remove(_) | Verdict::Gone));
            if let (Verdict::Remove(_), Some(id)) = (verdict, files.id(&item.name)) {
                going.insert(&item, id).map_err(Error::temporary_file)?;
            }
        }
        if survey.going > 0 {
            survey.find_shared_files(ledger, is_listed, &going, files)?;
        }
        Ok(survey)
    }

    fn find_shared_files(
        &mut self,
        ledger: &Ledger,
        is_listed: &dyn Fn(RowId) -> bool,
        going: &GoingFiles,
        files: &Files,
    ) -> Result<(), Error> {
        ledger.each_folded_name(|listed, folded_name| {
            if !is_listed(listed) || !going.may_include(folded_name).map_err(Error::temporary_file)? {
                return Ok(());
            }
            let Some(id) = ledger.find_item(listed)?.and_then(|item| files.id(&item.name)) else { return Ok(()) };
            for row in going.rows_of(id).map_err(Error::temporary_file)? {
                self.going -= u64::from(!self.shared.contains(row));
                self.shared.insert(row);
            }
            Ok(())
        })
    }

    /// Whether every unlisted item has been handed out.
    pub(crate) fn is_empty(&self) -> bool {
        self.unlisted.first().is_none()
    }

    /// Whether anything may be pruned. `saved` is the number of files that were on record before the run.
    pub(crate) fn check(&self, limit: PruneLimit, saved: u64, failed: &FailedRows) -> Result<(), PruneRefusal> {
        if self.going == 0 {
            return Ok(());
        }
        failed.check()?;
        limit.check(self.going, saved)
    }

    fn judge(&self, item: &LedgerItem, files: &Files) -> Verdict {
        let verdict = files.judge(item);
        if matches!(verdict, Verdict::NoFile) && item.checkpoint.is_none() {
            return verdict;
        }
        if let Some(reason) = files.guard.as_ref().and_then(|guard| guard.reason_to_keep(&item.name).transpose()) {
            return reason.map_or_else(Verdict::Failed, Verdict::Guarded);
        }
        match verdict {
            _ if self.spared.contains(item.row) => Verdict::Postpone(ROW_HAS_FAILED),
            Verdict::Remove(_) | Verdict::Leave(_) if item.hook_due.is_some() => Verdict::Postpone(COMMAND_IS_DUE),
            Verdict::Remove(_) if self.shared.contains(item.row) => Verdict::Leave(IS_LISTED_TOO),
            verdict => verdict,
        }
    }

    /// Hands out the next unlisted items. It reads the files that are to go, and gives that up once `stop` is set.
    pub(crate) fn next_batch(
        &mut self,
        ledger: &Ledger,
        files: &Files,
        stop: &AtomicBool,
    ) -> Result<Vec<Judged>, Error> {
        let mut batch = Vec::new();
        while batch.len() < BATCH_SIZE
            && let Some(row) = self.unlisted.pop_first()
        {
            let Some(item) = ledger.find_item(row)? else { continue };
            let verdict = match self.judge(&item, files) {
                Verdict::Remove(receipt) => files.judge_bytes(&item.name, receipt, stop),
                verdict => verdict,
            };
            batch.push(Judged { item, verdict });
        }
        Ok(batch)
    }
}
