//! `sftp://` against a server in this process: passwords, and servers that misbehave.

use haul_testkit::{FakeSftp, Folder, KIB, MIB, SftpQuirks, content, wait_until};
use rustix::process::Signal;

use crate::run::{Haul, assert_has_small_files, finish, signal, small_file, with_rows};

const LOGIN: &[&str] = &["--user", "ann:sesame"];

/// A server with the file `f`, and a home folder that knows it.
fn serving(bytes: &[u8], quirks: SftpQuirks) -> (FakeSftp, Folder) {
    let server = FakeSftp::start(quirks);
    server.put("f", bytes);
    let home = Folder::new();
    home.write(".ssh/known_hosts", server.known_host());
    (server, home)
}

/// A server with small files, and a home folder that knows it and has a list of them.
fn serving_list(count: usize) -> (FakeSftp, Folder) {
    let server = FakeSftp::start(SftpQuirks::default());
    (0..count).for_each(|n| server.put(&n.to_string(), small_file(&format!("/{n}"))));
    let home = with_rows((0..count).map(|n| format!("f{n},{},", server.url(&n.to_string()))));
    home.write(".ssh/known_hosts", server.known_host());
    (server, home)
}

#[track_caller]
fn assert_fetches(server: &FakeSftp, home: &Folder, flags: &[&str], bytes: &[u8]) {
    home.haul(&[&[server.url("f").as_str()], LOGIN, flags].concat()).succeeds();
    assert!(home.read("f") == bytes);
}

#[test]
fn a_password_comes_from_the_url_a_flag_or_netrc_and_is_never_shown() {
    let (server, home) = serving(b"bytes", SftpQuirks::default());
    let url = server.url("f");
    home.write(".netrc", "machine 127.0.0.1 login cy password sesame");
    let ways: [&[&str]; 3] = [&[&url.replace("//", "//ann:sesame@")], &[&url, "-u", "bo:sesame"], &[&url, "--netrc"]];
    for way in ways {
        let ended = home.haul(&[way, &["-vv", "-o", "-"]].concat()).succeeds().never_says("sesame");
        assert_eq!(ended.text(), "bytes");
    }
    assert_eq!(server.log().passwords_from, ["ann", "bo", "cy"]);
}

#[test]
fn without_a_user_the_local_one_logs_in() {
    let (server, home) = serving(b"bytes", SftpQuirks::default());
    let user = home.shell("id -un").text();
    home.haul(&[&server.url("f")]).exits(1).says(&format!("cannot log in as {}: there is no key", user.trim()));
}

#[test]
fn a_password_answers_one_question_and_no_second() {
    let (server, home) = serving(b"bytes", SftpQuirks { questions: &["Password:"], ..SftpQuirks::default() });
    assert_fetches(&server, &home, &[], b"bytes");

    let (server, home) = serving(b"bytes", SftpQuirks { questions: &["Password:", "Code:"], ..SftpQuirks::default() });
    home.haul(&[&server.url("f"), "-u", "ann:sesame"]).exits(1).says("asks \"Code:\"");
    assert_eq!(server.log().passwords_from.len(), 1);
}

#[test]
fn one_login_serves_a_list() {
    let (server, home) = serving_list(200);
    home.get_list(LOGIN).succeeds();
    assert_has_small_files(&home, 0..200);
    assert_eq!(server.log().logins, 1);
}

#[test]
fn a_wrong_password_is_tried_once_for_a_list() {
    let (server, home) = serving_list(200);
    home.get_list(&["-u", "ann:wrong"]).exits(1).says("cannot log in as ann: the password is refused");
    assert_eq!(home.counts(), [200, 0, 200, 0]);
    assert_eq!(server.log().passwords_from.len(), 1);
}

#[test]
fn a_host_that_is_unknown_or_has_another_key_gets_no_password() {
    let (server, home) = serving_list(50);
    home.get_list(&[LOGIN, &["--known-hosts", "none", "--insecure"]].concat()).exits(1).says("is unknown");

    let known = server.known_host();
    let other = FakeSftp::start(SftpQuirks::default()).known_host();
    home.write(".ssh/known_hosts", [known.split_once(' ').unwrap().0, other.split_once(' ').unwrap().1].join(" "));
    home.get_list(LOGIN).exits(1).says("has changed to ssh-ed25519 SHA256:").says("known_hosts:1");
    assert!(server.log().passwords_from.is_empty());
}

#[test]
fn short_reads_and_missing_sizes_lose_nothing() {
    let bytes = content("f", 700 * KIB + 1);
    for (largest_read, hides_sizes) in [(Some(10_000), false), (None, true), (Some(300), true)] {
        let (server, home) = serving(&bytes, SftpQuirks { largest_read, hides_sizes, ..SftpQuirks::default() });
        assert_fetches(&server, &home, &[], &bytes);
    }
}

#[test]
fn a_file_that_is_overwritten_while_it_is_read_is_fetched_again_whole() {
    let old = content("old", 2 * MIB);
    // The change may come as late as the last read.
    for (after, length) in [(MIB, 2 * MIB), (2 * MIB - 32 * KIB, 2 * MIB), (MIB, 100 * KIB), (MIB, 3 * MIB)] {
        let new = content("new", length);
        let quirks = SftpQuirks { changes_after: Some((after, new.clone())), ..SftpQuirks::default() };
        let (server, home) = serving(&old, quirks);
        assert_fetches(&server, &home, &[], &new);
    }
}

#[test]
fn a_session_that_breaks_is_resumed() {
    let bytes = content("f", 8 * MIB);
    let (server, home) = serving(&bytes, SftpQuirks { breaks_after: Some(7 * MIB), ..SftpQuirks::default() });
    assert_fetches(&server, &home, &["--per-host", "1"], &bytes);
    let log = server.log();
    assert_eq!(log.logins, 2);
    assert!(log.sent < 15 * MIB, "{}", log.sent);
}

#[test]
fn a_file_that_is_now_shorter_than_its_part_is_fetched_again_whole() {
    let (server, home) = serving(&vec![1; 32 * MIB], SftpQuirks::default());
    let child = home.spawn(&[&[server.url("f").as_str(), "--per-host", "1", "--limit-rate", "1M"], LOGIN].concat());
    wait_until("more has been sent than is read ahead", || server.log().sent > 4 * MIB);
    signal(&child, Signal::INT);
    finish(child).exits(130);
    server.put("f", "short");
    assert_fetches(&server, &home, &[], b"short");
}

#[test]
fn a_session_that_falls_silent_is_replaced() {
    let bytes = content("f", MIB);
    let (server, home) = serving(&bytes, SftpQuirks { stalls_after: Some(MIB / 2), ..SftpQuirks::default() });
    assert_fetches(&server, &home, &["--timeout", "2s"], &bytes);
}

#[test]
fn a_server_that_takes_one_login_serves_more_files_than_fit_on_it() {
    let server = FakeSftp::start(SftpQuirks { most_logins: Some(1), ..SftpQuirks::default() });
    (0..500).for_each(|n| server.put(&n.to_string(), small_file(&format!("/{n}"))));
    let home = with_rows((0..500).map(|n| format!("f{n},{},", server.url(&n.to_string()))));
    home.write(".ssh/known_hosts", server.known_host());
    home.get_list(&[LOGIN, &["--per-host", "100"]].concat()).succeeds();
    assert_has_small_files(&home, 0..500);
}

#[test]
fn an_update_does_not_open_a_file_that_is_unchanged() {
    let (server, home) = serving_list(3);
    home.get_list(LOGIN).succeeds();
    server.put("1", "longer than before".repeat(KIB));
    home.get_list(&[LOGIN, &["--update"]].concat()).succeeds();
    assert!(home.read("out/f1").starts_with(b"longer"));
    assert_eq!(server.log().opened, 4);
}
