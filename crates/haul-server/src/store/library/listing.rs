//! Counts and lists the books that a search and a shelf select.

use haul_books::SHELF_SEPARATORS;
use haul_db::{Result, Tx, Value, params};

use super::book::LibraryBook;
use super::entries;
use super::order::{Cursor, Order, SortBy};
use super::search;

/// Some of an account's books: those on a shelf, if it is not empty, that have all the words of a search.
#[derive(Clone, Default)]
pub(crate) struct LibraryFilter {
    pub(crate) account: i64,
    pub(crate) search: String,
    pub(crate) shelf: String,
}

/// Some books in order.
pub(crate) struct BookBatch {
    pub(crate) books: Vec<LibraryBook>,
    /// Where the next batch begins, if there are more books.
    pub(crate) next: Option<Cursor>,
}

/// A condition on the table `library`, with the values of its parameters.
struct Condition {
    sql: String,
    values: Vec<Value>,
}

impl Condition {
    /// Returns the name of a new parameter that has this value.
    fn bind(&mut self, value: impl Into<Value>) -> String {
        self.values.push(value.into());
        format!("${}", self.values.len())
    }

    fn and(&mut self, sql: &str) {
        self.sql.push_str(" AND ");
        self.sql.push_str(sql);
    }

    /// The IDs are chosen first, so that the skipped books are not read whole.
    fn select(mut self, tx: &mut Tx, order_by: &str, skipped: u64, limit: u64) -> Result<Vec<LibraryBook>> {
        let range = format!("LIMIT {} OFFSET {}", self.bind(limit), self.bind(skipped));
        let ids = format!("SELECT id FROM library WHERE {} ORDER BY {order_by} {range}", self.sql);
        entries::select(tx, &format!("id IN ({ids}) ORDER BY {order_by}"), &self.values)
    }
}

fn like_pattern(term: &str) -> String {
    format!("%{}%", term.replace('!', "!!").replace('%', "!%").replace('_', "!_"))
}

impl LibraryFilter {
    fn condition(&self) -> Condition {
        let mut condition = Condition { sql: "account_id = $1".into(), values: vec![self.account.into()] };
        if self.shelf.contains(SHELF_SEPARATORS) {
            // No shelf has such a name, but the API's field `shelf` is a list's whole cell, which may name several.
            let cell = condition.bind(self.shelf.as_str());
            condition.and(&format!("shelf = {cell}"));
        } else if !self.shelf.is_empty() {
            let name = condition.bind(self.shelf.as_str());
            condition.and(&format!(
                "EXISTS (SELECT 1 FROM shelving WHERE shelving.account_id = $1 AND name = {name} AND shelving.isbn = library.isbn)"
            ));
        }
        for term in search::terms(&self.search) {
            let pattern = condition.bind(like_pattern(&term).as_str());
            condition.and(&format!("search_key LIKE {pattern} ESCAPE '!'"));
        }
        condition
    }

    pub(crate) fn count(&self, tx: &mut Tx) -> Result<u64> {
        let condition = self.condition();
        tx.one(&format!("SELECT count(*) FROM library WHERE {}", condition.sql), &condition.values)
    }

    /// The books of a numbered page: up to `limit`, without the first `skipped`.
    pub(crate) fn page(&self, tx: &mut Tx, order: Order, skipped: u64, limit: u64) -> Result<Vec<LibraryBook>> {
        let direction = order.direction.keyword();
        let order_by = match order.by {
            Some(by) => format!("{} {direction} NULLS LAST, id {direction}", by.column()),
            None => format!("id {direction}"),
        };
        self.condition().select(tx, &order_by, skipped, limit)
    }

    /// Up to `size` books from after a cursor, or from the start. The last batch takes no longer than the first.
    ///
    /// The books with a key and those without are asked for apart, since each part is then one range of an index.
    pub(crate) fn batch(&self, tx: &mut Tx, order: Order, after: Option<&Cursor>, size: u64) -> Result<BookBatch> {
        // One more than is needed shows whether there is a next batch.
        let wanted = size + 1;
        let keyless_cursor = after.filter(|cursor| cursor.key.is_none());
        let mut books = match order.by {
            Some(by) if keyless_cursor.is_none() => self.with_key(tx, by, order, after, wanted)?,
            _ => Vec::new(),
        };
        let missing = wanted - books.len() as u64;
        if missing > 0 {
            books.extend(self.without_key(tx, order, keyless_cursor, missing)?);
        }
        let has_more = books.len() as u64 > size;
        books.truncate(size as usize);
        let next = match books.last() {
            Some(last) if has_more => Some(self.cursor_at(tx, order, last)?),
            _ => None,
        };
        Ok(BookBatch { books, next })
    }

    fn with_key(
        &self,
        tx: &mut Tx,
        by: SortBy,
        order: Order,
        after: Option<&Cursor>,
        limit: u64,
    ) -> Result<Vec<LibraryBook>> {
        let column = by.column();
        let mut condition = self.condition();
        if let Some(Cursor { key: Some(key), id, .. }) = after {
            let place = format!("({}, {})", condition.bind(key), condition.bind(*id));
            condition.and(&format!("({column}, id) {} {place}", order.direction.comes_after()));
        } else {
            condition.and(&format!("{column} IS NOT NULL"));
        }
        let direction = order.direction.keyword();
        condition.select(tx, &format!("{column} {direction}, id {direction}"), 0, limit)
    }

    /// In the order of import, no book has a key.
    fn without_key(&self, tx: &mut Tx, order: Order, after: Option<&Cursor>, limit: u64) -> Result<Vec<LibraryBook>> {
        let mut condition = self.condition();
        if let Some(by) = order.by {
            condition.and(&format!("{} IS NULL", by.column()));
        }
        if let Some(cursor) = after {
            let id = condition.bind(cursor.id);
            condition.and(&format!("id {} {id}", order.direction.comes_after()));
        }
        condition.select(tx, &format!("id {}", order.direction.keyword()), 0, limit)
    }

    fn cursor_at(&self, tx: &mut Tx, order: Order, shelved: &LibraryBook) -> Result<Cursor> {
        let column = order.by.map_or("NULL", SortBy::column);
        let sql = format!("SELECT id, {column} FROM library WHERE account_id = $1 AND isbn = $2");
        let (id, key) = tx.one(&sql, params![self.account, shelved.isbn.number()])?;
        Ok(Cursor { order, key, id })
    }
}
