//! Imports of books through the server, on each store.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use haul_testkit::books::{self, isbn};
use haul_testkit::{Origin, Reply, wait_until};
use reqwest::Method;
use rustix::process::Signal;
use serde_json::json;

use crate::run::*;
use crate::server::*;

on_both_stores!(
    each_book_is_looked_up_once_for_all_users,
    an_import_goes_on_after_a_kill_and_after_a_stop,
    a_busy_service_is_waited_for_and_the_job_can_be_steered_meanwhile,
    failed_rows_are_corrected_and_retried,
    the_library_is_searched_and_exported_as_text,
    what_one_service_lacks_goes_to_the_next_without_holding_up_the_rest,
);

/// The ISBNs that a service was asked about, sorted and with any repeats.
pub(crate) fn asked(library: &Origin) -> Vec<String> {
    let mut asked = Vec::from_iter(books::lookups(library).iter().flat_map(books::asked).map(String::from));
    asked.sort();
    asked
}

fn each_book_is_looked_up_once_for_all_users(store: StoreVariables) {
    let library = Origin::answering(|request| books::answer(request, |known| known != isbn(7))).start();
    let server = Server::start(&library, &[], store);
    let first = server.user("first");
    let second = server.user("second");
    let jobs =
        [first.upload("/imports", (0..210).map(isbn)), second.upload("/imports", (0..230).rev().chain(0..5).map(isbn))];
    assert_eq!([first.finished(&jobs[0]), second.finished(&jobs[1])], [[210, 209, 1, 0], [235, 234, 1, 0]]);
    assert_eq!(asked(&library), Vec::from_iter((0..230).map(isbn)));

    let again = first.get(&first.upload("/imports", (0..210).map(isbn)));
    assert_eq!((counts(&again), asked(&library).len()), ([210, 209, 1, 0], 230));
    assert_eq!(first.library(""), Vec::from_iter((0..210).filter(|&n| n != 7).map(isbn)));
    assert_eq!(first.get("/jobs")["jobs"][0]["id"], again["id"]);
    for path in ["", "/events", "/rows", "/report"] {
        assert_eq!(second.status(Method::GET, &format!("{}{path}", jobs[0])), 404);
    }
    assert_eq!([second.status(Method::DELETE, &jobs[0]), second.correct(&jobs[0], 8, &isbn(1))], [404, 404]);
}

fn an_import_goes_on_after_a_kill_and_after_a_stop(store: StoreVariables) {
    let library = books::open_library();
    let mut server = Server::start(&library, &[], store);
    let user = server.user("user");
    let job = user.upload("/imports", (0..240).map(isbn));
    user.until(&job, |status| counts(status)[1] >= 40);
    signal(server.child.as_ref().unwrap(), Signal::TERM);
    finish(server.child.take().unwrap()).succeeds().says("stopped");
    server.run();
    user.until(&job, |status| counts(status)[1] >= 120);
    server.kill();
    server.run();
    let events = String::from_utf8(user.bytes(&format!("{job}/events"))).unwrap();
    assert!(
        events.starts_with("data: {") && events.trim_end().lines().last().unwrap().contains(r#""state":"finished""#)
    );
    assert_eq!(user.library(""), Vec::from_iter((0..240).map(isbn)));
}

fn a_busy_service_is_waited_for_and_the_job_can_be_steered_meanwhile(store: StoreVariables) {
    let is_busy = Arc::new(AtomicBool::new(true));
    let busy = is_busy.clone();
    let library =
        Origin::answering(
            move |request| if busy.load(SeqCst) { Reply::status(429) } else { books::answer(request, |_| true) },
        )
        .start();
    let server = Server::start(&library, &[], store);
    let user = server.user("user");
    let [paused, cancelled, deleted, left] =
        [0, 30, 60, 90].map(|first| user.upload("/imports", (first..first + 30).map(isbn)));
    let waiting = user.until(&paused, |status| status["reason"].is_string());
    assert!(
        waiting["reason"].as_str().unwrap().starts_with("Open Library is busy") && counts(&waiting) == [30, 0, 0, 30]
    );

    assert_eq!(
        [user.act(&paused, "pause")["state"].clone(), user.act(&cancelled, "cancel")["state"].clone()],
        ["paused", "cancelled"]
    );
    assert_eq!([user.status(Method::DELETE, &deleted), user.status(Method::GET, &deleted)], [204, 404]);
    is_busy.store(false, SeqCst);
    assert_eq!(user.finished(&left), [30, 30, 0, 0]);
    assert_eq!([&paused, &cancelled].map(|job| counts(&user.get(job))), [[30, 0, 0, 30], [30, 0, 30, 0]]);
    user.act(&paused, "resume");
    user.act(&cancelled, "retry");
    assert_eq!([user.finished(&paused), user.finished(&cancelled)], [[30, 30, 0, 0]; 2]);
    assert_eq!(user.library(""), Vec::from_iter((0..60).chain(90..120).map(isbn)));
}

fn failed_rows_are_corrected_and_retried(store: StoreVariables) {
    let library =
        Origin::answering(|request| books::answer(request, |known| known != isbn(1) || request.nth > 0)).start();
    let server = Server::start(&library, &[], store);
    let user = server.user("user");
    let job = user.upload("/imports", [format!("Title,ISBN\na,{}\nb,{}\nNo number,\nd,9.78031E+12", isbn(0), isbn(1))]);
    assert_eq!(user.finished(&job), [4, 1, 3, 0]);
    let rows = user.get(&format!("{job}/rows?state=failed"))["rows"].clone();
    assert_eq!(
        [&rows[0]["cause"], &rows[1]["cause"], &rows[1]["line"]],
        [&json!("Not found at Open Library."), &json!("The row has no ISBN."), &json!(4)]
    );

    let statuses = [(3, "9780306406158"), (1, &*isbn(5)), (9, &*isbn(5)), (3, "0-306-40615-2")]
        .map(|(row, value)| user.correct(&job, row, value));
    assert_eq!(statuses, [422, 409, 404, 200]);
    user.act(&job, "retry");
    assert_eq!(user.finished(&job), [4, 3, 1, 0]);
    let report = String::from_utf8(user.bytes(&format!("{job}/report?state=failed"))).unwrap();
    assert!(report.lines().count() == 2 && report.contains("9.78031E+12,d,failed,"), "{report}");
}

fn the_library_is_searched_and_exported_as_text(store: StoreVariables) {
    let library = books::open_library();
    let server = Server::start(&library, &[], store);
    let user = server.user("user");
    let other = server.user("other");
    user.finished(&user.upload("/imports", [format!("ISBN,Shelf,Rating\n{},@read,4.5\n0306406152,,", isbn(0))]));
    user.finished(&user.upload("/imports", [isbn(0)]));
    let found = ["q=EMILE+book", "q=0-306-40615-2", "shelf=%40read", "q=%25", "q=b_ok", "q=%00"]
        .map(|query| user.library(query).len());
    assert_eq!(found, [2, 1, 1, 0, 0, 0]);

    let export = String::from_utf8(user.bytes("/books.csv")).unwrap();
    assert!(export.contains("Émile Writer,'=Press,March 1999,200,'@read,4.5,"), "{export}");
    assert_eq!(other.finished(&other.upload("/imports", [export])), [2, 2, 0, 0]);
    assert_eq!(other.library("shelf=%40read"), [isbn(0)]);

    let book = format!("/books/{}", isbn(0));
    let cover = format!("/books/{}/cover", isbn(0));
    wait_until("the cover is there", || user.status(Method::GET, &cover) == 200);
    assert_eq!(user.bytes(&cover), books::COVER);
    assert_eq!(
        [user.status(Method::DELETE, &book), user.status(Method::GET, &cover), other.status(Method::GET, &cover)],
        [204, 404, 200]
    );
}

fn what_one_service_lacks_goes_to_the_next_without_holding_up_the_rest(store: StoreVariables) {
    let library = Origin::answering(|request| books::answer(request, |known| known > &*isbn(2))).start();
    let google = Origin::answering(|request| match request.nth {
        0 => Reply::new(200, json!({"totalItems": 1, "items": [{"volumeInfo": {"industryIdentifiers": [{"type": "ISBN_13", "identifier": isbn(0)}]}}]}).to_string()),
        1 => Reply::new(200, r#"{"totalItems": 0}"#),
        _ => Reply::new(429, r#"{"error": {"message": "Queries per day"}}"#),
    })
    .start();
    let mut server = Server::start(
        &library,
        &["--google-books", &google.url("")],
        &[store, &[("HAUL_GOOGLE_BOOKS_KEY", "the-key".into())]].concat(),
    );
    let user = server.user("user");
    let job = user.upload("/imports", (0..160).map(isbn));
    let status = user.until(&job, |status| counts(status)[3] == 1 && status["reason"].is_string());
    assert_eq!((counts(&status), google.requests()), ([160, 158, 1, 1], 3));
    assert!(
        status["reason"].as_str().unwrap().starts_with("Google Books has had all its requests for today"),
        "{status}"
    );
    assert_eq!(
        user.get(&format!("{job}/rows?state=failed"))["rows"][0]["cause"],
        "Not found at Open Library or Google Books."
    );
    server.kill().never_says("the-key");
}

#[test]
fn a_short_import_is_not_stuck_behind_a_long_one() {
    let library = books::open_library();
    let server = Server::start(&library, &[], &[]);
    let long = server.user("long");
    let short = server.user("short");
    let behind = long.upload("/imports", (0..5000).map(isbn));
    assert_eq!(short.finished(&short.upload("/imports", (5000..5020).map(isbn))), [20, 20, 0, 0]);
    assert!(counts(&long.get(&behind))[1] < 500);
}

#[test]
fn a_book_that_breaks_the_service_fails_alone_and_holds_nobody_up() {
    let is_poisoned = |request: &haul_testkit::Request| books::asked(request).contains(&&*isbn(0));
    let library =
        Origin::answering(
            move |request| if is_poisoned(request) { Reply::status(502) } else { books::answer(request, |_| true) },
        )
        .start();
    let server = Server::start(&library, &[], &[]);
    let unlucky = server.user("unlucky");
    let other = server.user("other");
    let job = unlucky.upload("/imports", ["My list".into(), isbn(0), isbn(1)]);
    assert!(
        unlucky.until(&job, |status| status["reason"].is_string())["warnings"][0]
            .as_str()
            .unwrap()
            .contains("taken for a title")
    );
    assert_eq!(
        (other.finished(&other.upload("/imports", [isbn(2)])), unlucky.finished(&job)),
        ([1, 1, 0, 0], [2, 1, 1, 0])
    );
    assert!(unlucky.get(&format!("{job}/rows"))["rows"][0]["cause"].as_str().unwrap().contains("keeps failing"));
}

#[test]
fn an_upload_that_cannot_be_used_is_refused_with_the_reason() {
    let library = books::open_library();
    let server = Server::start(&library, &[], &[]);
    let user = server.user("user");
    let too_long = format!("{}\n", isbn(0)).repeat(250_001);
    let cases: [(&[u8], _, _); 5] = [
        (b"", 422, "empty"),
        (b"Title\nNo numbers\n", 422, "ISBN"),
        (b"%PDF-1.7", 422, "PDF"),
        (too_long.as_bytes(), 422, "250,000 rows"),
        (&vec![b'1'; 65 << 20], 413, "64 MiB"),
    ];
    for (list, status, reason) in cases {
        let refusal = user.try_upload("/imports", list);
        assert!(refusal.0 == status && refusal.1["detail"].as_str().unwrap().contains(reason), "{refusal:?}");
    }
    assert_eq!(user.get("/jobs")["jobs"], json!([]));
}

#[test]
fn the_command_goes_on_where_it_stopped_and_writes_every_row() {
    let library = Origin::answering(|request| books::answer(request, |known| known != isbn(3))).start();
    let folder = haul_testkit::Folder::new();
    folder.write("list.txt", Vec::from_iter((0..160).map(isbn).chain(["123456789012".into()])).join("\n"));
    let url = library.url("");
    let books = |flags: &[&str]| {
        folder.spawn(&[&["books", "list.txt", "--open-library", &url, "--contact", "a@example.org"], flags].concat())
    };

    let first = books(&["-o", "books.csv"]);
    wait_until("some books are looked up", || library.requests() >= 3);
    signal(&first, Signal::INT);
    finish(first).exits(130).says("Run the same command");
    assert_eq!(folder.names(""), ["list.txt"]);
    finish(books(&["-o", "books.csv"])).exits(1).says("2 of 161 rows failed").says("list.txt:4 ");
    let table = String::from_utf8(folder.read("books.csv")).unwrap();
    let asked = library.requests();
    assert!(table.lines().count() == 162 && table.matches(",done,").count() == 159 && asked <= 10, "{asked}");

    let lines = finish(books(&["--jsonl"])).exits(1).json_lines();
    assert_eq!(
        [&lines[0]["title"], &lines[160]["result"], &lines[160]["line"]],
        [&json!(format!("Book {}", isbn(0))), &json!("failed"), &json!(161)]
    );
    assert_eq!(library.requests(), asked);
    folder.write("notes.csv", "mine");
    finish(books(&["-o", "notes.csv"])).exits(2).says("--overwrite");
}

#[test]
fn the_command_waits_for_a_busy_service_asks_once_for_a_repeated_book_and_retries_on_request() {
    let library = Origin::answering(|request| match request.nth {
        0 => Reply::status(429),
        1 => books::answer(request, |known| known != isbn(1)),
        _ => books::answer(request, |_| true),
    })
    .start();
    let folder = haul_testkit::Folder::new();
    folder.write("list.csv", format!("ISBN,Shelf,Rating\n{0},read,4\n{1},,\n{0},,", isbn(0), isbn(1)));
    let url = library.url("");
    let books =
        |flags: &[&str]| folder.haul(&[&["books", "list.csv", "--jsonl", "--open-library", &url], flags].concat());

    let rows = books(&["-v"]).exits(1).says("will retry a batch").json_lines();
    assert_eq!(
        [&rows[0]["shelf"], &rows[2]["shelf"], &rows[1]["cause"]],
        ["read", "read", "Not found at Open Library."]
    );
    books(&[]).exits(1);
    assert_eq!(asked(&library), [0, 0, 1, 1].map(isbn));
    assert_eq!(books(&["--retry-failed"]).succeeds().json_lines()[1]["title"], format!("Book {}", isbn(1)));
    assert_eq!(asked(&library), [0, 0, 1, 1, 1].map(isbn));
}
