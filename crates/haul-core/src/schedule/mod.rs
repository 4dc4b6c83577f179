//! Decides which request is sent next: a queue per host, the least busy host first, and retries at their due times.

mod queue;
mod scheduler;
#[cfg(test)]
mod tests;

pub use scheduler::{Action, Permit, Priority, Scheduler};
