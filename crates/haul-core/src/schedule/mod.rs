//! Decides which request is sent next: a queue per host, the least busy host first, and retries at their due times.

#[cfg(test)]
mod dead_hosts_tests;
mod load;
mod queue;
mod scheduler;
#[cfg(test)]
mod tests;

pub use load::PermitId;
pub use scheduler::{Action, Permit, Priority, Scheduler};
