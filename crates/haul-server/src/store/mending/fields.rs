//! The fields that a failed row has on its page.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// One of a failed row's fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum RowField {
    /// The ISBN or URL.
    Value,
    Name,
    Checksum,
    /// A box that is ticked to download the file without its checksum.
    Unverified,
    /// The title to search for.
    Title,
    /// The author to search for.
    Author,
    /// The ISBN of the match that is chosen, or a word if none is the book.
    Match,
}

impl RowField {
    pub(crate) const ALL: [Self; 7] =
        [Self::Value, Self::Name, Self::Checksum, Self::Unverified, Self::Title, Self::Author, Self::Match];

    pub(crate) fn key(self) -> &'static str {
        match self {
            Self::Value => "value",
            Self::Name => "name",
            Self::Checksum => "checksum",
            Self::Unverified => "unverified",
            Self::Title => "title",
            Self::Author => "author",
            Self::Match => "match",
        }
    }
}

/// The text in some of a row's fields.
pub(crate) type FieldTexts = BTreeMap<RowField, String>;

/// Why a correction cannot be used, as a sentence for each field that is at fault.
pub(crate) type Refusals = BTreeMap<RowField, String>;

/// A short hash, by which a form that comes back shows whether a row's fields have been touched.
pub(crate) fn fingerprint(texts: &FieldTexts) -> String {
    const HEX_DIGITS: usize = 16;
    blake3::hash(&serde_json::to_vec(texts).unwrap_or_default()).to_hex()[..HEX_DIGITS].into()
}
