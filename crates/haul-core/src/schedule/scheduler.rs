//! The queues of all hosts, under one limit on requests in flight.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::time::{Duration, Instant};

use slab::Slab;

use super::load::{Load, PermitId};
use super::queue::{HostQueue, HostRank};
use crate::address::Host;
use crate::cause::Cause;
use crate::feedback::{HostFeedback, HostSignal, HostView};
use crate::host::{Denial, HostDelay, HostOptions, HostPermit};

/// Idle hosts are forgotten once there are this many, which bounds memory. Chosen, not measured.
pub(super) const REMEMBERED_HOSTS: usize = 4096;

/// Where in its host's queue a request goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    /// After the others: a new item.
    Normal,
    /// Before the others: an item under way, such as after a redirect.
    Front,
    /// Before the others, from that time on: a retry.
    RetryAt(Instant),
    /// Only when the host has nothing else to do: one more connection for a big file.
    Extra,
}

/// A place among the requests in flight. It must be given back with [`Scheduler::release`], used or not.
#[derive(Debug)]
pub struct Permit {
    id: PermitId,
    queue: usize,
    host_permit: HostPermit,
}

impl Permit {
    /// No other permit of its scheduler has the same.
    pub fn id(&self) -> PermitId {
        self.id
    }
}

/// What to do with a queued request now.
#[derive(Debug)]
pub enum Action<T> {
    /// Send it.
    Start(T, Permit),
    /// Fail it, because its host was given up.
    Fail(T, Cause),
}

/// A retry that waits for its time.
struct WaitingRetry<T> {
    queue: usize,
    request: T,
}

/// Hands out requests of type `T` as their hosts and the overall limit have room.
pub struct Scheduler<T> {
    load: Load,
    options_of: Box<dyn Fn(&Host) -> HostOptions + Send>,
    queues: Slab<HostQueue<T>>,
    queue_by_host: HashMap<Host, usize>,
    /// The number of hosts at which idle ones are next forgotten.
    forget_at: usize,
    /// Hosts with work and room, least busy first, for each [`Contact`](super::load::Contact).
    startable: [BTreeSet<HostRank>; 2],
    /// The queues of hosts that are paused or paced, by when they may go on.
    sleeping: BTreeSet<(Instant, usize)>,
    /// By due time, and then in the order pushed.
    retries: BTreeMap<(Instant, u64), WaitingRetry<T>>,
    /// Grows with every use, to order rounds and retries.
    serial: u64,
}

impl<T> Scheduler<T> {
    /// A scheduler that keeps at most `max_in_flight` requests in flight, and each host within its options.
    pub fn new(max_in_flight: u32, options_of: impl Fn(&Host) -> HostOptions + Send + 'static) -> Self {
        Self {
            load: Load::new(max_in_flight),
            options_of: Box::new(options_of),
            queues: Slab::new(),
            queue_by_host: HashMap::new(),
            forget_at: REMEMBERED_HOSTS,
            startable: Default::default(),
            sleeping: BTreeSet::new(),
            retries: BTreeMap::new(),
            serial: 0,
        }
    }

    /// Has a new scheduler expect dead hosts. Requests that have [stalled](Self::set_stalled) leave its limit, as long
    /// as no more than `spare` requests are in flight beyond that.
    pub fn expecting_dead_hosts(mut self, spare: u32) -> Self {
        self.load.expect_dead_hosts(spare);
        self
    }

    /// Queues a request for `host`.
    pub fn push(&mut self, now: Instant, host: &Host, priority: Priority, request: T) {
        let id = self.queue_of(now, host);
        let queue = &mut self.queues[id];
        match priority {
            Priority::Normal => queue.ready.push_back(request),
            Priority::Front => queue.ready.push_front(request),
            Priority::Extra => queue.extra.push_back(request),
            Priority::RetryAt(at) => {
                queue.retries += 1;
                self.serial += 1;
                self.retries.insert((at, self.serial), WaitingRetry { queue: id, request });
            }
        }
        self.update_rank(id);
    }

    /// The next request to act on, if any. Call it until it gives none, and again by [`next_wake`](Self::next_wake).
    pub fn poll_action(&mut self, now: Instant) -> Option<Action<T>> {
        self.wake(now);
        while let Some(id) = self.next_queue() {
            let action = self.poll_queue(now, id);
            self.update_rank(id);
            if action.is_some() {
                return action;
            }
        }
        None
    }

    fn next_queue(&self) -> Option<usize> {
        let firsts = self.startable.iter().filter_map(BTreeSet::first);
        firsts.filter(|rank| self.load.has_room(rank.contact)).min().map(|rank| rank.queue)
    }

    fn poll_queue(&mut self, now: Instant, id: usize) -> Option<Action<T>> {
        let queue = &mut self.queues[id];
        queue.choose_end();
        queue.limit.handle_waiting(queue.ready.len() + queue.retries);
        match queue.limit.poll_permit(now, queue.next_purpose()) {
            Ok(host_permit) => {
                let request = queue.pop()?;
                self.serial += 1;
                let permit = Permit { id: PermitId(self.serial), queue: id, host_permit };
                self.load.handle_started(permit.id, id, self.load.contact(queue.limit.has_answered()));
                queue.handle_started(now, self.serial);
                Some(Action::Start(request, permit))
            }
            Err(Denial::GivenUp(cause)) => {
                let request = queue.pop()?;
                queue.last_used = now;
                if !queue.has_work() && queue.retries == 0 {
                    queue.limit.handle_drained();
                }
                Some(Action::Fail(request, cause))
            }
            Err(Denial::Until(then)) => {
                queue.wakes_at = Some(then);
                self.sleeping.insert((then, id));
                None
            }
            Err(Denial::Full) => None,
        }
    }

    /// Queues the retries that are due, and wakes the hosts whose wait is over.
    fn wake(&mut self, now: Instant) {
        while let Some(entry) = self.retries.first_entry() {
            let &(due, _) = entry.key();
            if due > now {
                break;
            }
            let retry = entry.remove();
            self.queues[retry.queue].retries -= 1;
            self.queues[retry.queue].ready.push_front(retry.request);
            self.update_rank(retry.queue);
        }
        while let Some(&(at, id)) = self.sleeping.first()
            && at <= now
        {
            self.sleeping.pop_first();
            self.queues[id].wakes_at = None;
            self.update_rank(id);
        }
    }

    /// When a request may become due with nothing else happening.
    pub fn next_wake(&self) -> Option<Instant> {
        let next_retry = self.retries.keys().next().map(|&(at, _)| at);
        let next_host = self.sleeping.first().map(|&(at, _)| at);
        [next_retry, next_host].into_iter().flatten().min()
    }

    /// Tells the host of a permit what its request showed. Call it before the permit is released.
    pub fn report(&mut self, now: Instant, permit: &Permit, feedback: HostFeedback) {
        if feedback == HostFeedback::default() {
            return;
        }
        if feedback.signal == Some(HostSignal::Served) {
            self.load.handle_answer(now - permit.host_permit.sent);
        }
        let queue = &mut self.queues[permit.queue];
        queue.handle_feedback(now, permit.host_permit, feedback);
        // The host's wait may have changed, so the next poll works it out again.
        if let Some(at) = queue.wakes_at.take() {
            self.sleeping.remove(&(at, permit.queue));
        }
        self.update_rank(permit.queue);
    }

    /// Ends a request whose body had `bytes` bytes, or gives back a permit that was not used.
    pub fn release(&mut self, permit: Permit, bytes: u64) {
        self.set_stalled(permit.id, false);
        self.load.handle_ended(permit.id);
        self.queues[permit.queue].limit.release(bytes);
        self.update_rank(permit.queue);
    }

    /// After how long without progress a request has stalled, if dead hosts are expected.
    pub fn stalls_after(&self) -> Option<Duration> {
        self.load.stalls_after()
    }

    /// Notes whether a request has stalled. It may have ended meanwhile.
    pub fn set_stalled(&mut self, permit: PermitId, is_stalled: bool) {
        let Some(id) = self.load.set_stalled(permit, is_stalled) else { return };
        if is_stalled {
            self.queues[id].stalled += 1;
        } else {
            self.queues[id].stalled -= 1;
        }
    }

    /// Notes how many DNS look-ups wait for their turn. While there are many, no new host is tried.
    pub fn set_queued_lookups(&mut self, count: u32) {
        self.load.queued_lookups = count;
    }

    /// Whether a host is bringing nothing: all its requests have stalled, or it keeps failing.
    pub fn is_stalled(&self, now: Instant, host: &Host) -> bool {
        self.queue_by_host.get(host).is_some_and(|&id| self.queues[id].is_stalled(now))
    }

    /// The host of a permit, as its request sees it.
    pub fn view(&self, permit: &Permit) -> HostView {
        let queue = &self.queues[permit.queue];
        let view = queue.limit.view(Some(permit.host_permit));
        // With more items waiting, the host gets a second round in any case, and so the first ones are retried too.
        let has_more_items = queue.has_work() || queue.retries > 0;
        HostView { is_dead_if_silent: view.is_dead_if_silent && !has_more_items, ..view }
    }

    /// A host, as an item without a request to it sees it.
    pub fn view_of(&self, host: &Host) -> HostView {
        self.queue_by_host.get(host).map(|&id| self.queues[id].limit.view(None)).unwrap_or_default()
    }

    /// Takes out the queued requests that match, each host's ready ones in their order. They may be pushed again.
    /// This looks at every queued request.
    pub fn remove(&mut self, matches: impl Fn(&T) -> bool) -> Vec<T> {
        let mut removed = Vec::new();
        for (_, retry) in self.retries.extract_if(.., |_, retry| matches(&retry.request)) {
            self.queues[retry.queue].retries -= 1;
            removed.push(retry.request);
        }
        for id in self.queues_with_work() {
            move_matching(&mut self.queues[id].ready, &matches, &mut removed);
            move_matching(&mut self.queues[id].extra, &matches, &mut removed);
            self.update_rank(id);
        }
        removed
    }

    /// Whether any queued request matches. This looks at every one.
    pub fn has_queued(&self, matches: impl Fn(&T) -> bool) -> bool {
        let ready = self.queues.iter().flat_map(|(_, queue)| queue.ready.iter().chain(&queue.extra));
        ready.chain(self.retries.values().map(|retry| &retry.request)).any(matches)
    }

    /// Like [`remove`](Self::remove), but looks only at the few requests that were pushed as [`Priority::Extra`].
    pub fn remove_extra(&mut self, matches: impl Fn(&T) -> bool) -> Vec<T> {
        let mut removed = Vec::new();
        for id in self.queues_with_work() {
            move_matching(&mut self.queues[id].extra, &matches, &mut removed);
            self.update_rank(id);
        }
        removed
    }

    fn queues_with_work(&self) -> Vec<usize> {
        self.queues.iter().filter(|(_, queue)| queue.has_work()).map(|(id, _)| id).collect()
    }

    /// The hosts that are delaying some of the matching requests, and why.
    pub fn delays(&self, now: Instant, matches: impl Fn(&T) -> bool) -> impl Iterator<Item = (&Host, HostDelay)> {
        // Most of the time no host is delaying anything, and then the retries are not looked through.
        let mut retrying: Option<BTreeSet<usize>> = None;
        self.queues.iter().filter_map(move |(id, queue)| {
            let delay = queue.limit.delay(now)?;
            let matching_retries = self.retries.values().filter(|retry| matches(&retry.request));
            let retrying = retrying.get_or_insert_with(|| matching_retries.map(|retry| retry.queue).collect());
            let has_match = retrying.contains(&id) || queue.ready.iter().any(&matches);
            has_match.then_some((&queue.host, delay))
        })
    }

    /// How many of the matching requests are retries that wait for their time, and when the first is due.
    pub fn retries(&self, matches: impl Fn(&T) -> bool) -> Option<(usize, Instant)> {
        let mut due_times = self.retries.iter().filter(|(_, retry)| matches(&retry.request)).map(|(&(at, _), _)| at);
        let first = due_times.next()?;
        Some((due_times.count() + 1, first))
    }

    /// Brings a host's entry in `startable` up to date.
    fn update_rank(&mut self, id: usize) {
        let queue = &mut self.queues[id];
        let rank = queue.current_rank(id, self.load.contact(queue.limit.has_answered()));
        if rank == queue.rank {
            return;
        }
        if let Some(old) = queue.rank {
            self.startable[old.contact as usize].remove(&old);
        }
        if let Some(new) = rank {
            self.startable[new.contact as usize].insert(new);
        }
        queue.rank = rank;
    }

    fn queue_of(&mut self, now: Instant, host: &Host) -> usize {
        if let Some(&id) = self.queue_by_host.get(host) {
            return id;
        }
        if self.queues.len() >= self.forget_at {
            self.forget_idle(now);
        }
        self.serial += 1;
        let id = self.queues.insert(HostQueue::new(now, host.clone(), (self.options_of)(host), self.serial));
        self.queue_by_host.insert(host.clone(), id);
        id
    }

    /// Forgets the half of the idle hosts that have been idle longest.
    fn forget_idle(&mut self, now: Instant) {
        let idle = self.queues.iter().filter(|(_, queue)| queue.is_idle(now));
        let mut idle: Vec<_> = idle.map(|(id, queue)| (queue.last_used, id)).collect();
        idle.sort_unstable();
        for &(_, id) in &idle[..idle.len() / 2] {
            let queue = self.queues.remove(id);
            self.queue_by_host.remove(&queue.host);
        }
        // If most hosts are busy, the next scan waits for a quarter more, so that not every new host causes one.
        self.forget_at = REMEMBERED_HOSTS.max(self.queues.len() + self.queues.len() / 4);
    }

    #[cfg(test)]
    pub(super) fn remembered_hosts(&self) -> usize {
        assert_eq!(self.queue_by_host.len(), self.queues.len());
        self.queues.len()
    }
}

fn move_matching<T>(from: &mut VecDeque<T>, matches: impl Fn(&T) -> bool, to: &mut Vec<T>) {
    if !from.iter().any(&matches) {
        return;
    }
    for request in std::mem::take(from) {
        if matches(&request) {
            to.push(request);
        } else {
            from.push_back(request);
        }
    }
}
