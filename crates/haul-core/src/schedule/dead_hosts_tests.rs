//! Lists with dead hosts, through a scheduler and real fetches, on made-up time.

use std::time::{Duration, Instant};

use super::*;
use crate::address::Address;
use crate::cause::{Cause, CauseKind};
use crate::fetch::{Fetch, FetchEnd, FetchOptions, QueuedRequest, WriteOrder};
use crate::host::{HostOptions, HostPatience};
use crate::request::{BodySpan, ContentHead, ReplyKind, RequestError, RequestId};
use crate::version::Version;

const TICK: Duration = Duration::from_millis(50);
const MAX_IN_FLIGHT: u32 = 64;
const SPARE: u32 = 1024;
const LENGTH: usize = 10_000;
const BRIEF: HostPatience = HostPatience::Brief { silent_retries: 0 };
const OPTIONS: FetchOptions = FetchOptions {
    retries: 2,
    timeout: Duration::from_secs(10),
    max_connections: 1,
    max_time: None,
    min_speed: None,
    counts_every_failure: false,
    fails_trickles: true,
    assume_unchanged: false,
    allow_html: false,
    server_digests: true,
    has_checksum: false,
    order: WriteOrder::InOrder,
    max_size: None,
    is_probe: false,
};

/// What a server does with a request.
#[derive(Clone, Copy, PartialEq)]
enum Server {
    /// It sends the file after this many ticks.
    Answers(u32),
    Silent,
    Trickles,
    RefusesConnection,
    Status(u16),
}

const LIVE: Server = Server::Answers(1);

struct Running {
    item: usize,
    id: RequestId,
    permit: Permit,
    server: Server,
    ticks: u32,
}

struct World {
    start: Instant,
    now: Instant,
    scheduler: Scheduler<(usize, QueuedRequest)>,
    fetches: Vec<Fetch>,
    running: Vec<Running>,
    requests: usize,
    peak: usize,
    done: usize,
    /// When the last file was complete, in seconds.
    last_done: f64,
}

impl World {
    fn new(patience: HostPatience, spare: u32) -> Self {
        let options = HostOptions { max_requests: 32, max_rate: None, retries: OPTIONS.retries, patience };
        let scheduler = Scheduler::new(MAX_IN_FLIGHT, move |_| options).expecting_dead_hosts(spare);
        let now = Instant::now();
        let (fetches, running) = Default::default();
        Self { start: now, now, scheduler, fetches, running, requests: 0, peak: 0, done: 0, last_done: 0.0 }
    }

    fn seconds(&self) -> f64 {
        (self.now - self.start).as_secs_f64()
    }

    /// Fetches one item from each of `hosts`. `server_of` sees an item's place among them, and the time in seconds.
    fn run(mut self, hosts: impl IntoIterator<Item = String>, server_of: impl Fn(usize, f64) -> Server) -> Self {
        self.fetches.clear();
        for (item, host) in hosts.into_iter().enumerate() {
            self.fetches.push(Fetch::new(OPTIONS, [Address::parse(&format!("http://{host}/")).unwrap()]));
            self.queue(item);
        }
        loop {
            self.start_requests(&server_of);
            if self.fetches.iter().all(Fetch::is_over) {
                return self;
            }
            self.now += TICK;
            assert!(self.seconds() < 600.0, "the run does not end");
            for request in std::mem::take(&mut self.running) {
                self.advance(request);
            }
        }
    }

    fn queue(&mut self, item: usize) {
        while let Some(request) = self.fetches[item].poll_request(self.now, |host| self.scheduler.view_of(host)) {
            self.scheduler.push(self.now, &request.host().clone(), request.priority(), (item, request));
        }
    }

    fn start_requests(&mut self, server_of: impl Fn(usize, f64) -> Server) {
        while let Some(action) = self.scheduler.poll_action(self.now) {
            match action {
                Action::Start((item, request), permit) => {
                    let id = self.fetches[item].start(self.now, request).unwrap().id;
                    let server = server_of(item, self.seconds());
                    self.running.push(Running { item, id, permit, server, ticks: 0 });
                    self.requests += 1;
                }
                Action::Fail((item, request), cause) => self.fetches[item].handle_host_failed(self.now, request, cause),
            }
        }
        self.peak = self.peak.max(self.running.len());
    }

    fn send_head(&mut self, request: &Running) {
        let version = Version { length: Some(LENGTH as u64), ..Version::default() };
        let head = ReplyKind::Content(ContentHead { version, span: BodySpan::Whole, ..ContentHead::default() });
        let decision = self.fetches[request.item].handle_head(self.now, request.id, &head.into());
        self.scheduler.report(self.now, &request.permit, decision.feedback);
    }

    fn advance(&mut self, mut request: Running) {
        request.ticks += 1;
        match request.server {
            Server::Answers(ticks) if request.ticks == ticks => {
                self.send_head(&request);
                self.fetches[request.item].handle_data(self.now, request.id, LENGTH);
                return self.end(request, None);
            }
            Server::Trickles if request.ticks == 1 => self.send_head(&request),
            Server::Trickles => _ = self.fetches[request.item].handle_data(self.now, request.id, 1),
            Server::RefusesConnection => return self.end(request, Some(CauseKind::Unreachable)),
            Server::Status(status) => return self.end(request, Some(CauseKind::Status(status))),
            Server::Answers(_) | Server::Silent => {}
        }
        let fetch = &mut self.fetches[request.item];
        fetch.handle_tick(self.now);
        if fetch.poll_abort().is_some() {
            return self.end(request, None);
        }
        let is_stalled = fetch.is_stalled(self.now, self.scheduler.stalls_after().unwrap());
        self.scheduler.set_stalled(request.permit.id(), is_stalled);
        self.running.push(request);
    }

    fn end(&mut self, request: Running, error: Option<CauseKind>) {
        let error = error.map(|kind| RequestError::from(Cause::from(kind)));
        let fetch = &mut self.fetches[request.item];
        let feedback = fetch.handle_end(self.now, request.id, error, self.scheduler.view(&request.permit));
        if fetch.end() == Some(&FetchEnd::Complete) {
            self.done += 1;
            self.last_done = self.seconds();
        }
        self.scheduler.report(self.now, &request.permit, feedback);
        self.scheduler.release(request.permit, LENGTH as u64);
        self.queue(request.item);
    }
}

fn one_host(items: usize) -> Vec<String> {
    vec!["a".into(); items]
}

fn a_host_each(items: usize) -> impl Iterator<Item = String> {
    (0..items).map(|item| format!("h{item}"))
}

#[test]
fn a_fifth_of_the_rows_on_dead_hosts_costs_the_live_ones_little() {
    let is_dead = |item: usize| item.is_multiple_of(5);
    let live_host = |item: usize| format!("live{}", item % 5);
    let alone = World::new(BRIEF, SPARE).run((0..4000).filter(|&item| !is_dead(item)).map(live_host), |_, _| LIVE);
    for server in [Server::Silent, Server::Trickles, Server::RefusesConnection] {
        for (dead_hosts, most_seconds) in [(3, 25.0), (800, 16.0)] {
            let host = |item| if is_dead(item) { format!("dead{}", item / 5 % dead_hosts) } else { live_host(item) };
            let run =
                World::new(BRIEF, SPARE).run((0..4000).map(host), |item, _| if is_dead(item) { server } else { LIVE });
            assert_eq!(run.done, 3200);
            assert!(run.last_done < 1.5 * alone.last_done, "{} s, and {} s alone", run.last_done, alone.last_done);
            assert!(run.seconds() < most_seconds, "{dead_hosts} hosts: {} s", run.seconds());
        }
    }
}

#[test]
fn without_spare_places_the_limit_holds_and_a_live_host_keeps_a_share_of_it() {
    let hosts = one_host(1000).into_iter().chain(a_host_each(200));
    let run = World::new(BRIEF, 0).run(hosts, |item, _| if item < 1000 { LIVE } else { Server::Silent });
    assert_eq!((run.peak, run.done), (MAX_IN_FLIGHT as usize, 1000));
    assert!(run.last_done < 5.0, "{} s", run.last_done);
}

#[test]
fn stalled_requests_take_no_more_than_the_spare_places() {
    let run = World::new(BRIEF, 100).run(a_host_each(400), |_, _| Server::Silent);
    assert!((100..=164).contains(&run.peak), "{}", run.peak);
}

#[test]
fn where_all_replies_are_slow_none_has_stalled() {
    let slow = |_, _| Server::Answers(16);
    let mut world = World::new(BRIEF, SPARE).run(one_host(1), slow);
    world.peak = 0;
    assert_eq!(world.run(a_host_each(500), slow).peak, MAX_IN_FLIGHT as usize);
}

#[test]
fn a_dead_host_is_not_learned_again_and_is_used_once_it_is_back() {
    let first = World::new(BRIEF, SPARE).run(one_host(100), |_, _| Server::Silent);
    let (requests, seconds) = (first.requests, first.seconds());
    let mut later = first.run(one_host(100), |_, _| Server::Silent);
    assert_eq!((later.requests, later.seconds()), (requests, seconds));

    later.now += Duration::from_secs(60);
    let mut rechecked = later.run(one_host(100), |_, _| Server::Silent);
    assert_eq!(rechecked.requests, requests + 1);

    rechecked.now += Duration::from_secs(60);
    assert_eq!(rechecked.run(one_host(100), |_, _| LIVE).done, 100);
}

#[test]
fn a_host_that_is_only_busy_loses_no_item() {
    let troubles = [
        (Server::Silent, 0.0..9.0),
        (Server::Silent, 0.2..45.0),
        (Server::Status(503), 0.0..8.0),
        (Server::Status(429), 0.2..60.0),
        (Server::RefusesConnection, 0.2..60.0),
    ];
    for (trouble, time) in troubles {
        let run =
            World::new(BRIEF, SPARE).run(one_host(300), |_, now| if time.contains(&now) { trouble } else { LIVE });
        assert_eq!(run.done, 300, "{time:?}");
        assert!(run.peak <= 32);
    }
}

#[test]
fn items_that_hang_at_the_start_of_a_list_do_not_fail_their_host() {
    let run = World::new(BRIEF, SPARE).run(one_host(100), |item, _| if item < 12 { Server::Silent } else { LIVE });
    assert_eq!(run.done, 88);
}

#[test]
fn retries_that_the_user_asks_for_are_made_after_a_timeout_too() {
    let requests = |patience| World::new(patience, SPARE).run(one_host(1), |_, _| Server::Silent).requests;
    assert_eq!([BRIEF, HostPatience::Brief { silent_retries: 2 }, HostPatience::Full].map(requests), [1, 3, 3]);
}
