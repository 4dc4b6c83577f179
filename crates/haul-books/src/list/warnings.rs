//! What a list's owner should know about some of its rows. Each kind is said once, however many rows it is true of.

use std::collections::BTreeMap;

use haul_core::text::grouped;

use crate::reading::MAX_SHELVES;

/// How each message about text that cannot be decoded ends.
pub const ENCODING_ADVICE: &str =
    "Save the list as UTF-8, or name its encoding, such as windows-1252, and import it again.";
/// A warning names this many lines, and counts the rest.
const NAMED_LINES: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum RowWarning {
    UndecodableShelf,
    Undecodable,
    MistypedIsbn,
    AmbiguousDate,
    UnreadableRating,
    TooManyShelves,
}

impl RowWarning {
    fn message(self) -> String {
        match self {
            Self::UndecodableShelf => format!("a shelf is left out, since it is not valid text. {ENCODING_ADVICE}"),
            Self::Undecodable => format!("some letters are garbled, since they are not valid text. {ENCODING_ADVICE}"),
            Self::MistypedIsbn => "an ISBN is mistyped, so the good one in another column was used".into(),
            Self::AmbiguousDate => {
                "a date could have its day or its month first, so it is kept as written; 2021-03-04 is clear".into()
            }
            Self::UnreadableRating => "a rating is left out, since it is not a number of stars up to 5".into(),
            Self::TooManyShelves => format!("a book keeps only its first {MAX_SHELVES} shelves and tags"),
        }
    }
}

/// The lines that each warning is about, in order.
#[derive(Default)]
pub(super) struct RowWarnings(BTreeMap<RowWarning, Vec<u64>>);

impl RowWarnings {
    pub(super) fn add(&mut self, warning: RowWarning, line: u64) {
        let lines = self.0.entry(warning).or_default();
        if lines.last() != Some(&line) {
            lines.push(line);
        }
    }

    /// A message for each kind, about the list with this label.
    pub(super) fn messages(self, label: &str) -> impl Iterator<Item = String> {
        self.0.into_iter().map(move |(warning, lines)| {
            let named = Vec::from_iter(lines.iter().take(NAMED_LINES).map(u64::to_string)).join(", ");
            let place = match lines.len() {
                1 => format!("line {named}"),
                ..=NAMED_LINES => format!("lines {named}"),
                all => format!("lines {named} and {} more", grouped((all - NAMED_LINES) as u64)),
            };
            format!("{label}, {place}: {}", warning.message())
        })
    }
}
