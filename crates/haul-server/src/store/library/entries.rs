//! Reads and writes the rows of the table `library`. Every write goes through `save`, which keeps the keys true.

use std::collections::HashMap;

use haul_books::catalogue::parse_details;
use haul_books::{Isbn, Reading};
use haul_db::{Result, Tx, Value, params};

use super::book::{BookEdit, LibraryBook};
use super::search::search_key;
use super::shelves::reshelve;
use super::sort_keys::{author_key, title_key};
use crate::store::reading;

/// The books that are in memory at once while many are written. Chosen, not measured.
const BATCH_SIZE: usize = 1024;
const SELECT_BOOKS: &str = "SELECT library.isbn, details, reading, shelf, rating, imported_at, are_shelves_edited,
        is_rating_edited, EXISTS (SELECT 1 FROM cover WHERE cover.isbn = library.isbn)
    FROM library JOIN book ON book.isbn = library.isbn";

type BookCells = (u64, String, Option<String>, Option<String>, Option<u64>, i64, bool, bool, bool);

/// A book as one list has it.
pub(crate) struct ListedBook {
    pub(crate) isbn: Isbn,
    pub(crate) reading: Reading,
}

fn library_book(cells: BookCells) -> LibraryBook {
    let (isbn, details, json, shelf, rating, imported_at, are_shelves_edited, is_rating_edited, has_cover) = cells;
    LibraryBook {
        isbn: Isbn::from_number(isbn),
        book: parse_details(&details),
        reading: reading::from_columns(json, shelf, rating),
        has_cover,
        imported_at,
        are_shelves_edited,
        is_rating_edited,
    }
}

pub(super) fn select(tx: &mut Tx, condition: &str, values: &[Value]) -> Result<Vec<LibraryBook>> {
    Ok(tx.all(&format!("{SELECT_BOOKS} WHERE {condition}"), values)?.into_iter().map(library_book).collect())
}

/// Stores books. Those that are new to the library get their IDs in this order.
fn save(tx: &mut Tx, account: i64, books: &[LibraryBook]) -> Result<()> {
    let table = "library (account_id, isbn, imported_at, shelf, rating, reading, are_shelves_edited, is_rating_edited,
                          search_key, title_key, author_key, added_key, read_key)";
    let on_conflict = "ON CONFLICT (account_id, isbn) DO UPDATE
        SET shelf = excluded.shelf, rating = excluded.rating, reading = excluded.reading,
            are_shelves_edited = excluded.are_shelves_edited, is_rating_edited = excluded.is_rating_edited,
            search_key = excluded.search_key, title_key = excluded.title_key, author_key = excluded.author_key,
            added_key = excluded.added_key, read_key = excluded.read_key";
    let sort_key = |key: Option<&str>| Value::from(key.map(str::as_bytes));
    let values = |shelved: &LibraryBook| {
        [
            account.into(),
            shelved.isbn.number().into(),
            shelved.imported_at.into(),
            shelved.reading.shelf.as_deref().into(),
            shelved.reading.rating.into(),
            shelved.reading.to_json().as_str().into(),
            shelved.are_shelves_edited.into(),
            shelved.is_rating_edited.into(),
            search_key(shelved).as_str().into(),
            sort_key(title_key(shelved).as_deref()),
            sort_key(author_key(shelved).as_deref()),
            sort_key(Some(&shelved.day_added())),
            sort_key(shelved.reading.day_read()),
        ]
    };
    tx.upsert_all(table, on_conflict, books.iter().map(values))?;
    reshelve(tx, account, books)
}

pub(crate) fn get(tx: &mut Tx, account: i64, isbn: Isbn) -> Result<Option<LibraryBook>> {
    Ok(select(tx, "account_id = $1 AND library.isbn = $2", params![account, isbn.number()])?.pop())
}

fn get_all(tx: &mut Tx, account: i64, isbns: &[Value]) -> Result<Vec<LibraryBook>> {
    let sql = format!("{SELECT_BOOKS} WHERE account_id = $1 AND library.isbn IN");
    Ok(tx.all_in_with(&sql, params![account], isbns)?.into_iter().map(library_book).collect())
}

/// Adds the books of one list, or updates them if they are there. Each must be listed once, and be in the catalogue.
pub(crate) fn add(tx: &mut Tx, account: i64, listed: impl Iterator<Item = ListedBook>) -> Result<()> {
    let mut listed = listed.peekable();
    while listed.peek().is_some() {
        add_batch(tx, account, listed.by_ref().take(BATCH_SIZE).collect())?;
    }
    Ok(())
}

fn add_batch(tx: &mut Tx, account: i64, listed: Vec<ListedBook>) -> Result<()> {
    let isbns = Vec::from_iter(listed.iter().map(|book| Value::from(book.isbn.number())));
    let stored = get_all(tx, account, &isbns)?.into_iter();
    let mut stored: HashMap<Isbn, LibraryBook> = stored.map(|shelved| (shelved.isbn, shelved)).collect();
    let details = tx.all_in("SELECT isbn, details FROM book WHERE isbn IN", &isbns)?;
    let details: HashMap<u64, String> = details.into_iter().collect();

    let mut changed = Vec::new();
    for ListedBook { isbn, reading } in listed {
        if let Some(mut shelved) = stored.remove(&isbn) {
            let before = shelved.reading.clone();
            shelved.apply_import(reading);
            if shelved.reading != before {
                changed.push(shelved);
            }
        } else if let Some(details) = details.get(&isbn.number()) {
            changed.push(LibraryBook::new(isbn, parse_details(details), reading, tx.now()));
        }
    }
    save(tx, account, &changed)
}

/// Returns the book as it is now, or None if the library does not have it.
pub(crate) fn edit(tx: &mut Tx, account: i64, isbn: Isbn, edit: &BookEdit) -> Result<Option<LibraryBook>> {
    let Some(mut shelved) = get(tx, account, isbn)? else { return Ok(None) };
    shelved.apply_edit(edit);
    save(tx, account, std::slice::from_ref(&shelved))?;
    Ok(Some(shelved))
}

pub(crate) fn remove(tx: &mut Tx, account: i64, isbn: Isbn) -> Result<bool> {
    Ok(tx.execute("DELETE FROM library WHERE account_id = $1 AND isbn = $2", params![account, isbn.number()])? > 0)
}

/// Makes the keys of a batch of the books that a migration has left without, and returns how many it had.
pub(crate) fn make_missing_keys(tx: &mut Tx) -> Result<usize> {
    // With a join or without this order, PostgreSQL reads past all the finished books for each batch.
    let sql = "SELECT account_id, isbn FROM library WHERE search_key IS NULL ORDER BY account_id, isbn LIMIT $1";
    let missing = tx.all::<(i64, u64)>(sql, params![BATCH_SIZE as u64])?;
    let mut made = 0;
    for of_account in missing.chunk_by(|(account, _), (next_account, _)| account == next_account) {
        let (account, _) = of_account[0];
        let isbns = Vec::from_iter(of_account.iter().map(|&(_, isbn)| Value::from(isbn)));
        let books = get_all(tx, account, &isbns)?;
        save(tx, account, &books)?;
        made += books.len();
    }
    Ok(made)
}
