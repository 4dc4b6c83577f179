//! Runs the scheduler: starts a lane for each turn that it gives, and keeps time for all running transfers.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use haul_core::feedback::{HostFeedback, HostView};
use haul_core::fetch::QueuedRequest;
use haul_core::host::HostDelay;
use haul_core::schedule::{Action, Permit, Priority, Scheduler};
use haul_net::Transport;
use parking_lot::Mutex;
use slab::Slab;
use tokio::runtime::Handle;
use tokio::sync::{Notify, Semaphore};

use super::transfer::{State, Transfer};
use super::{Run, Throttle, lane};
use crate::progress::{Counters, Running, Wait};
use crate::task::Task;

const TICK: Duration = Duration::from_millis(50);
const TIDY_EVERY: Duration = Duration::from_secs(1);
/// With this much still to hash, more connections would not finish a file sooner.
const HASH_LAG: u64 = 32 << 20;

pub(crate) struct Queued(Arc<Transfer>, QueuedRequest);

/// A turn that has been given, and its entry among the running ones.
struct Start(Queued, Permit, usize);

/// One budget of requests, shared by all jobs of a downloader.
pub(crate) struct Dispatcher {
    pub(super) client: Arc<dyn Transport>,
    pub(super) throttle: Option<Throttle>,
    runtime: Handle,
    /// Turns for reading whole files.
    disk_turns: Semaphore,
    shared: Mutex<Shared>,
    alarm: Notify,
}

struct Shared {
    scheduler: Scheduler<Queued>,
    /// The transfer of each running lane.
    running: Slab<Arc<Transfer>>,
    /// When the clock task will next wake by itself.
    alarm_at: Instant,
}

impl Dispatcher {
    pub(crate) fn start(
        runtime: Handle,
        client: Arc<dyn Transport>,
        scheduler: Scheduler<Queued>,
        throttle: Option<Throttle>,
        disk_threads: usize,
    ) -> Arc<Self> {
        let shared = Shared { scheduler, running: Slab::new(), alarm_at: Instant::now() }.into();
        let dispatcher = Arc::new(Self {
            client,
            throttle,
            runtime,
            disk_turns: Semaphore::new(disk_threads),
            shared,
            alarm: Notify::new(),
        });
        dispatcher.spawn(dispatcher.clone().keep_time());
        dispatcher
    }

    pub(super) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.runtime.spawn(task);
    }

    pub(super) fn spawn_blocking(&self, work: impl FnOnce() + Send + 'static) {
        self.runtime.spawn_blocking(work);
    }

    /// Runs work that reads a whole file, a few at a time.
    pub(super) async fn on_disk<T: Send + 'static>(
        &self,
        transfer: &Arc<Transfer>,
        work: impl FnOnce(&Arc<Transfer>) -> T + Send + 'static,
    ) -> Option<T> {
        let (_turn, transfer) = (self.disk_turns.acquire().await, transfer.clone());
        let counted = move || {
            transfer.run.counters.checking.fetch_add(1, Relaxed);
            let result = work(&transfer);
            transfer.run.counters.checking.fetch_sub(1, Relaxed);
            result
        };
        self.runtime.spawn_blocking(counted).await.ok()
    }

    /// Takes on tasks from the ledger.
    pub(crate) fn take(self: &Arc<Self>, run: &Arc<Run>, tasks: impl Iterator<Item = Task>) {
        for task in tasks {
            let (transfer, checkpoint) = Transfer::new(run.clone(), task);
            if checkpoint.is_none() && !transfer.needs_a_look() {
                self.advance(&transfer, &mut transfer.state.lock());
                continue;
            }
            let dispatcher = self.clone();
            self.spawn(async move {
                dispatcher.on_disk(&transfer, |transfer| transfer.look(checkpoint)).await;
                dispatcher.advance(&transfer, &mut transfer.state.lock());
                dispatcher.start_all();
            });
        }
        self.start_all();
    }

    /// Does what a fetch wants after an event. [`start_all`](Self::start_all) must follow, once the lock is gone.
    pub(super) fn advance(self: &Arc<Self>, transfer: &Arc<Transfer>, state: &mut State) {
        if transfer.run.is_stopped() {
            state.fetch.interrupt();
        }
        while let Some(id) = state.fetch.poll_abort() {
            state.lanes.iter().filter(|lane| lane.0 == id).for_each(|lane| lane.1.abort());
        }
        if let Some(outcome) = state.fetch.end().cloned() {
            if !transfer.is_over.swap(true, SeqCst) {
                transfer.conclude(self, state, outcome);
            }
            return;
        }
        let now = Instant::now();
        while let Some(ticket) = state.fetch.poll_request(now, |host| self.shared.lock().scheduler.is_failing(host)) {
            if matches!(ticket.priority(), Priority::RetryAt(at) if at > now + Duration::from_millis(500)) {
                transfer.stand(state);
            }
            // Checked under the lock, so that no ticket slips in behind `withdraw`.
            let mut shared = self.shared.lock();
            if !transfer.run.is_stopped() {
                shared.scheduler.push(now, &ticket.host().clone(), ticket.priority(), Queued(transfer.clone(), ticket));
            }
        }
    }

    /// Starts a lane for every turn that the scheduler has.
    pub(super) fn start_all(self: &Arc<Self>) {
        while let Some(start) = self.next_start() {
            self.spawn(self.clone().work(start));
        }
    }

    fn next_start(self: &Arc<Self>) -> Option<Start> {
        loop {
            let mut shared = self.shared.lock();
            match shared.scheduler.poll_action(Instant::now()) {
                Some(Action::Start(queued, slot)) => {
                    let key = shared.running.insert(queued.0.clone());
                    return Some(Start(queued, slot, key));
                }
                Some(Action::Fail(Queued(transfer, ticket), cause)) => {
                    drop(shared);
                    let mut state = transfer.state.lock();
                    state.fetch.handle_host_failed(ticket, cause);
                    self.advance(&transfer, &mut state);
                }
                None => {
                    if let Some(at) = shared.scheduler.next_wake().filter(|&at| at < shared.alarm_at) {
                        shared.alarm_at = at;
                        self.alarm.notify_one();
                    }
                    return None;
                }
            }
        }
    }

    /// Runs one lane after another for as long as there are turns, which saves a new task for each.
    async fn work(self: Arc<Self>, first: Start) {
        let mut next = Some(first);
        while let Some(Start(Queued(transfer, ticket), slot, key)) = next {
            lane::run(&self, &transfer, ticket, slot).await;
            let entry = self.shared.lock().running.remove(key);
            drop((entry, transfer));
            next = self.next_start();
            self.start_all();
        }
    }

    pub(super) fn inform(&self, slot: &Permit, feedback: HostFeedback) {
        self.shared.lock().scheduler.report(Instant::now(), slot, feedback);
    }

    pub(super) fn view(&self, slot: &Permit) -> HostView {
        self.shared.lock().scheduler.view(slot)
    }

    pub(super) fn release(&self, slot: Permit, bytes: u64, feedback: HostFeedback) {
        let scheduler = &mut self.shared.lock().scheduler;
        scheduler.report(Instant::now(), &slot, feedback);
        scheduler.release(slot, bytes);
    }

    /// The running transfers that are chosen, each once.
    fn running(&self, is_chosen: impl Fn(&Run) -> bool) -> Vec<Arc<Transfer>> {
        let shared = self.shared.lock();
        let mut running: Vec<_> =
            shared.running.iter().map(|entry| entry.1).filter(|transfer| is_chosen(&transfer.run)).cloned().collect();
        running.sort_unstable_by_key(Arc::as_ptr);
        running.dedup_by_key(|transfer| Arc::as_ptr(transfer));
        running
    }

    /// Takes the tickets of stopped jobs out of the queues, and breaks their lanes off.
    pub(crate) fn withdraw(self: &Arc<Self>) {
        let removed = self.shared.lock().scheduler.remove(|queued| queued.0.run.is_stopped());
        drop(removed);
        for transfer in self.running(Run::is_stopped) {
            self.advance(&transfer, &mut transfer.state.lock());
        }
    }

    async fn keep_time(self: Arc<Self>) {
        let (mut tick_at, mut tidy_at) = (Instant::now() + TICK, Instant::now() + TIDY_EVERY);
        loop {
            let wake_at = {
                let mut shared = self.shared.lock();
                shared.alarm_at = shared.scheduler.next_wake().map_or(tick_at, |at| at.min(tick_at));
                shared.alarm_at
            };
            let _ = tokio::time::timeout_at(wake_at.into(), self.alarm.notified()).await;
            let now = Instant::now();
            if now >= tick_at {
                tick_at = now + TICK;
                self.tick(now);
            }
            if now >= tidy_at {
                tidy_at = now + TIDY_EVERY;
                self.client.close_idle(now);
                let removed = self.shared.lock().scheduler.remove_extra(|queued| queued.0.is_over.load(SeqCst));
                drop(removed);
            }
            self.start_all();
        }
    }

    fn tick(self: &Arc<Self>, now: Instant) {
        for transfer in self.running(|_| true) {
            let mut state = transfer.state.lock();
            let is_behind = state.part.as_ref().is_some_and(|part| part.unhashed() > HASH_LAG);
            if is_behind {
                state.fetch.handle_backlog();
            }
            state.fetch.handle_tick(Instant::now());
            if !state.fetch.is_over() {
                transfer.save_if_due(&mut state, now);
            }
            self.advance(&transfer, &mut state);
        }
    }

    /// What the job with these `counters` is receiving, and what it is waiting for.
    pub(crate) fn activity(&self, counters: &Arc<Counters>) -> (Vec<Running>, Vec<Wait>) {
        let is_own = |run: &Run| Arc::ptr_eq(&run.counters, counters);
        let mut running: Vec<Running> = self.running(is_own).iter().filter_map(|transfer| transfer.running()).collect();
        running
            .sort_by(|a, b| (b.length.unwrap_or(b.received), &a.name).cmp(&(a.length.unwrap_or(a.received), &b.name)));

        let (shared, now) = (self.shared.lock(), Instant::now());
        let holdups = shared.scheduler.delays(now, |queued| is_own(&queued.0.run)).map(|(host, holdup)| {
            let host = host.authority().to_owned();
            match holdup {
                HostDelay::Paused(until) => Wait::Asked { host, left: until - now },
                HostDelay::Failing(until, cause) => Wait::Failing { host, cause, left: until - now },
                HostDelay::RateLimited(rate) => Wait::Paced { host, rate },
            }
        });
        let mut waits: Vec<Wait> = holdups.take(16).collect();
        if running.is_empty() && waits.is_empty() {
            let retries = shared.scheduler.retries(|queued| is_own(&queued.0.run));
            waits.extend(retries.map(|(items, at)| Wait::Retries { items: items as u64, left: at - now }));
        }
        (running, waits)
    }
}
