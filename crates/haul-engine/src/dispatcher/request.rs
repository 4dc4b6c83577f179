//! One request, from its permit to the last byte that it hands to the writer.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::{AbortHandle, Abortable};
use haul_core::content::Impostor;
use haul_core::fetch::{BodyUse, FetchEnd, PROBE_BYTES, QueuedRequest};
use haul_core::request::{ConnectionUse, ContentHead, FetchRequest, ReplyHead, RequestError};
use haul_core::schedule::Permit;
use haul_net::{ReplyBody, TransportReply};

use super::schedule::Dispatcher;
use super::screen::Screen;
use super::suggestion::Suggestion;
use crate::body::{Body, Piece};
use crate::sink::options::WriteOrder;
use crate::transfer::state::Transfer;
use crate::write::buffers::CAPACITY;
use crate::write::digest::WrittenBytes;
use crate::write::open_part::OpenPart;
use crate::write::writer::WritePermit;

/// Buffered bytes are in no checkpoint, so they do not wait for long.
const LONGEST_IN_BUFFER: Duration = Duration::from_millis(100);
/// A reply gets a buffer from the pool once it has brought this much. A small file's buffer has just its size.
const POOLED_BUFFER_FROM: u64 = CAPACITY as u64 / 4;
/// A file up to this size needs no share of its sink's memory budget: the limit on requests bounds all of them together.
const SMALL_FILE: u64 = 256 << 10;

/// A request that is in flight.
struct Exchange<'a> {
    dispatcher: &'a Arc<Dispatcher>,
    transfer: &'a Arc<Transfer>,
    permit: &'a Permit,
    request: FetchRequest,
    part: Option<Arc<OpenPart>>,
    /// Bytes that the fetch has counted and the writer has not been given.
    buffer: Vec<u8>,
    /// Where in the file they go.
    buffer_offset: u64,
    buffered_at: Instant,
    body_bytes: u64,
    /// Whether the bytes that are written are more than those that came, and so are not what is counted as received.
    is_unpacking: bool,
}

impl Dispatcher {
    /// Runs a request that the scheduler has granted, if it is still wanted, and gives the permit back.
    pub(super) async fn run_request(self: &Arc<Self>, transfer: &Arc<Transfer>, queued: QueuedRequest, permit: Permit) {
        let (abort_handle, abort_registration) = AbortHandle::new_pair();
        let now = self.executor.now();
        let Some(mut request) = self.start_request(transfer, queued, abort_handle, now) else {
            return self.queues.lock().scheduler.release(permit, 0);
        };
        if let Some(hook) = &transfer.job.request_hook {
            hook.prepare(transfer.key.id, &mut request);
        }
        // A file that is being split may want yet another connection.
        if request.connection == ConnectionUse::Exclusive {
            self.start_all();
        }

        let id = request.id;
        let mut exchange = Exchange {
            dispatcher: self,
            transfer,
            permit: &permit,
            request,
            part: None,
            buffer: Vec::new(),
            buffer_offset: 0,
            buffered_at: now,
            body_bytes: 0,
            is_unpacking: false,
        };
        let result = transfer.job.mailbox.catch_panic_in(Abortable::new(exchange.run(), abort_registration)).await;
        exchange.flush().await;
        let body_bytes = exchange.body_bytes;

        let mut state = transfer.state.lock();
        state.requests.retain(|(other, _)| *other != id);
        // Memory is far cheaper to free on this thread than on the one that will drop the transfer.
        state.requests.shrink_to_fit();
        let error = match result {
            Some(Ok(ended)) => ended.err(),
            // The fetch has aborted it, and knows why.
            Some(Err(_)) => None,
            // A panic must not pass for the end of a body.
            None => {
                state.fetch.cancel_request(id);
                None
            }
        };
        let now = self.executor.now();
        if state.fetch.has_timed_out(now, id) {
            transfer.job.counters.timeouts.fetch_add(1, Relaxed);
        }
        let host = self.queues.lock().scheduler.view(&permit);
        let feedback = state.fetch.handle_end(now, id, error, host);
        let mut queues = self.queues.lock();
        queues.scheduler.report(now, &permit, feedback);
        queues.scheduler.release(permit, body_bytes);
        drop(queues);
        if state.fetch.is_idle() && !state.fetch.is_over() {
            transfer.save_checkpoint(&state);
        }
        self.advance(transfer, &mut state);
    }

    fn start_request(
        self: &Arc<Self>,
        transfer: &Arc<Transfer>,
        queued: QueuedRequest,
        abort_handle: AbortHandle,
        now: Instant,
    ) -> Option<FetchRequest> {
        let mut state = transfer.state.lock();
        if transfer.job.is_stopping() || state.is_paused {
            state.fetch.withdraw(queued);
            return None;
        }
        let request = state.fetch.start(now, queued);
        if let Some(request) = &request {
            state.requests.push((request.id, abort_handle));
        }
        self.advance(transfer, &mut state);
        request
    }
}

impl Exchange<'_> {
    async fn run(&mut self) -> Result<(), RequestError> {
        let transfer = self.transfer;
        let route = transfer.keyed.as_ref().and_then(|keyed| keyed.route.as_ref());
        let transport = route.map_or(&self.dispatcher.transport, |route| &route.0);
        let opened = transport.open(&self.request, &transfer.job.access, &transfer.access);
        let TransportReply { mut head, body } = opened.await?;
        let mut body = Body::new(body);
        let screen = Screen { dispatcher: self.dispatcher, transfer, request: &self.request };
        let impostor = screen.run(&mut head.kind, &mut body).await;
        self.is_unpacking = body.is_unpacked();
        let body_use = self.handle_head(&head);
        if let Some(content) = head.content().filter(|_| body_use != BodyUse::Discard)
            && !self.accept(content, impostor).await
        {
            return Ok(());
        }
        if transfer.job.is_check() && body_use != BodyUse::Discard {
            Box::pin(self.end_probe(body)).await;
        } else if matches!(body_use, BodyUse::Empty | BodyUse::Discard) {
            body.discard().await;
        } else if self.reopens(&*body.source) || self.receive(&mut body).await? {
            body.finish();
        }
        Ok(())
    }

    /// Ends the fetch of a check. A body as short as was asked for is read to its end, which keeps its connection.
    async fn end_probe(&self, mut body: Body) {
        let mut read = 0;
        while read <= PROBE_BYTES {
            match body.piece().await {
                Ok(Some(piece)) => read += piece.sent as u64,
                Ok(None) => {
                    body.finish();
                    break;
                }
                Err(_) => break,
            }
            // A few bytes can unpack to very many.
            if body.is_unpacked() {
                break;
            }
        }
        self.transfer.state.lock().fetch.finish(FetchEnd::Complete);
    }

    fn handle_head(&self, head: &ReplyHead) -> BodyUse {
        let mut body_use = BodyUse::Discard;
        self.dispatcher.change(self.transfer, |state| {
            let now = self.dispatcher.executor.now();
            let decision = state.fetch.handle_head(now, self.request.id, head);
            if matches!(decision.body, BodyUse::Begin | BodyUse::Empty) {
                self.transfer.discard_part(state);
                state.is_accepted = false;
                state.warning = None;
            }
            self.dispatcher.queues.lock().scheduler.report(now, self.permit, decision.feedback);
            body_use = decision.body;
        });
        body_use
    }

    /// Settles the file's name and takes its part. Returns whether the file's bytes are wanted.
    async fn accept(&mut self, head: &ContentHead, impostor: Option<Impostor>) -> bool {
        let transfer = self.transfer;
        if let Some(suggestion) = self.unsettled_name(head)
            && self.blocked_on(Box::pin(self.dispatcher.settle_name(transfer, suggestion))).await.is_none()
        {
            transfer.state.lock().fetch.cancel_request(self.request.id);
            return false;
        }
        let mut state = transfer.state.lock();
        if !state.is_accepted {
            transfer.judge_existing(&mut state);
        }
        if state.fetch.is_over() {
            return false;
        }
        state.is_accepted = true;
        transfer.report_accepted(&state, &self.request.address);
        if transfer.job.is_check() {
            return true;
        }
        if let Some(impostor) = impostor {
            state.warning = Some(impostor.warning(state.name.as_str(), &self.request.address));
        }
        self.part = transfer.part(&mut state);
        true
    }

    /// What the reply suggests, unless the file's name is settled.
    fn unsettled_name(&self, head: &ContentHead) -> Option<Suggestion> {
        let state = self.transfer.state.lock();
        if state.is_accepted {
            return None;
        }
        let suggestion = self.transfer.suggestion(&state, &self.request, head);
        self.transfer.has_unsettled_name(&state, &suggestion).then_some(suggestion)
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

    /// Reads the body as far as it is wanted, and returns whether that was to its end.
    async fn receive(&mut self, body: &mut Body) -> Result<bool, RequestError> {
        let transfer = self.transfer;
        let length = self.part.as_ref().and_then(|part| part.file.length());
        let mut unreserved_budget = transfer.job.sink_options.memory.as_ref();
        let step_pool = &self.dispatcher.step_pool;
        if transfer.job.step.is_some() && !step_pool.has_room() {
            self.blocked_on(Box::pin(step_pool.wait_for_room())).await;
        }
        while let Some(Piece { bytes: piece, sent }) = body.piece_up_to(self.longest_piece()).await? {
            if piece.is_empty() {
                self.handle_packed_bytes(sent).await;
                continue;
            }
            // From the moment the fetch counts a piece there must be no wait until it is in the buffer, or aborting
            // the request could lose it. So all room is made first.
            let is_large = length.unwrap_or(self.body_bytes + piece.len() as u64) > SMALL_FILE;
            if let Some(budget) = unreserved_budget.take_if(|_| is_large)
                && !self.blocked_on(Box::pin(self.dispatcher.reserve_memory(transfer, budget))).await
            {
                return Ok(false);
            }
            if self.buffer.len() + piece.len() > CAPACITY {
                self.flush().await;
            }
            if is_large && transfer.state.lock().fetch.would_cut_short(self.request.id, piece.len()) {
                body.source.cut_short().await?;
            }
            let now = self.dispatcher.executor.now();
            let resume_at = self.throttled_until(now, sent);
            let wants_more = self.take_piece(piece, now);
            if resume_at.is_some() || self.is_flush_due(now) {
                self.flush().await;
            }
            if let Some(resume_at) = resume_at {
                self.blocked_on(self.dispatcher.executor.sleep_until(resume_at)).await;
            }
            if !wants_more {
                return Ok(false);
            }
        }
        if body.was_sent_as_offered() {
            transfer.state.lock().fetch.handle_packed_body_proven();
        }
        Ok(true)
    }

    fn throttled_until(&self, now: Instant, received: usize) -> Option<Instant> {
        let for_all = self.dispatcher.throttle.as_ref().and_then(|throttle| throttle.handle_bytes(now, received));
        let for_item = self.transfer.keyed.as_ref().and_then(|keyed| keyed.handle_bytes(now, received));
        for_all.max(for_item)
    }

    fn longest_piece(&self) -> Option<usize> {
        self.transfer.keyed.as_ref()?.longest_piece()
    }

    /// Counts bytes that have come and are yet to be unpacked.
    async fn handle_packed_bytes(&self, count: usize) {
        if count == 0 {
            return;
        }
        let now = self.dispatcher.executor.now();
        self.transfer.state.lock().fetch.handle_unplaced_bytes(now, self.request.id, count);
        self.transfer.job.counters.bytes_received.fetch_add(count as u64, Relaxed);
        if let Some(resume_at) = self.throttled_until(now, count) {
            self.blocked_on(self.dispatcher.executor.sleep_until(resume_at)).await;
        }
    }

    /// Copies a piece to the buffer, so that the connection can read into the same memory again. Returns whether more
    /// of the body is wanted.
    fn take_piece(&mut self, piece: Bytes, now: Instant) -> bool {
        let mut state = self.transfer.state.lock();
        let placement = state.fetch.handle_data(now, self.request.id, piece.len());
        self.transfer.report_counts(&state);
        drop(state);
        self.body_bytes += piece.len() as u64;
        if self.buffer.is_empty() {
            self.buffer_offset = placement.offset;
            self.buffered_at = now;
            if self.body_bytes > POOLED_BUFFER_FROM && !self.is_stream() {
                self.buffer = self.transfer.job.writer.buffers.take();
            }
        }
        self.buffer.extend_from_slice(&piece[placement.keep]);
        placement.more
    }

    fn is_stream(&self) -> bool {
        self.transfer.job.sink_options.order == WriteOrder::Stream
    }

    fn is_flush_due(&self, now: Instant) -> bool {
        // A stream's reader may be waiting for these very bytes.
        self.buffer.len() >= CAPACITY || now - self.buffered_at >= LONGEST_IN_BUFFER || self.is_stream()
    }

    async fn blocked_on<T>(&self, wait: impl Future<Output = T>) -> T {
        self.dispatcher.blocked_on(self.transfer, self.request.id, wait).await
    }

    async fn flush(&mut self) {
        if self.buffer.is_empty() {
            return;
        }
        let writer = &self.transfer.job.writer;
        let permit = match writer.try_reserve(self.buffer.capacity()) {
            Some(permit) => permit,
            None => self.blocked_on(writer.reserve(self.buffer.capacity())).await,
        };
        let bytes = writer.buffers.freeze(std::mem::take(&mut self.buffer));
        self.write(bytes, permit);
    }

    fn write(&self, bytes: Bytes, permit: WritePermit) {
        let Some(part) = self.part.clone() else { return };
        if !self.is_unpacking {
            self.transfer.job.counters.bytes_received.fetch_add(bytes.len() as u64, Relaxed);
        }
        // Here the bytes are still in the processor's cache.
        let crc = crc32fast::hash(&bytes);
        let offset = self.buffer_offset;
        let dispatcher = self.dispatcher.clone();
        let transfer = self.transfer.clone();
        self.transfer.on_writer(move || {
            let job = &transfer.job;
            // What a stopping job writes is of use only in a part that can be resumed.
            if job.is_stopping() && job.sink_options.order != WriteOrder::ByPosition {
                return None;
            }
            let result = part.write(job.receiving_sink(), offset, &bytes, crc);
            transfer.report_written(&part);
            let written = WrittenBytes { offset, bytes, _permit: permit };
            if let Err(error) = result.and_then(|()| dispatcher.hash_beside_writing(&transfer, &part, written)) {
                transfer.fail_for_sink(error);
                dispatcher.change(&transfer, |_| {});
            }
            None
        });
    }
}
