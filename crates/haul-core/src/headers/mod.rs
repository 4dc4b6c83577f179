//! Readers for the HTTP reply headers that haul acts on. A malformed header counts as absent.

mod content_range;
mod digest;
mod disposition;
mod label;
mod robots;
#[cfg(test)]
pub(crate) mod tests;
mod value;
mod wait;

pub use content_range::ContentRange;
pub use digest::{BodyExtent, offered_checksum};
pub use disposition::{strict_name, suggested_name};
pub use label::body_label;
pub use robots::opt_out;
pub use value::{date, text};
pub use wait::{Quota, quota, quota_wait, retry_after};
