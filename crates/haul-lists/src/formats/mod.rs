//! One module for each format. `open` chooses between them.

mod aria2_entries;
mod commands;
mod delimited;
mod json;
mod lines;
mod metalink;
mod open;
mod parquet;
mod sniff;
mod unsupported;
mod words;
mod xlsx;

pub use aria2_entries::{Aria2Entry, read_aria2_entries};
pub(crate) use json::parse_row as parse_json_row;
pub(crate) use open::{OpenedList, UrlLines, open};
