//! What a search finds and how books are sorted, for new books and for those that the first release stored.

#![allow(clippy::unwrap_used)]

use haul_books::{Answer, Book, Isbn, Reading, catalogue};
use haul_db::{Database, Result, Tx, params};
use haul_testkit::{Folder, Postgres, books};

use super::{Cursor, Direction, LibraryBook, LibraryFilter, ListedBook, Order, Shelf, SortBy};
use crate::store::location::DataLocation;

/// The ID of a database's first account.
const ACCOUNT: i64 = 1;
const HOBBIT: &str = "The Hobbit";
const STONE: &str = "Harry Potter and the Philosopher’s Stone";
const SNOWMAN: &str = "The Snowman";
const WIZARD: &str = "A Wizard of Earthsea";
const CPP: &str = "The C++ Programming Language";

/// In the order of their titles. An empty text is missing from the book.
const TITLES_AND_AUTHORS: [(&str, &str); 22] = [
    ("9/11 Report", ""),
    ("20,000 Leagues Under the Sea", "Jules Verne"),
    ("Alice in Wonderland", "Lewis Carroll"),
    (CPP, "Bjarne Stroustrup"),
    ("Dune 2", "Frank Herbert"),
    ("Dune 10", "Frank Herbert"),
    (STONE, "J.K. Rowling"),
    (HOBBIT, "J. R. R. Tolkien"),
    ("L'Étranger", "Camus, Albert, 1913-1960"),
    ("Mere Christianity", "Clive Staples Lewis"),
    ("Pride & Prejudice", "Jane Austen"),
    ("Slaughterhouse-Five", "Kurt Vonnegut, Jr."),
    (SNOWMAN, "Jo Nesbø"),
    ("Solaris", "Stanisław Lem"),
    ("Straße der Besten", "Herta Müller"),
    (WIZARD, "Ursula K. Le Guin"),
    ("Οδυσσεύς", "Όμηρος"),
    ("Война и мир", "Лев Толстой"),
    ("गोदान", "प्रेमचंद"),
    ("ノルウェイの森", "村上 春樹"),
    ("三体", "刘慈欣"),
    ("", "Nobody Known"),
];

fn isbn(number: usize) -> Isbn {
    let text = if TITLES_AND_AUTHORS[number].0 == HOBBIT { "080442957X".into() } else { books::isbn(number) };
    text.parse().unwrap()
}

fn book(number: usize) -> Book {
    let text = |text: &str| if text.is_empty() { None } else { Some(text.to_owned()) };
    let (title, author) = TITLES_AND_AUTHORS[number];
    Book { title: text(title), authors: Vec::from_iter(text(author)), ..Book::default() }
}

/// Every third book has no rating, and the others tie.
fn reading(number: usize) -> Reading {
    let shelf = ["read", "Your library, Wishlist"][number % 2];
    Reading::new(Some(shelf.into()), [None, Some(300), Some(450)][number % 3])
}

/// The books' numbers, shuffled. The factor has no divisor in common with their count.
fn import_order() -> impl DoubleEndedIterator<Item = usize> {
    (0..TITLES_AND_AUTHORS.len()).map(|place| place * 7 % TITLES_AND_AUTHORS.len())
}

fn add_account(tx: &mut Tx) -> Result<()> {
    tx.execute("INSERT INTO account (name, folded_name) VALUES ('reader', 'reader')", &[]).map(drop)
}

fn store_as_new(location: &DataLocation) {
    let store = |tx: &mut Tx| {
        add_account(tx)?;
        for number in import_order() {
            catalogue::record(tx, "service", isbn(number), &Answer::Found(book(number)))?;
        }
        super::add(
            tx,
            ACCOUNT,
            import_order().map(|number| ListedBook { isbn: isbn(number), reading: reading(number) }),
        )
    };
    location.open().unwrap().write(store).unwrap();
}

/// The catalogue found each book on the second day of 1970. Only the first still has its job, done on the third day.
fn store_as_first_release(location: &DataLocation) {
    let database = match &location.database {
        Some(url) => Database::postgres(url).unwrap(),
        None => Database::sqlite(&location.sqlite_file()).unwrap(),
    };
    database.migrate("server", &[include_str!("../001-server.sql")]).unwrap();
    let store = |tx: &mut Tx| {
        add_account(tx)?;
        for number in import_order() {
            let details = serde_json::to_string(&book(number)).unwrap();
            let sql = "INSERT INTO book (isbn, details, search, service, found_at) VALUES ($1, $2, 'old', 'service', 86400000)";
            tx.execute(sql, params![isbn(number).number(), &*details])?;
            let Reading { shelf, rating, .. } = reading(number);
            let sql = "INSERT INTO library (account_id, isbn, shelf, rating) VALUES ($1, $2, $3, $4)";
            tx.execute(sql, params![ACCOUNT, isbn(number).number(), shelf.as_deref(), rating])?;
        }
        let sql = "INSERT INTO job (id, account_id, kind, label, warnings, created_at, resumed_at)
                   VALUES (1, $1, 'import', 'list', '', 0, 0)";
        tx.execute(sql, params![ACCOUNT])?;
        let sql = "INSERT INTO job_row (job_id, number, line, state, settled_at, service, written, isbn)
                   VALUES (1, 1, 1, 1, 172800000, 'service', '', $1)";
        tx.execute(sql, params![isbn(0).number()])
    };
    database.write(store).unwrap();
}

fn whole_library() -> LibraryFilter {
    LibraryFilter { account: ACCOUNT, ..LibraryFilter::default() }
}

fn titles(books: Vec<LibraryBook>) -> Vec<String> {
    books.into_iter().map(|shelved| shelved.book.title.unwrap_or_default()).collect()
}

fn sorted(tx: &mut Tx, filter: &LibraryFilter, order: Order) -> Result<Vec<LibraryBook>> {
    filter.page(tx, order, 0, TITLES_AND_AUTHORS.len() as u64)
}

fn each_search_finds_its_book_and_no_other(tx: &mut Tx) -> Result<()> {
    let searches: &[(&[&str], &[&str])] = &[
        (&[HOBBIT], &["JRR Tolkien", "Tolkien, J.R.R.", "J R R Tolkien", "j.r.r.tolkien", "hobbit by tolkien"]),
        (&[HOBBIT], &["\"The Hobbit\"", "“The Hobbit”", "'the hobbit'", "«Hobbit»", "Hobbit, The", "ＨＯＢＢＩＴ"]),
        (&[HOBBIT], &["978-0-8044", "0-8044-29", "2957-X", "ISBN 978‑0‑8044", "0-8044-2957-x", "978 0 8044"]),
        (&[STONE], &["philosophers stone", "philosopher's", "Philosopher´s", "JK Rowling", "Rowling, J. K."]),
        (&[SNOWMAN], &["Nesbo", "NESBØ", "Nesbö", "nesboe"]),
        (&["Solaris"], &["Stanislaw Lem", "Lem, Stanisław"]),
        (&["Straße der Besten"], &["strasse", "Muller", "Mueller", "Mu\u{308}ller"]),
        (&["Mere Christianity"], &["C. S. Lewis", "CS Lewis"]),
        (&[WIZARD], &["LeGuin", "le guin"]),
        (&["Slaughterhouse-Five"], &["slaughterhouse five", "slaughterhousefive", "slaughterhouse–five"]),
        (&["L'Étranger"], &["l’etranger", "etranger", "Albert Camus"]),
        (&["Pride & Prejudice"], &["pride and prejudice", "Pride & Prejudice", "&"]),
        (&["20,000 Leagues Under the Sea"], &["20000 leagues", "20,000"]),
        (&["9/11 Report"], &["9/11"]),
        (&[CPP], &["c++"]),
        (&["Οδυσσεύς"], &["ΟΔΥΣΣΕΥΣ", "οδυσ", "ομηρος"]),
        (&["Война и мир"], &["ВОЙНА И МИР", "Толстой, Лев"]),
        (&["गोदान"], &["गोदान", "प्रेमचंद"]),
        (&["ノルウェイの森"], &["ノルウェイ", "ﾉﾙｳｪｲ", "村上春樹", "森 村"]),
        (&["三体"], &["三体", "《三体》", "刘慈欣"]),
        (&["Dune 2", "Dune 10"], &["dune", "F. Herbert"]),
        (&[], &["%", "h_bbit", "!", "\0", "hobbit rowling", "गदान"]),
    ];
    for (expected, spellings) in searches {
        for &search in *spellings {
            let filter = LibraryFilter { search: search.into(), ..whole_library() };
            assert_eq!(titles(sorted(tx, &filter, Order::new(Some(SortBy::Title), None))?), *expected, "{search}");
            assert_eq!(filter.count(tx)?, expected.len() as u64, "{search}");
        }
    }
    Ok(())
}

fn books_are_sorted_as_on_a_shelf_and_those_without_a_value_come_last(tx: &mut Tx) -> Result<()> {
    let mut listed = |by, direction| sorted(tx, &whole_library(), Order::new(by, direction));
    let mut expected = TITLES_AND_AUTHORS.map(|(title, _)| title);
    assert_eq!(titles(listed(None, None)?), Vec::from_iter(import_order().rev().map(|number| expected[number])));
    assert_eq!(titles(listed(Some(SortBy::Title), None)?), expected);
    expected[..TITLES_AND_AUTHORS.len() - 1].reverse();
    assert_eq!(titles(listed(Some(SortBy::Title), Some(Direction::Descending))?), expected);

    let by_author = listed(Some(SortBy::Author), None)?;
    let authors = Vec::from_iter(by_author.iter().map(|shelved| shelved.book.authors.concat())).join("|");
    let expected = "Jane Austen|Camus, Albert, 1913-1960|Lewis Carroll|Frank Herbert|Frank Herbert|Nobody Known|\
        Ursula K. Le Guin|Stanisław Lem|Clive Staples Lewis|Herta Müller|Jo Nesbø|J.K. Rowling|Bjarne Stroustrup|\
        J. R. R. Tolkien|Jules Verne|Kurt Vonnegut, Jr.|Όμηρος|Лев Толстой|प्रेमचंद|刘慈欣|村上 春樹|";
    assert_eq!(authors, expected);
    assert_eq!(titles(by_author)[3..5], ["Dune 2", "Dune 10"]);

    let ratings = |books: Vec<LibraryBook>| {
        let mut ratings = Vec::from_iter(books.iter().map(|shelved| shelved.reading.rating));
        ratings.dedup();
        ratings
    };
    assert_eq!(ratings(listed(Some(SortBy::Rating), None)?), [Some(450), Some(300), None]);
    assert_eq!(ratings(listed(Some(SortBy::Rating), Some(Direction::Ascending))?), [Some(300), Some(450), None]);
    Ok(())
}

fn pages_and_cursors_give_each_book_once_in_every_order(tx: &mut Tx) -> Result<()> {
    let sorts = [SortBy::Title, SortBy::Author, SortBy::Rating, SortBy::Added, SortBy::Read].map(Some);
    let orders = sorts
        .into_iter()
        .chain([None])
        .flat_map(|by| [Direction::Ascending, Direction::Descending].map(|direction| Order { by, direction }));
    let on_shelf = LibraryFilter { shelf: "read".into(), ..whole_library() };
    for order in orders {
        for (filter, size) in [(&whole_library(), 1), (&whole_library(), 4), (&on_shelf, 3)] {
            let all = titles(sorted(tx, filter, order)?);
            let mut after = None;
            for (number, expected) in (0..).zip(all.chunks(size as usize)) {
                assert_eq!(titles(filter.page(tx, order, number * size, size)?), expected, "{order:?}");
                let batch = filter.batch(tx, order, after.as_ref(), size)?;
                assert_eq!(titles(batch.books), expected, "{order:?}");
                after = batch.next.map(|cursor| Cursor::decode(&cursor.encode(), order).unwrap());
            }
            assert!(!all.is_empty() && after.is_none(), "{order:?}");
        }
    }
    Ok(())
}

fn a_cell_with_two_shelves_puts_a_book_on_both(tx: &mut Tx) -> Result<()> {
    let shelf = |name: &str| Shelf { name: name.into(), books: 11 };
    assert_eq!(super::shelves(tx, ACCOUNT)?, ["read", "Wishlist", "Your library"].map(shelf));
    for (name, books) in [("Wishlist", 11), ("Your library, Wishlist", 11), ("Wish", 0)] {
        assert_eq!(LibraryFilter { shelf: name.into(), ..whole_library() }.count(tx)?, books, "{name}");
    }
    Ok(())
}

fn check_library(database: &Database) {
    database.read(each_search_finds_its_book_and_no_other).unwrap();
    database.read(books_are_sorted_as_on_a_shelf_and_those_without_a_value_come_last).unwrap();
    database.read(pages_and_cursors_give_each_book_once_in_every_order).unwrap();
    database.read(a_cell_with_two_shelves_puts_a_book_on_both).unwrap();
}

fn new_books_are_found_and_sorted(database: Option<String>) {
    let folder = Folder::new();
    let location = DataLocation { data: folder.path().into(), database };
    store_as_new(&location);
    check_library(&location.open().unwrap());
}

fn books_of_the_first_release_are_found_and_sorted(database: Option<String>) {
    let folder = Folder::new();
    let location = DataLocation { data: folder.path().into(), database };
    store_as_first_release(&location);
    let database = location.open().unwrap();
    check_library(&database);
    let latest = database.read(|tx| whole_library().page(tx, Order::new(Some(SortBy::Added), None), 0, 2)).unwrap();
    assert_eq!([latest[0].day_added(), latest[1].day_added()], ["1970-01-03", "1970-01-02"]);
    assert_eq!((latest[0].isbn, &latest[0].reading), (isbn(0), &reading(0)));
}

#[test]
fn sqlite() {
    new_books_are_found_and_sorted(None);
    books_of_the_first_release_are_found_and_sorted(None);
}

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn postgres() {
    for check in [new_books_are_found_and_sorted, books_of_the_first_release_are_found_and_sorted] {
        let postgres = Postgres::start();
        check(Some(postgres.url()));
    }
}
