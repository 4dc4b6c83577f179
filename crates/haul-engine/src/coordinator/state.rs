//! What the coordinator holds.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use haul_core::name::SafeName;

use super::feed::Feed;
use super::transfers::Transfers;
use crate::dispatcher::Dispatcher;
use crate::error::Error;
use crate::event::EventSender;
use crate::existing::ExistingPolicy;
use crate::failure_rules::FailureCounter;
use crate::hook::{Hook, hook_key};
use crate::intake::admit::Intake;
use crate::intake::inbox::{Inbox, ListEnd};
use crate::intake::row::IncomingRow;
use crate::intake::row_set::RowSet;
use crate::item_id::ItemId;
use crate::ledger::{Ledger, RowId};
use crate::mailbox::{Mailbox, Panic};
use crate::progress::{Counters, JobCounts};
use crate::prune::Pruning;
use crate::sink::interface::Sink;
use crate::sink::options::SinkOptions;
use crate::transfer::context::JobContext;

/// The names of a longer list, of which a job is one chunk. The job's items all come with their names.
pub trait SharedNames: Send + Sync {
    /// Whether the item's name comes from its URL, so that its server may still name it.
    fn is_derived(&self, item: ItemId) -> bool;

    /// Takes `name` for this job. It returns false if an item outside the job has it.
    fn reserve(&self, item: ItemId, name: &SafeName) -> bool;

    /// Whether a name that is suggested for several items goes to the earliest of them. If not, the first reply keeps
    /// it, and no event is held.
    fn prefers_earlier_rows(&self) -> bool {
        true
    }
}

/// How a job has ended.
pub(crate) enum JobEnd {
    Returned(Result<(), Error>),
    Panicked(Panic),
}

/// What a coordinator is made from.
pub(crate) struct CoordinatorParts {
    pub(crate) job: JobContext,
    pub(crate) ledger: Ledger,
    pub(crate) inbox: Arc<Inbox>,
    pub(crate) dispatcher: Arc<Dispatcher>,
    pub(crate) events: EventSender,
    pub(crate) max_requests: usize,
    pub(crate) spare_requests: usize,
    pub(crate) pruning: Option<Pruning>,
    /// Whether a server may name an item that has no name.
    pub(crate) servers_name_files: bool,
    pub(crate) shared_names: Option<Arc<dyn SharedNames>>,
    pub(crate) hook: Option<Arc<dyn Hook>>,
    pub(crate) saved_events: bool,
}

pub(crate) struct Coordinator {
    /// Given up when the job stops, which winds its other threads down.
    pub(super) job: Option<Arc<JobContext>>,
    pub(super) mailbox: Arc<Mailbox>,
    pub(super) dispatcher: Arc<Dispatcher>,
    pub(super) sink: Arc<dyn Sink>,
    pub(super) sink_options: SinkOptions,
    pub(super) ledger: Ledger,
    /// Set once the ledger has failed. It is left alone from then on.
    pub(super) is_ledger_lost: bool,
    pub(super) intake: Intake,
    pub(super) failures: Arc<FailureCounter>,
    /// Whether the job only finds out what a run would do.
    pub(super) is_check: bool,
    pub(super) rows: PendingRows,
    pub(super) feed: Feed,
    /// The hosts whose windows have room.
    pub(super) windows_to_refill: VecDeque<Arc<str>>,
    pub(super) transfers: Transfers,
    /// The paused items that have no transfer.
    pub(super) paused: BTreeMap<ItemId, RowId>,
    pub(super) names: ServerNames,
    pub(super) policy: ExistingPolicy,
    pub(super) hooks: Option<Hooks>,
    /// Whether the program wants [`Event::Saved`](crate::Event::Saved).
    pub(super) saved_events: bool,
    /// `None` if the job does not prune, or has done so.
    pub(super) pruning: Option<Pruning>,
    /// Why the job has not pruned all that it should.
    pub(super) prune_error: Option<Error>,
    /// When to look at the items that other runs have, if there are any.
    pub(super) other_runs_due: Instant,
    pub(super) counts: JobCounts,
    pub(super) counters: Arc<Counters>,
    pub(super) events: EventSender,
    pub(super) stopped_by: Option<JobEnd>,
}

/// The rows that have not been admitted yet.
pub(super) struct PendingRows {
    pub(super) inbox: Arc<Inbox>,
    /// When to empty the inbox, if it has anything.
    pub(super) inbox_due: Option<Instant>,
    /// The inbox is not emptied again before this time.
    pub(super) not_before: Instant,
    pub(super) taken: VecDeque<IncomingRow>,
    pub(super) end: Option<ListEnd>,
}

/// Replies come in any order, but of several items that are offered one name, the earliest in the list gets it.
#[derive(Default)]
pub(super) struct ServerNames {
    pub(super) are_used: bool,
    pub(super) shared: Option<Arc<dyn SharedNames>>,
    /// The pending items that a server may yet name.
    pub(super) unnamed: RowSet,
    /// The items that servers have named in this run, until their events are sent. No other name ever moves.
    pub(super) movable: RowSet,
    /// The name that an item lost to a later one.
    pub(super) lost: BTreeMap<RowId, SafeName>,
    /// How many events wait in the ledger for their names to be final.
    pub(super) held_events: u64,
    /// Whether something has happened that may let the first of them go.
    pub(super) may_release: bool,
}

/// The job's hook. The files that wait for it are in the ledger.
pub(super) struct Hooks {
    pub(super) hook: Arc<dyn Hook>,
    pub(super) key: String,
    pub(super) running: u64,
    /// The items whose earlier file has had its turn in this run.
    pub(super) tried: RowSet,
}

impl Coordinator {
    pub(crate) fn new(parts: CoordinatorParts) -> Self {
        let job = parts.job;
        let now = parts.dispatcher.executor.now();
        Self {
            mailbox: job.mailbox.clone(),
            dispatcher: parts.dispatcher,
            sink: job.sink.clone(),
            sink_options: job.sink_options.clone(),
            ledger: parts.ledger,
            is_ledger_lost: false,
            intake: Intake::new(job.sink.clone(), job.policy, job.failures.clone()),
            failures: job.failures.clone(),
            is_check: job.is_check(),
            rows: PendingRows {
                inbox: parts.inbox,
                inbox_due: None,
                not_before: now,
                taken: VecDeque::new(),
                end: None,
            },
            feed: Feed::new(parts.max_requests, parts.spare_requests, job.mailbox.clone()),
            windows_to_refill: VecDeque::new(),
            transfers: Transfers::default(),
            paused: BTreeMap::new(),
            names: ServerNames {
                are_used: parts.servers_name_files,
                shared: parts.shared_names,
                ..ServerNames::default()
            },
            policy: job.policy,
            hooks: parts.hook.map(|hook| Hooks { key: hook_key(&*hook), hook, running: 0, tried: RowSet::default() }),
            saved_events: parts.saved_events,
            pruning: parts.pruning,
            prune_error: None,
            other_runs_due: now,
            counts: JobCounts::default(),
            counters: job.counters.clone(),
            events: parts.events,
            stopped_by: None,
            job: Some(Arc::new(job)),
        }
    }

    /// Whether the lists have ended, and all of their items but `waiting` have too.
    pub(super) fn is_idle_but_for(&self, waiting: u64) -> bool {
        self.counts.has_list_ended
            && self.counts.pending() == waiting
            && self.names.held_events == 0
            && self.rows.taken.is_empty()
    }

    pub(super) fn now(&self) -> Instant {
        self.dispatcher.executor.now()
    }
}
