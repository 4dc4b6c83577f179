//! JSON and JSON Lines, one value at a time, so that a huge array needs no more memory than its largest row.

mod reader;
mod scanner;
mod shape;

pub(crate) use reader::parse_row;
pub(super) use reader::rows;
pub(super) use shape::find_start;
