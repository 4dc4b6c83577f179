//! The journal of files that are about to get their names.
//!
//! A file is renamed before the ledger records it. After a crash between the two, it would pass for somebody else's,
//! and could never be replaced. So each rename is noted here first, until the ledger's record is durable.

mod line;
mod reader;
mod writer;

pub(super) use reader::{JournalReader, find_journals, is_needed, owes_hook};
pub(super) use writer::JournalWriter;
