//! The body of a reply, as it arrives over a connection that may be slow, uneven or broken.

use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use haul_core::request::RequestError;
use haul_engine::{Cause, CauseKind};

use crate::clock::{Clock, Sleep};
use crate::random::Random;

/// The sizes of the pieces in which a body arrives.
const PIECE: std::ops::Range<usize> = 8_000..130_000;

/// What follows the last byte that arrives.
#[derive(Clone, Copy, Debug)]
pub(super) enum BodyEnd {
    Clean,
    Break,
    Silence,
}

pub(super) struct WebBody {
    pub(super) clock: Arc<Clock>,
    pub(super) random: Random,
    pub(super) rest: Bytes,
    pub(super) end: BodyEnd,
    pub(super) bytes_a_second: usize,
    /// The length of the piece that is on its way, and the wait for it.
    pub(super) next: Option<(usize, Sleep)>,
}

impl WebBody {
    pub(super) fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<Bytes>, RequestError>> {
        if self.rest.is_empty() {
            return match self.end {
                BodyEnd::Clean => Poll::Ready(Ok(None)),
                BodyEnd::Break => Poll::Ready(Err(Cause::from(CauseKind::Broken).into())),
                BodyEnd::Silence => Poll::Pending,
            };
        }
        let (length, arrival) = self.next.get_or_insert_with(|| {
            // A piece takes no more than half a second, so that a slow connection does not pass for a silent one.
            let length = self.random.magnitude(PIECE).min(self.bytes_a_second / 4).min(self.rest.len());
            let usual = Duration::from_secs(length as u64) / self.bytes_a_second as u32;
            (length, self.clock.sleep(usual * self.random.within(50..200) as u32 / 100))
        });
        ready!(arrival.poll_unpin(context));
        let piece = self.rest.split_to(*length);
        self.next = None;
        Poll::Ready(Ok(Some(piece)))
    }
}
