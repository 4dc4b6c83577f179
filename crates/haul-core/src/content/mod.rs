//! Whether a body is the file that was asked for, judged by its first bytes, and whether it must be unpacked.

mod coding;
mod expected;
mod extension;
mod label;
mod page;
mod stub;
#[cfg(test)]
mod tests;
mod verdict;

pub use coding::{CodingGuess, Layers};
pub use expected::{Expected, ItemNames, names_compressed_file};
pub use label::{BodyLabel, Coding, MediaType};
pub use page::is_text;
pub use verdict::{Impostor, LONGEST_OPENING, Opening, Suspicion, Verdict};
