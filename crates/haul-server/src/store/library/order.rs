//! The orders in which a library is listed, and a place in one of them.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use haul_db::{FromValue, Value};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// What books are sorted by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum SortBy {
    /// The title, without a leading The, A or An.
    Title,
    /// The first author's surname.
    Author,
    Rating,
    /// The day on which the list says that it was added, or else the day of its import.
    Added,
    /// The day on which it was last read.
    Read,
}

impl SortBy {
    pub(super) fn column(self) -> &'static str {
        match self {
            Self::Title => "title_key",
            Self::Author => "author_key",
            Self::Rating => "rating",
            Self::Added => "added_key",
            Self::Read => "read_key",
        }
    }
}

/// Whether the lowest or the highest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) enum Direction {
    #[serde(rename = "asc")]
    Ascending,
    #[serde(rename = "desc")]
    Descending,
}

impl Direction {
    pub(crate) fn reversed(self) -> Self {
        match self {
            Self::Ascending => Self::Descending,
            Self::Descending => Self::Ascending,
        }
    }

    pub(super) fn keyword(self) -> &'static str {
        match self {
            Self::Ascending => "ASC",
            Self::Descending => "DESC",
        }
    }

    /// The operator that holds between a later book and an earlier one.
    pub(super) fn comes_after(self) -> &'static str {
        match self {
            Self::Ascending => ">",
            Self::Descending => "<",
        }
    }
}

/// Books that lack what they are sorted by come last, in either direction. Ties go by the order of their import.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Order {
    /// None is the order of import alone.
    pub(crate) by: Option<SortBy>,
    pub(crate) direction: Direction,
}

impl Order {
    /// Unless a direction is given, words go from A to Z, and the best or the latest comes first.
    pub(crate) fn new(by: Option<SortBy>, direction: Option<Direction>) -> Self {
        let usual = match by {
            Some(SortBy::Title | SortBy::Author) => Direction::Ascending,
            Some(SortBy::Rating | SortBy::Added | SortBy::Read) | None => Direction::Descending,
        };
        Self { by, direction: direction.unwrap_or(usual) }
    }
}

/// The value of a book's sort column.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum SortKey {
    Rating(i64),
    Text(String),
}

impl FromValue for SortKey {
    fn from_value(value: Value) -> Option<Self> {
        match value {
            Value::Integer(rating) => rating.map(Self::Rating),
            Value::Bytes(bytes) => String::from_utf8(bytes?).ok().map(Self::Text),
            Value::Text(_) => None,
        }
    }
}

impl From<&SortKey> for Value {
    fn from(key: &SortKey) -> Self {
        match key {
            SortKey::Rating(rating) => (*rating).into(),
            SortKey::Text(text) => text.as_bytes().into(),
        }
    }
}

/// The place of the last book of a page. It holds the book's key, so it stays good if the book is changed or removed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Cursor {
    pub(super) order: Order,
    pub(super) key: Option<SortKey>,
    pub(super) id: u64,
}

impl Cursor {
    /// In the order of import, this is the book's ID alone.
    pub(crate) fn encode(&self) -> String {
        match self.order.by {
            None => self.id.to_string(),
            Some(_) => URL_SAFE_NO_PAD.encode(serde_json::to_vec(self).unwrap_or_default()),
        }
    }

    /// None unless `text` is a cursor for this order.
    pub(crate) fn decode(text: &str, order: Order) -> Option<Self> {
        let Some(by) = order.by else { return Some(Self { order, key: None, id: text.parse().ok()? }) };
        let cursor: Self = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(text).ok()?).ok()?;
        let fits_column = match cursor.key {
            Some(SortKey::Rating(_)) => by == SortBy::Rating,
            Some(SortKey::Text(_)) => by != SortBy::Rating,
            None => true,
        };
        if cursor.order == order && fits_column { Some(cursor) } else { None }
    }
}
