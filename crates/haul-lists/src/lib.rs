//! Turns the lists that people have into rows and items, as a stream. `docs/lists.md` gives the rules.
//!
//! This crate is an inner part of haul, and its interface changes with it.

mod bytes;
mod columns;
mod error;
mod formats;
mod items;
pub mod pattern;
pub mod spreadsheet;
mod sums;
mod table;
mod template;
mod text;
mod worker;

pub use bytes::Input;
pub use columns::REPORT_HEADER;
pub use error::{Error, Problem};
pub use formats::{Format, Source};
pub use items::{Items, Options, read_items};
pub use sums::Sums;
pub use table::{Header, Row, Sought, Table, heading_key, read_table};
pub use template::Template;
pub use text::Encoding;
pub use worker::WORKER_THREAD;
