//! Work in chunks on many machines: a submit sends a message for each chunk, and workers take them.

mod message;
mod overtime;
mod submit;
mod worker;

pub use submit::Submission;
pub use worker::Worker;
