//! What readers bring with their books, and how it comes back in an export.

use haul_books::{Book, ExportedBook, Reading, without_markup};
use haul_lists::spreadsheet::{CsvTarget, CsvWriter};
use serde_json::{Value, json};

use crate::lists::{A, B, read, warnings};

const GOODREADS: &str = "Title,Author,Author l-f,Additional Authors,ISBN13,My Rating,Date Read,Date Added,Bookshelves,\
    Bookshelves with positions,Exclusive Shelf,My Review,Private Notes\n\
    First,Ann Writer,\"Writer, Ann\",\"Bo One, Cy Two\",9780306406157,4,2021/03/04,2020/11/15,\"sea, read, 2021\",\
    \"sea (#1)\",read,\"=Good.<br/>\"\"Very\"\", good\n\n# really\",- lent to Di\n";
const LIBRARY_THING: &str = "Title\tPrimary Author\tSecondary Author\tReview\tComment\tPrivate Comment\tDate Started\t\
    Date Read\tTags\tCollections\tISBN\tEntry Date\n\
    First\tWriter, Ann\tOne, Bo|Two, Cy\tGood\tSigned\tLent\t[2007-04-16]\t[2007-05-08]\tsea, roman noir\t\
    Your library, Wishlist\t[0306406152]\t[2006-08-09]\n";
const STORY_GRAPH: &str = "Title,Authors,ISBN/UID,Read Status,Date Added,Last Date Read,Dates Read,Star Rating,Review,Tags\n\
    First,\"Ann Writer, Bo One\",9780306406157,read,2021/05/10,2022/02,\"2021/06/01-2021/06/09, 2022/02\",4.25,Good,\"sea, ships\"\n";
const CALIBRE: &str = "authors,rating,timestamp,isbn,comments,tags,title\n\
    \"Writer, Ann & Bo One\",\"5\",\"2021-01-19T22:41:16+01:00\",\"9780306406157\",\"<p>Signed</p>\",\"Sea, Ships\",\"First\"\n";

#[track_caller]
fn reading(list: &str) -> Reading {
    read("list.csv", list).unwrap().remove(0).reading
}

#[track_caller]
fn stored(list: &str) -> Value {
    serde_json::from_str(&reading(list).to_json()).unwrap()
}

#[test]
fn each_site_s_shelves_authors_dates_reviews_and_notes_are_kept() {
    let goodreads = json!({
        "shelf": "read", "shelves": ["read", "sea", "2021"], "rating": 400, "authors": ["Ann Writer", "Bo One", "Cy Two"],
        "date_added": "2020-11-15", "date_read": "2021-03-04",
        "review": "=Good.<br/>\"Very\", good\n\n# really", "notes": "- lent to Di",
    });
    assert_eq!(stored(GOODREADS), goodreads);
    let library_thing = json!({
        "shelf": "Your library, Wishlist", "shelves": ["Your library", "Wishlist", "sea", "roman noir"],
        "authors": ["Writer, Ann", "One, Bo", "Two, Cy"],
        "date_added": "2006-08-09", "date_started": "2007-04-16", "date_read": "2007-05-08",
        "review": "Good", "notes": "Signed\n\nLent",
    });
    assert_eq!(stored(LIBRARY_THING), library_thing);
    let story_graph = json!({
        "shelf": "read", "shelves": ["read", "sea", "ships"], "rating": 425, "authors": ["Ann Writer", "Bo One"],
        "date_added": "2021-05-10", "date_read": "2022/02", "dates_read": "2021/06/01-2021/06/09, 2022/02",
        "review": "Good",
    });
    assert_eq!(stored(STORY_GRAPH), story_graph);
    let calibre = json!({
        "shelves": ["Sea", "Ships"], "rating": 500, "authors": ["Writer, Ann", "Bo One"],
        "date_added": "2021-01-19", "notes": "<p>Signed</p>",
    });
    assert_eq!(stored(CALIBRE), calibre);
    assert_eq!([reading(GOODREADS).day_read(), reading(STORY_GRAPH).day_read()], [Some("2021-03-04"), None]);
}

#[test]
fn a_row_with_no_isbn_keeps_all_else_even_if_no_row_has_one() {
    for written in ["", "B00ABC1234"] {
        let row = read("list.csv", GOODREADS.replace(A, written)).unwrap().remove(0);
        assert!(row.isbn.is_err() && haul_books::lacks_isbn(&row.written));
        assert_eq!((row.title.as_deref(), row.reading), (Some("First"), reading(GOODREADS)));
    }
}

fn csv(cells: Vec<String>) -> String {
    let mut bytes = Vec::new();
    let mut sheet = CsvWriter::new(&mut bytes, CsvTarget::File);
    sheet.write(ExportedBook::HEADINGS).unwrap();
    sheet.write(cells).unwrap();
    drop(sheet);
    String::from_utf8(bytes).unwrap()
}

#[test]
fn an_export_read_again_gives_the_same_reading() {
    let book = Book { authors: vec!["The Service's Author".into()], ..Book::default() };
    for original in [GOODREADS, LIBRARY_THING, STORY_GRAPH, CALIBRE, A].map(reading) {
        let exported = ExportedBook::new(A.parse().unwrap(), book.clone(), original.clone());
        assert_eq!(reading(&serde_json::to_string(&exported).unwrap()), original);
        assert_eq!(reading(&csv(exported.cells())), original);
        assert_eq!(Reading::from_json(&original.to_json()), original);
    }
}

#[test]
fn an_export_s_isbns_survive_a_spreadsheet_that_rounds_every_number() {
    for isbn in [A, B, "9791090636071", "9780000000019"] {
        let mut cells = ExportedBook::new(isbn.parse().unwrap(), Book::default(), Reading::default()).cells();
        for cell in &mut cells {
            match cell.parse::<u64>() {
                Ok(number) if cell.len() > 11 => *cell = format!("{:.5}E+12", number as f64 / 1e12),
                Ok(number) => *cell = number.to_string(),
                Err(_) => {}
            }
        }
        assert_eq!(read("books.csv", csv(cells)).unwrap()[0].isbn, Ok(isbn.parse().unwrap()));
    }
}

#[test]
fn dates_that_a_spreadsheet_has_rewritten_are_read_in_the_list_s_own_order_and_never_guessed() {
    let list = |read: &str, added: &str| format!("ISBN;Date Read;Date Added\n{A};{read};{added}");
    for (read, added) in [
        ("3/4/2021", "11/15/2020"),
        ("04/03/2021", "15/11/2020"),
        ("3/4/21", "11/15/20"),
        ("3/4/2021 0:00", "11/15/2020 1:30 PM"),
        ("04.03.2021", ""),
        ("4-Mar-21", ""),
        ("44259", ""),
        ("March 4, 2021", ""),
        ("4 Mar 2021", ""),
    ] {
        assert_eq!(reading(&list(read, added)).date_read.unwrap(), "2021-03-04", "{read}");
        assert!(warnings(list(read, added)).is_empty());
    }
    let ambiguous = list("03/04/2021", "01/01/2020");
    assert_eq!(reading(&ambiguous).date_read.unwrap(), "03/04/2021");
    assert!(warnings(ambiguous)[0].contains("line 2: a date could have its day or its month first"));
}

#[test]
fn a_rating_that_is_not_out_of_five_is_left_out_with_a_warning() {
    let list = format!("ISBN,Rating\n{A},４.５\n{A},0\n{A},8/10");
    let ratings = Vec::from_iter(read("list.csv", &list).unwrap().iter().map(|row| row.reading.rating));
    assert_eq!(ratings, [Some(450), None, None]);
    assert_eq!(warnings(list), ["list.csv, line 4: a rating is left out, since it is not a number of stars up to 5"]);
}

#[test]
fn a_later_import_moves_a_book_and_loses_nothing_else() {
    let mut stored = reading(&format!("ISBN,Shelf,Tags,Rating,Notes\n{A},to-read,sea,3,Lent"));
    stored.update(reading(&format!("ISBN,Shelf,Tags,Review\n{A},read,ships,Good")));
    stored.update(reading(&format!("ISBN,Tags,Rating\n{A},signed,5")));
    stored.update(reading(A));
    let all = format!("ISBN,Shelf,Tags,Rating,Review,Notes\n{A},read,\"ships, sea, signed\",5,Good,Lent");
    assert_eq!(stored, reading(&all));
}

#[test]
fn the_rows_of_one_book_are_joined() {
    let rows = read("list.csv", format!("ISBN,Shelf,Rating,Notes\n{A},home,4,\n{A},work,,Lent\n{A},,2,Old")).unwrap();
    let joined = Reading::of_rows(&Vec::from_iter(rows.iter().map(|row| &row.reading)));
    assert_eq!(joined, reading(&format!("ISBN,Shelf,Tags,Rating,Notes\n{A},home,work,4,Lent")));
}

#[test]
fn typed_shelves_keep_the_main_one_while_it_is_among_them() {
    let mut edited = reading(GOODREADS);
    edited.set_shelves(" ships ,read,, ships");
    assert_eq!((edited.shelf.as_deref(), edited.shelves.join("|")), (Some("read"), "read|ships".into()));
    edited.set_shelves("ships; sea");
    assert_eq!((edited.shelf.as_deref(), edited.shelves.join("|")), (Some("ships"), "ships|sea".into()));
    edited.set_shelves("");
    assert_eq!((edited.shelf, edited.shelves.len()), (None, 0));
}

#[test]
fn a_review_is_shown_with_line_breaks_for_its_tags() {
    assert_eq!(without_markup("<div><b>Good</b>.<br/><br/>1 < 2</div>"), "Good.\n\n1 < 2");
}
