//! Made-up books, and a stand-in for Open Library that knows them.

use serde_json::{Map, json};

use crate::{Origin, Reply, Request};

/// The smallest thing that begins like a JPEG.
pub const COVER: &[u8] = b"\xff\xd8\xff\xe0 a cover";

/// A valid ISBN-13 for each number.
pub fn isbn(number: usize) -> String {
    let first = format!("9783{:08}", 10_000_001 + number);
    let sum: usize =
        first.bytes().zip([1, 3].repeat(6)).map(|(digit, weight)| usize::from(digit - b'0') * weight).sum();
    format!("{first}{}", (10 - sum % 10) % 10)
}

/// The ISBNs that a request asks Open Library about.
pub fn asked(request: &Request) -> Vec<&str> {
    let keys = request.target.split(['?', '&']).find_map(|pair| pair.strip_prefix("bibkeys="));
    keys.into_iter().flat_map(|keys| keys.split(',')).collect()
}

/// The ISBN of the stand-in's first or second candidate for a title.
pub fn candidate_isbn(title: &str, rank: usize) -> String {
    /// Above the numbers that tests give their own books.
    const FIRST: usize = 1_000_000;
    let hash = title.bytes().fold(0, |hash, byte| (hash * 31 + usize::from(byte)) % FIRST);
    isbn(FIRST + 2 * hash + rank)
}

/// The value of a parameter in a request's query.
pub fn parameter(request: &Request, name: &str) -> Option<String> {
    let query = request.target.split_once('?')?.1;
    url::form_urlencoded::parse(query.as_bytes()).find(|pair| pair.0 == name).map(|pair| pair.1.into())
}

/// Finds the book and a study guide to it for any title that does not have the word "unknown".
fn search(request: &Request, is_known: impl Fn(&str) -> bool) -> Reply {
    let title = parameter(request, "title").unwrap_or_default();
    let author = parameter(request, "author").unwrap_or("Émile Writer".into());
    let fields = parameter(request, "fields").unwrap_or_default();
    let mut works = Vec::new();
    for (rank, (subtitle, year)) in [("", 1999), (": A Study Guide", 2005)].into_iter().enumerate() {
        let isbn = candidate_isbn(&title, rank);
        if title.to_lowercase().contains("unknown") || !is_known(&isbn) {
            continue;
        }
        let mut work =
            json!({"title": format!("{title}{subtitle}"), "author_name": [author], "first_publish_year": year});
        if fields.split(',').any(|field| field == "isbn") {
            work["isbn"] = json!([isbn]);
        }
        works.push(work);
    }
    Reply::new(200, json!({"numFound": works.len(), "start": 0, "docs": works}).to_string())
}

/// Answers as Open Library does, if it had the books that `is_known` accepts.
pub fn answer(request: &Request, is_known: impl Fn(&str) -> bool) -> Reply {
    if request.path().starts_with("/b/id/") {
        return Reply::new(200, COVER);
    }
    if request.path() == "/search.json" {
        return search(request, is_known);
    }
    if request.path() != "/api/books.json" || !request.target.contains("jscmd=data") {
        return Reply::status(404);
    }
    let book = |isbn: &str| {
        let book = json!({
            "title": format!("Book {isbn}"),
            "authors": [{"name": "Émile Writer"}],
            "publishers": [{"name": "=Press"}],
            "publish_date": "March 1999",
            "number_of_pages": 200,
            "cover": {"medium": format!("http://{}/b/id/{isbn}-M.jpg", request.header("host").unwrap())},
        });
        (isbn.to_owned(), book)
    };
    let books = Map::from_iter(asked(request).into_iter().filter(|isbn| is_known(isbn)).map(book));
    Reply::new(200, serde_json::to_string(&books).unwrap())
}

/// A stand-in that knows every book.
pub fn open_library() -> Origin {
    Origin::answering(|request| answer(request, |_| true)).start()
}

/// The searches by title that a stand-in has had.
pub fn searches(origin: &Origin) -> Vec<Request> {
    origin.log().into_iter().filter(|request| request.path() == "/search.json").collect()
}

/// The look-ups that a stand-in has had, without the requests for covers.
pub fn lookups(origin: &Origin) -> Vec<Request> {
    origin.log().into_iter().filter(|request| request.path() == "/api/books.json").collect()
}
