//! The sink that saves files in a folder: each is written as a hidden part, synced, and then renamed.

mod attribute;
mod journal;
mod part;
mod sink;
mod tree;
mod unsynced;
mod workspace;

pub(crate) use sink::{FolderOptions, FolderSink};
pub(crate) use tree::parents;
pub(crate) use workspace::Workspace;
