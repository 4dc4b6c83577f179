//! Each user's books: storing them, and finding them by words, shelf and order.

mod author_name;
mod book;
mod entries;
mod listing;
mod order;
mod search;
mod shelves;
mod sort_keys;
#[cfg(test)]
mod tests;
pub(super) mod words;

pub(crate) use book::{BookEdit, LibraryBook};
pub(crate) use entries::{ListedBook, add, edit, get, make_missing_keys, remove};
pub(crate) use listing::LibraryFilter;
pub(crate) use order::{Cursor, Direction, Order, SortBy};
pub(crate) use shelves::{Shelf, shelves};
