//! Everything between received bytes and a final name: hidden parts, checks, syncs and renames.

pub(crate) mod buffers;
pub(crate) mod commit;
pub(crate) mod folder;
pub(crate) mod hash;
pub(crate) mod mark;
pub(crate) mod part;
pub(crate) mod writer;
