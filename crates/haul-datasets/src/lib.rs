//! Destinations beyond a plain folder: buckets and WebDataset shards. Beside their sinks, this crate has what the fleet
//! and the server share: the [`Store`] that files and records go to, the [`StoredItem`] and the [`NameTable`].
//!
//! This crate is an inner part of haul, and its interface changes with it.

mod bucket_sink;
mod error;
mod fetch;
mod item;
mod memory;
mod names;
mod object;
mod pictures;
pub mod shard;
mod stop;
mod store;
mod stored_picture;

pub use bucket_sink::{BucketContents, BucketSink};
pub use error::{Error, Result};
pub use fetch::{BatchEvent, BatchJob, Fetcher, ItemEnd};
pub use item::{DueCommand, ItemResult, StoredItem};
pub use memory::memory_budget;
pub use names::{Credentials, ItemPosition, NameTable, NamedRow, NamingPolicy, Relisted, ReplaceDone};
pub use object::StoredObject;
pub use pictures::{PictureNames, PictureOptions};
pub use stop::StopSignal;
pub use store::{Bucket, FileLock, IfExists, Store, StoredFile, WarningHandler, Written};
pub use stored_picture::{EarlierRow, PictureFacts, StoredPicture};
