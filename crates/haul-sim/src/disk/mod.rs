//! What the simulated machine stores: a volume in memory, and the ledger in a real folder.

mod inode;
mod ledger;
mod volume;

pub(crate) use inode::FileChange;
pub(crate) use ledger::{LedgerFolder, StoredCheckpoint};
pub(crate) use volume::{InodeId, ROOT, Volume, join};
