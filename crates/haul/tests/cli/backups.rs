//! A server's data, as a backup or an earlier release has left it.

use haul_db::Database;
use haul_testkit::books::{self, isbn};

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
    assert_eq!(user.bytes(&format!("{}/rows/1/file", jobs[1])), "/a.txt".repeat(20).as_bytes());

    server.kill();
    let database = Database::sqlite(&server.folder.join("haul-data/haul.sqlite")).unwrap();
    database.write(|tx| tx.execute("UPDATE haul_format SET version = version + 1", &[])).unwrap();
    server.haul_user(&["list"]).exits(2).says("newer haul");
}
