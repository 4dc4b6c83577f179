//! Tells the rows of a picture set apart, of which any number may have one URL or one name.
//!
//! A row is known by its URL, its caption, and how many rows before it have the same two. So a list that has grown, was
//! sorted anew or is a report of failures finds its rows again.

use std::io;

use haul_core::address::Address;
use haul_core::name::SafeName;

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

/// The count of the numbers from 0 on that are taken. A placeholder's URL may fill a million rows, so this doubles its
/// steps and then halves them.
fn first_free(is_taken: impl Fn(u64) -> io::Result<bool>) -> io::Result<u64> {
    let mut lowest = 0;
    let mut free = 0;
    while is_taken(free)? {
        lowest = free + 1;
        free = 2 * free + 1;
    }
    while lowest < free {
        let middle = lowest.midpoint(free);
        if is_taken(middle)? {
            lowest = middle + 1;
        } else {
            free = middle;
        }
    }
    Ok(free)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_free_number_follows_the_taken_ones() {
        for count in (0..70).chain([1 << 40]) {
            assert_eq!(first_free(|number| Ok(number < count)).unwrap(), count);
        }
    }
}
