//! What is known about one edition.

use serde::{Deserialize, Serialize};

/// An edition as a service describes it. Any part may be missing. The catalogue stores it as JSON.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Book {
    /// Its title.
    pub title: Option<String>,
    /// Its subtitle.
    pub subtitle: Option<String>,
    /// Its authors, in the service's order.
    pub authors: Vec<String>,
    /// Its publisher.
    pub publisher: Option<String>,
    /// When it came out, as free text.
    pub published: Option<String>,
    /// How many pages it has.
    pub pages: Option<u64>,
    /// Where to fetch a picture of its cover.
    pub cover_url: Option<String>,
}
