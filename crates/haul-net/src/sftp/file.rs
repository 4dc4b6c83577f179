//! Opens a file, and reads it with many requests in flight.
//!
//! Reads go out in batches, each followed by a request for the file's size and time. A server answers the requests for one
//! file in order (draft-ietf-secsh-filexfer-02, section 6.1), so a batch is passed on only when the file is known to have
//! been unchanged after it was read.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use bytes::Bytes;
use haul_core::cause::{Cause, CauseKind};
use haul_core::request::{BodySpan, ContentHead, FetchRequest, ReplyKind};
use haul_core::version::Version;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::channel::{Handle, PendingReply, Reply};
use super::connection::SMALL_READ;
use super::packet::{Attributes, FileType, Request};
use super::pool::Lease;
use crate::remote_file::{check_unchanged, has_become_shorter, is_a_folder};

/// A file's read-ahead is cut into this many batches, so that most of it is in flight while one batch is passed on.
const BATCHES_AHEAD: u64 = 4;
const LARGEST_BATCH: u64 = 512 << 10;
/// The end of a file whose size the server does not give.
const UNKNOWN_END: u64 = u64::MAX;
/// A server that sends less than was asked for is asked for less, down to this.
const SMALLEST_READ: u64 = 512;

pub(super) struct FileReader {
    // The handle is closed before the lease lets another request open one.
    handle: Handle,
    lease: Lease,
    /// The bytes that all transfers together may read ahead.
    memory: Arc<Semaphore>,
    /// What the head of the reply was made from.
    attributes: Attributes,
    unrequested: Range<u64>,
    largest_read: u64,
    batches: VecDeque<Batch>,
    /// The pieces of the first batch that have come.
    pieces: VecDeque<Bytes>,
}

struct Batch {
    reads: VecDeque<(Range<u64>, PendingReply)>,
    /// The request for the file's attributes, until its reply has shown the file to be unchanged.
    check: Option<PendingReply>,
    length: u64,
    sent: Instant,
    _memory: Option<OwnedSemaphorePermit>,
}

fn version_of(attributes: Attributes) -> Version {
    Version::of_file(attributes.size, attributes.modified, SystemTime::now())
}

/// The head of the reply to `request`, and the reader of its body if it has one.
pub(super) async fn open(
    lease: Lease,
    memory: &Arc<Semaphore>,
    request: &FetchRequest,
    path: &[u8],
) -> Result<(ReplyKind, Option<FileReader>), Cause> {
    let channel = &lease.connection.channel;
    let sent = Instant::now();
    let stat = channel.send(Request::Stat { path });
    // A file that may well be unchanged is not opened for nothing. Any other saves a round trip.
    let early_open = request.saved_version.is_none().then(|| channel.send(Request::Open { path }));
    let mut attributes = match stat.await? {
        Reply::Attributes(attributes) => attributes,
        // The request to open the file will say what is wrong, if anything is.
        _ => Attributes::default(),
    };
    lease.connection.read_ahead.lock().handle_round_trip(sent.elapsed());
    match attributes.file_type {
        Some(FileType::Folder) => return Err(is_a_folder()),
        Some(FileType::Special) => {
            // Opening a pipe blocks the server until somebody writes to it, and with that all other files.
            if early_open.is_some() {
                channel.end(Cause::new(CauseKind::Broken, "another URL at this host has blocked the SFTP session"));
            }
            return Err(Cause::new(CauseKind::NotFound, "this is a device, pipe or socket, and no file"));
        }
        _ => {}
    }
    if request.saved_version.as_ref().is_some_and(|saved| saved.is_current(&version_of(attributes))) {
        return Ok((ReplyKind::NotModified, None));
    }
    let handle = match early_open.unwrap_or_else(|| channel.send(Request::Open { path })).await? {
        Reply::Handle(handle) => handle,
        other => return Err(other.into_cause()),
    };
    // Files such as those in /proc claim to be empty, and are not.
    if attributes.size == Some(0) {
        let first_byte = channel.send(Request::Read { handle: &handle.bytes, offset: 0, length: 1 }).await?;
        if matches!(first_byte, Reply::Data(data) if !data.is_empty()) {
            attributes.size = None;
        }
    }

    let (span, unrequested) = match (attributes.size, request.range) {
        (None, _) => (BodySpan::Whole, 0..UNKNOWN_END),
        (Some(0), range) if range.is_none_or(|range| range.start == 0) => (BodySpan::Whole, 0..0),
        (Some(size), None) => (BodySpan::Range(0..size), 0..size),
        (Some(size), Some(range)) if range.start < size => {
            let range = range.start..range.end.map_or(size, |end| end.min(size));
            (BodySpan::Range(range.clone()), range)
        }
        (Some(size), Some(_)) => {
            let cause = has_become_shorter();
            let empty_file = (size == 0).then(|| ContentHead { version: version_of(attributes), ..Default::default() });
            return Ok((ReplyKind::RangeUnsatisfiable { cause, empty_file }, None));
        }
    };
    let reader = FileReader {
        handle,
        largest_read: lease.connection.largest_read,
        lease,
        memory: memory.clone(),
        attributes,
        unrequested,
        batches: VecDeque::new(),
        pieces: VecDeque::new(),
    };
    let head = ContentHead { version: version_of(attributes), span, ..ContentHead::default() };
    Ok((ReplyKind::Content(head), Some(reader)))
}

impl FileReader {
    /// The next piece, or none at the end.
    pub(super) async fn next(&mut self) -> Result<Option<Bytes>, Cause> {
        while self.pieces.is_empty() {
            self.batches.pop_front_if(|batch| batch.check.is_none());
            self.read_ahead();
            let Some(mut batch) = self.batches.pop_front() else { return Ok(None) };
            self.receive(&mut batch).await?;
            if !self.unrequested.is_empty() {
                self.lease.connection.read_ahead.lock().handle_batch(batch.length, batch.sent.elapsed());
            }
            // It keeps its share of the memory until its pieces are passed on.
            self.batches.push_front(batch);
        }
        Ok(self.pieces.pop_front())
    }

    /// Sends as many batches as the connection's window and the memory allow. One small read is always allowed.
    fn read_ahead(&mut self) {
        let allowed = self.lease.read_ahead();
        let batch_size = (allowed / BATCHES_AHEAD).clamp(SMALL_READ, LARGEST_BATCH).next_power_of_two();
        let mut ahead: u64 = self.batches.iter().map(|batch| batch.length).sum();
        while !self.unrequested.is_empty() && (self.batches.is_empty() || ahead + batch_size <= allowed) {
            let mut length = batch_size.min(self.unrequested.end - self.unrequested.start);
            let memory = self.memory.clone().try_acquire_many_owned(length as u32).ok();
            if memory.is_none() {
                if !self.batches.is_empty() {
                    return;
                }
                length = length.min(SMALL_READ);
            }
            let range = self.unrequested.start..self.unrequested.start + length;
            self.unrequested.start = range.end;
            ahead += length;
            let reads = self.send_reads(range);
            let check = Some(self.send_check());
            self.batches.push_back(Batch { reads, check, length, sent: Instant::now(), _memory: memory });
        }
    }

    fn send_reads(&self, range: Range<u64>) -> VecDeque<(Range<u64>, PendingReply)> {
        let send = |offset: u64| {
            let length = self.largest_read.min(range.end - offset);
            let read = Request::Read { handle: &self.handle.bytes, offset, length: length as u32 };
            (offset..offset + length, self.lease.connection.channel.send(read))
        };
        range.clone().step_by(self.largest_read as usize).map(send).collect()
    }

    fn send_check(&self) -> PendingReply {
        self.lease.connection.channel.send(Request::StatHandle { handle: &self.handle.bytes })
    }

    /// Puts all of a batch in `pieces`, and fails unless the file is unchanged.
    async fn receive(&mut self, batch: &mut Batch) -> Result<(), Cause> {
        while let Some((asked, reply)) = batch.reads.pop_front() {
            let data = match reply.await? {
                Reply::Data(data) if data.len() as u64 <= asked.end - asked.start => data,
                Reply::End => Bytes::new(),
                other => return Err(other.into_cause()),
            };
            if data.is_empty() {
                return self.handle_end(batch);
            }
            let missing = asked.start + data.len() as u64..asked.end;
            if !missing.is_empty() {
                // A short read is no end of the file (section 6.4).
                self.largest_read = self.largest_read.min(data.len() as u64).max(SMALLEST_READ);
                for read in self.send_reads(missing).into_iter().rev() {
                    batch.reads.push_front(read);
                }
                batch.check = Some(self.send_check());
            }
            self.pieces.push_back(data);
        }
        let Some(check) = batch.check.take() else { return Ok(()) };
        // A server that gives no attributes for a handle leaves nothing to compare.
        let Reply::Attributes(now) = check.await? else { return Ok(()) };
        check_unchanged(&version_of(self.attributes), &version_of(now))
    }

    fn handle_end(&mut self, batch: &mut Batch) -> Result<(), Cause> {
        if self.attributes.size.is_some() {
            return Err(Cause::new(CauseKind::Changed, "the file ends before the size that the server gives"));
        }
        batch.check = None;
        self.batches.clear();
        self.unrequested = 0..0;
        Ok(())
    }
}
