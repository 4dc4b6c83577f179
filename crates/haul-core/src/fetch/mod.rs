//! One item's download, from its first request to its last byte, as a state machine that knows no protocol.
//!
//! The caller drives a [`Fetch`] in this order:
//!
//! 1. [`poll_request`](Fetch::poll_request) gives a [`QueuedRequest`] to push to the scheduler.
//! 2. When the scheduler grants it, [`start`](Fetch::start) gives the request to send.
//! 3. The reply comes back through [`handle_head`](Fetch::handle_head) and [`handle_data`](Fetch::handle_data).
//! 4. Every request that was started ends with [`handle_end`](Fetch::handle_end).
//!
//! After each step the caller asks [`poll_abort`](Fetch::poll_abort), [`end`](Fetch::end) and `poll_request` again. A
//! small file takes one request. A big one may have several in flight, each for a range.

mod ending;
mod fallback;
mod opening;
mod options;
mod reply;
mod requests;
mod source;
mod splitting;
mod state;
#[cfg(test)]
mod tests;
mod tick;
mod time_limits;
mod time_used;

pub use options::{FetchOptions, MOST_RETRIES, PROBE_BYTES, WriteOrder};
pub use reply::{BodyUse, HeadDecision};
pub use requests::QueuedRequest;
pub use state::{Content, Fetch, FetchEnd, ResumeState};
