//! Prunes a job's folder, once its lists have been read to their ends and its items have ended.
//!
//! A file is removed, that is synced, and only then is its item forgotten. So a crash can leave a record without a
//! file, which the next pruning forgets, but never a file without a record.

use haul_core::cause::{Cause, CauseKind};
use tracing::debug;

use super::state::Coordinator;
use crate::error::Error;
use crate::event::{Event, Failure};
use crate::intake::row::Start;
use crate::ledger::ItemKey;
use crate::prune::limit::PruneRefusal;
use crate::prune::warning::unpruned_warning;
use crate::prune::{Files, Judged, Pruning, Survey, Verdict};

/// Bounds the memory. Any further item whose name is obstructed fails, and the next run fetches it.
const MOST_OBSTRUCTED: usize = 1 << 20;

/// Whether a step of pruning was the last.
enum Step {
    NotLast,
    Last,
}

impl Coordinator {
    pub(super) async fn count_files_before_pruning(&mut self) {
        let Some(mut pruning) = self.pruning.take() else { return };
        pruning.saved_before = self.in_transaction(|this| this.ledger.saved_files()).await;
        self.pruning = Some(pruning);
    }

    /// Keeps the pruning from the old file of a row that has failed.
    pub(super) fn spare_file_of(&mut self, failure: &Failure) {
        // A row whose command has failed is known by its record.
        if let Some(pruning) = &mut self.pruning
            && failure.cause.kind() != CauseKind::Command
            && let Err(error) = pruning.failed.add(failure.into())
        {
            self.mailbox.stop(Error::temporary_file(error));
        }
    }

    /// Has a failed item tried again after the pruning, if its name turns a file into a folder or a folder into a
    /// file. Returns whether it does.
    pub(super) fn retry_after_pruning(&mut self, key: ItemKey, cause: &Cause) -> rusqlite::Result<bool> {
        let Some(pruning) = &mut self.pruning else { return Ok(false) };
        let waits = matches!(cause.kind(), CauseKind::Exists | CauseKind::BadName)
            && pruning.obstructed.len() < MOST_OBSTRUCTED
            && pruning.files.is_obstructed(&self.ledger.item(key.row)?.name);
        if waits {
            pruning.obstructed.push(key);
        }
        Ok(waits)
    }

    pub(super) fn is_pruning_due(&self) -> bool {
        self.pruning.as_ref().is_some_and(|pruning| self.is_idle_but_for(pruning.obstructed.len() as u64))
    }

    /// Prunes one batch, so that the program can follow the events and cancel the job in between.
    pub(super) async fn prune_if_due(&mut self) {
        // A listener that has not seen the last failure yet may still cancel the job for it.
        let may_go_on = !self.events.is_reader_behind() && !self.mailbox.is_stopping();
        if !self.is_pruning_due() || !may_go_on || !self.rows.inbox.close_if_empty() {
            return;
        }
        let Some(mut pruning) = self.pruning.take() else { return };
        let is_list_whole = matches!(self.rows.end, Some(Ok(())));
        let step = if is_list_whole { self.prune_batch(&mut pruning).await } else { Ok(Step::Last) };
        match step {
            Ok(Step::NotLast) => return self.pruning = Some(pruning),
            Ok(Step::Last) => {}
            Err(error) => self.prune_error = Some(error),
        }
        self.in_transaction(|this| {
            pruning.obstructed.into_iter().try_for_each(|key| this.enqueue_from_ledger(key, Start::InTurn))?;
            this.feed.store(&this.ledger)
        })
        .await;
    }

    async fn prune_batch(&mut self, pruning: &mut Pruning) -> Result<Step, Error> {
        // Files are read outside a transaction, so that a run which starts meanwhile is not held up.
        let committed = self.ledger.commit();
        self.stop_if_ledger_failed(committed);
        if self.is_ledger_lost {
            return Ok(Step::Last);
        }
        let batch = self.judge_batch(pruning)?;
        if self.mailbox.is_stopping() {
            return Ok(Step::NotLast);
        }
        if batch.is_empty() {
            return self.forget_other_lists(pruning).await;
        }
        let removed = self.in_transaction(|this| this.apply_verdicts(batch, &pruning.files).map(Some)).await;
        // Without this, a power cut could bring back a record whose name another item has taken since.
        if !self.is_ledger_lost {
            let synced = self.ledger.commit_and_sync();
            self.stop_if_ledger_failed(synced);
        }
        removed.map_or(Ok(Step::Last), |removed| removed.map(|()| Step::NotLast))
    }

    fn judge_batch(&self, pruning: &mut Pruning) -> Result<Vec<Judged>, Error> {
        let survey = match pruning.survey.take() {
            Some(survey) => survey,
            None => self.take_survey(pruning)?,
        };
        let survey = pruning.survey.insert(survey);
        survey.next_batch(&self.ledger, &pruning.files, &self.mailbox.is_stopping)
    }

    fn take_survey(&self, pruning: &mut Pruning) -> Result<Survey, Error> {
        if let Some(place) = &self.intake.shortened_url {
            pruning.failed.handle_shortened_url(place);
        }
        let survey = Survey::take(&self.ledger, &|row| self.intake.has_met(row), &mut pruning.failed, &pruning.files)?;
        if !survey.is_empty() && self.ledger.has_met_other_run() {
            return Err(Error::NotPruned(PruneRefusal::OtherRun));
        }
        survey.check(pruning.limit, pruning.saved_before, &pruning.failed).map_err(Error::NotPruned)?;
        // The sink may have names to sync in folders that are about to go.
        self.sink.sync_names().map_err(|error| error.into_fatal())?;
        Ok(survey)
    }

    /// Acts on a batch's verdicts. The transaction keeps any run that starts now from relying on these files.
    fn apply_verdicts(&mut self, batch: Vec<Judged>, files: &Files) -> rusqlite::Result<Result<(), Error>> {
        if self.ledger.has_met_other_run() {
            return Ok(Err(Error::NotPruned(PruneRefusal::OtherRun)));
        }
        let mut pruned = Vec::new();
        for Judged { item, mut verdict } in batch {
            if let Verdict::Remove(receipt) = verdict {
                verdict = files.remove(&item, receipt.stamp);
            }
            match verdict {
                Verdict::Remove(_) | Verdict::Gone => pruned.push(item),
                Verdict::NoFile => self.ledger.delete(item.row)?,
                Verdict::Leave(why) => {
                    self.warn_of_unpruned(&item.name, why);
                    self.ledger.delete(item.row)?;
                }
                Verdict::Postpone(why) => self.warn_of_unpruned(&item.name, why),
                Verdict::Guarded(why) => self.warn_of_unpruned(&item.name, &why),
                Verdict::Failed(error) => {
                    self.warn_of_unpruned(&item.name, &error.kind().to_string());
                    self.prune_error.get_or_insert(files.error("remove", &item.name, error));
                }
            }
        }
        let folders = files.remove_empty_folders(pruned.iter().map(|item| item.name.as_str()));
        if let Err(error) = files.sync(&folders) {
            return Ok(Err(error));
        }
        for item in pruned {
            debug!(name = item.name, "pruned");
            self.ledger.delete(item.row)?;
            self.counts.pruned += 1;
            self.plan_pruned(&item);
            self.events.push(Event::Pruned { name: item.name });
        }
        Ok(Ok(()))
    }

    fn warn_of_unpruned(&mut self, name: &str, why: &str) {
        self.events.push(Event::Warning(unpruned_warning(name, why)));
    }

    /// Forgets what other lists have left beside their items: their bad rows, and that they were not read to the end.
    async fn forget_other_lists(&mut self, pruning: &mut Pruning) -> Result<Step, Error> {
        self.in_transaction(move |this| {
            if !this.ledger.has_met_other_run() {
                this.ledger.forget_rejected_unless(|url| pruning.failed.has_url(url).unwrap_or(true))?;
                this.ledger.complete_all_lists()?;
            }
            Ok(())
        })
        .await;
        Ok(Step::Last)
    }
}
