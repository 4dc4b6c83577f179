//! Mending failed rows through the API, and reports that are corrected and uploaded again.

use haul_testkit::books::{self, isbn};
use haul_testkit::{Origin, Reply};
use reqwest::Method;
use serde_json::{Value, json};

use crate::agent::Agent;
use crate::downloads::LOOPBACK;
use crate::server::*;

on_both_stores!(
    a_name_and_a_checksum_are_mended,
    the_failed_rows_report_keeps_what_the_reader_brought,
    the_table_keeps_typing_and_imports_only_a_chosen_match,
);

/// Of "abc" (RFC 1321, appendix A.5).
const MD5: &str = "md5:900150983cd24fb0d6963f7d28e17f72";
const OTHER_MD5: &str = "md5:d41d8cd98f00b204e9800998ecf8427e";

fn abc() -> Origin {
    Origin::answering(|request| if request.path() == "/gone" { Reply::status(404) } else { Reply::new(200, "abc") })
        .start()
}

/// The status of the reply, and then the cause if it is a refusal.
fn put(user: &Api, job: &str, row: u64, correction: &Value) -> String {
    let reply = user.request(Method::PUT, &format!("{job}/rows/{row}")).json(correction).send().unwrap();
    let status = reply.status().as_u16();
    format!("{status} {}", reply.json::<Value>().unwrap()["detail"].as_str().unwrap_or_default()).trim().into()
}

fn column(user: &Api, job: &str, field: &str) -> Value {
    user.get(&format!("{job}/rows"))["rows"].as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

fn failed_report(user: &Api, job: &str) -> String {
    String::from_utf8(user.bytes(&format!("{job}/report?state=failed"))).unwrap()
}

fn a_name_and_a_checksum_are_mended(store: StoreVariables) {
    let origin = abc();
    let library = books::open_library();
    let server = Server::start(&library, &LOOPBACK, store);
    let user = server.user("user");
    let at = |path: &str| origin.url(path);
    let list = [
        "name,url,checksum".into(),
        format!("docs/Good,{},", at("/1")),
        format!("../up,{},", at("/2")),
        format!("wrong,{},{OTHER_MD5}", at("/3")),
        format!(",{},", at("/gone")),
    ];
    let job = user.upload("/downloads", list);
    assert_eq!(user.finished(&job), [4, 1, 3, 0]);

    for taken in ["docs/good", "DOCS", "docs/Good/below"] {
        assert_eq!(put(&user, &job, 2, &json!({"name": taken})), "422 This name clashes with the one on line 2.");
    }
    for refused in [json!({}), json!({"name": "../out"}), json!({"name": "fine", "checksum": "md5:1"})] {
        assert!(put(&user, &job, 2, &refused).starts_with("422"), "{refused}");
    }
    assert_eq!(put(&user, &job, 2, &json!({"name": "docs/up"})), "200");
    assert_eq!(put(&user, &job, 3, &json!({"checksum": MD5})), "200");
    // A script may send back all of the row that it has read.
    let mut row = user.get(&format!("{job}/rows"))["rows"][3].clone();
    row["value"] = at(&format!("/found#{}", MD5.replace(':', "="))).into();
    assert_eq!(put(&user, &job, 4, &row), "200");

    assert_eq!(user.finished(&job), [4, 4, 0, 0]);
    assert_eq!(column(&user, &job, "name"), json!(["docs/Good", "docs/up", "wrong", "found"]));
    assert_eq!(column(&user, &job, "checksum"), json!([null, null, MD5, MD5]));
    assert_eq!(user.bytes(&format!("{job}/rows/2/file")), b"abc");
}

#[test]
fn a_malformed_checksum_is_dropped_only_on_request() {
    let origin = abc();
    let library = books::open_library();
    let server = Server::start(&library, &LOOPBACK, &[]);
    let user = server.user("user");
    let good_row = format!("good,{},", origin.url("/good"));
    let list = ["name,url,checksum".into(), format!("cut,{},md5:9001", origin.url("/cut")), good_row.clone()];
    let job = user.upload("/downloads", list);
    assert_eq!(user.finished(&job), [2, 1, 1, 0]);

    assert!(
        put(&user, &job, 1, &json!({"value": origin.url("/other")})).starts_with("422 `md5:9001` is not a checksum")
    );
    user.act(&job, "retry");
    let again = user.upload("/downloads", [failed_report(&user, &job) + &good_row]);
    assert_eq!([user.finished(&job), user.finished(&again)], [[2, 1, 1, 0]; 2]);
    assert_eq!(column(&user, &again, "checksum"), json!(["md5:9001", null]));
    assert!(origin.log().iter().all(|request| request.path() == "/good"));

    assert_eq!(put(&user, &job, 1, &json!({"checksum": ""})), "200");
    assert_eq!(user.finished(&job), [2, 2, 0, 0]);
    assert!(!String::from_utf8(user.bytes(&format!("{job}/report"))).unwrap().contains("9001\n"));
}

const READER_LIST: &str = "Title,Author,ISBN13,My Rating,Exclusive Shelf,Bookshelves,Date Read,My Review\n\
                           Walden,Henry Thoreau,,4,read,\"ponds, favourites\",2020/05/01,\"Calm, and \"\"wet\"\"\"";

#[track_caller]
fn assert_has_walden(user: &Api, isbn: &str) {
    let book = user.get("/books")["books"][0].clone();
    let fields = ["isbn13", "shelf", "shelves", "rating", "listed_authors", "date_read", "review"];
    assert_eq!(
        Value::from_iter(fields.map(|field| book[field].clone())),
        json!([
            isbn,
            "read",
            ["read", "ponds", "favourites"],
            4.0,
            ["Henry Thoreau"],
            "2020-05-01",
            "Calm, and \"wet\""
        ])
    );
}

fn the_failed_rows_report_keeps_what_the_reader_brought(store: StoreVariables) {
    let library = books::open_library();
    let server = Server::start(&library, &[], store);
    let user = server.user("user");
    let job = user.upload("/imports", [READER_LIST.into()]);
    let report = failed_report(&user, &job);
    assert!(report.starts_with("\u{feff}isbn,title,result,cause,line,shelf,rating,"), "{report}");

    let corrected = user.upload("/imports", [report.replace("\n,Walden", &format!("\n{},Walden", isbn(1)))]);
    assert_eq!(user.finished(&corrected), [1, 1, 0, 0]);
    assert_has_walden(&user, &isbn(1));
}

fn the_table_keeps_typing_and_imports_only_a_chosen_match(store: StoreVariables) {
    let library = books::open_library();
    let mut server = Server::start(&library, &[], store);
    let user = server.user("user");
    let job = user.upload("/imports", [READER_LIST.into(), "An unknown book,,,,,,,".into()]);
    let mut browser = Agent::signed_in(&server, "user");
    let table = format!("{job}/rows");
    assert!(books::searches(&library).is_empty());

    assert_eq!(browser.submit(&table, &[("value-2", "978-half"), ("do", "search")]), 303);
    haul_testkit::wait_until("both searches have ended", || !browser.page(&table).contains("Searching"));
    server.kill();
    server.run();
    let page = browser.page(&table);
    assert!(
        ["Walden: A Study Guide", "No book was found", "value=\"978-half\""].iter().all(|text| page.contains(text))
    );

    // Neither sending nor choosing imports a match, until both are done in that order.
    for button in ["send", "retry", "exact"] {
        assert_eq!(browser.submit(&table, &[("do", button)]), 303);
        assert_eq!(counts(&user.get(&job)), [2, 0, 2, 0], "{button}");
    }
    assert_eq!(browser.submit(&table, &[("do", "send")]), 303);
    assert_eq!(user.finished(&job), [2, 1, 1, 0]);
    assert_has_walden(&user, &books::candidate_isbn("Walden", 0));

    server.user("other");
    let mut other = Agent::signed_in(&server, "other");
    assert_eq!([&table, &format!("{table}/drafts")].map(|path| other.submit(path, &[("value-2", "1")])), [404, 404]);
    assert_eq!(other.get(&format!("{table}/events")).status(), 404);
}

#[test]
fn the_form_for_one_row_still_works() {
    let library = books::open_library();
    let server = Server::start(&library, &[], &[]);
    let user = server.user("user");
    let job = user.upload("/imports", [READER_LIST.into()]);
    let mut browser = Agent::signed_in(&server, "user");
    let statuses = ["123", &isbn(2)].map(|value| browser.submit(&format!("{job}/rows/1"), &[("value", value)]));
    assert_eq!((statuses, user.finished(&job)), ([422, 303], [1, 1, 0, 0]));
}

#[test]
fn searches_that_the_service_fails_end_with_the_reason_and_can_be_started_again() {
    let library = Origin::answering(|_| Reply::status(503).header("retry-after", "600")).start();
    let server = Server::start(&library, &[], &[]);
    let user = server.user("user");
    let table = user.upload("/imports", [READER_LIST.into(), "Another,,,,,,,".into()]) + "/rows";
    let mut browser = Agent::signed_in(&server, "user");
    browser.submit(&table, &[("do", "search")]);
    haul_testkit::wait_until("the searches have ended", || !browser.page(&table).contains("Searching"));
    let page = browser.page(&table);
    assert_eq!(page.matches("Open Library is busy").count(), 2, "{page}");
    assert!(page.contains("Find 2 books") && library.requests() <= 2);
}
