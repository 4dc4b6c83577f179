//! From a program's items to the ledger's: reading them, checking them, and matching each with what is recorded.

pub(crate) mod admit;
pub(crate) mod checked_items;
pub(crate) mod inbox;
mod lists;
mod read_ahead;
pub(crate) mod row;
pub(crate) mod row_set;
