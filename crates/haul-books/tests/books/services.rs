//! What each service's replies are taken to mean.

use std::cell::Cell;
use std::time::Duration;

use haul_books::{
    Amazon, AmazonKeys, Answer, ApiClient, ConnectOptions, GoogleBooks, Isbn, OpenLibrary, RateLimiter, Service,
    Unavailable,
};
use haul_testkit::{Origin, Reply, Request, UnusedPort, books};
use serde_json::{Value, json};

#[derive(Default)]
struct Counting(Cell<usize>, u64);

impl RateLimiter for Counting {
    fn pass(&self) -> Result<(), Unavailable> {
        self.0.set(self.0.get() + 1);
        Ok(())
    }

    fn deferrals(&self) -> u64 {
        self.1
    }
}

/// A letter for each answer, and why the rest were put off.
fn look_up(service: &dyn Service, isbns: &[impl AsRef<str>]) -> (String, Option<Unavailable>) {
    let isbns = Vec::from_iter(isbns.iter().map(|isbn| isbn.as_ref().parse::<Isbn>().unwrap()));
    let outcome = service.look_up(&isbns, &Counting::default());
    let letter = |isbn: &Isbn| match outcome.answers.iter().find(|answer| answer.0 == *isbn)?.1 {
        Answer::Found(_) => Some('F'),
        Answer::Missing => Some('M'),
        Answer::Unanswerable => Some('U'),
    };
    (isbns.iter().filter_map(letter).collect(), outcome.later)
}

pub(crate) fn client() -> ApiClient {
    ApiClient::new(&ConnectOptions { proxy: Some(String::new()), ..ConnectOptions::default() }).unwrap()
}

fn reply(status: u16, json: Value) -> Reply {
    Reply::new(status, json.to_string())
}

fn open_library(handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> (Origin, OpenLibrary) {
    let origin = Origin::answering(handler).start();
    let service = OpenLibrary::new(&client(), &origin.url("/"), Some("ops@example.org")).unwrap();
    (origin, service)
}

#[test]
fn open_library_answers_a_batch_in_one_request_that_names_its_sender() {
    let (origin, service) = open_library(|request| books::answer(request, |isbn| isbn != books::isbn(1)));
    let isbns = [0, 1].map(|n| books::isbn(n).parse().unwrap());
    let gate = Counting::default();
    let answers = service.look_up(&isbns, &gate).answers;
    let Answer::Found(book) = &answers[0].1 else { panic!("{answers:?}") };
    assert_eq!(
        (&book.authors[0], book.pages, book.published.as_deref()),
        (&"Émile Writer".into(), Some(200), Some("March 1999"))
    );
    assert_eq!((&answers[1].1, gate.0.get(), origin.requests()), (&Answer::Missing, 1, 1));
    assert!(origin.log()[0].header("user-agent").unwrap().ends_with("(ops@example.org)"));
}

#[test]
fn a_book_with_no_fields_or_odd_ones_is_still_found() {
    let (_origin, service) =
        open_library(|_| reply(200, json!({books::isbn(0): {}, books::isbn(1): {"title": 5, "authors": "x"}})));
    assert_eq!(look_up(&service, &[0, 1].map(books::isbn)), ("FF".into(), None));
}

#[test]
fn a_busy_broken_or_empty_open_library_never_means_missing() {
    let replies = [
        Reply::status(429),
        Reply::new(503, "<html>"),
        Reply::status(500),
        Reply::status(403),
        Reply::status(404),
        Reply::new(200, "{}"),
        Reply::new(200, "oops"),
        Reply::new(200, "[]"),
    ];
    for trouble in replies {
        let (_origin, service) = open_library(move |_| trouble.clone());
        let (answers, later) = look_up(&service, &[0, 1].map(books::isbn));
        assert!(answers.is_empty() && later.is_some(), "{answers}");
    }
    let (_origin, service) = open_library(|_| Reply::status(429).header("Retry-After", "7"));
    assert_eq!(
        look_up(&service, &[books::isbn(0)]).1,
        Some(Unavailable { reason: "is busy".into(), wait: Some(Duration::from_secs(7)) })
    );
}

#[test]
fn a_batch_of_unknown_books_is_missing_once_a_witness_has_answered() {
    let (origin, service) = open_library(|request| books::answer(request, |isbn| !isbn.starts_with("9783")));
    assert_eq!((look_up(&service, &[0, 1, 2].map(books::isbn)), origin.requests()), (("MMM".into(), None), 2));
}

#[test]
fn empty_replies_are_waited_out_by_a_service_that_has_only_just_started() {
    let (_origin, service) = open_library(|_| Reply::new(200, "{}"));
    for _ in 0..30 {
        let (answers, later) = look_up(&service, &[books::isbn(0)]);
        assert_eq!((&*answers, &*later.unwrap().reason), ("", "is giving empty replies"));
    }
}

#[test]
fn only_a_mirror_that_has_never_had_a_book_is_given_up_on() {
    let (_origin, service) = open_library(|_| Reply::new(200, "{}"));
    let service = service.with_patience(Duration::ZERO);
    assert_eq!(look_up(&service, &[books::isbn(0)]), ("U".into(), None));
    service.remember_found(books::isbn(1).parse().unwrap());
    assert_eq!(look_up(&service, &[books::isbn(0)]).0, "");
}

#[test]
fn an_isbn_that_breaks_its_batch_is_singled_out() {
    let is_poisoned = |request: &Request| books::asked(request).contains(&&*books::isbn(2));
    let (_origin, service) = open_library(move |request| books::answer(request, |_| !is_poisoned(request)));
    assert_eq!(look_up(&service, &[0, 1, 2, 3, 4].map(books::isbn)), ("FFUFF".into(), None));
}

#[test]
fn a_batch_that_keeps_getting_a_502_is_split_too_but_not_in_an_outage() {
    let isbns = [0, 1].map(|n| books::isbn(n).parse().unwrap());
    let is_poisoned = |request: &Request| books::asked(request).contains(&&*books::isbn(0));
    let (_origin, service) =
        open_library(
            move |request| if is_poisoned(request) { Reply::status(502) } else { books::answer(request, |_| true) },
        );
    assert!(service.look_up(&isbns, &Counting(0.into(), 2)).answers.is_empty());
    let answers = service.look_up(&isbns, &Counting(0.into(), 3)).answers;
    assert!(matches!(answers[..], [(_, Answer::Unanswerable), (_, Answer::Found(_))]));
    let (_origin, service) = open_library(|_| Reply::status(502));
    assert!(service.look_up(&isbns, &Counting(0.into(), 9)).answers.is_empty());
}

#[test]
fn google_books_is_believed_only_about_the_book_that_was_asked_for() {
    let hit = |isbn: &str| json!({"volumeInfo": {"title": "T", "industryIdentifiers": [{"type": "ISBN_10", "identifier": isbn}]}});
    let origin = Origin::answering(move |request| match request.nth {
        0 => reply(200, json!({"totalItems": 2, "items": [hit("080442957X"), hit("0306406152")]})),
        1 => reply(200, json!({"totalItems": 1, "items": [hit("0306406152")]})),
        2 => reply(200, json!({"kind": "books#volumes", "totalItems": 0})),
        3 => reply(200, json!({})),
        4 => Reply::status(503),
        _ => reply(429, json!({"error": {"message": "Quota exceeded for limit 'Queries per day'"}})),
    })
    .start();
    let service = GoogleBooks::new(&client(), &origin.url(""), "k&y").unwrap();
    let isbns = ["0306406152".into(), books::isbn(1), books::isbn(2), books::isbn(3)];
    let (answers, later) = look_up(&service, &isbns);
    assert_eq!((answers.as_str(), later.is_some()), ("FMM", true));
    assert_eq!(origin.log()[0].target, "/books/v1/volumes?q=isbn%3A9780306406157&key=k%26y");
    assert_eq!(look_up(&service, &isbns).1.unwrap().reason, "is busy");
    assert!(look_up(&service, &isbns).1.is_some_and(|later| later.reason.contains("today") && later.wait.is_some()));
}

#[test]
fn a_service_that_cannot_be_reached_does_not_give_its_key_away() {
    let port = UnusedPort::reserve();
    let later = look_up(&GoogleBooks::new(&client(), &port.url(""), "secret").unwrap(), &[books::isbn(0)]).1;
    assert_eq!(later.unwrap().reason, "cannot be reached");
}

fn amazon(version: &str, catalogue: impl Fn(&Request, Value) -> Reply + Send + Sync + 'static) -> (Origin, Amazon) {
    let origin = Origin::answering(move |request| {
        if request.path().ends_with("/token") {
            return reply(200, json!({"access_token": format!("t{}", request.nth), "expires_in": 3600}));
        }
        catalogue(request, serde_json::from_slice(&request.body).unwrap())
    })
    .start();
    let keys = AmazonKeys {
        id: "id".into(),
        secret: "s".into(),
        version: version.into(),
        tag: "tag-20".into(),
        marketplace: "www.amazon.de".into(),
    };
    let service = Amazon::new(&client(), Some(&origin.url("")), keys).unwrap();
    (origin, service)
}

#[test]
fn amazon_is_asked_by_asin_and_searched_for_books_that_have_none() {
    let (origin, service) = amazon("3.2", |request, body| {
        assert_eq!(
            (body["partnerTag"].as_str(), request.header("x-marketplace")),
            (Some("tag-20"), Some("www.amazon.de"))
        );
        let with_ean =
            |ean: &str| json!({"asin": "B0", "itemInfo": {"externalIds": {"eans": {"displayValues": [ean]}}}});
        reply(
            200,
            match request.path() {
                "/catalog/v1/getItems" if body["itemIds"] == json!(["080442957X", "0306406152"]) => {
                    json!({"itemsResult": {"items": [{"asin": "0306406152"}]}, "errors": [{"code": "InvalidParameterValue"}]})
                }
                _ => json!({"searchResult": {"items": [with_ean("9780306406157"), with_ean("9791090636071")]}}),
            },
        )
    });
    assert_eq!(
        look_up(&service, &["080442957X", "0306406152", "9791090636071", "9798886451740"]),
        ("MFFM".into(), None)
    );
    let requests = origin.log();
    assert_eq!(
        (requests.len(), requests[0].path(), requests[3].header("authorization")),
        (4, "/auth/o2/token", Some("Bearer t0"))
    );
    assert_eq!(serde_json::from_slice::<Value>(&requests[0].body).unwrap()["scope"], "creatorsapi::default");
}

#[test]
fn amazon_s_authors_are_found_in_any_marketplace_s_language() {
    let contributors = json!([
        {"name": "A", "role": "Autor", "roleType": "author"},
        {"name": "B", "role": "Übersetzer", "roleType": "translator"},
        {"name": "C", "role": "著", "roleType": "author"},
        {"name": "D", "role": "Author"},
    ]);
    let item = json!({"asin": "0306406152", "itemInfo": {"byLineInfo": {"contributors": contributors}}});
    let (_origin, service) = amazon("3.2", move |_, _| reply(200, json!({"itemsResult": {"items": [item]}})));
    let answers = service.look_up(&["0306406152".parse().unwrap()], &Counting::default()).answers;
    let Answer::Found(book) = &answers[0].1 else { panic!("{answers:?}") };
    assert_eq!(book.authors, ["A", "C", "D"]);
}

#[test]
fn amazon_s_refusals_mean_later_and_an_expired_token_is_replaced() {
    let (origin, service) = amazon("2.1", |request, _| match request.nth {
        1 => reply(401, json!({"type": "UnauthorizedException", "reason": "TokenExpired"})),
        3 => reply(429, json!({"type": "ThrottleException"})),
        4 => reply(403, json!({"reason": "AssociateNotEligible"})),
        5 => reply(200, json!({})),
        _ => reply(200, json!({"errors": [{"code": "InternalFailure"}]})),
    });
    for _ in 0..4 {
        let (answers, later) = look_up(&service, &["0306406152"]);
        assert!(answers.is_empty() && later.is_some());
    }
    assert_eq!(look_up(&service, &["0306406152"]).0, "U");
    let requests = origin.log();
    assert!(String::from_utf8_lossy(&requests[2].body).contains("scope=creatorsapi%2Fdefault"));
    assert_eq!(requests[3].header("authorization"), Some("Bearer t2, Version 2.1"));
}
