//! The id of a download, and the key under which the engine knows it.

use std::fmt;
use std::ops::RangeInclusive;

use haul_core::text::excerpt;
use serde::{Deserialize, Serialize};

use crate::error::{Refusal, refuse};

const DIGITS: usize = 16;
const BITS_PER_DIGIT: usize = 4;

pub(crate) fn random() -> u64 {
    getrandom::u64().expect("the system has random numbers")
}

/// What clients call a download. They may choose it, and use it again once the download is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Gid(u64);

impl Gid {
    pub(crate) fn random() -> Self {
        Self(random())
    }

    /// Reads all 16 digits.
    pub(crate) fn parse(text: &str) -> Result<Self, Refusal> {
        match Self::with_prefix(text) {
            Ok(gids) if text.len() == DIGITS => Ok(*gids.start()),
            _ => refuse(format!("{} is invalid for GID.", excerpt(text))),
        }
    }

    /// The ids that begin with these digits.
    pub(crate) fn with_prefix(text: &str) -> Result<RangeInclusive<Self>, Refusal> {
        let is_valid = text.len() <= DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let Some(prefix) = u64::from_str_radix(text, 16).ok().filter(|_| is_valid) else {
            return refuse(format!("Invalid GID {}", excerpt(text)));
        };
        let open_bits = (DIGITS - text.len()) * BITS_PER_DIGIT;
        let first = prefix << open_bits;
        Ok(Self(first)..=Self(first | ((1 << open_bits) - 1)))
    }
}

impl fmt::Display for Gid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// A download's id with a random number, so that no two downloads ever have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Key {
    pub(crate) gid: Gid,
    nonce: u64,
}

impl Key {
    pub(crate) fn new(gid: Gid) -> Self {
        Self { gid, nonce: random() }
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (gid, nonce) = text.split_once('-')?;
        Some(Self { gid: Gid::parse(gid).ok()?, nonce: u64::from_str_radix(nonce, 16).ok()? })
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{:x}", self.gid, self.nonce)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_stands_for_all_ids_that_begin_with_it() {
        assert_eq!(Gid::with_prefix("A").unwrap(), Gid(0xa << 60)..=Gid(0xafff_ffff_ffff_ffff));
        assert_eq!(Gid::with_prefix("000000000000001f").unwrap(), Gid(31)..=Gid(31));
        for text in ["", "+1", "zz", "00000000000000001"] {
            assert!(Gid::with_prefix(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_key_reads_back() {
        let key = Key::new(Gid(5));
        assert_eq!(Key::parse(&key.to_string()), Some(key));
    }
}
