//! Finds the items that have left the lists, and says what becomes of each. It changes nothing.

use std::io;
use std::sync::atomic::AtomicBool;

use super::failed_rows::FailedRows;
use super::files::{Files, Verdict};
use super::limit::{PruneLimit, PruneRefusal};
use super::warning::{COMMAND_IS_DUE, ROW_HAS_FAILED};
use crate::error::Error;
use crate::intake::row_set::RowSet;
use crate::ledger::{LedgerItem, RowId};
use crate::spill::SpillMap;

const IS_LISTED_TOO: &str = "a listed name leads to the same file";

/// Each batch costs a sync of its folders and one of the ledger, so it has at least this many items if there are so many.
const SMALLEST_BATCH: usize = 1024;

/// Reads a page of the ledger's items after a row. The page is empty at the end.
pub(crate) type Pages<'a> = &'a dyn Fn(RowId) -> Result<Vec<LedgerItem>, Error>;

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

fn each_item(pages: Pages<'_>, mut visit: impl FnMut(&LedgerItem) -> io::Result<()>) -> Result<(), Error> {
    let mut after = 0;
    loop {
        let page = pages(after)?;
        let Some(last) = page.last() else { return Ok(()) };
        after = last.row;
        page.iter().try_for_each(&mut visit).map_err(Error::disk("write to", std::env::temp_dir()))?;
    }
}

impl Survey {
    pub(crate) fn take(
        pages: Pages<'_>,
        is_listed: &dyn Fn(RowId) -> bool,
        failed: &mut FailedRows,
        files: &Files,
    ) -> Result<Self, Error> {
        let mut survey = Self::default();
        let mut rows_by_file = SpillMap::<1>::default();
        each_item(pages, |item| {
            if is_listed(item.row) {
                return Ok(());
            }
            survey.unlisted.insert(item.row);
            if failed.spares(&item.name, &item.listed.url)? {
                survey.spared.insert(item.row);
            }
            let verdict = survey.judge(item, files);
            survey.going += u64::from(matches!(verdict, Verdict::Remove(_) | Verdict::Gone));
            match (verdict, files.id(&item.name)) {
                (Verdict::Remove(_), Some(id)) => rows_by_file.insert(&id.to_string(), [&item.row.to_string()]),
                _ => Ok(()),
            }
        })?;
        if survey.going > 0 {
            survey.find_shared_files(pages, is_listed, &rows_by_file, files)?;
        }
        Ok(survey)
    }

    /// Two names lead to one file where the file system ignores case, or where a folder is a link to another.
    fn find_shared_files(
        &mut self,
        pages: Pages<'_>,
        is_listed: &dyn Fn(RowId) -> bool,
        rows_by_file: &SpillMap<1>,
        files: &Files,
    ) -> Result<(), Error> {
        each_item(pages, |item| {
            if !is_listed(item.row) {
                return Ok(());
            }
            let Some(id) = files.id(&item.name) else { return Ok(()) };
            for row in rows_by_file.get(&id.to_string())?.iter().filter_map(|[row]| row.parse().ok()) {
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
        pages: Pages<'_>,
        files: &Files,
        stop: &AtomicBool,
    ) -> Result<Vec<Judged>, Error> {
        let mut batch = Vec::new();
        while batch.len() < SMALLEST_BATCH
            && let Some(first) = self.unlisted.first()
        {
            for item in pages(first - 1)? {
                if !self.unlisted.contains(item.row) {
                    continue;
                }
                self.unlisted.remove(item.row);
                let verdict = match self.judge(&item, files) {
                    Verdict::Remove(receipt) => files.judge_bytes(&item.name, receipt, stop),
                    verdict => verdict,
                };
                batch.push(Judged { item, verdict });
            }
            // Another run may have deleted it since the survey.
            self.unlisted.remove(first);
        }
        Ok(batch)
    }
}
