//! The text that the templates show for a book.

use crate::store::library::LibraryBook;

/// The colours that the style sheet has for books without a cover.
const COVER_COLOURS: u64 = 8;

impl LibraryBook {
    pub(super) fn title(&self) -> String {
        self.book.title.clone().unwrap_or_else(|| format!("ISBN {}", self.isbn))
    }

    pub(super) fn authors(&self) -> String {
        self.known_authors().join(", ")
    }

    /// Picks a colour from the ISBN without its check digit. The factor keeps books with neighbouring numbers apart.
    pub(super) fn cover_colour(&self) -> u64 {
        self.isbn.number() / 10 * 3 % COVER_COLOURS
    }

    /// The rating as stars, and as a number for those who cannot see them.
    pub(super) fn stars(&self) -> Option<(String, f64)> {
        let hundredths = self.reading.rating?;
        Some((
            "★".repeat(hundredths as usize / 100) + ["", "¼", "½", "¾"][hundredths as usize % 100 / 25],
            hundredths as f64 / 100.0,
        ))
    }
}
