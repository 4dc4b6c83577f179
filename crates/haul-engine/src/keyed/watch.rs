//! How far a keyed item has come. Its transfer writes this, and the program reads it when it is asked.

use std::ops::Range;

use haul_core::address::Address;
use haul_core::name::SafeName;
use parking_lot::Mutex;

/// A keyed item's file at one moment.
#[derive(Clone, Debug, Default)]
pub struct ItemProgress {
    /// Its name in the folder, once that is settled.
    pub name: Option<SafeName>,
    /// Its length, if the server gave it.
    pub length: Option<u64>,
    /// The bytes that have come, those of earlier runs included.
    pub received: u64,
    /// The ranges that have been written.
    pub written: Vec<Range<u64>>,
    /// The requests that are running for it.
    pub connections: u32,
    /// Where the last reply came from, after any redirects.
    pub address: Option<Address>,
}

/// Holds the latest [`ItemProgress`] of one item.
#[derive(Default)]
pub struct Watch(Mutex<Option<ItemProgress>>);

impl Watch {
    /// There is none before a reply, or a part from an earlier run, has shown the file.
    pub fn progress(&self) -> Option<ItemProgress> {
        self.0.lock().clone()
    }

    pub(crate) fn update(&self, change: impl FnOnce(&mut ItemProgress)) {
        change(self.0.lock().get_or_insert_default());
    }
}
