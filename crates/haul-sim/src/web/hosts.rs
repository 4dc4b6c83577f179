//! The hosts: how they misbehave, and the promises about requests, which only they can check.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use haul_core::request::{FetchRequest, ReplyKind, RequestError};
use haul_engine::{Cause, CauseKind};
use parking_lot::Mutex;

use super::body::{BodyEnd, WebBody};
use super::file::{FileId, HostId, WebFile, noise};
use super::reply::{WebReply, WebRequest};
use crate::clock::Clock;
use crate::executor::Process;
use crate::random::Random;
use crate::trace::{Situation, Trace, Violation, require};

/// Slow enough for a large file to be split and to get checkpoints.
const BYTES_A_SECOND: std::ops::Range<usize> = 80_000..3_000_000;

/// The most requests that one run may have open.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RequestLimits {
    pub(crate) per_host: u32,
    pub(crate) in_all: u32,
}

/// What a run does about finished items.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Intent {
    Fetch,
    Update,
}

/// A run that makes requests.
#[derive(Clone)]
pub(crate) struct Visitor {
    pub(crate) process: Arc<Process>,
    pub(crate) intent: Intent,
    pub(crate) limits: RequestLimits,
}

pub(crate) struct Web {
    clock: Arc<Clock>,
    trace: Arc<Trace>,
    state: Mutex<WebState>,
}

struct WebState {
    hosts: Vec<HostProfile>,
    files: Vec<WebFile>,
    random: Random,
    has_faults: bool,
    /// By their serial numbers.
    open: BTreeMap<u64, OpenRequest>,
    serial: u64,
    /// The files that only an update may ask for.
    finished: BTreeSet<FileId>,
    /// Each run that has been sent bytes of a file, with that file.
    served: BTreeSet<(u32, FileId)>,
}

struct HostProfile {
    latency: Duration,
    bytes_a_second: usize,
    trouble_percent: u32,
    /// It refuses requests beyond this many at once.
    capacity: usize,
    /// How it turns down every request that names a range, even once the faults have stopped.
    range_refusal: Option<Trouble>,
}

struct OpenRequest {
    process: u32,
    host: HostId,
    file: FileId,
    is_receiving: bool,
}

/// Keeps a request among the open ones until it is dropped.
pub(super) struct OpenGuard {
    web: Arc<Web>,
    serial: u64,
}

/// What goes wrong with one request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Trouble {
    Unreachable,
    NoReply,
    Refusal(u16),
    IgnoredRange,
    Break,
    Silence,
    ShortBody,
    WrongBytes,
}

const TROUBLES: &[Trouble] = &[
    Trouble::Unreachable,
    Trouble::NoReply,
    Trouble::Refusal(404),
    Trouble::Refusal(429),
    Trouble::Refusal(500),
    Trouble::Refusal(503),
    Trouble::IgnoredRange,
    Trouble::Break,
    Trouble::Break,
    Trouble::Break,
    Trouble::Silence,
    Trouble::ShortBody,
];

const RANGE_REFUSALS: &[Trouble] =
    &[Trouble::NoReply, Trouble::Refusal(400), Trouble::Refusal(403), Trouble::Refusal(500), Trouble::Refusal(503)];

impl Web {
    pub(crate) fn new(clock: Arc<Clock>, trace: Arc<Trace>, mut random: Random) -> Arc<Self> {
        let hosts = (0..random.within(1..4)).map(|_| HostProfile {
            latency: random.millis(2..130),
            bytes_a_second: random.magnitude(BYTES_A_SECOND),
            trouble_percent: random.pick(&[0, 5, 15, 40]),
            capacity: random.pick(&[2, 6, usize::MAX, usize::MAX]),
            range_refusal: random.chance(15).then(|| random.pick(RANGE_REFUSALS)),
        });
        let state = WebState {
            hosts: hosts.collect(),
            files: Vec::new(),
            random,
            has_faults: true,
            open: BTreeMap::new(),
            serial: 0,
            finished: BTreeSet::new(),
            served: BTreeSet::new(),
        };
        Arc::new(Self { clock, trace, state: Mutex::new(state) })
    }

    pub(crate) fn host_count(&self) -> usize {
        self.state.lock().hosts.len()
    }

    pub(crate) fn publish(&self, file: WebFile) -> FileId {
        let mut state = self.state.lock();
        state.files.push(file);
        state.files.len() - 1
    }

    /// A file as it is now.
    pub(crate) fn file(&self, id: FileId) -> WebFile {
        self.state.lock().files[id].clone()
    }

    /// Changes some of the files, as happens between two runs.
    pub(crate) fn change_files(&self) {
        let WebState { files, random, .. } = &mut *self.state.lock();
        let percent = random.pick(&[0, 30, 100]);
        for (id, file) in files.iter_mut().enumerate() {
            if file.may_change && random.chance(percent) {
                file.change(self.clock.time_of_day(), random);
                self.trace.detail(format_args!("file {id} changes to version {}", file.versions.len() - 1));
                self.trace.reach(Situation::ChangeBetweenRuns);
            }
        }
    }

    /// From now on every host works, and no file changes under a run.
    pub(crate) fn stop_faults(&self) {
        self.state.lock().has_faults = false;
    }

    pub(crate) fn has_faults(&self) -> bool {
        self.state.lock().has_faults
    }

    /// From now on a request for `file` breaks a promise, unless an update has asked for it again.
    pub(crate) fn mark_finished(&self, file: FileId) {
        self.state.lock().finished.insert(file);
    }

    /// The same for just these files.
    pub(crate) fn set_finished(&self, files: BTreeSet<FileId>) {
        self.state.lock().finished = files;
    }

    /// Sends a request, and waits for the head of its reply.
    pub(super) async fn send(
        self: &Arc<Self>,
        visitor: &Visitor,
        request: &FetchRequest,
    ) -> Result<(ReplyKind, WebBody, OpenGuard), RequestError> {
        let asked = format!("{}: GET {}", visitor.process, request.address.url());
        let mut request = WebRequest::parse(request).expect("haul asks only for the URLs that it was given");
        let guard = self.open(visitor, &request);
        let latency = self.pick_latency(request.host);
        self.clock.sleep(latency).await;

        let trouble = self.pick_trouble(&request);
        if let Some(trouble) = trouble {
            self.trace.detail(format_args!("{asked} from byte {} meets {trouble:?}", request.first_byte()));
        }
        match trouble {
            Some(Trouble::Unreachable) => {
                self.trace.reach(Situation::Unreachable);
                return Err(Cause::from(CauseKind::Unreachable).into());
            }
            Some(Trouble::NoReply) => std::future::pending().await,
            Some(Trouble::IgnoredRange) if request.first_byte() > 0 => {
                self.trace.reach(Situation::IgnoredRange);
                request.range = None;
            }
            _ => {}
        }
        let reply = self.reply(&request, trouble);
        let version = self.state.lock().files[request.file].versions.len() - 1;
        let sent = format!("{} bytes of version {version}", reply.body.len());
        self.trace.detail(format_args!("{asked} from byte {}: {}, {sent}", request.first_byte(), reply.status));
        if matches!(reply.kind, ReplyKind::Content(_)) {
            self.note_served(&request, &guard);
        }
        let body = self.body(&request, &reply, trouble);
        self.clock.sleep(latency).await;
        Ok((reply.kind, body, guard))
    }

    fn open(self: &Arc<Self>, visitor: &Visitor, request: &WebRequest<'_>) -> OpenGuard {
        let mut state = self.state.lock();
        state.serial += 1;
        let serial = state.serial;
        let process = visitor.process.number;
        state.open.insert(serial, OpenRequest { process, host: request.host, file: request.file, is_receiving: false });
        if state.open.values().any(|other| other.process != process) {
            self.trace.reach(Situation::TwoRuns);
        }
        if visitor.intent == Intent::Update {
            // If the update fails, the next run tries the item again.
            state.finished.remove(&request.file);
        }
        self.trace.check(state.check_request(visitor, request));
        OpenGuard { web: self.clone(), serial }
    }

    /// The time that a request takes to get there, and its reply to come back.
    fn pick_latency(&self, host: HostId) -> Duration {
        let mut state = self.state.lock();
        state.hosts[host].latency * state.random.within(25..100) as u32 / 100
    }

    fn pick_trouble(&self, request: &WebRequest<'_>) -> Option<Trouble> {
        let WebState { hosts, files, random, has_faults, open, .. } = &mut *self.state.lock();
        if request.range.is_some()
            && let Some(refusal) = hosts[request.host].range_refusal
        {
            self.trace.reach(Situation::RefusedRange);
            return Some(refusal);
        }
        if !*has_faults {
            return None;
        }
        let file = &mut files[request.file];
        let change_percent = if request.first_byte() > 0 { 12 } else { 3 };
        if file.may_change && random.chance(change_percent) {
            let length = file.current().bytes.len();
            file.change(self.clock.time_of_day(), random);
            self.trace.detail(format_args!("file {} changes to version {}", request.file, file.versions.len() - 1));
            if request.first_byte() > 0 && file.current().bytes.len() == length {
                self.trace.reach(Situation::ChangeInTransfer);
            }
        }
        let host = &hosts[request.host];
        if open.values().filter(|open| open.host == request.host).count() > host.capacity {
            return Some(Trouble::Refusal(503));
        }
        if !random.chance(host.trouble_percent) {
            return None;
        }
        // No client could notice wrong bytes without a checksum, or a short body without a length.
        if file.has_checksum && random.chance(40) {
            file.was_sent_wrong = true;
            return Some(Trouble::WrongBytes);
        }
        match random.pick(TROUBLES) {
            Trouble::ShortBody if !file.serving.has_length => None,
            trouble => Some(trouble),
        }
    }

    fn reply(&self, request: &WebRequest<'_>, trouble: Option<Trouble>) -> WebReply {
        if let Some(Trouble::Refusal(status)) = trouble {
            self.trace.reach(Situation::Refusal);
            return WebReply::refusal(status);
        }
        let reply = WebReply::to(request, &self.state.lock().files[request.file], self.clock.time_of_day());
        match reply.status {
            302 => self.trace.reach(Situation::Redirect),
            304 => self.trace.reach(Situation::NotModified),
            _ => {}
        }
        reply
    }

    fn note_served(&self, request: &WebRequest<'_>, guard: &OpenGuard) {
        let WebState { files, open, served, .. } = &mut *self.state.lock();
        let process = open[&guard.serial].process;
        if open.values().any(|other| other.is_receiving && other.process == process && other.file == request.file) {
            self.trace.reach(Situation::Split);
        }
        if served.insert((process, request.file)) && request.first_byte() > 0 {
            self.trace.reach(Situation::Resume);
        }
        let file = &files[request.file];
        if request.host != file.host && file.serving.redirect.is_none() {
            self.trace.reach(Situation::Mirror);
        }
        open.entry(guard.serial).and_modify(|open| open.is_receiving = true);
    }

    fn body(&self, request: &WebRequest<'_>, reply: &WebReply, trouble: Option<Trouble>) -> WebBody {
        let WebState { hosts, random, .. } = &mut *self.state.lock();
        let mut body = WebBody {
            clock: self.clock.clone(),
            random: random.fork(),
            rest: reply.body.clone(),
            end: BodyEnd::Clean,
            next: None,
            bytes_a_second: hosts[request.host].bytes_a_second / random.pick(&[1, 1, 1, 2, 5]),
        };
        let length = body.rest.len();
        let (situation, end) = match trouble {
            _ if length == 0 => return body,
            Some(Trouble::Break) => (Situation::Break, BodyEnd::Break),
            Some(Trouble::Silence) => (Situation::Silence, BodyEnd::Silence),
            Some(Trouble::ShortBody) => (Situation::ShortBody, BodyEnd::Clean),
            Some(Trouble::WrongBytes) => {
                self.trace.reach(Situation::WrongBytes);
                return WebBody { rest: noise(length, random), ..body };
            }
            _ => return body,
        };
        self.trace.reach(situation);
        body.rest.truncate(random.within(0..length));
        WebBody { end, ..body }
    }
}

impl WebState {
    fn check_request(&self, visitor: &Visitor, request: &WebRequest<'_>) -> Result<(), Violation> {
        let Visitor { process, limits, .. } = visitor;
        let own = || self.open.values().filter(|open| open.process == process.number);
        let in_all = own().count() as u32;
        let at_host = own().filter(|open| open.host == request.host).count() as u32;
        require!(
            at_host <= limits.per_host && in_all <= limits.in_all,
            "no host sees more than its limit",
            "{process} has {at_host} requests open at host {} and {in_all} in all, with {limits:?}",
            request.host
        );
        require!(
            !self.finished.contains(&request.file),
            "finished items are not asked for again",
            "{process} asked for file {}",
            request.file
        );
        Ok(())
    }
}

impl Drop for OpenGuard {
    fn drop(&mut self) {
        self.web.state.lock().open.remove(&self.serial);
    }
}
