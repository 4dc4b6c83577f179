//! Names each row of a list before the list is cut into chunks, since no job sees more than its own chunk.

mod columns;
mod credentials;
mod index;
mod row_id;
mod table;

pub use credentials::Credentials;
pub use index::ItemPosition;
pub use table::{NameTable, NamedRow, NamingPolicy, Relisted, ReplaceDone};
