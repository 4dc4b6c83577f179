//! Decides how many connections one file gets.
//!
//! The file's length, the latency and the rate of one connection give the width at once. Each change of width is then a
//! trial, and is undone if the rate shows that it was wrong.

#[cfg(test)]
mod tests;
mod trial;
mod width;

pub(crate) use trial::{Split, SplitChange, SplitSample};
pub(crate) use width::LARGEST_WAVE;
