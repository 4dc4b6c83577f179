//! What a check finds that a run would do with an item.

use haul_core::cause::Cause;

use crate::item_id::ItemId;

/// An item, and what a run would do with it.
#[derive(Clone, Debug)]
pub struct PlannedItem {
    /// The item, if it is one of a job's.
    pub id: Option<ItemId>,
    /// The name that it would have. A row that cannot be used may have none.
    pub name: Option<String>,
    /// Its URL, with any login, signature or token hidden.
    pub url: String,
    /// The size of its file, if that is known.
    pub bytes: Option<u64>,
    /// What a run would do.
    pub action: Action,
}

/// What a run would do with an item.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Save its file under a free name.
    Fetch,
    /// Save its file in place of the one that is there.
    Replace,
    /// Leave it as it is.
    Keep,
    /// Remove its file, since no list names it any more.
    Prune,
    /// Fail it.
    Fail(Cause),
}
