//! One request, from its slot to the last byte that it hands to the writer.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::{AbortHandle, Abortable};
use haul_core::fetch::{BodyUse, QueuedRequest};
use haul_core::name::SafeName;
use haul_core::request::{ConnectionUse, FetchRequest, ReplyHead, RequestError};
use haul_core::schedule::Permit;
use haul_net::{ReplyBody, TransportReply};

use super::Dispatcher;
use super::transfer::Transfer;
use crate::disk::buffers::CAPACITY;
use crate::disk::part::Part;
use crate::pipe::Pipe;
use crate::task::Note;

/// Gathered bytes are in no checkpoint, so they do not wait for long.
const GATHER_TIME: Duration = Duration::from_millis(100);

struct Lane<'a> {
    dispatcher: &'a Arc<Dispatcher>,
    transfer: &'a Arc<Transfer>,
    slot: &'a Permit,
    request: FetchRequest,
    part: Option<Arc<Part>>,
    /// Bytes that the fetch has counted and the writer has not been given, where they go, and since when they wait.
    gathered: Vec<u8>,
    offset: u64,
    since: Instant,
    bytes: u64,
}

/// Runs the request of `ticket`, if it is still wanted, and gives the slot back.
pub(super) async fn run(dispatcher: &Arc<Dispatcher>, transfer: &Arc<Transfer>, ticket: QueuedRequest, slot: Permit) {
    let (handle, registration) = AbortHandle::new_pair();
    let now = Instant::now();
    let started = {
        let mut state = transfer.state.lock();
        let request = if transfer.run.is_stopped() { None } else { state.fetch.start(now, ticket) };
        let started = request.inspect(|request| state.lanes.push((request.id, handle)));
        dispatcher.advance(transfer, &mut state);
        started
    };
    let Some(request) = started else { return dispatcher.release(slot, 0, Default::default()) };
    if request.connection == ConnectionUse::Exclusive {
        dispatcher.start_all();
    }

    let id = request.id;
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
    let error = Abortable::new(lane.exchange(), registration).await.ok().and_then(Result::err);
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
    async fn exchange(&mut self) -> Result<(), RequestError> {
        let opened = self.dispatcher.client.open(&self.request, &self.transfer.run.asking, &self.transfer.access);
        let TransportReply { head, mut body } = opened.await?;
        let body_use = self.judge(&head);
        if matches!(body_use, BodyUse::Begin | BodyUse::Empty) && !self.admit(&head).await {
            return Ok(());
        }
        if matches!(body_use, BodyUse::Empty | BodyUse::Discard) {
            body.discard().await;
        } else if self.reopens(&*body) || self.receive(&mut *body).await? {
            body.finish();
        }
        Ok(())
    }

    fn judge(&mut self, head: &ReplyHead) -> BodyUse {
        let mut state = self.transfer.state.lock();
        let decision = state.fetch.handle_head(Instant::now(), self.request.id, head);
        if matches!(decision.body, BodyUse::Begin | BodyUse::Empty) {
            self.transfer.begin_part(&mut state);
        }
        self.part = state.part.clone();
        self.dispatcher.inform(self.slot, decision.feedback);
        self.dispatcher.advance(self.transfer, &mut state);
        drop(state);
        self.dispatcher.start_all();
        decision.body
    }

    /// Gives a big reply up if the transport has a faster way to ask for it.
    fn reopens(&self, body: &dyn ReplyBody) -> bool {
        let Some(threshold) = body.reopen_threshold() else { return false };
        let fetch = &mut self.transfer.state.lock().fetch;
        let reopens = fetch.can_replace_request(self.request.id, threshold) && body.prepare_reopen();
        if reopens {
            fetch.cancel_request(self.request.id);
        }
        reopens
    }

    /// Settles the file's name, and returns whether its bytes are wanted.
    async fn admit(&mut self, head: &ReplyHead) -> bool {
        let suggested = head.suggested_name().filter(|_| self.transfer.is_derived).and_then(SafeName::from_server);
        let mut admitted = Ok(());
        if let Some(name) = suggested {
            admitted = self.held(Box::pin(self.transfer.claim(self.dispatcher, name))).await;
        }
        let mut state = self.transfer.state.lock();
        let admitted = admitted.and_then(|()| self.transfer.judge_occupant(&state));
        admitted.map_err(|outcome| state.fetch.finish(outcome)).is_ok()
    }

    /// Reads the body as far as it is wanted, and returns whether that was to its end.
    async fn receive(&mut self, reply: &mut dyn ReplyBody) -> Result<bool, RequestError> {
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
            let take = self.transfer.state.lock().fetch.handle_data(now, self.request.id, piece.len());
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
        self.transfer.state.lock().fetch.handle_blocked(Instant::now(), self.request.id);
        let result = wait.await;
        self.transfer.state.lock().fetch.handle_unblocked(Instant::now(), self.request.id);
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
