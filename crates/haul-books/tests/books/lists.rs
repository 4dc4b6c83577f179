//! Lists of books as the book sites export them and as people type them.

use std::io::Cursor;
use std::sync::{Arc, mpsc};

use haul_books::{BookRow, ENCODING_ADVICE, read_book_rows};
use haul_lists::{Input, ListSource};

pub(crate) const A: &str = "9780306406157";
pub(crate) const B: &str = "9780804429573";

fn read_from(source: &ListSource, text: impl AsRef<[u8]>) -> Result<Vec<BookRow>, String> {
    let entries = read_book_rows(source, Input::Stream(Box::new(Cursor::new(text.as_ref().to_vec()))));
    entries.and_then(Iterator::collect).map_err(|error| error.to_string())
}

pub(crate) fn read(name: &str, text: impl AsRef<[u8]>) -> Result<Vec<BookRow>, String> {
    read_from(&ListSource::new(name), text)
}

#[track_caller]
pub(crate) fn warnings(text: impl AsRef<[u8]>) -> Vec<String> {
    let (sender, warnings) = mpsc::channel();
    let warn = Arc::new(move |warning| sender.send(warning).unwrap());
    read_from(&ListSource { warn, ..ListSource::new("list.csv") }, text).unwrap();
    warnings.try_iter().collect()
}

/// Each row's ISBN, or `-` if it has none.
#[track_caller]
fn isbns(name: &str, text: impl AsRef<[u8]>) -> Vec<String> {
    read(name, text).unwrap().iter().map(|entry| entry.isbn.as_ref().map_or("-".into(), ToString::to_string)).collect()
}

fn kept(entry: &BookRow) -> (Option<&str>, Option<&str>, Option<u64>) {
    (entry.title.as_deref(), entry.reading.shelf.as_deref(), entry.reading.rating)
}

const GOODREADS: &str = "Book Id,Title,Author,ISBN,ISBN13,My Rating,Average Rating,Bookshelves,Exclusive Shelf,My Review\n\
    306406152,First,\"Writer, A\",\"=\"\"080442957X\"\"\",\"=\"\"\"\"\",4,3.5,\"a, b\",read,\"Two\nlines\"\n\
    340013818,No number,B,\"=\"\"\"\"\",\"=\"\"\"\"\",0,4.1,,to-read,Compare 9780306406157\n";

#[test]
fn a_goodreads_export_keeps_shelf_and_rating_and_guesses_nothing_from_other_columns() {
    let entries = read("export.csv", GOODREADS).unwrap();
    assert_eq!(isbns("export.csv", GOODREADS), [B, "-"]);
    assert_eq!(kept(&entries[0]), (Some("First"), Some("read"), Some(400)));
    assert_eq!((entries[1].line, kept(&entries[1])), (4, (Some("No number"), Some("to-read"), None)));
}

#[test]
fn an_export_that_a_spreadsheet_has_saved_again_gives_the_same_books() {
    let semicolons = "My books\r\n\r\nBOOK ID;TITLE;ISBN;ISBN13\r\n1;a;306406152;9,78031E+12\r\n;;;\r\n2;b;80442957X;9,7808E+12\r\n3;c;;9,79109E+12\r\n";
    assert_eq!(isbns("export.csv", semicolons), [A, B, "-"]);
    let utf16 = format!("\u{feff}{}", semicolons.replace(';', "\t"));
    assert_eq!(isbns("export.txt", Vec::from_iter(utf16.encode_utf16().flat_map(u16::to_le_bytes))), [A, B, "-"]);
    let wrapped = "\"Book Id,Title,ISBN\"\n\"1,a,\"\"=\"\"\"\"0306406152\"\"\"\"\"\"\"\n";
    assert_eq!(isbns("export.csv", wrapped), [A]);
}

#[test]
fn the_other_sites_exports_are_read() {
    let library_thing = b"Book Id\tTitle\tRating\tCollections\tISBN\tISBNs\n1\tCaf\xe9\t3.5\tYour library\t[0306406152]\t\n2\tb\t\t\t[]\t080442957X, 9780804429573\n3\tc\t\t\t[]\t\n";
    assert_eq!(isbns("export.tsv", library_thing), [A, B, "-"]);
    assert_eq!(
        kept(&read("export.tsv", library_thing).unwrap()[0]),
        (Some("Caf\u{fffd}"), Some("Your library"), Some(350))
    );

    let stray_quotes = "Book Id\tTitle\tISBN\n1\t\"Open\t[080442957X]\n2\tb\t[0306406152]\n3\tSingles 12\"\t[]\n4\t\"Last\t[0306406152]";
    assert_eq!(isbns("export.tsv", stray_quotes), [B, A, "-", A]);

    let story_graph = read(
        "export.csv",
        format!("Title,Authors,ISBN/UID,Read Status,Star Rating\na,x,{A},read,4.25\nb,y,B00ABC1234,to-read,\n"),
    )
    .unwrap();
    assert_eq!(kept(&story_graph[0]), (Some("a"), Some("read"), Some(425)));
    assert!(story_graph[1].isbn.as_ref().unwrap_err().contains("ASIN"));

    let calibre = format!(
        "\u{feff}authors,isbn,identifiers,title\n\"x\",\"0-306-40615-2\",\"\",\"a\"\n\"y\",\"080442957\",\"goodreads:1,isbn:{B}\",\"b\"\n\"z\",\"\",\"amazon:0306406152\",\"c\"\n"
    );
    assert_eq!(isbns("books.csv", calibre), [A, B, "-"]);
}

#[test]
fn lists_as_people_type_them_are_read() {
    for text in [
        format!("{A}\n\n{B}\n"),
        format!("Books to buy\n{A}\n{B}"),
        format!("ISBN\r\n{A}\r\n{B}\r\n"),
        format!("{A}, {B}"),
        format!("{A} {B}"),
        format!("ISBN\n{A}, {B}"),
        format!("My books: {A} and {B}."),
        format!("{A} (hb), n/a, {B} (pb)"),
        format!("Dune {A}, Emma {B}"),
        "Dune ISBN 978 0 306 40615 7\nEmma (ISBN 0-8044-2957-X)\n".into(),
        format!("https://shop.test/dp/0306406152?ref=1\n{B}"),
        "306406152\n80442957X\n".into(),
        format!("{A},First\n{B},Second\n"),
        format!("1,First,{A}\n2,Second,{B}\n"),
        format!("First book {A}\nSecond book {B}\n"),
        format!("[{{\"isbn\": {A}}}, {{\"title\": \"b\", \"ISBN\": \"080442957X\"}}]"),
        format!("[\"{A}\", \"{B}\"]"),
    ] {
        assert_eq!(isbns("list.txt", &text), [A, B], "{text}");
    }
    assert_eq!(isbns("list.txt", format!("9780306406158\n{A}\n0306406152,{A}\n")), ["-", A, A]);
    assert_eq!(isbns("list.txt", format!("B00ABCDEFG\n9780306406158, {B}\n2024-01-12")), ["-", "-", B, "-"]);
    assert_eq!(isbns("list.txt", Vec::from_iter((0..900).map(haul_testkit::books::isbn)).join(" ")).len(), 900);
}

#[test]
fn a_list_with_no_isbn_is_refused_with_the_reason() {
    let ids = String::from_iter((18_143_970..18_143_990).map(|id| format!("{id},a title\n")));
    assert!(read("list.csv", format!("Book Id,Title\n{ids}")).unwrap_err().contains("no column holds ISBNs"));
    assert!(read("list.txt", "").unwrap_err().contains("empty"));
    assert!(read("list.csv", "Title,Author\na,b\n").unwrap_err().contains("no row has a usable ISBN"));
    assert!(read("list.csv", "ISBN\n9.78031E+12\n9.7808E+12\n").unwrap_err().contains("rounded"));
}

#[test]
fn a_mistyped_isbn_beside_a_good_one_is_reported_too() {
    let slips = [
        "9780804429574",
        "978-0-8044-2957-4",
        "978 0 8044 2957 4",
        "978080442957",
        "97808044295733",
        "9870804429573",
        "978O804429573",
        "0306406153",
        "0-306-40615-3",
        "0 306 40615 3",
        "0-306-4061-2",
        "080442958X",
        "O306406152",
    ];
    for slip in slips {
        for text in [
            format!("{A} {slip}"),
            format!("{A}, {slip}"),
            format!("{A}\t{slip}"),
            format!("{A} ({slip})"),
            format!("Dune {A} and Emma {slip}"),
            format!("Dune {A}, Emma {slip}"),
            format!("Dune,{A},Emma,{slip}"),
            format!("ISBN\n{A}; {slip}"),
            format!("Title,ISBN\nBoth volumes,\"{A}, {slip}\""),
        ] {
            let rows = read("list.txt", &text).unwrap();
            assert_eq!(isbns("list.txt", &text), [A, "-"], "{text}");
            assert_eq!((&*rows[1].written, rows[1].line), (slip, rows[0].line), "{text}");
        }
        assert_eq!(isbns("list.txt", format!("Emma {slip}, Dune {A}")), ["-", A], "{slip}");
    }
    assert_eq!(isbns("list.txt", format!("{A} 080442958")), [A, "-"]);
    assert_eq!(isbns("list.txt", format!("Dune {A} and Emma, ISBN 080442958")), [A, "-"]);
}

#[test]
fn other_numbers_beside_an_isbn_raise_no_alarm() {
    for text in [
        format!("Dune {A} 1965, 412 pages, $12.99"),
        format!("{A},2024-01-12"),
        format!("{A},20240112,12345"),
        format!("{A} 555-123-4567"),
        format!("{A} call me on 5551234567"),
        format!("{A}, tel. 0612345679"),
        format!("{A} from Amazon 112-1234567-1234567"),
        format!("Dune {A} at 1700000000000"),
        format!("https://shop.test/{A}?id=1234567891"),
        format!("Title,ISBN,Phone\nDune,{A},5551234567"),
    ] {
        assert_eq!((isbns("list.csv", &text), warnings(&text)), (vec![A.into()], vec![]), "{text}");
    }
    assert_eq!(isbns("list.csv", format!("1234567891,Dune,{A}\n1234567892,Emma,{B}")), [A, B]);
    // The first of these IDs passes the check if a zero is put before it.
    assert_eq!(isbns("list.csv", format!("340013818,{A}\n340013819,{B}\n340013820,{A}")), [A, B, A]);
}

#[test]
fn a_mistyped_isbn_in_another_column_gets_a_warning_and_a_spreadsheet_s_damage_none() {
    let table = format!("ISBN,ISBN13\n0306406153,{A}\n80442957X,9.7808E+12\n306406152,{A}\n080442957X,9780804429574");
    assert_eq!(isbns("list.csv", &table), [A, B, A, B]);
    assert_eq!(
        warnings(&table),
        ["list.csv, lines 2, 5: an ISBN is mistyped, so the good one in another column was used"]
    );
}

#[test]
fn text_in_another_encoding_fails_only_a_row_with_a_garbled_main_shelf_and_says_what_to_do() {
    let export = b"Title,ISBN,Bookshelves,Exclusive Shelf\n\
                   a,0306406152,\"d\xe9j\xe0-lu, fine\",read\n\
                   Caf\xe9,080442957X,,read\n\
                   c,080442957X,,pr\xeat\xe9\n";
    let rows = read("list.csv", export).unwrap();
    assert!(rows[0].isbn.is_ok() && rows[1].isbn.is_ok());
    assert_eq!(rows[0].reading.shelves, ["read", "fine"]);
    let cause = rows[2].isbn.as_ref().unwrap_err();
    assert!(cause.contains("is not valid text") && cause.ends_with(ENCODING_ADVICE), "{cause}");
    assert!(rows[2].reading.shelf.is_none() && rows[2].reading.shelves.is_empty());
    let [shelves, title] = &warnings(export)[..] else { panic!("there are not two warnings") };
    assert!(shelves.starts_with("list.csv, lines 2, 4: a shelf is left out"), "{shelves}");
    assert!(title.starts_with("list.csv, line 3: some letters are garbled"), "{title}");
    assert!(shelves.ends_with(ENCODING_ADVICE) && title.ends_with(ENCODING_ADVICE));

    let source = ListSource { encoding: "windows-1252".parse().unwrap(), ..ListSource::new("list.csv") };
    assert_eq!(read_from(&source, export).unwrap()[0].reading.shelves, ["read", "déjà-lu", "fine"]);
    // LibraryThing has stray bytes in columns that are not kept.
    assert!(warnings(b"Title\tISBN\tSubjects\na\t[0306406152]\tCort\xe1zar\n").is_empty());
}
