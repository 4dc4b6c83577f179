//! The data of a server and of `haul books`, as a backup or an earlier release has left it.

use haul_db::{Database, Tx, params};
use haul_testkit::books::{self, isbn};
use haul_testkit::{Folder, Origin, Reply, wait_until};
use rustix::process::Signal;

use crate::imports::asked;
use crate::run::*;
use crate::server::*;

/// The sample has a finished import, a finished download, and an import whose chunk is on the queue.
#[test]
fn a_database_in_the_first_format_opens_whole_and_a_newer_one_is_refused() {
    let library = books::open_library();
    let mut server = Server::start(&library, &[], &[]);
    server.kill();
    std::fs::remove_dir_all(server.folder.join("haul-data")).unwrap();
    server.folder.write("haul-data/haul.sqlite", include_bytes!("server-1.sqlite"));
    server.folder.write("haul-data/files/27ae5243ba3e5351/a.txt", "/a.txt".repeat(20));
    server.run();

    let token = server.haul_user(&["token", "reader"]).succeeds().text().trim().into();
    let user = Api { url: server.url.clone(), token };
    let jobs = ["/jobs/787e1f65ddadf0bc", "/jobs/27ae5243ba3e5351", "/jobs/6a9660f024b66768"];
    assert_eq!(jobs.map(|job| user.finished(job)), [[3, 2, 1, 0], [1, 1, 0, 0], [3, 3, 0, 0]]);
    assert_eq!(user.library(""), [0, 1, 10, 11, 12].map(isbn));
    assert_eq!((user.library("shelf=read"), books::lookups(&library).len()), (vec![isbn(0), isbn(1)], 1));
    assert_eq!(user.library("shelf=read&q=%22Writer,+A.%22&sort=author"), [isbn(0), isbn(1)]);
    assert_eq!(user.get("/books?sort=title")["books"][0]["rating"], 4.0);
    assert_eq!(user.bytes(&format!("{}/rows/1/file", jobs[1])), "/a.txt".repeat(20).as_bytes());

    server.kill();
    let database = Database::sqlite(&server.folder.join("haul-data/haul.sqlite")).unwrap();
    database.write(|tx| tx.execute("UPDATE haul_format SET version = version + 1", &[])).unwrap();
    server.haul_user(&["list"]).exits(2).says("newer haul");
}

/// The first release was killed while it held the chunks of two jobs. It had found 20 of 50 books and saved 2 of 4 files.
#[test]
fn an_import_and_a_download_that_the_first_release_left_half_done_go_on_to_their_ends() {
    let file = |path: &str| path.repeat(20);
    let library = books::open_library();
    let origin = Origin::answering(move |request| Reply::new(200, file(&request.target))).start();
    let mut server = Server::start(&library, &["--allow-network", "127.0.0.1"], &[]);
    server.kill();
    std::fs::remove_dir_all(server.folder.join("haul-data")).unwrap();
    server.folder.write("haul-data/haul.sqlite", include_bytes!("server-1-half-done.sqlite"));
    for path in ["/0.txt", "/1.txt"] {
        server.folder.write(&format!("haul-data/files/49a4d58d46f5180c{path}"), file(path));
    }
    // The origin has another port now, and the leases have ended whatever this machine's clock says.
    let bring_up_to_date = |tx: &mut Tx| {
        let sql = "UPDATE job_row SET written = replace(written, $1, $2), entry = replace(entry, $1, $2)";
        tx.execute(sql, params!["http://127.0.0.1:42099", &*origin.url("")])?;
        tx.execute("UPDATE queue_group SET due = 0 WHERE due IS NOT NULL", &[])
    };
    Database::sqlite(&server.folder.join("haul-data/haul.sqlite")).unwrap().write(bring_up_to_date).unwrap();
    server.run();

    let token = server.haul_user(&["token", "reader"]).succeeds().text().trim().into();
    let user = Api { url: server.url.clone(), token };
    assert_eq!(user.finished("/jobs/4617a32d7557bf86"), [50, 50, 0, 0]);
    assert_eq!(user.library(""), Vec::from_iter((0..50).map(isbn)));
    assert_eq!(asked(&library), Vec::from_iter((20..50).map(isbn)));

    let download = "/jobs/49a4d58d46f5180c";
    assert_eq!(user.finished(download), [4, 4, 0, 0]);
    for n in 0..4 {
        assert_eq!(user.bytes(&format!("{download}/rows/{}/file", n + 1)), file(&format!("/{n}.txt")).as_bytes());
    }
    let mut fetched = Vec::from_iter(origin.log().into_iter().map(|request| request.target));
    fetched.sort();
    assert_eq!(fetched, ["/2.txt", "/3.txt"]);
    assert_eq!(user.get("/account")["bytes"], 480);
}

/// The first release was interrupted after 40 of 80 books. Open Library lacked books 3 and 4. Google Books lacked book
/// 3, and at its second request said that the day's requests were used up.
#[test]
fn books_that_the_first_release_left_half_done_go_on_with_their_catalogue_and_rate_limits() {
    let library = books::open_library();
    let google = Origin::answering(|_| Reply::new(200, r#"{"totalItems": 0}"#)).start();
    let folder = Folder::new();
    folder.write("list.txt", Vec::from_iter((0..80).map(isbn)).join("\n"));
    folder.write("state/books/haul.sqlite", include_bytes!("books-1.sqlite"));
    let state = Database::sqlite(&folder.join("state/books/haul.sqlite")).unwrap();
    // The sample's times are moved, as if it had just been written.
    let bring_up_to_date = |tx: &mut Tx| {
        let age = tx.now() - tx.one::<i64>("SELECT max(found_at) FROM book", &[])?;
        tx.execute("UPDATE miss SET expires_at = expires_at + $1", params![age])?;
        tx.execute("UPDATE service SET day_began_at = day_began_at + $1", params![age])?;
        tx.execute("UPDATE service SET paused_until = paused_until + $1 WHERE paused_until > 0", params![age])
    };
    state.write(bring_up_to_date).unwrap();
    let import = || {
        let mut command =
            folder.command(HAUL, &["books", "list.txt", "--state", "state", "--contact", "a@example.org"]);
        command.args(["--open-library", &library.url(""), "--google-books", &google.url("")]);
        command.env("HAUL_GOOGLE_BOOKS_KEY", "key").spawn().unwrap()
    };

    let while_paused = import();
    let found = || state.read(|tx| tx.one::<u64>("SELECT count(*) FROM book", &[])).unwrap();
    wait_until("Open Library has answered about the rest", || found() == 78);
    signal(&while_paused, Signal::INT);
    finish(while_paused).exits(130);
    assert_eq!(google.requests(), 0);

    state.write(|tx| tx.execute("UPDATE service SET paused_until = 0", &[])).unwrap();
    let table = finish(import()).exits(1).says("2 of 80 rows failed").text();
    assert_eq!(table.matches("Émile Writer").count(), 78);
    assert_eq!(table.matches("Not found at Open Library or Google Books.").count(), 2);
    assert_eq!(asked(&library), Vec::from_iter((40..80).map(isbn)));
    assert_eq!(google.requests(), 1);
    let counted = state.read(|tx| tx.all::<u64>("SELECT requests_today FROM service ORDER BY name", &[])).unwrap();
    assert_eq!(counted, [2 + 1, 4 + 2]);
}
