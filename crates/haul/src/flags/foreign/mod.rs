//! Answers the flags of curl, wget, aria2 and img2dataset with what haul does in their place.

mod answer;
mod table;

pub(super) use answer::{answer, may_be_misread};
#[cfg(test)]
pub(super) use table::disagreements;
