//! Which request fetches which bytes of one file.
//!
//! Every byte is in exactly one of three places: received, in a request's range, or in a gap.

mod assigned;
mod finish;
mod plan;
#[cfg(test)]
mod tests;

pub(crate) use plan::RangePlan;
pub use plan::{LOOKAHEAD, PiecePlacement, UNKNOWN_LENGTH};
