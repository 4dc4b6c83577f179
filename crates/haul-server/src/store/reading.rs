//! How the tables `job_row` and `library` hold what a reader brought with a book.

use haul_books::Reading;

/// Reads the columns of these names. A row that the first release stored has only the last two.
pub(crate) fn from_columns(reading: Option<String>, shelf: Option<String>, rating: Option<u64>) -> Reading {
    match reading {
        Some(json) => Reading::from_json(&json),
        None => Reading::new(shelf, rating),
    }
}
