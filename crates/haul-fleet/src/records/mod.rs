//! The chunks and reports that lie beside the output. `docs/formats.md` describes them.

mod file_names;
mod forget;
mod picture_index;
mod storage;

pub use file_names::ReportCounts;
pub(crate) use file_names::{
    ArrivalMark, ChunkFiles, ChunkId, NO_QUEUE, ReportName, Tally, fingerprint, fingerprint_number,
};
pub use forget::forget;
pub(crate) use picture_index::IndexedRow;
pub(crate) use storage::Heartbeat;
pub use storage::{ChunkRecords, RecordsStatus, Selection};
