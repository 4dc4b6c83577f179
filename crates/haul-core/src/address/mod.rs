//! URLs that haul can fetch: which host they count against, what identifies them, and how to show them.

mod parsed;
mod path;
mod query;
mod redact;
mod scheme;
#[cfg(test)]
mod tests;

pub use parsed::{Address, Host, LONGEST_URL};
pub use redact::{redact, redact_cell, redact_for_log, redact_for_report};
pub use scheme::{SCHEMES_IN_WORDS, Scheme};
