//! The coordinator's loop, and how a job stops.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use futures_util::future::{BoxFuture, Either, select};
use tokio::sync::mpsc::UnboundedReceiver;

use super::state::{Coordinator, JobEnd};
use crate::error::Error;
use crate::event::Event;
use crate::ledger::RunResult;
use crate::mailbox::ToCoordinator;
use crate::sink::options::WriteOrder;

/// A sleep is kept while its deadline stays the same, since making one may wake the timer's thread.
type Timer = Option<(Instant, BoxFuture<'static, ()>)>;

impl Coordinator {
    /// Works until the job has ended and all is at rest.
    pub(crate) async fn run(mut self, mut messages: UnboundedReceiver<ToCoordinator>) -> JobEnd {
        let mut timer = None;
        self.in_transaction(Self::begin_run).await;
        self.in_transaction(Self::announce_keys).await;
        self.events.flush();
        self.count_files_before_pruning().await;
        loop {
            match self.next_message(&mut messages, &mut timer).await {
                Some(ToCoordinator::Drained) => break,
                Some(message) => self.handle(message).await,
                None => {}
            }
            self.do_due_work().await;
            self.dispatcher.start_all();
            self.publish();
            if self.is_finished() {
                self.stop(None);
            }
            // A stream's writer may be stuck behind a reader that has paused, and a job that was stopped has nothing to
            // record. One that comes to its end does wait, so that its output is dropped before it returns.
            if self.stopped_by.is_some() && self.sink_options.order == WriteOrder::Stream {
                break;
            }
        }
        self.finish().await
    }

    /// Waits for a message. It returns `None` if some work comes due first.
    async fn next_message(
        &mut self,
        messages: &mut UnboundedReceiver<ToCoordinator>,
        timer: &mut Timer,
    ) -> Option<ToCoordinator> {
        if let Ok(message) = messages.try_recv() {
            return Some(message);
        }
        let Some(deadline) = self.work_due().into_iter().chain(self.ledger.commit_due()).min() else {
            return messages.recv().await;
        };
        if deadline <= self.now() {
            return None;
        }
        timer.take_if(|(set_for, _)| *set_for != deadline);
        let (_, sleep) = timer.get_or_insert_with(|| (deadline, self.dispatcher.executor.sleep_until(deadline)));
        if let Either::Left((message, _)) = select(pin!(messages.recv()), sleep).await {
            return message;
        }
        *timer = None;
        None
    }

    async fn handle(&mut self, message: ToCoordinator) {
        match message {
            ToCoordinator::RowsWaiting => self.rows.inbox_due = Some(self.rows.not_before),
            ToCoordinator::WindowHasRoom(host) => self.windows_to_refill.push_back(host),
            ToCoordinator::EventsRead | ToCoordinator::Drained => {}
            ToCoordinator::Warning(warning) => self.events.push(Event::Warning(warning)),
            ToCoordinator::Stop(error) => self.stop(Some(JobEnd::Returned(Err(error)))),
            ToCoordinator::Panicked(panic) => self.stop(Some(JobEnd::Panicked(panic))),
            ToCoordinator::ClaimName(claim) => self.in_transaction(|this| this.claim_name(*claim)).await,
            ToCoordinator::ClaimKeyedName(claim) => self.in_transaction(|this| this.claim_keyed_name(*claim)).await,
            ToCoordinator::Fetched => self.events.push(Event::Fetched { ids: self.mailbox.take_fetched() }),
            ToCoordinator::Forget(keys) => {
                self.in_transaction(|this| keys.iter().try_for_each(|key| this.forget_keyed(key))).await;
            }
            ToCoordinator::ReleaseName(key) => self.in_transaction(|this| this.release_keyed_name(&key)).await,
            ToCoordinator::Ended(items) => self.in_transaction(|this| this.record_all(items)).await,
            ToCoordinator::HookEnded(hook, result) => {
                self.in_transaction(|this| this.handle_hook_end(hook, result)).await;
            }
            ToCoordinator::Checkpoint(row, checkpoint) => {
                self.in_transaction(|this| this.ledger.record_checkpoint(row, &checkpoint)).await;
            }
            ToCoordinator::Command(id, command) if self.job.is_some() => {
                self.in_transaction(|this| this.handle_command(id, command)).await;
            }
            ToCoordinator::Command(..) => {}
        }
    }

    /// When there will be work to do without a message. There is none while the program is behind with the events,
    /// which is how a slow reader slows the job.
    fn work_due(&self) -> Option<Instant> {
        if self.job.is_none() || self.events.is_reader_behind() {
            return None;
        }
        if !self.windows_to_refill.is_empty() || self.names.may_release || self.can_admit() || self.can_start_hook() {
            return Some(self.now());
        }
        if self.is_pruning_due() {
            return Some(self.now());
        }
        let inbox = self.rows.inbox_due.filter(|_| self.rows.taken.is_empty());
        let other_runs = Some(self.other_runs_due).filter(|_| self.counts.with_other_runs > 0);
        inbox.into_iter().chain(other_runs).min()
    }

    async fn do_due_work(&mut self) {
        if self.work_due().is_some_and(|due| due <= self.now()) {
            self.in_transaction(|this| {
                this.refill_windows()?;
                this.admit_rows()?;
                this.look_at_other_runs()?;
                this.start_hooks()
            })
            .await;
            self.release_held_events().await;
            self.prune_if_due().await;
        }
        if self.ledger.commit_due().is_some_and(|due| due <= self.now()) {
            let committed = self.ledger.commit();
            self.stop_if_ledger_failed(committed);
        }
    }

    /// Lets the program see what has happened. The counts come first, so that they include every event that it reads.
    fn publish(&mut self) {
        *self.counters.items.lock() = self.counts;
        self.events.flush();
    }

    fn is_finished(&self) -> bool {
        let is_idle = self.is_idle_but_for(0) && self.pruning.is_none();
        // A stream has a hole after a failure, so nothing more may follow.
        let has_hole = self.sink_options.order == WriteOrder::Stream && self.counts.failed > 0;
        // A handle may add items for as long as the job runs.
        self.job.is_some() && (has_hole || (is_idle && self.rows.inbox.close_if_empty()))
    }

    /// Does `work` inside a transaction. A ledger that fails stops the job.
    pub(super) async fn in_transaction<T: Default>(
        &mut self,
        work: impl FnOnce(&mut Self) -> rusqlite::Result<T>,
    ) -> T {
        if self.is_ledger_lost {
            return T::default();
        }
        let executor = self.dispatcher.executor.clone();
        let begun = self.ledger.begin(&*executor).await;
        let result = match catch_unwind(AssertUnwindSafe(|| begun.and_then(|()| work(self)))) {
            Ok(result) => result.map_err(|error| self.ledger.fail(&error)),
            Err(panic) => {
                self.stop(Some(JobEnd::Panicked(panic)));
                Ok(T::default())
            }
        };
        self.stop_if_ledger_failed(result)
    }

    pub(super) fn stop_if_ledger_failed<T: Default>(&mut self, result: Result<T, Error>) -> T {
        result.unwrap_or_else(|error| {
            self.is_ledger_lost = true;
            self.stop(Some(JobEnd::Returned(Err(error))));
            T::default()
        })
    }

    /// Starts to wind the job down. The first reason stands, but a panic comes before any other.
    fn stop(&mut self, reason: Option<JobEnd>) {
        match reason {
            Some(JobEnd::Panicked(_)) if !matches!(self.stopped_by, Some(JobEnd::Panicked(_))) => {
                self.stopped_by = reason
            }
            // A job that has come to its end can no longer be cancelled.
            Some(JobEnd::Returned(Err(Error::Cancelled))) if self.job.is_none() => {}
            _ => self.stopped_by = self.stopped_by.take().or(reason),
        }
        let Some(job) = self.job.take() else { return };
        self.mailbox.is_stopping.store(true, SeqCst);
        self.rows.inbox.close();
        self.dispatcher.stop_jobs();
        if let (Some(hooks), Some(JobEnd::Returned(Err(Error::Cancelled)))) = (&self.hooks, &self.stopped_by) {
            hooks.hook.interrupt();
        }
        self.transfers.clear();
        job.commits.hurry();
    }

    async fn finish(mut self) -> JobEnd {
        self.release_all_held_events().await;
        if !self.is_ledger_lost {
            let committed = self.ledger.commit();
            self.stop_if_ledger_failed(committed);
        }
        // A stream that ends at a failure reads no more of its list.
        let was_cut_short = self.stopped_by.is_none() && !self.counts.has_list_ended;
        self.counts.has_list_ended |= self.sink_options.order == WriteOrder::Stream;
        self.publish();
        let list_end = self.rows.end.take().filter(|_| !was_cut_short).unwrap_or(Ok(()));
        let pruned = self.prune_error.take().map_or(Ok(()), Err);
        let end = self.stopped_by.take().unwrap_or(JobEnd::Returned(list_end.and(pruned)));
        let is_complete = matches!(end, JobEnd::Returned(Ok(()))) && self.counts.failed == 0;
        // The sink goes first, so that its journal is closed when the ledger tidies up.
        drop((self.intake, self.sink));
        self.ledger.close(if is_complete { RunResult::Complete } else { RunResult::Incomplete });
        end
    }
}
