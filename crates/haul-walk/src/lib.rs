//! Turns the URLs of folders into the items of the files below them.
//!
//! A [`Walk`] is an iterator of items, as a list is, so every destination takes it. Its listings are fetched by a job of
//! the downloader that fetches the files, and share that downloader's connections, limits and retries.
//!
//! This crate is an inner part of haul, and may change with any release.

mod filter;
mod findings;
mod lister;
mod listing;
mod location;
mod loops;
mod options;
mod page;
mod pending;
mod robots;
mod unseen;
mod walk;

pub use filter::{Filter, Glob};
pub use findings::CANNOT_LIST;
pub use options::{MAX_DEPTH, WalkOptions};
pub use page::{SIGNATURE_WITHIN, is_directory_page};
pub use unseen::Unseen;
pub use walk::Walk;
