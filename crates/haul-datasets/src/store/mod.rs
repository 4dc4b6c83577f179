//! Where files and their records go: a folder, or a prefix in a bucket.

mod bucket;
mod content_type;
mod destination;
mod fault;
mod file;
mod folder;
mod outage;
mod put;
mod storage_class;
mod upload;

pub use bucket::Bucket;
pub(crate) use bucket::{ObjectInfo, ObjectMetadata};
pub use destination::Store;
pub(crate) use destination::{NewFile, SpillFile};
pub use file::{IfExists, StoredFile, Written};
pub use folder::FileLock;
pub use outage::WarningHandler;
pub(crate) use put::PutCondition;
pub(crate) use upload::Upload;
