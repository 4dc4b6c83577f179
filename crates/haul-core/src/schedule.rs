//! Decides whose turn it is: a queue per host, the least busy host first, and retries as due times.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::time::Instant;

use slab::Slab;

use crate::address::Host;
use crate::cause::Cause;
use crate::host::{Ceilings, Holdup, HostLimit, HostView, Permit, Wait};

/// Among equally busy hosts, one keeps its turn for this many requests, so that its connections stay in use.
const TURN_LENGTH: u32 = 32;
/// Idle hosts are forgotten once there are this many.
const REMEMBERED_HOSTS: usize = 4096;

/// Where in a host's queue a ticket goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    /// A new item: after the others.
    Fresh,
    /// An item under way, such as after a redirect: before the others.
    Urgent,
    /// A retry: before the others, from that time on.
    Due(Instant),
    /// One more connection for a big file: only when the host has nothing else to do.
    Spare,
}

/// A place among the requests in flight. It must be given back with [`Scheduler::release`].
#[derive(Debug)]
pub struct Slot {
    line: usize,
    permit: Permit,
}

impl Slot {
    /// The host's leave to send the request.
    pub fn permit(&self) -> Permit {
        self.permit
    }
}

/// What to do with a ticket now.
#[derive(Debug)]
pub enum Turn<T> {
    /// Send its request.
    Start(T, Slot),
    /// Fail it: its host was given up.
    Abandon(T, Cause),
}

/// One host's queue.
struct Line<T> {
    host: Host,
    limit: HostLimit,
    ready: VecDeque<T>,
    spare: VecDeque<T>,
    /// Its place among equally busy hosts, and the requests that it has started there.
    turn: (u64, u32),
    /// Whether its last request was a probe from the far end of `ready`.
    has_probed: bool,
    /// Its entry in `open`.
    offered: Option<(u32, u64, usize)>,
    /// Its entry in `asleep`.
    wakes: Option<Instant>,
    /// Its retries in `due`.
    retries: usize,
    used: Instant,
}

impl<T> Line<T> {
    fn has_work(&self) -> bool {
        !self.ready.is_empty() || !self.spare.is_empty()
    }
}

/// Hands out tickets of type `T` as the hosts and the overall limit have room.
pub struct Scheduler<T> {
    slots: u32,
    in_flight: u32,
    ceilings: Box<dyn Fn(&Host) -> Ceilings + Send>,
    lines: Slab<Line<T>>,
    index: HashMap<Host, usize>,
    forget_at: usize,
    /// Hosts with work and room, least busy first.
    open: BTreeSet<(u32, u64, usize)>,
    asleep: BTreeSet<(Instant, usize)>,
    due: BTreeMap<(Instant, u64), (usize, T)>,
    serial: u64,
}

impl<T> Scheduler<T> {
    /// A scheduler that keeps at most `slots` requests in flight, and each host under its `ceilings`.
    pub fn new(slots: u32, ceilings: impl Fn(&Host) -> Ceilings + Send + 'static) -> Self {
        Self {
            slots,
            in_flight: 0,
            ceilings: Box::new(ceilings),
            lines: Slab::new(),
            index: HashMap::new(),
            forget_at: REMEMBERED_HOSTS,
            open: BTreeSet::new(),
            asleep: BTreeSet::new(),
            due: BTreeMap::new(),
            serial: 0,
        }
    }

    /// Queues a ticket for `host`.
    pub fn push(&mut self, now: Instant, host: &Host, urgency: Urgency, ticket: T) {
        let id = self.line_of(now, host);
        let line = &mut self.lines[id];
        match urgency {
            Urgency::Fresh => line.ready.push_back(ticket),
            Urgency::Urgent => line.ready.push_front(ticket),
            Urgency::Spare => line.spare.push_back(ticket),
            Urgency::Due(at) => {
                line.retries += 1;
                self.serial += 1;
                self.due.insert((at, self.serial), (id, ticket));
            }
        }
        self.offer(id);
    }

    /// The next ticket to act on, if any. Call it until it gives none, and again by [`next_wake`](Self::next_wake).
    pub fn poll_turn(&mut self, now: Instant) -> Option<Turn<T>> {
        self.wake(now);
        while self.in_flight < self.slots {
            let id = self.open.first()?.2;
            let line = &mut self.lines[id];
            // A run of broken items looks like an outage, so a probe comes from the far end of the queue.
            let from_back = line.limit.is_probing();
            // If that probe was served, the run of broken items must not come next again.
            if std::mem::replace(&mut line.has_probed, from_back) && !from_back {
                line.ready.make_contiguous().reverse();
            }
            line.limit.handle_waiting(line.ready.len() + line.retries);
            let permit = line.limit.poll_permit(now);
            let mut take = || {
                let ticket = if from_back { line.ready.pop_back() } else { line.ready.pop_front() };
                ticket.or_else(|| line.spare.pop_front())
            };
            let turn = match permit {
                Ok(permit) => take().map(|ticket| Turn::Start(ticket, Slot { line: id, permit })),
                Err(Wait::GivenUp(cause)) => take().map(|ticket| Turn::Abandon(ticket, cause)),
                Err(Wait::Until(then)) => {
                    line.wakes = Some(then);
                    self.asleep.insert((then, id));
                    None
                }
                Err(Wait::Full) => None,
            };
            match turn {
                Some(Turn::Start(..)) => {
                    self.in_flight += 1;
                    self.serial += 1;
                    line.used = now;
                    line.turn =
                        if line.turn.1 < TURN_LENGTH { (line.turn.0, line.turn.1 + 1) } else { (self.serial, 0) };
                }
                Some(Turn::Abandon(..)) if !line.has_work() && line.retries == 0 => line.limit.handle_drained(),
                _ => {}
            }
            self.offer(id);
            if turn.is_some() {
                return turn;
            }
        }
        None
    }

    fn wake(&mut self, now: Instant) {
        while let Some(entry) = self.due.first_entry().filter(|entry| entry.key().0 <= now) {
            let (id, ticket) = entry.remove();
            self.lines[id].retries -= 1;
            self.lines[id].ready.push_front(ticket);
            self.offer(id);
        }
        while let Some(&(_, id)) = self.asleep.first().filter(|(at, _)| *at <= now) {
            self.asleep.pop_first();
            self.lines[id].wakes = None;
            self.offer(id);
        }
    }

    /// When a ticket may become due with nothing else happening.
    pub fn next_wake(&self) -> Option<Instant> {
        self.due.keys().next().map(|key| key.0).into_iter().chain(self.asleep.first().map(|entry| entry.0)).min()
    }

    /// Tells the limit of a slot's host what its request showed.
    pub fn inform(&mut self, slot: &Slot, tell: impl FnOnce(&mut HostLimit)) {
        let line = &mut self.lines[slot.line];
        tell(&mut line.limit);
        if let Some(at) = line.wakes.take() {
            self.asleep.remove(&(at, slot.line));
        }
        self.offer(slot.line);
    }

    /// Ends a request whose body had `bytes` bytes.
    pub fn release(&mut self, slot: Slot, bytes: u64) {
        self.in_flight -= 1;
        self.lines[slot.line].limit.release(bytes);
        self.offer(slot.line);
    }

    /// A slot's host, as its request sees it.
    pub fn view(&self, slot: &Slot) -> HostView {
        self.lines[slot.line].limit.view(Some(slot.permit))
    }

    /// Whether several requests in a row to `host` have failed.
    pub fn is_failing(&self, host: &Host) -> bool {
        self.index.get(host).is_some_and(|&id| self.lines[id].limit.view(None).failing)
    }

    /// Takes out the tickets that are no longer wanted: among the spare ones only, or among all.
    pub fn remove(&mut self, only_spare: bool, is_unwanted: impl Fn(&T) -> bool) -> Vec<T> {
        let mut removed = Vec::new();
        if !only_spare {
            for (_, (id, ticket)) in self.due.extract_if(.., |_, (_, ticket)| is_unwanted(ticket)) {
                self.lines[id].retries -= 1;
                removed.push(ticket);
            }
        }
        let ids: Vec<usize> = self.lines.iter().filter(|(_, line)| line.has_work()).map(|(id, _)| id).collect();
        for id in ids {
            let line = &mut self.lines[id];
            for queue in [&mut line.spare].into_iter().chain((!only_spare).then_some(&mut line.ready)) {
                let (gone, kept): (VecDeque<T>, _) = queue.drain(..).partition(&is_unwanted);
                *queue = kept;
                removed.extend(gone);
            }
            self.offer(id);
        }
        removed
    }

    /// The hosts that are holding up some of the chosen tickets, and why.
    pub fn holdups(&self, now: Instant, is_chosen: impl Fn(&T) -> bool) -> impl Iterator<Item = (&Host, Holdup)> {
        let retrying: BTreeSet<usize> = self.due.values().filter(|due| is_chosen(&due.1)).map(|due| due.0).collect();
        self.lines.iter().filter_map(move |(id, line)| {
            let holdup = line.limit.holdup(now)?;
            (retrying.contains(&id) || line.ready.iter().any(&is_chosen)).then_some((&line.host, holdup))
        })
    }

    /// How many of the chosen tickets are retries that wait for their time, and when the first is due.
    pub fn retries(&self, is_chosen: impl Fn(&T) -> bool) -> Option<(usize, Instant)> {
        let mut times = self.due.iter().filter(|(_, due)| is_chosen(&due.1)).map(|(key, _)| key.0);
        times.next().map(|first| (times.count() + 1, first))
    }

    /// Brings a host's entry in `open` up to date.
    fn offer(&mut self, id: usize) {
        let line = &mut self.lines[id];
        let is_open = line.has_work() && line.wakes.is_none() && line.limit.has_room();
        let entry = is_open.then(|| (line.limit.in_flight(), line.turn.0, id));
        if entry != line.offered {
            if let Some(old) = std::mem::replace(&mut line.offered, entry) {
                self.open.remove(&old);
            }
            self.open.extend(entry);
        }
    }

    fn line_of(&mut self, now: Instant, host: &Host) -> usize {
        if let Some(&id) = self.index.get(host) {
            return id;
        }
        if self.lines.len() >= self.forget_at {
            self.forget_idle(now);
        }
        self.serial += 1;
        let id = self.lines.insert(Line {
            host: host.clone(),
            limit: HostLimit::new((self.ceilings)(host), now),
            ready: VecDeque::new(),
            spare: VecDeque::new(),
            turn: (self.serial, 0),
            has_probed: false,
            offered: None,
            wakes: None,
            retries: 0,
            used: now,
        });
        self.index.insert(host.clone(), id);
        id
    }

    /// Forgets the half of the idle hosts that have been idle longest.
    fn forget_idle(&mut self, now: Instant) {
        let is_idle = |line: &Line<T>| {
            let is_busy = line.has_work() || line.retries > 0 || line.limit.in_flight() > 0;
            !is_busy && line.wakes.is_none() && !line.limit.is_waiting(now)
        };
        let mut idle: Vec<_> =
            self.lines.iter().filter(|(_, line)| is_idle(line)).map(|(id, line)| (line.used, id)).collect();
        idle.sort_unstable();
        for &(_, id) in &idle[..idle.len() / 2] {
            self.index.remove(&self.lines.remove(id).host);
        }
        self.forget_at = REMEMBERED_HOSTS.max(self.lines.len() * 5 / 4);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::address::Address;

    fn host(name: impl std::fmt::Display) -> Host {
        Address::parse(&format!("http://{name}/")).unwrap().host().clone()
    }

    fn scheduler(slots: u32) -> Scheduler<&'static str> {
        Scheduler::new(slots, |_| Ceilings { at_once: 32, rate: None, retries: 5 })
    }

    fn started(scheduler: &mut Scheduler<&'static str>, now: Instant) -> (Vec<&'static str>, Vec<Slot>) {
        let starts = std::iter::from_fn(|| match scheduler.poll_turn(now)? {
            Turn::Start(ticket, slot) => Some((ticket, slot)),
            Turn::Abandon(..) => panic!("abandoned"),
        });
        starts.unzip()
    }

    #[test]
    fn a_host_far_down_the_list_gets_an_equal_share() {
        let (mut scheduler, now) = (scheduler(4), Instant::now());
        for name in ["a"; 100].into_iter().chain(["b"; 100]) {
            scheduler.push(now, &host(name), Urgency::Fresh, name);
        }
        assert_eq!(started(&mut scheduler, now).0, ["a", "b", "a", "b"]);
    }

    #[test]
    fn a_paused_host_holds_up_no_other() {
        let (mut scheduler, now) = (scheduler(1), Instant::now());
        for name in ["a", "a", "b"] {
            scheduler.push(now, &host(name), Urgency::Fresh, name);
        }
        let slot = started(&mut scheduler, now).1.remove(0);
        scheduler.inform(&slot, |limit| limit.handle_pause(now, Duration::from_secs(9)));
        scheduler.release(slot, 0);
        assert_eq!(started(&mut scheduler, now).0, ["b"]);
        assert_eq!(scheduler.next_wake(), Some(now + Duration::from_secs(9)));
    }

    #[test]
    fn retries_and_redirects_go_first_and_spare_connections_last() {
        let (mut scheduler, now) = (scheduler(9), Instant::now());
        let later = now + Duration::from_secs(1);
        let tickets = [
            ("spare", Urgency::Spare),
            ("fresh", Urgency::Fresh),
            ("retry", Urgency::Due(later)),
            ("redirect", Urgency::Urgent),
        ];
        for (ticket, urgency) in tickets {
            scheduler.push(now, &host("a"), urgency, ticket);
        }
        assert_eq!(started(&mut scheduler, now).0, ["redirect", "fresh", "spare"]);
        assert_eq!(started(&mut scheduler, later).0, ["retry"]);
    }

    #[test]
    fn memory_does_not_grow_with_the_hosts_that_are_done() {
        let (mut scheduler, now) = (scheduler(1), Instant::now());
        for number in 0..20_000 {
            scheduler.push(now, &host(format!("h{number}")), Urgency::Fresh, "");
            let slot = started(&mut scheduler, now).1.remove(0);
            scheduler.release(slot, 0);
        }
        assert!(scheduler.lines.len() <= REMEMBERED_HOSTS && scheduler.index.len() == scheduler.lines.len());
    }
}
