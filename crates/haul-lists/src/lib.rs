//! Turns the lists that people have into rows and items, as a stream. `docs/lists.md` gives the rules.
//!
//! The stages are `input` (bytes, unpacked), `text` (decoded), `formats` (rows), `table` (rows under their header),
//! `columns` (what each column is for) and `items`. `read` joins them.
//!
//! This crate is an inner part of haul, and its interface changes with it.

mod cells;
mod checks;
mod checksum_cell;
mod columns;
mod error;
mod formats;
mod input;
mod items;
mod key_column;
mod nested;
mod numbered_columns;
mod options;
mod parser_thread;
pub mod pattern;
mod program_rows;
mod read;
mod row;
mod sample_columns;
mod several;
mod size_cell;
mod source;
pub mod spreadsheet;
mod sums;
mod table;
mod template;
mod text;

pub use checks::take_fragment_checksum;
pub use columns::{REPORT_HEADER, SAMPLE_REPORT_HEADER};
pub use error::{Error, ListProblem};
pub use formats::{Aria2Entry, read_aria2_entries};
pub use input::Input;
pub use items::Items;
pub use key_column::KeyColumn;
pub use numbered_columns::NumberedColumns;
pub use options::Options;
pub use parser_thread::PARSER_THREAD;
pub use program_rows::{RowBatches, read_program_rows};
pub use read::{read_items, read_table};
pub use row::{CellType, Header, TableRow, heading_key};
pub use source::{Format, ListSource, SheetChoice};
pub use sums::Sums;
pub use table::Table;
pub use template::Template;
pub use text::Encoding;
