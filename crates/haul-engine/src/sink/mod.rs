//! Destinations. A folder, a pipe and memory are built in, and a program adds its own by implementing [`Sink`].

pub(crate) mod file;
pub(crate) mod folder;
pub(crate) mod interface;
pub(crate) mod memory;
pub(crate) mod options;
pub(crate) mod pipe;
pub(crate) mod read_only;

pub use file::{Commit, Committed, Existing, FileInfo, Receipt, Replace, Source, Validators};
pub use interface::{Part, Sink, SinkError};
pub use options::{CommitMode, MemoryBudget, SinkOptions, WriteOrder};

pub use crate::platform::disk::{ReadAt, Stamp};
