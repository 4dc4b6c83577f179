//! Decides how many requests one host gets at a time and a second, and when it gets none.
//!
//! A refusal does not say which limit it hit. It is first taken for a cap on requests at once. If refusals go on at a
//! concurrency that has worked before, the limit is one on rate. If slowing down does not stop them either, they are
//! noise, and as many are tolerated from then on.

mod concurrency;
mod health;
mod limit;
mod log;
mod noise;
mod pace;
mod permit;
mod splits;
mod stalled_bodies;
#[cfg(test)]
mod tests;
mod throughput;

pub(crate) use limit::HostLimit;
pub(crate) use permit::{Denial, HostPermit, RequestPurpose};
pub use permit::{HostDelay, HostOptions, HostPatience};
