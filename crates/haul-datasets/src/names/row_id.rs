//! Tells the rows of a picture set apart, of which any number may have one URL or one name.
//!
//! A row is known by its URL, its caption, and how many rows before it have the same two. So a list that has grown, was
//! sorted anew or is a report of failures finds its rows again.

use std::io;

use haul_core::address::Address;
use haul_core::name::SafeName;
use haul_core::naming::first_free;

use super::index::ItemIndex;

/// 128 bits, so that no two rows of billions have the same hash. It is part of the records' format.
const HASH_DIGITS: usize = 32;

/// The ID of the list's next row, which stands for its name in `index`.
pub(super) fn next_row_id(index: &ItemIndex, address: &Address, caption: &str) -> io::Result<SafeName> {
    let mut hasher = blake3::Hasher::new();
    hasher.update(address.identity_unnamed().as_bytes());
    hasher.update(b"\n");
    hasher.update(caption.as_bytes());
    let hash = hasher.finalize().to_hex();
    let id = |repeats: u64| {
        SafeName::from_list(&format!("{}.{repeats}", &hash[..HASH_DIGITS])).expect("digits and a dot are a safe name")
    };
    let is_taken = |repeats| Ok(index.find(&id(repeats))?.is_some_and(|holder| holder.is_listed));
    first_free(is_taken).map(id)
}
