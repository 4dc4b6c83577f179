//! How a job asks for something other than files, such as the listings of folders.

use haul_core::request::FetchRequest;

use crate::item_id::ItemId;

/// Sees each request of a job before it is sent, also after a redirect and for a retry.
pub trait RequestHook: Send + Sync {
    /// May change the request of the item `id`. It runs on a thread of the network, and must not block.
    fn prepare(&self, id: ItemId, request: &mut FetchRequest);
}
