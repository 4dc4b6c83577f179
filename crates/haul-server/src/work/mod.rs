//! The work that goes on whether or not a page is open.

mod background;
mod batch_names;
mod chunk_message;
pub(crate) mod chunks;
pub(crate) mod covers;
mod downloads;
pub(crate) mod feeder;
pub(crate) mod housekeeping;
mod lookups;
mod meter;
pub(crate) mod searches;
