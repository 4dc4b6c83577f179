//! The library through the API, on each store: what a reader brought, edits, order and the export.

use haul_testkit::books::{self, isbn};
use reqwest::Method;
use serde_json::{Value, json};

use crate::server::*;

on_both_stores!(
    what_a_reader_brought_is_kept_and_survives_an_export,
    a_second_import_leaves_what_the_reader_has_edited,
    sorted_pages_hold_each_book_once_while_the_library_changes,
);

const HEADER: &str = "ISBN13,Exclusive Shelf,Bookshelves,My Rating,Date Added,Date Read,My Review,Private Notes";

impl Api {
    fn import_books(&self, rows: impl IntoIterator<Item = String>) -> String {
        let job = self.upload("/imports", std::iter::once(HEADER.into()).chain(rows));
        self.finished(&job);
        job
    }

    /// Some fields of the book with this number.
    fn book_fields(&self, number: usize, fields: &[&str]) -> Value {
        let book = self.get(&format!("/books/{}", isbn(number)));
        fields.iter().map(|&field| book[field].clone()).collect()
    }

    fn edit_book(&self, number: usize, changes: &Value) -> u16 {
        let request = self.request(Method::PATCH, &format!("/books/{}", isbn(number)));
        request.json(changes).send().unwrap().status().as_u16()
    }
}

fn isbns_of(page: &Value) -> Vec<String> {
    page["books"].as_array().unwrap().iter().map(|book| book["isbn13"].as_str().unwrap().into()).collect()
}

fn what_a_reader_brought_is_kept_and_survives_an_export(store: StoreVariables) {
    let library = books::open_library();
    let server = Server::start(&library, &[], store);
    let user = server.user("user");
    let brought = "read,\"sea, été/2020\",4,2019/01/29,2020/11/15,\"Long.\nBut \"\"good\"\".\",=Lent to Ann";
    // The second row has its ISBN only after a correction.
    let job =
        user.import_books([format!("{},{brought}", isbn(0)), format!(",{brought}"), format!("{},,,,,,,", isbn(2))]);
    assert_eq!(user.correct(&job, 2, &isbn(1)), 200);
    assert_eq!(user.finished(&job), [3, 3, 0, 0]);
    assert_eq!(user.status(Method::DELETE, &job), 204);

    let other = server.user("other");
    other.finished(&other.upload("/imports", [String::from_utf8(user.bytes("/books.csv")).unwrap()]));
    let fields = ["shelf", "shelves", "rating", "date_added", "date_read", "review", "notes"];
    let shelves = ["read", "sea", "été/2020"];
    let expected = json!(["read", shelves, 4.0, "2019-01-29", "2020-11-15", "Long.\nBut \"good\".", "=Lent to Ann"]);
    for reader in [&user, &other] {
        assert_eq!(
            [reader.book_fields(0, &fields), reader.book_fields(1, &fields)],
            [expected.clone(), expected.clone()]
        );
        assert_eq!(reader.library("shelf=sea"), [isbn(0), isbn(1)]);
        assert_eq!(reader.get("/shelves")["shelves"], json!(shelves.map(|name| json!({"name": name, "books": 2}))));
    }

    for (query, name, books) in [
        ("name_selection=true", "library.csv", 3),
        ("shelf=sea", "library.csv", 2),
        ("shelf=sea&name_selection=true", "library-shelf-sea.csv", 2),
        ("shelf=read&q=%22Writer/Book%22&name_selection=true", "library-shelf-read-search-Writer-Book.csv", 2),
    ] {
        let reply = user.request(Method::GET, &format!("/books.csv?{query}")).send().unwrap();
        let disposition = reply.headers()["content-disposition"].to_str().unwrap();
        assert!(disposition.contains(&format!("filename=\"{name}\"")), "{disposition}");
        assert_eq!(reply.text().unwrap().matches(",Book 978").count(), books);
    }
}

fn a_second_import_leaves_what_the_reader_has_edited(store: StoreVariables) {
    let library = books::open_library();
    let server = Server::start(&library, &[], store);
    let user = server.user("user");
    user.import_books((0..4).map(|n| format!("{},to-read,,3,,,,A note", isbn(n))));
    assert_eq!(user.edit_book(0, &json!({"shelves": ["gift", " lent "]})), 200);
    assert_eq!(user.edit_book(1, &json!({"rating": 4.5, "shelves": ["to-read"]})), 200);
    assert_eq!(user.edit_book(2, &json!({"rating": null, "shelves": []})), 200);
    for refused in [
        json!({"rating": 6}),
        json!({"rating": "five"}),
        json!({"shelf": "read"}),
        json!({"rating": 1, "shelves": ["a, b"]}),
        json!({"shelves": ["a".repeat(301)]}),
        json!({"shelves": Vec::from_iter((0..201).map(|n| n.to_string()))}),
    ] {
        assert_eq!(user.edit_book(3, &refused), 422, "{refused}");
    }
    assert_eq!(server.user("other").edit_book(3, &json!({"rating": 1})), 404);
    assert_eq!(user.book_fields(3, &["shelves", "rating"]), json!([["to-read"], 3.0]));

    user.import_books((0..4).map(|n| format!("{},read,,2,,,A review,", isbn(n))));
    let expected = [
        json!(["gift", ["gift", "lent"], 2.0]),
        json!(["read", ["read"], 4.5]),
        json!([null, [], null]),
        json!(["read", ["read"], 2.0]),
    ];
    for (number, expected) in expected.into_iter().enumerate() {
        assert_eq!(user.book_fields(number, &["shelf", "shelves", "rating"]), expected);
        assert_eq!(user.book_fields(number, &["review", "notes"]), json!(["A review", "A note"]));
    }
    assert_eq!(isbns_of(&user.get("/books")), [3, 2, 1, 0].map(isbn));

    assert_eq!(user.status(Method::DELETE, &format!("/books/{}", isbn(0))), 204);
    assert_eq!(user.get("/shelves")["shelves"], json!([{"name": "read", "books": 2}]));
}

fn sorted_pages_hold_each_book_once_while_the_library_changes(store: StoreVariables) {
    let library = books::open_library();
    let server = Server::start(&library, &[], store);
    let user = server.user("user");
    // Each book was added a year before the last, and read a year after it. The first was not read.
    let read = |n| if n == 0 { String::new() } else { format!("{}/06/01", 1800 + n) };
    user.import_books((0..203).map(|n| format!("{},read,,,{}/01/01,{},,", isbn(n), 2020 - n, read(n))));

    let first = user.get("/books?sort=read");
    assert_eq!(isbns_of(&first), Vec::from_iter((3..203).rev().map(isbn)));
    let cursor = first["next"].as_str().unwrap();
    assert_eq!(user.status(Method::DELETE, &format!("/books/{}", isbn(3))), 204);
    let second = user.get(&format!("/books?sort=read&cursor={cursor}"));
    assert_eq!((isbns_of(&second), &second["next"]), ([2, 1, 0].map(isbn).into(), &Value::Null));

    assert_eq!(isbns_of(&user.get("/books?sort=read&order=asc"))[..2], [1, 2].map(isbn));
    assert_eq!(isbns_of(&user.get("/books?sort=added"))[..2], [0, 1].map(isbn));
    let export = String::from_utf8(user.bytes("/books.csv?sort=added&order=asc")).unwrap();
    assert!(export.lines().nth(1).unwrap().starts_with(&isbn(202)));
    for query in [format!("sort=rating&cursor={cursor}"), format!("cursor={cursor}"), "sort=colour".into()] {
        assert_eq!(user.status(Method::GET, &format!("/books?{query}")), 400, "{query}");
    }
}
