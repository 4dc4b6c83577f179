//! Searches by title and author, against a stand-in for Open Library.

use std::time::Duration;

use haul_books::{Candidate, Lookups, OpenLibrary, SearchError};
use haul_db::Database;
use haul_queue::Latch;
use haul_testkit::{Folder, Origin, Reply, Request, books};
use serde_json::json;

use crate::lists::{A, B};
use crate::services::client;

struct Searcher {
    origin: Origin,
    lookups: Lookups,
    _folder: Folder,
}

impl Searcher {
    fn answered_by(handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let origin = Origin::answering(handler).start();
        let folder = Folder::new();
        let database = Database::sqlite(&folder.join("haul.sqlite")).unwrap();
        database.migrate("books", &[include_str!("../../src/import/001-books.sql")]).unwrap();
        let service = OpenLibrary::new(&client(), &origin.url(""), Some("ops@example.org")).unwrap();
        Self { origin, lookups: Lookups::new(database, vec![Box::new(service)]), _folder: folder }
    }

    fn search(&self, title: &str, author: &str) -> Result<Vec<Candidate>, SearchError> {
        self.lookups.search(title, author, &Latch::default()).candidates
    }
}

#[test]
fn a_search_leaves_out_the_series_and_then_the_subtitle_within_the_rate_limit() {
    let searcher = Searcher::answered_by(|request| books::answer(request, |_| true));
    let began = std::time::Instant::now();
    let found = searcher.search("Salt & Sea: The Unknown Years (Tides, #2)", "Ann Writer").unwrap();
    let isbn = books::candidate_isbn("Salt & Sea", 0).parse().unwrap();
    let best = Candidate { isbn, title: "Salt & Sea".into(), authors: vec!["Ann Writer".into()], year: Some(1999) };
    assert_eq!((&found[0], found.len()), (&best, 2));
    // Two requests need the gap between them, which a slow machine only lengthens.
    assert!(began.elapsed() >= Duration::from_millis(300));

    let requests = books::searches(&searcher.origin);
    let titles = Vec::from_iter(requests.iter().filter_map(|request| books::parameter(request, "title")));
    assert_eq!(titles, ["Salt & Sea: The Unknown Years", "Salt & Sea"]);
    assert!(requests[0].header("user-agent").unwrap().ends_with("(ops@example.org)"));
    assert!(searcher.search("Unknown", "").unwrap().is_empty());
    assert!(matches!(searcher.search(" - ", "Ann Writer"), Err(SearchError::NoTitle)));
}

#[test]
fn candidates_are_a_few_editions_that_have_isbns() {
    let mut works = vec![
        json!({"title": "Work", "isbn": [A], "editions": {"docs": [{"title": "Edition", "isbn": ["junk", "080442957X"]}]}}),
        json!({"title": "Never printed"}),
        json!({"title": "The same", "isbn": [B]}),
        json!({"title": "Old", "isbn": [A], "editions": {"docs": [{"title": "Before ISBNs"}]}}),
    ];
    works.extend((0..50).map(|number| json!({"title": "More", "isbn": [books::isbn(number)]})));
    let searcher = Searcher::answered_by(move |_| Reply::new(200, json!({"docs": works}).to_string()));
    let found = searcher.search("Work", "").unwrap();
    let titles = Vec::from_iter(found.iter().map(|candidate| &candidate.title));
    assert_eq!(titles, ["Edition", "Old", "More", "More", "More"]);
    assert_eq!([found[0].isbn.to_string(), found[1].isbn.to_string()], [B, A]);
}

#[test]
fn a_broken_service_never_means_no_candidates_and_a_busy_one_is_left_alone() {
    let searcher = Searcher::answered_by(|request| match request.nth {
        0 => Reply::new(200, "{}"),
        1 => Reply::status(500),
        _ => Reply::status(429).header("Retry-After", "600"),
    });
    let errors = [(); 4].map(|()| searcher.search("Work", "").unwrap_err().to_string());
    assert_eq!(errors[0], "Open Library is giving replies that make no sense. Try again later.");
    assert!(errors[1].starts_with("Open Library is having trouble"), "{errors:?}");
    assert!(errors[2..].iter().all(|error| error.starts_with("Open Library is busy. Try again in ")), "{errors:?}");
    assert_eq!(searcher.origin.requests(), 3);
}
