//! Fetches and a scheduler against a made-up server, in steps of a millisecond.

use super::*;
use crate::host::{HostOptions, HostPatience};
use crate::request::RequestId;
use crate::schedule::{Action, Permit, Scheduler};

pub(super) const MIB: f64 = 1_048_576.0;
const STEP: Duration = Duration::from_millis(1);
const TICK: Duration = Duration::from_millis(50);
const PIECE: u64 = 64 << 10;
const LONGEST_RUN: Duration = Duration::from_secs(600);

/// A server and the way to it. Rates are in bytes a second.
#[derive(Clone, Copy)]
pub(super) struct Server {
    /// The rate of the connection with this number.
    pub(super) rate: fn(u32) -> f64,
    pub(super) latency_in_millis: u64,
    /// It refuses requests beyond this many with 503.
    pub(super) cap: usize,
    /// The rate of all connections together.
    pub(super) link: f64,
    /// How many bytes of each reply come at the link's rate, before its connection's rate applies.
    pub(super) burst: f64,
}

impl Server {
    pub(super) fn at(rate: fn(u32) -> f64) -> Self {
        Self { rate, latency_in_millis: 1, cap: usize::MAX, link: 1000.0 * MIB, burst: 0.0 }
    }
}

/// How one file's download went.
#[derive(Debug, Default)]
pub(super) struct Lap {
    pub(super) seconds: f64,
    pub(super) requests: u32,
    pub(super) refused: u32,
    /// The most replies at once,
    pub(super) peak: usize,
    /// and how many there were when nine tenths of the file had come.
    pub(super) near_the_end: usize,
}

struct OpenRequest {
    id: RequestId,
    permit: Permit,
    connection: u32,
    begins_at: Instant,
    is_refused: bool,
    /// The head goes out with the first piece of the body.
    head: Option<ReplyKind>,
    unsent: u64,
    /// Bytes that the connection has had time for and has not delivered.
    credit: f64,
    burst_left: f64,
}

pub(super) struct Network {
    server: Server,
    now: Instant,
    tick_at: Instant,
    scheduler: Scheduler<QueuedRequest>,
    open: Vec<OpenRequest>,
    idle_connections: Vec<u32>,
    connections_made: u32,
}

impl Network {
    pub(super) fn new(server: Server) -> Self {
        let now = Instant::now();
        let scheduler = Scheduler::new(256, |_| HostOptions {
            max_requests: 32,
            max_rate: None,
            retries: 5,
            patience: HostPatience::Full,
        });
        Self {
            server,
            now,
            tick_at: now,
            scheduler,
            open: Vec::new(),
            idle_connections: Vec::new(),
            connections_made: 0,
        }
    }

    pub(super) fn download(&mut self, mebibytes: f64, options: FetchOptions) -> Lap {
        let length = (mebibytes * MIB) as u64;
        let mut fetch = Fetch::new(options, [Address::parse("http://a/f").unwrap()]);
        let mut lap = Lap::default();
        let began = self.now;
        while fetch.end().is_none() {
            assert!(self.now - began < LONGEST_RUN, "the download does not end");
            self.start_requests(&mut fetch, length, &mut lap);
            self.now += STEP;
            self.deliver(&mut fetch);
            if self.now >= self.tick_at {
                self.tick_at = self.now + TICK;
                fetch.handle_tick(self.now);
            }
            self.tick_at = fetch.first_look_at(self.now).map_or(self.tick_at, |at| at.min(self.tick_at));
            while let Some(id) = fetch.poll_abort() {
                self.end(&mut fetch, id);
            }
            if fetch.received() < length / 10 * 9 {
                lap.near_the_end = self.served();
            }
        }
        assert_eq!(fetch.end(), Some(&FetchEnd::Complete));
        self.scheduler.remove(|_| true);
        Lap { seconds: (self.now - began).as_secs_f64(), ..lap }
    }

    fn served(&self) -> usize {
        self.open.iter().filter(|request| !request.is_refused).count()
    }

    fn start_requests(&mut self, fetch: &mut Fetch, length: u64, lap: &mut Lap) {
        loop {
            while let Some(queued) = fetch.poll_request(self.now, |host| self.scheduler.view_of(host)) {
                self.scheduler.push(self.now, &queued.host().clone(), queued.priority(), queued);
            }
            let Some(Action::Start(queued, permit)) = self.scheduler.poll_action(self.now) else { return };
            match fetch.start(self.now, queued) {
                Some(request) => self.send(&request, permit, length, lap),
                None => self.scheduler.release(permit, 0),
            }
        }
    }

    fn send(&mut self, request: &FetchRequest, permit: Permit, length: u64, lap: &mut Lap) {
        let asked = request.range.map(|range| range.start..range.end.unwrap_or(length));
        let is_refused = self.served() >= self.server.cap;
        let version = Version { length: Some(length), ..version(V1) };
        let head = if is_refused {
            refused(503)
        } else {
            content(version, asked.clone().map_or(BodySpan::Whole, BodySpan::Range))
        };
        let connection = self.idle_connections.pop().unwrap_or(self.connections_made);
        self.connections_made = self.connections_made.max(connection + 1);
        self.open.push(OpenRequest {
            id: request.id,
            permit,
            connection,
            begins_at: self.now + Duration::from_millis(self.server.latency_in_millis),
            is_refused,
            head: Some(head),
            unsent: if is_refused { 0 } else { asked.map_or(length, |range| range.end - range.start) },
            credit: 0.0,
            burst_left: self.server.burst,
        });
        lap.requests += 1;
        lap.refused += u32::from(is_refused);
        lap.peak = lap.peak.max(self.served());
    }

    fn deliver(&mut self, fetch: &mut Fetch) {
        let now = self.now;
        let sending = self.open.iter().filter(|request| request.begins_at <= now && !request.is_refused).count();
        let share_of_link = self.server.link / sending.max(1) as f64;
        let mut ended = Vec::new();
        for request in self.open.iter_mut().filter(|request| request.begins_at <= now) {
            let own_rate = if request.burst_left > 0.0 { f64::MAX } else { (self.server.rate)(request.connection) };
            let bytes = own_rate.min(share_of_link) * STEP.as_secs_f64();
            request.burst_left -= bytes;
            request.credit += bytes;
            while request.credit >= request.unsent.min(PIECE) as f64 {
                if let Some(head) = request.head.take() {
                    let decision = fetch.handle_head(now, request.id, &head.into());
                    self.scheduler.report(now, &request.permit, decision.feedback);
                }
                let count = request.unsent.min(PIECE);
                request.credit -= count as f64;
                request.unsent -= count;
                if !fetch.handle_data(now, request.id, count as usize).more || request.unsent == 0 {
                    ended.push(request.id);
                    break;
                }
            }
        }
        for id in ended {
            self.end(fetch, id);
        }
    }

    fn end(&mut self, fetch: &mut Fetch, id: RequestId) {
        let Some(index) = self.open.iter().position(|request| request.id == id) else { return };
        let request = self.open.remove(index);
        if request.unsent == 0 && request.head.is_none() {
            self.idle_connections.push(request.connection);
        }
        let feedback = fetch.handle_end(self.now, id, None, self.scheduler.view(&request.permit));
        self.scheduler.report(self.now, &request.permit, feedback);
        self.scheduler.release(request.permit, 0);
    }
}
