//! `-o -`: ranges side by side, bytes in order.

use haul_testkit::{Body, Folder, KIB, MIB, Origin, Reply, sha256};

use crate::big_files::{NEW, OLD, slow};
use crate::run::*;

fn piped(origin: &Origin, flags: &[&str]) -> Ended {
    let folder = Folder::new();
    let ended = folder.haul(&[&["get", &origin.url("/f"), "-o", "-"], flags].concat());
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
    ended
}

#[test]
fn ranges_leave_in_order_and_breaks_resume_in_place() {
    let origin = Origin::answering(|request| slow(request).cut_after(700 * KIB)).start();
    assert!(piped(&origin, &["--checksum", &sha256(&OLD)]).succeeds().stdout == *OLD);
    assert!(origin.peak() > 1);
}

#[test]
fn a_file_that_changes_ends_the_pipe_with_an_error_and_only_old_bytes() {
    let origin = Origin::answering(|request| {
        if request.nth == 0 {
            Reply::file(request, OLD.clone()).cut_after(MIB)
        } else {
            Reply::version(request, NEW.clone(), 2)
        }
    })
    .start();
    assert!(OLD.starts_with(&piped(&origin, &[]).exits(1).says("the file changed").says("not whole").stdout));
}

#[test]
fn a_wrong_checksum_shows_in_the_exit_status() {
    piped(&Origin::answering(small).start(), &["--checksum", &sha256(b"other")]).exits(1).says("SHA-256 is");
}

#[test]
fn several_urls_follow_one_another_until_one_fails() {
    let origin =
        Origin::answering(|request| if request.path() == "/3" { Reply::status(404) } else { small(request) }).start();
    assert_eq!(
        Folder::new().haul(&[&origin.url("/[1-4]"), "-o", "-"]).exits(1).stdout,
        [small_file("/1"), small_file("/2")].concat()
    );
}

#[test]
fn a_reader_that_has_enough_is_a_quiet_end() {
    let origin = Origin::answering(|request| Reply::file(request, Body::Sparse(1 << 40))).start();
    let ended = Folder::new().shell(&format!("(haul {} -o -; echo $? >&2) | head -c 10", origin.url("/f"))).succeeds();
    assert_eq!((ended.stdout.len(), ended.stderr.as_str()), (10, "0\n"));
}
