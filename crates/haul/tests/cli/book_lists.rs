//! What `haul books` and the server make of readers' exports, and of a service that knows little.

use haul_testkit::books::{self, isbn};
use haul_testkit::{Folder, Origin};
use serde_json::json;

use crate::run::*;
use crate::server::*;

const FIRST_HEADER: &str =
    "isbn13,isbn10,title,subtitle,authors,publisher,published,pages,shelf,rating,result,cause,line";

fn haul_books(folder: &Folder, library: &Origin, arguments: &[&str]) -> Ended {
    folder.haul(&[&["books", "--open-library", &library.url(""), "--contact", "a@example.org"], arguments].concat())
}

#[test]
fn the_command_gives_back_what_the_reader_brought_after_the_first_release_s_columns() {
    let library = books::open_library();
    let folder = Folder::new();
    folder.write(
        "export.csv",
        "Title,Author,ISBN,My Rating,Date Read,Bookshelves,Exclusive Shelf,My Review\n\
         First,Ann Writer,0306406152,4,2021/03/04,sea,read,=Good\n\
         On a Kindle,Bo One,,5,,ships,to-read,\n",
    );
    folder.write("books.csv", format!("{FIRST_HEADER}\n"));
    haul_books(&folder, &library, &["export.csv", "-o", "books.csv"]).exits(1);
    let table = String::from_utf8(folder.read("books.csv")).unwrap();
    let expected = format!(
        "{FIRST_HEADER},isbn_text,shelves,listed_authors,date_added,date_started,date_read,dates_read,review,notes\n\
         9780306406157,0306406152,Book 9780306406157,,Émile Writer,'=Press,March 1999,200,read,4,done,,2,\
         978-0306406157,\"read, sea\",Ann Writer,,,2021-03-04,,'=Good,\n\
         ,,On a Kindle,,Bo One,,,,to-read,5,failed,The row has no ISBN.,3,,\"to-read, ships\",Bo One,,,,,,\n"
    );
    assert_eq!(table, expected);
    assert_eq!(haul_books(&folder, &library, &["books.csv"]).exits(1).text(), expected);
    let rows = haul_books(&folder, &library, &["export.csv", "--jsonl"]).exits(1).json_lines();
    assert_eq!([&rows[0]["shelves"], &rows[0]["review"]], [&json!(["read", "sea"]), &json!("=Good")]);
}

#[test]
fn an_export_in_windows_1252_is_explained_with_a_flag_only_by_the_command() {
    let export = b"ISBN,Shelf\n0306406152,d\xe9j\xe0-lu\n";
    let library = books::open_library();
    let folder = Folder::new();
    folder.write("all.csv", export);
    folder.write("some.csv", [&export[..], b"080442957X,read\n"].concat());
    haul_books(&folder, &library, &["all.csv", "-q"]).exits(2).says("not valid text").says("--encoding windows-1252");
    haul_books(&folder, &library, &["some.csv", "-q"]).exits(1).says("not valid text").says("--encoding windows-1252");
    let named = haul_books(&folder, &library, &["some.csv", "--jsonl", "--encoding", "windows-1252"]);
    assert_eq!(named.succeeds().json_lines()[0]["shelf"], "déjà-lu");

    let server = Server::start(&library, &[], &[]);
    let (status, problem) = server.user("user").try_upload("/imports", export);
    let detail = problem["detail"].as_str().unwrap();
    assert!(status == 422 && detail.contains("windows-1252") && !detail.contains("--"), "{problem}");
}

#[test]
fn the_server_takes_a_list_of_only_kindle_editions_but_not_one_of_only_damaged_isbns() {
    let library = books::open_library();
    let server = Server::start(&library, &[], &[]);
    let user = server.user("user");
    assert_eq!(user.finished(&user.upload("/imports", ["Title,ISBN\nFirst,\nSecond,B00ABC1234".into()])), [2, 0, 2, 0]);
    assert_eq!(user.try_upload("/imports", b"Title,ISBN\nFirst,9.78031E+12").0, 422);
}

#[test]
fn a_book_from_an_earlier_run_proves_that_unknown_isbns_are_missing() {
    let library = Origin::answering(|request| books::answer(request, |known| known == isbn(0))).start();
    let folder = Folder::new();
    folder.write("known.txt", isbn(0));
    folder.write("unknown.txt", isbn(1));
    haul_books(&folder, &library, &["known.txt"]).succeeds();
    haul_books(&folder, &library, &["unknown.txt"]).exits(1).says("Not found at Open Library.");

    let mut server = Server::start(&library, &[], &[]);
    let user = server.user("user");
    user.finished(&user.upload("/imports", [isbn(0)]));
    server.kill();
    server.run();
    let job = user.upload("/imports", [isbn(1)]);
    assert_eq!(user.finished(&job), [1, 0, 1, 0]);
    assert_eq!(user.get(&format!("{job}/rows"))["rows"][0]["cause"], "Not found at Open Library.");
}
