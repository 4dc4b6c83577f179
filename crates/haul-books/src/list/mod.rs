//! Turns a list of books into rows: plain ISBNs, any table, and the exports of the book sites.

mod isbn_column;
mod reading_columns;
mod row_isbns;
mod rows;
mod warnings;

pub use isbn_column::lacks_isbn;
pub use rows::{BookRow, read_book_rows};
pub use warnings::ENCODING_ADVICE;
