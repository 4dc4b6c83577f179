//! Mirrors, FTP, SFTP and Metalink, and a failed download that is tried again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use haul_testkit::{FakeFtp, FakeSftp, Folder, MIB, Origin, Reply, SftpQuirks, sha256};
use serde_json::json;

use super::client::{Daemon, Program};
use super::{big_file, origin};
use crate::run::small_file;

fn metalink(files: &[(&str, String, &[u8])]) -> String {
    let file = |(name, url, bytes): &(&str, String, &[u8])| {
        format!(r#"<file name="{name}"><hash type="sha-256">{}</hash><url>{url}</url></file>"#, sha256(bytes))
    };
    format!(
        r#"<metalink xmlns="urn:ietf:params:xml:ns:metalink">{}</metalink>"#,
        String::from_iter(files.iter().map(file))
    )
}

#[test]
fn further_uris_are_mirrors() {
    let origin = origin();
    let daemon = Daemon::start();
    let gid = daemon.call("addUri", json!([[origin.url("/status/404"), "no URI", origin.url("/1")], { "out": "f" }]));
    assert_eq!(daemon.home.read(&daemon.saved(gid.as_str().unwrap())), small_file("/1"));
}

#[test]
fn ftp_and_sftp_get_the_login_of_the_options() {
    let files = Folder::new();
    files.write("a", "by FTP");
    let ftp = FakeFtp::serving(files.path()).start();
    let sftp = FakeSftp::start(SftpQuirks::default());
    sftp.put("b", "by SFTP");
    let home = Folder::new();
    home.write(".ssh/known_hosts", sftp.known_host());
    let daemon = Daemon::start_in(home, Program::Haul, &[]);
    let login = json!({ "ftp-user": "ann", "ftp-passwd": "sesame" });
    assert_eq!(daemon.home.read(&daemon.saves(&ftp.url("/a"), login.clone())), b"by FTP");
    assert_eq!(daemon.home.read(&daemon.saves(&sftp.url("b"), login.clone())), b"by SFTP");
    assert_eq!(daemon.fails(&ftp.url("/missing"), login), 3);
    assert_eq!(sftp.log().passwords_from, ["ann"]);
}

#[test]
fn each_file_of_a_metalink_is_a_download_with_its_checksum() {
    let origin = origin();
    let daemon = Daemon::start();
    let xml = metalink(&[("sub/good", origin.url("/1"), &small_file("/1")), ("bad", origin.url("/2"), b"other")]);
    let gids = daemon.call("addMetalink", json!([STANDARD.encode(xml)]));
    assert_eq!(daemon.saved(gids[0].as_str().unwrap()), "out/sub/good");
    assert_eq!(daemon.reaches(gids[1].as_str().unwrap(), "error")["errorCode"], "32");

    let escaping = metalink(&[("fine", origin.url("/1"), b""), ("../beside", origin.url("/1"), b"")]);
    daemon.refusal("addMetalink", json!([STANDARD.encode(escaping)]));
    assert_eq!(daemon.call("getGlobalStat", json!([]))["numStoppedTotal"], "2");
    assert!(daemon.is_idle());
}

#[test]
fn a_downloaded_metalink_is_followed() {
    let files = origin();
    let xml = metalink(&[("file", files.url("/1"), &small_file("/1"))]);
    let links = Origin::serving(xml.as_bytes()).start();
    let daemon = Daemon::start();
    let gid = daemon.add(&links.url("/a.meta4"), json!({ "dir": "sub" }));
    let follower = daemon.reaches(&gid, "complete")["followedBy"][0].as_str().unwrap().to_owned();
    assert_eq!(daemon.saved(&follower), "out/sub/file");
    assert_eq!(daemon.status(&follower)["following"], gid);

    let unfollowed = daemon.add(&links.url("/b.meta4"), json!({ "follow-metalink": "false" }));
    assert!(daemon.reaches(&unfollowed, "complete").get("followedBy").is_none());
}

#[test]
fn a_failed_download_that_is_added_again_goes_on_from_its_bytes() {
    let is_mended = Arc::new(AtomicBool::new(false));
    let is_up = is_mended.clone();
    let origin = Origin::answering(move |request| match request.nth {
        0 => Reply::file(request, big_file()).cut_after(2 * MIB),
        _ if is_up.load(SeqCst) => Reply::file(request, big_file()),
        _ => Reply::status(500),
    })
    .start();
    let daemon = Daemon::start();
    let options = json!({ "max-tries": "1", "split": "1" });
    daemon.fails(&origin.url("/f"), options.clone());
    is_mended.store(true, SeqCst);
    assert_eq!(daemon.saves(&origin.url("/f"), options), "out/f");
    assert!(daemon.home.read("out/f") == big_file());
    assert!(origin.log().pop().unwrap().first_byte() >= MIB as u64);
}
