//! The number by which a program and a job speak of an item.

/// An item's position among the items of its job, counted from 0. Repeated and bad rows have one too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ItemId(u64);

impl ItemId {
    /// The id of the item at `index`.
    pub fn new(index: u64) -> Self {
        Self(index)
    }

    /// The item's position.
    pub fn index(self) -> u64 {
        self.0
    }
}
