//! Checksums from users and servers, mirrors, and `haul verify`.

use std::fs;

use haul_testkit::{Folder, KIB, Origin, Reply, sha256};

use crate::big_files::{NEW, OLD, SLOW};
use crate::run::*;

#[test]
fn a_file_with_the_wrong_checksum_never_gets_its_name() {
    let origin = Origin::answering(small).start();
    let sum = sha256(&small_file("/0"));
    let folder = with_rows([
        format!("f0,{},{}", origin.url("/0"), sum.to_uppercase()),
        format!("f1,{},{sum}", origin.url("/1")),
        format!("f2,{},abc", origin.url("/2")),
    ]);
    folder
        .get_list(&[])
        .exits(1)
        .says("SHA-256 is ")
        .says(&format!("the list says {}", &sum[..8]))
        .says("`abc` is not a checksum");
    assert_has_small_files(&folder, [0]);
}

#[test]
fn a_digest_that_the_server_offers_is_checked() {
    // The SHA-256 of `abc`.
    let digest = "sha-256=:ungWv48Bz+pBQUDeXa4iI7ADYaOWF3qctBD/YfIAFa0=:";
    let origin = Origin::answering(move |request| {
        Reply::file(request, request.path()[1..].to_owned()).header("Repr-Digest", digest)
    })
    .start();
    let folder = Folder::new();
    folder
        .haul(&[&origin.url("/{abc,abd}")])
        .exits(1)
        .says("1 of 2")
        .says("the server says")
        .says("--no-server-digest");
    assert_eq!(folder.names(""), ["abc"]);
    folder.haul(&[&origin.url("/abd"), "--no-server-digest"]).succeeds();
    assert_eq!(folder.read("abd"), b"abd");
    folder
        .haul(&[&origin.url("/abe"), "--no-server-digest", "--checksum", &format!("sha256:{}", sha256(b"abc"))])
        .exits(1);
}

#[test]
fn a_sums_file_is_read_from_a_url_in_either_style() {
    let sums = format!(
        "{} *./f0\r\nSHA256 (1) = {}\nMD5 (f2) = {}\n",
        sha256(&small_file("/0")),
        sha256(&small_file("/1")),
        "0".repeat(32)
    );
    let origin =
        Origin::answering(
            move |request| if request.path() == "/SUMS" { Reply::file(request, sums.clone()) } else { small(request) },
        )
        .start();
    let folder = with_list(&origin, 4);
    folder
        .get_list(&["--checksums", &origin.url("/SUMS")])
        .exits(1)
        .says("1 of 4")
        .says("MD5 is")
        .says("has no checksum for 1 item, such as f3");
    assert_has_small_files(&folder, [0, 1, 3]);
    folder
        .haul(&[&origin.url("/other"), "--checksums", &origin.url("/SUMS")])
        .exits(1)
        .says("has no checksum for this file");
}

fn from_mirrors(origin: &Origin, hosts: usize) {
    let folder = Folder::new();
    let urls = Vec::from_iter((0..hosts).map(|host| origin.url_at(host, "/f")));
    folder.write("list.csv", format!("{}\n  out=f\n  checksum=sha-256={}\n", urls.join("\t"), sha256(&OLD)));
    folder.get_list(&[]).succeeds();
    assert!(folder.read("out/f") == *OLD);
}

#[test]
fn mirrors_share_a_file_and_a_dead_one_is_dropped() {
    let origin = Origin::answering(|request| match (request.host, request.active) {
        (0, _) => Reply::status(404),
        (host, 1) => Reply::version(request, OLD.clone(), host).at_rate(SLOW),
        _ => Reply::status(503),
    });
    let origin = origin.hosts(3).start();
    from_mirrors(&origin, 3);
    assert!((1..3).all(|host| origin.log().iter().any(|request| request.host == host)));
    assert_eq!(origin.count(404), 1);
}

#[test]
fn a_mirror_that_lies_is_dropped_wherever_it_is_listed() {
    for liar in 0..2 {
        let file = move |host| if host == liar { NEW.clone() } else { OLD.clone() };
        from_mirrors(
            &Origin::answering(move |request| Reply::file(request, file(request.host)).at_rate(SLOW)).hosts(2).start(),
            2,
        );
    }
}

#[test]
fn verify_finds_damage_without_a_checksum_and_repair_fetches_only_that() {
    let origin = Origin::answering(small).start();
    let folder = with_list(&origin, 10);
    folder.get_list(&[]).succeeds();
    folder.haul(&["verify", "-d", "out"]).succeeds().says("Checked 10 files");

    // Rot keeps a file's length and its time.
    let modified = fs::metadata(folder.join("out/f1")).unwrap().modified().unwrap();
    folder.write("out/f1", [0; 2 * KIB]);
    fs::File::open(folder.join("out/f1")).unwrap().set_modified(modified).unwrap();
    folder.write("out/f2", "short");
    fs::remove_file(folder.join("out/f3")).unwrap();
    folder
        .haul(&["verify", "-d", "out"])
        .exits(1)
        .says("f1: the file's bytes have changed")
        .says("f2: the file has 5 bytes")
        .says("f3: the file is missing");
    folder.haul(&["verify", "-d", "out", "--repair"]).succeeds().says("Repaired 3 files");
    assert_has_small_files(&folder, 0..10);
    assert_eq!((origin.requests(), folder.counts()), (13, [10, 10, 0, 0]));
}

#[test]
fn the_report_gives_sha256_sums_and_none_for_a_damaged_file() {
    let origin = Origin::answering(small).start();
    let folder = with_list(&origin, 2);
    folder.get_list(&[]).succeeds();
    folder.write("out/f1", [0; 2 * KIB]);
    let ended = folder.haul(&["report", "-d", "out", "--format", "sha256sums"]).exits(1).says("f1 is left out");
    assert_eq!(ended.text(), format!("{}  f0\n", sha256(&small_file("/0"))));
}

#[test]
fn a_mirror_with_another_length_that_dies_does_not_take_the_good_one_along() {
    let origin = Origin::answering(|request| match (request.host, request.nth) {
        (0, 0) => Reply::file(request, NEW.slice(1..)).cut_after(100 * KIB),
        (0, _) => Reply::status(404),
        _ => Reply::file(request, OLD.clone()),
    });
    from_mirrors(&origin.hosts(2).start(), 2);
}

#[test]
fn an_update_does_not_hide_damage_from_verify() {
    // With no date to compare, an update goes by the length of a file that has been touched.
    let origin = Origin::answering(|request| Reply::ranged(request, "right")).start();
    let folder = with_rows([format!("f,{},", origin.url("/f"))]);
    folder.get_list(&[]).succeeds();
    folder.write("out/f", "wrong");
    folder.get_list(&["--update"]).succeeds();
    folder.haul(&["verify", "-d", "out"]).exits(1);
    folder.haul(&["verify", "-d", "out", "--repair"]).succeeds();
    assert_eq!(folder.read("out/f"), b"right");
}
