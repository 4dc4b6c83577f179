//! One request, from its slot to the last byte that it hands to the writer.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use futures_util::future::{AbortHandle, Abortable};
use haul_core::fetch::{Request, Ticket, Verdict};
use haul_core::headers::{quota_wait, suggested_name};
use haul_core::host::Signal;
use haul_core::name::SafeName;
use haul_core::retry::Failure;
use haul_core::schedule::Slot;
use http::HeaderMap;

use super::Dispatcher;
use super::request::{Own, keep_cookies};
use super::transfer::Transfer;
use crate::disk::buffers::CAPACITY;
use crate::disk::part::Part;
use crate::net::Reply;
use crate::pipe::Pipe;
use crate::task::Note;

/// Gathered bytes are in no checkpoint, so they do not wait for long.
const GATHER_TIME: Duration = Duration::from_millis(100);
/// With this much of a file missing, one more handshake costs less than HTTP/2 would.
const WORTH_LEAVING_HTTP2: u64 = 64 << 20;
/// How much of an unwanted body is read, and for how long, to keep its connection.
const DRAIN: (usize, Duration) = (64 << 10, Duration::from_millis(200));

struct Lane<'a> {
    dispatcher: &'a Arc<Dispatcher>,
    transfer: &'a Arc<Transfer>,
    slot: &'a Slot,
    request: Request,
    part: Option<Arc<Part>>,
    /// Bytes that the fetch has counted and the writer has not been given, where they go, and since when they wait.
    gathered: Vec<u8>,
    offset: u64,
    since: Instant,
    bytes: u64,
}

/// Runs the request of `ticket`, if it is still wanted, and gives the slot back.
pub(super) async fn run(dispatcher: &Arc<Dispatcher>, transfer: &Arc<Transfer>, ticket: Ticket, slot: Slot) {
    let (handle, registration) = AbortHandle::new_pair();
    let now = Instant::now();
    let started = {
        let mut state = transfer.state.lock();
        let request = if transfer.run.is_stopped() { None } else { state.fetch.start(now, ticket) };
        let started = request.map(|request| {
            state.lanes.push((request.lane, handle));
            let is_plain = state.fetch.sources().any(|listed| listed.url().scheme() == "http");
            let own = Own {
                headers: &transfer.headers,
                jar: state.jar.as_deref(),
                has_checksum: transfer.checksum.is_some(),
                is_plain,
            };
            (transfer.run.asking.headers(&request, own), request)
        });
        dispatcher.advance(transfer, &mut state);
        started
    };
    let Some((headers, request)) = started else { return dispatcher.release(slot, 0, Default::default()) };
    if request.alone {
        dispatcher.start_all();
    }

    let id = request.lane;
    let mut lane = Lane {
        dispatcher,
        transfer,
        slot: &slot,
        request,
        part: None,
        gathered: Vec::new(),
        offset: 0,
        since: now,
        bytes: 0,
    };
    let error = Abortable::new(lane.exchange(headers), registration).await.ok().and_then(Result::err);
    lane.flush().await;
    let bytes = lane.bytes;

    let mut state = transfer.state.lock();
    state.lanes.retain(|lane| lane.0 != id);
    let feedback = state.fetch.handle_end(Instant::now(), id, error, dispatcher.view(&slot));
    dispatcher.release(slot, bytes, feedback);
    if state.fetch.is_idle() && !state.fetch.is_over() {
        transfer.rest(&state);
    }
    dispatcher.advance(transfer, &mut state);
}

impl Lane<'_> {
    async fn exchange(&mut self, headers: HeaderMap) -> Result<(), Failure> {
        let client = &self.dispatcher.client;
        let mut reply = client.get(&self.request.address, headers, self.request.alone).await?;
        // Lanes that take each step together find its code in the processor's cache, here as before a request.
        tokio::task::yield_now().await;
        let verdict = self.judge(&reply);
        if matches!(verdict, Verdict::Begin | Verdict::Empty) && !self.admit(&reply.headers).await {
            return Ok(());
        }
        let is_reusable = match verdict {
            Verdict::Begin | Verdict::Add if self.leaves_http2(&reply) => true,
            Verdict::Begin | Verdict::Add => self.receive(&mut reply).await?,
            // A host that is short of connections must see this one go, and its refusal must count at once.
            _ if matches!(reply.status, 200..300 | 403 | 429 | 503) => true,
            _ => tokio::time::timeout(DRAIN.1, drain(&mut reply)).await.is_ok(),
        };
        if is_reusable {
            client.recycle(self.request.address.host(), reply);
        }
        Ok(())
    }

    fn judge(&mut self, reply: &Reply) -> Verdict {
        let (now, wall) = (Instant::now(), SystemTime::now());
        let mut state = self.transfer.state.lock();
        let verdict = state.fetch.handle_head(now, wall, self.request.lane, reply.status, &reply.headers);
        match verdict {
            Verdict::Begin | Verdict::Empty => self.transfer.begin_part(&mut state),
            Verdict::Leave if (300..400).contains(&reply.status) => {
                keep_cookies(&mut state.jar, &self.request.address, &reply.headers)
            }
            _ => {}
        }
        self.part = state.part.clone();
        let (is_for_load, pause) = (state.fetch.poll_forbidden_for_load(), quota_wait(&reply.headers, wall));
        self.dispatcher.inform(self.slot, |host| {
            if verdict != Verdict::Leave {
                host.handle_signal(now, self.slot.permit(), Signal::Served);
            }
            if let Some(pause) = pause.filter(|_| reply.status < 400) {
                host.handle_pause(now, pause);
            }
            if is_for_load {
                host.handle_forbidden_for_load();
            }
        });
        self.dispatcher.advance(self.transfer, &mut state);
        drop(state);
        self.dispatcher.start_all();
        verdict
    }

    /// Gives a big reply over HTTP/2 up, to ask again over HTTP/1.1, where frames cost neither side any time.
    fn leaves_http2(&self, reply: &Reply) -> bool {
        if !reply.is_http2() || reply.status != 206 {
            return false;
        }
        let fetch = &mut self.transfer.state.lock().fetch;
        let leaves = fetch.can_ask_again(self.request.lane, WORTH_LEAVING_HTTP2)
            && self.dispatcher.client.leave_http2(self.request.address.host());
        if leaves {
            fetch.drop_lane(self.request.lane);
        }
        leaves
    }

    /// Settles the file's name, and returns whether its bytes are wanted.
    async fn admit(&mut self, headers: &HeaderMap) -> bool {
        let suggested = self.transfer.is_derived.then(|| SafeName::from_server(&suggested_name(headers)?)).flatten();
        let mut admitted = Ok(());
        if let Some(name) = suggested {
            admitted = self.held(Box::pin(self.transfer.claim(self.dispatcher, name))).await;
        }
        let mut state = self.transfer.state.lock();
        let admitted = admitted.and_then(|()| self.transfer.judge_occupant(&state));
        admitted.map_err(|outcome| state.fetch.finish(outcome)).is_ok()
    }

    /// Reads the body as far as it is wanted, and returns whether that was to its end.
    async fn receive(&mut self, reply: &mut Reply) -> Result<bool, Failure> {
        while let Some(piece) = reply.piece().await? {
            if piece.is_empty() {
                continue;
            }
            // From the moment the fetch counts a piece there must be no wait until it is stored, or breaking the lane
            // off could lose it. So room is made first.
            if self.gathered.len() + piece.len() > CAPACITY {
                self.flush().await;
            }
            let now = Instant::now();
            let take = self.transfer.state.lock().fetch.handle_data(now, self.request.lane, piece.len());
            if take.offset == 0 && !take.keep.is_empty() {
                self.warn_of_page(&piece);
            }
            self.bytes += piece.len() as u64;
            if self.gathered.is_empty() {
                (self.offset, self.since) = (take.offset, now);
                if self.bytes > CAPACITY as u64 / 4 && self.part.is_some() {
                    self.gathered = self.transfer.run.writer.buffers.take();
                }
            }
            self.gathered.extend_from_slice(&piece[take.keep]);
            // The connection can then read into the same memory again.
            let length = piece.len();
            drop(piece);
            let rest_until = self.dispatcher.throttle.as_ref().and_then(|throttle| throttle.charge(now, length));
            // A pipe's reader may be waiting for these very bytes.
            if self.gathered.len() >= CAPACITY
                || now - self.since >= GATHER_TIME
                || rest_until.is_some()
                || self.part.is_none()
            {
                self.flush().await;
            }
            if let Some(until) = rest_until {
                self.held(Box::pin(tokio::time::sleep_until(until.into()))).await;
            }
            if !take.more {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn warn_of_page(&self, start: &[u8]) {
        let state = self.transfer.state.lock();
        if self.transfer.checksum.is_none() && haul_core::page::is_misnamed_page(state.target.name.as_str(), start) {
            let (name, url) = (&state.target.name, &self.request.address);
            self.transfer
                .run
                .tell(Note::Warning(format!("{name} is a web page, perhaps a login or an error; it came from {url}")));
        }
    }

    async fn flush(&mut self) {
        if !self.gathered.is_empty() {
            let room = self.room(self.gathered.capacity()).await;
            let data = self.transfer.run.writer.buffers.lend(std::mem::take(&mut self.gathered));
            self.write(self.offset, data, room);
        }
    }

    async fn room(&self, bytes: usize) -> crate::disk::writer::Room {
        let writer = &self.transfer.run.writer;
        match writer.try_room(bytes) {
            None => self.held(writer.room(bytes)).await,
            room => room,
        }
    }

    /// Waits for something on this side, which must not look like a slow or silent server.
    async fn held<T>(&self, wait: impl Future<Output = T>) -> T {
        let tell = |is_held| self.transfer.state.lock().fetch.handle_held(Instant::now(), self.request.lane, is_held);
        tell(true);
        let result = wait.await;
        tell(false);
        result
    }

    fn write(&self, offset: u64, data: Bytes, room: crate::disk::writer::Room) {
        let (run, dispatcher) = (self.transfer.run.clone(), self.dispatcher.clone());
        run.counters.received.fetch_add(data.len() as u64, Relaxed);
        let Some(part) = self.part.clone() else {
            return self.transfer.run.writer.push(self.transfer.id, move || {
                if let Some(Err(error)) = run.pipe().filter(|_| !run.is_stopped()).map(|pipe| pipe.write(offset, data))
                {
                    run.fault(Pipe::fault(error));
                }
                drop(room);
            });
        };
        // Here the bytes are still in the processor's cache.
        let crc = crc32fast::hash(&data);
        self.transfer.run.writer.push(self.transfer.id, move || {
            if let Err(error) = part.write(offset, &data, crc) {
                run.fault(part.fault(error));
            }
            drop(room);
            if part.wants_follower() {
                let stop = run.stop.clone();
                dispatcher.spawn_blocking(move || part.follow(&stop));
            }
        });
    }
}

async fn drain(reply: &mut Reply) {
    let mut left = DRAIN.0;
    while let Ok(Some(piece)) = reply.piece().await {
        let Some(rest) = left.checked_sub(piece.len()) else { return };
        left = rest;
    }
}
