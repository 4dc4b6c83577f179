//! Where a reader is in the library. Every link and form carries this on, so that they come back to the same place.

use haul_books::Isbn;
use serde::{Deserialize, Serialize};

use crate::store::library::{Direction, LibraryFilter, Order, SortBy};

/// The query of the library's page. What has its default is left out of an address.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct LibraryView {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) q: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) shelf: String,
    pub(super) sort: Option<SortBy>,
    pub(super) order: Option<Direction>,
    pub(super) page: Option<u64>,
}

impl LibraryView {
    pub(super) fn filter(&self, account: i64) -> LibraryFilter {
        LibraryFilter { account, search: self.q.clone(), shelf: self.shelf.clone() }
    }

    pub(super) fn book_order(&self) -> Order {
        Order::new(self.sort, self.order)
    }

    pub(super) fn has_search(&self) -> bool {
        !self.q.trim().is_empty()
    }

    pub(super) fn is_whole_library(&self) -> bool {
        !self.has_search() && self.shelf.is_empty()
    }

    fn query(&self) -> String {
        serde_urlencoded::to_string(self).unwrap_or_default()
    }

    fn at(&self, path: &str) -> String {
        let query = self.query();
        if query.is_empty() { path.into() } else { format!("{path}?{query}") }
    }

    /// What the search form sends beside the search, as names and values.
    pub(super) fn hidden_fields(&self) -> Vec<(String, String)> {
        let kept = Self { q: String::new(), page: None, ..self.clone() };
        serde_urlencoded::from_str(&kept.query()).unwrap_or_default()
    }

    pub(super) fn address(&self) -> String {
        self.at("/library")
    }

    pub(super) fn page_address(&self, page: u64) -> String {
        Self { page: Some(page), ..self.clone() }.address()
    }

    pub(super) fn shelf_address(&self, shelf: &str) -> String {
        Self { shelf: shelf.into(), page: None, ..self.clone() }.address()
    }

    /// The order that is in use is reversed.
    pub(super) fn sort_address(&self, sort: Option<SortBy>) -> String {
        let order = if sort == self.sort { Some(self.book_order().direction.reversed()) } else { None };
        Self { sort, order, page: None, ..self.clone() }.address()
    }

    pub(super) fn export_address(&self) -> String {
        let address = Self { page: None, ..self.clone() }.at("/api/v1/books.csv");
        if self.is_whole_library() { address } else { format!("{address}&name_selection=true") }
    }

    pub(super) fn book_address(&self, isbn: &Isbn) -> String {
        self.at(&format!("/library/{isbn}"))
    }

    pub(super) fn book_action_address(&self, isbn: &Isbn, action: &str) -> String {
        self.at(&format!("/library/{isbn}/{action}"))
    }
}
