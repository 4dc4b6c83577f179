//! What must be settled between the head of a reply and its body: the file's name, and room in the sink.

use std::sync::Arc;
use std::time::Duration;

use haul_core::fetch::FetchEnd;
use haul_core::name::SafeName;
use haul_core::naming::names_for_suggestion;
use haul_core::request::RequestId;
use tokio::sync::oneshot;
use tracing::debug;

use super::schedule::Dispatcher;
use super::suggestion::Suggestion;
use crate::keyed::KeyedItem;
use crate::mailbox::{ChosenName, KeyedClaim, NameClaim, ToCoordinator};
use crate::sink::file::Existing;
use crate::sink::options::{MemoryBudget, WriteOrder};
use crate::transfer::state::{Inspection, MemoryShare, Transfer, TransferState};

/// For a file above this size, one request to a remote sink is cheap beside an upload that may be refused.
const WORTH_INSPECTING: u64 = 16 << 20;
/// A request that waits for memory keeps its permit, so that its file is asked for once. Each time that it has waited
/// this long, it gives the permit up if another request needs one. The time is chosen, not measured.
const MEMORY_WAIT: Duration = Duration::from_secs(2);

impl Transfer {
    fn is_worth_inspecting(&self, state: &TransferState) -> bool {
        let length = state.fetch.content().and_then(|content| content.version.length);
        let may_be_refused = matches!(state.existing, Inspection::Skipped) && !self.job.policy.overwrite;
        may_be_refused && self.job.sink_options.is_remote && length > Some(WORTH_INSPECTING)
    }

    /// The name to ask the coordinator for, if the item's present one may not be its last.
    fn name_to_claim(&self, state: &TransferState, suggested: Option<&SafeName>) -> Option<SafeName> {
        self.unnamed_url.as_ref()?;
        match state.existing.get() {
            Some(Existing::OtherSource(_)) => Some(suggested.unwrap_or(&state.name).clone()),
            _ => suggested.cloned(),
        }
    }

    /// Whether [`Dispatcher::settle_name`] has anything to do.
    pub(super) fn has_unsettled_name(&self, state: &TransferState, suggestion: &Suggestion) -> bool {
        if self.keyed.is_some() {
            return suggestion.name.is_some() || matches!(state.existing, Inspection::Skipped);
        }
        self.is_worth_inspecting(state)
            || suggestion.may_rename()
            || self.name_to_claim(state, suggestion.name.as_ref()).is_some()
    }

    fn take_name(&self, chosen: ChosenName) {
        let mut state = self.state.lock();
        match chosen {
            Ok((name, existing)) => {
                if state.name != name {
                    state.fetch.forget_saved_version();
                }
                state.name = name;
                state.existing = Inspection::Done(existing);
            }
            Err(cause) => state.fetch.finish(FetchEnd::Failed(cause)),
        }
    }

    async fn claim_keyed_name(&self, keyed: Arc<KeyedItem>, suggested: Option<SafeName>) -> Option<()> {
        let (reply, answer) = oneshot::channel();
        let claim = {
            let state = self.state.lock();
            let suggested = suggested.and_then(|name| keyed.in_folder(name).ok());
            KeyedClaim {
                row: self.key.row,
                wanted: suggested.unwrap_or_else(|| state.name.clone()),
                keyed,
                has_checksum: self.source.checksum.is_some(),
                served: state.fetch.content()?.version.clone(),
                reply,
            }
        };
        self.job.mailbox.send(ToCoordinator::ClaimKeyedName(Box::new(claim)));
        self.take_name(answer.await.ok()?);
        Some(())
    }
}

impl Dispatcher {
    /// Has a request wait for something on this side, which must not look like a slow or silent server.
    pub(super) async fn blocked_on<T>(&self, transfer: &Transfer, id: RequestId, wait: impl Future<Output = T>) -> T {
        transfer.state.lock().fetch.handle_blocked(self.executor.now(), id);
        let result = wait.await;
        transfer.state.lock().fetch.handle_unblocked(self.executor.now(), id);
        result
    }

    /// Gives a transfer its name, and finds out what is under that. It may end the fetch. It returns `None` if the
    /// job is stopping.
    pub(super) async fn settle_name(&self, transfer: &Arc<Transfer>, suggestion: Suggestion) -> Option<()> {
        match transfer.keyed.clone() {
            Some(keyed) => transfer.claim_keyed_name(keyed, suggestion.name).await?,
            None => self.settle_listed_name(transfer, suggestion).await?,
        }
        if transfer.must_hash_existing(&transfer.state.lock())
            && self.on_pool(transfer, Transfer::existing_has_checksum).await?
        {
            transfer.state.lock().fetch.finish(FetchEnd::Kept);
        }
        if transfer.job.is_stopping() { None } else { Some(()) }
    }

    async fn settle_listed_name(&self, transfer: &Arc<Transfer>, suggestion: Suggestion) -> Option<()> {
        if transfer.is_worth_inspecting(&transfer.state.lock())
            && let Err(error) = self.on_pool(transfer, Transfer::inspect).await?
        {
            transfer.fail_for_sink(error);
        }
        let suggested = if suggestion.may_rename() && !transfer.job.sink_options.expects_free_names {
            self.on_pool(transfer, |transfer| transfer.lasting_name(suggestion)).await?
        } else {
            suggestion.name
        };
        let wanted = transfer.name_to_claim(&transfer.state.lock(), suggested.as_ref());
        if let Some(wanted) = wanted {
            self.claim_name(transfer, wanted).await?;
        }
        Some(())
    }

    async fn claim_name(&self, transfer: &Arc<Transfer>, wanted: SafeName) -> Option<()> {
        let names = names_for_suggestion(&wanted, transfer.unnamed_url.as_deref()?);
        let options = &transfer.job.sink_options;
        let mut inspected = None;
        if options.is_remote && options.expects_free_names {
            inspected = Some(vec![Existing::Nothing; names.len()]);
        } else if options.is_remote {
            let names = names.clone();
            let inspect_all = move |transfer: &Transfer| {
                names.iter().map(|name| transfer.job.sink.inspect(name.as_str(), Some(&transfer.source))).collect()
            };
            match self.on_pool(transfer, inspect_all).await? {
                Ok(found) => inspected = Some(found),
                Err(error) => {
                    transfer.fail_for_sink(error);
                    return Some(());
                }
            }
        }
        let (reply, answer) = oneshot::channel();
        let claim = NameClaim { key: transfer.key, source: transfer.source.clone(), names, inspected, reply };
        transfer.job.mailbox.send(ToCoordinator::ClaimName(Box::new(claim)));
        transfer.take_name(answer.await.ok()?);
        Some(())
    }

    /// Whether a queued request should have the permit of one that waits for `budget`. It should if its file holds
    /// memory, which only its end will free, or if its job has nothing to do with that budget.
    fn is_permit_needed(&self, budget: &MemoryBudget) -> bool {
        self.queues.lock().scheduler.has_queued(|waiting| {
            let shares_budget = waiting.transfer.job.sink_options.memory.as_ref().is_some_and(|other| other.is(budget));
            waiting.holds_memory || !shares_budget
        })
    }

    /// Gets a large file its share of `budget`, and returns whether its request may go on.
    pub(super) async fn reserve_memory(self: &Arc<Self>, transfer: &Arc<Transfer>, budget: &MemoryBudget) -> bool {
        let length = {
            let mut state = transfer.state.lock();
            if !matches!(state.memory, MemoryShare::None) {
                return true;
            }
            state.memory = MemoryShare::WaitingWithRequest;
            state.fetch.content().and_then(|content| content.version.length)
        };
        let mut reservation = Box::pin(budget.clone().reserve(length));
        // A stream cannot start again.
        let may_give_way = transfer.job.sink_options.order != WriteOrder::Stream;
        loop {
            if let Some(permit) = self.executor.timeout(MEMORY_WAIT, &mut reservation).await {
                transfer.state.lock().memory = MemoryShare::Held(permit);
                return true;
            }
            if may_give_way && self.is_permit_needed(budget) {
                break;
            }
        }
        self.change(transfer, |state| {
            debug!(name = %state.name, "waiting for other large files to free memory");
            state.memory = MemoryShare::WaitingWithoutRequest;
            state.fetch.interrupt();
        });
        let dispatcher = self.clone();
        let transfer = Arc::downgrade(transfer);
        self.executor.spawn(Box::pin(async move {
            let permit = reservation.await;
            let Some(transfer) = transfer.upgrade() else { return };
            dispatcher.change(&transfer, |state| {
                state.memory = if state.is_paused { MemoryShare::None } else { MemoryShare::Held(permit) };
            });
        }));
        false
    }
}
