//! Queues the requests that transfers want, and starts each one that the scheduler grants.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use haul_core::address::Host;
use haul_core::fetch::QueuedRequest;
use haul_core::host::HostOptions;
use haul_core::schedule::{Action, Permit, PermitId, Priority, Scheduler};
use haul_net::Transport;
use parking_lot::Mutex;
use slab::Slab;
use tokio::sync::{Notify, Semaphore, oneshot};

use crate::platform::executor::Executor;
use crate::platform::os_executor::step_threads;
use crate::throttle::Throttle;
use crate::transfer::context::JobContext;
use crate::transfer::state::{MemoryShare, Transfer, TransferState};
use crate::write::step_pool::StepPool;

/// A transfer whose retry is further off than this leaves its host's window, so that others can run meanwhile.
const LONG_WAIT: Duration = Duration::from_millis(500);
/// How many requests to a remote sink may be under way for looking at names. It matches a host's default limit.
const REMOTE_INSPECTIONS_AT_ONCE: usize = 32;

pub(crate) struct DispatcherOptions {
    /// The most requests at once, over all hosts.
    pub(crate) max_requests: u32,
    /// How many stalled requests may be in flight beyond those, if dead hosts are expected.
    pub(crate) spare_requests: Option<u32>,
    pub(crate) throttle: Option<Arc<Throttle>>,
    /// How many whole files may be read at once.
    pub(crate) disk_threads: usize,
}

pub(crate) struct Dispatcher {
    pub(crate) executor: Arc<dyn Executor>,
    pub(super) transport: Arc<dyn Transport>,
    pub(crate) throttle: Option<Arc<Throttle>>,
    pub(crate) step_pool: Arc<StepPool>,
    disk_turns: Semaphore,
    remote_turns: Semaphore,
    /// It is locked after a transfer's state, and never before.
    pub(super) queues: Mutex<Queues>,
    /// Wakes the clock task before `alarm_at`.
    pub(super) alarm: Notify,
}

pub(super) struct Queues {
    pub(super) scheduler: Scheduler<WaitingRequest>,
    /// The permit and the transfer of each request in flight.
    pub(super) in_flight: Slab<(PermitId, Arc<Transfer>)>,
    /// When the clock task will next wake by itself.
    pub(super) alarm_at: Instant,
    /// When the requests in flight are next looked at. With none in flight, there is no tick.
    pub(super) tick_at: Option<Instant>,
}

/// A request in the scheduler's queues.
pub(super) struct WaitingRequest {
    pub(super) transfer: Arc<Transfer>,
    pub(super) request: QueuedRequest,
    /// Whether the transfer holds a share of a memory budget.
    pub(super) holds_memory: bool,
}

/// A request that may start.
struct Granted {
    transfer: Arc<Transfer>,
    request: QueuedRequest,
    permit: Permit,
    in_flight_key: usize,
}

impl Queues {
    /// How often requests in flight are looked at for silence, slowness and a split.
    pub(super) const TICK: Duration = Duration::from_millis(50);

    pub(super) fn next_wake(&self) -> Option<Instant> {
        self.scheduler.next_wake().into_iter().chain(self.tick_at).min()
    }

    /// Brings the next tick forward to `at`. [`Dispatcher::start_all`] must follow.
    pub(super) fn tick_by(&mut self, at: Instant) {
        self.tick_at = Some(self.tick_at.map_or(at, |planned| planned.min(at)));
    }

    pub(super) fn has_requests_in_flight(&self) -> bool {
        !self.in_flight.is_empty()
    }
}

impl Dispatcher {
    pub(crate) fn start(
        executor: Arc<dyn Executor>,
        transport: Arc<dyn Transport>,
        options: DispatcherOptions,
        host_options: impl Fn(&Host) -> HostOptions + Send + 'static,
    ) -> Arc<Self> {
        let now = executor.now();
        let mut scheduler = Scheduler::new(options.max_requests, host_options);
        if let Some(spare) = options.spare_requests {
            scheduler = scheduler.expecting_dead_hosts(spare);
        }
        let dispatcher = Arc::new(Self {
            executor,
            transport,
            throttle: options.throttle,
            step_pool: StepPool::new(step_threads()),
            disk_turns: Semaphore::new(options.disk_threads),
            remote_turns: Semaphore::new(REMOTE_INSPECTIONS_AT_ONCE),
            queues: Queues { scheduler, in_flight: Slab::new(), alarm_at: now, tick_at: None }.into(),
            alarm: Notify::new(),
        });
        dispatcher.executor.spawn(Box::pin(dispatcher.clone().keep_time()));
        dispatcher
    }

    /// Runs work that calls the sink and may take long, a few at a time. It returns `None` if the job is stopping.
    pub(super) async fn on_pool<T: Send + 'static>(
        &self,
        transfer: &Arc<Transfer>,
        work: impl FnOnce(&Transfer) -> T + Send + 'static,
    ) -> Option<T> {
        let turns = if transfer.job.sink_options.is_remote { &self.remote_turns } else { &self.disk_turns };
        let _turn = turns.acquire().await;
        if transfer.job.is_stopping() {
            return None;
        }
        let (sender, result) = oneshot::channel();
        let transfer = transfer.clone();
        self.executor.spawn_blocking(Box::new(move || {
            let job = &transfer.job;
            job.counters.files_being_checked.fetch_add(1, Relaxed);
            let result = job.mailbox.catch_panic(|| work(&transfer));
            job.counters.files_being_checked.fetch_sub(1, Relaxed);
            let _ = sender.send(result);
        }));
        result.await.ok().flatten()
    }

    /// Takes on a new transfer. [`start_all`](Self::start_all) must follow.
    pub(crate) fn add(self: &Arc<Self>, transfer: &Arc<Transfer>) {
        let mut state = transfer.state.lock();
        if !transfer.needs_preparing(&state) {
            return self.advance(transfer, &mut state);
        }
        state.is_preparing = true;
        let dispatcher = self.clone();
        let transfer = transfer.clone();
        self.executor.spawn(Box::pin(async move {
            let executor = dispatcher.executor.clone();
            dispatcher.on_pool(&transfer, move |transfer| transfer.prepare(executor.now())).await;
            dispatcher.change(&transfer, |state| state.is_preparing = false);
        }));
    }

    /// Changes a transfer's state, and does what follows from that.
    pub(super) fn change(self: &Arc<Self>, transfer: &Arc<Transfer>, change: impl FnOnce(&mut TransferState)) {
        let mut state = transfer.state.lock();
        change(&mut state);
        self.advance(transfer, &mut state);
        drop(state);
        self.start_all();
    }

    /// Does what a fetch wants after an event. [`start_all`](Self::start_all) must follow, once the lock is gone.
    pub(super) fn advance(self: &Arc<Self>, transfer: &Arc<Transfer>, state: &mut TransferState) {
        if transfer.job.is_stopping() {
            state.fetch.interrupt();
        }
        while let Some(aborted) = state.fetch.poll_abort() {
            if let Some((_, handle)) = state.requests.iter().find(|(id, _)| *id == aborted) {
                handle.abort();
            }
        }
        if state.is_preparing {
            return;
        }
        transfer.report_counts(state);
        if let Some(end) = state.fetch.end().cloned() {
            if !transfer.is_finished.swap(true, SeqCst) {
                self.finish(transfer, state, end);
            }
            return;
        }
        if !state.is_paused && !matches!(state.memory, MemoryShare::WaitingWithoutRequest) {
            self.queue_requests(transfer, state);
        }
    }

    fn queue_requests(&self, transfer: &Arc<Transfer>, state: &mut TransferState) {
        let now = self.executor.now();
        if let Some(at) = state.fetch.first_look_at(now) {
            self.queues.lock().tick_by(at);
        }
        while let Some(request) = state.fetch.poll_request(now, |host| self.queues.lock().scheduler.view_of(host)) {
            let priority = match request.priority() {
                Priority::Normal if state.goes_first => Priority::Front,
                priority => priority,
            };
            if matches!(priority, Priority::RetryAt(at) if at > now + LONG_WAIT) {
                transfer.leave_window(state);
            }
            // The job is looked at under the lock, so that no request slips in behind `stop_jobs`.
            let mut queues = self.queues.lock();
            if !transfer.job.is_stopping() {
                let host = request.host().clone();
                let holds_memory = matches!(state.memory, MemoryShare::Held(_));
                queues.scheduler.push(
                    now,
                    &host,
                    priority,
                    WaitingRequest { transfer: transfer.clone(), request, holds_memory },
                );
            }
        }
    }

    /// Starts every request that the scheduler has room for.
    pub(crate) fn start_all(self: &Arc<Self>) {
        while let Some(granted) = self.next_granted() {
            self.executor.spawn(Box::pin(self.clone().run_requests(granted)));
        }
    }

    fn next_granted(self: &Arc<Self>) -> Option<Granted> {
        loop {
            let mut queues = self.queues.lock();
            let now = self.executor.now();
            match queues.scheduler.poll_action(now) {
                Some(Action::Start(WaitingRequest { transfer, request, .. }, permit)) => {
                    let in_flight_key = queues.in_flight.insert((permit.id(), transfer.clone()));
                    queues.tick_at.get_or_insert(now + Queues::TICK);
                    return Some(Granted { transfer, request, permit, in_flight_key });
                }
                Some(Action::Fail(WaitingRequest { transfer, request, .. }, cause)) => {
                    drop(queues);
                    let mut state = transfer.state.lock();
                    state.fetch.handle_host_failed(now, request, cause);
                    self.advance(&transfer, &mut state);
                }
                None => {
                    if let Some(wake_at) = queues.next_wake().filter(|&at| at < queues.alarm_at) {
                        queues.alarm_at = wake_at;
                        self.alarm.notify_one();
                    }
                    return None;
                }
            }
        }
    }

    /// Runs one request after another for as long as any are granted, which saves a new task for each.
    async fn run_requests(self: Arc<Self>, first: Granted) {
        let mut next = Some(first);
        while let Some(Granted { transfer, request, permit, in_flight_key }) = next {
            self.run_request(&transfer, request, permit).await;
            self.queues.lock().in_flight.remove(in_flight_key);
            drop(transfer);
            next = self.next_granted();
            self.start_all();
        }
    }

    /// The transfers of the chosen jobs that have a request in flight, each once.
    pub(super) fn in_flight(&self, is_chosen: impl Fn(&JobContext) -> bool) -> Vec<Arc<Transfer>> {
        let mut transfers =
            Vec::from_iter(self.queues.lock().in_flight.iter().map(|(_, (_, transfer))| transfer.clone()));
        // The lock is gone, so requests go on starting and ending meanwhile.
        let mut seen = HashSet::new();
        transfers.retain(|transfer| is_chosen(&transfer.job) && seen.insert(Arc::as_ptr(transfer)));
        transfers
    }
}
