//! What the caller learns of a body by its bytes, which the fetch itself never sees.

use std::time::Instant;

use super::state::Fetch;
use crate::address::Address;
use crate::request::{FetchRequest, RequestId};

impl Fetch {
    /// Where redirects have led a request, if there were any.
    pub fn redirect_target<'a>(&self, request: &'a FetchRequest) -> Option<&'a Address> {
        let is_redirected = self.sources.iter().any(|source| source.target.is_some())
            && self.sources().all(|listed| listed.url() != request.address.url());
        is_redirected.then_some(&request.address)
    }

    /// Notes that `count` bytes have come which are not handed on yet, since they are being looked at or unpacked.
    pub fn handle_unplaced_bytes(&mut self, now: Instant, id: RequestId, count: usize) {
        self.time_used.handle_bytes(count);
        if let Some(request) = self.in_flight.iter_mut().find(|request| request.id == id) {
            request.last_heard = now;
        }
    }

    /// Whether bytes of the file have come before, and were seen to be no web page.
    pub fn has_begun_other_than_page(&self) -> bool {
        let version = self.content().map(|content| &content.version).or(self.discarded_version.as_deref());
        version.is_some_and(|version| version.is_page == Some(false))
    }

    /// Notes that the server's checksum is that of the body as it was sent, and so says nothing of it unpacked.
    pub fn handle_packed_body_proven(&mut self) {
        if let Some(content) = &mut self.content {
            content.offered = None;
        }
    }
}
