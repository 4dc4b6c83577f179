//! Servers whose heads, TLS or HTTP/2 are unusual.

use std::io::Write;

use flate2::write::GzEncoder;
use haul_testkit::{Folder, KIB, RawOrigin, RawTls, SelfSigned, content, sha256};

use crate::run::*;

const HELLO: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\nConnection: close\r\n\r\nhello";
const FAR_FUTURE: i32 = 3000;
/// Error codes of HTTP/2.
const INTERNAL_ERROR: u32 = 0x2;
const HTTP_1_1_REQUIRED: u32 = 0xd;

fn loopback_certificate() -> SelfSigned {
    SelfSigned::new("127.0.0.1", FAR_FUTURE)
}

fn secured(replies: &[&[u8]], tls: &RawTls) -> RawOrigin {
    RawOrigin::secured(replies, &loopback_certificate(), tls)
}

/// Writes the origin's file to standard output, without retries.
fn fetch(folder: &Folder, origin: &RawOrigin, flags: &[&str]) -> Ended {
    folder.haul(&[&[&origin.url("/f"), "-o", "-", "--retries", "0"], flags].concat())
}

#[test]
fn heads_that_bend_the_rules_are_read() {
    let many = "X-Edge: value\r\n".repeat(1500);
    let long = format!("Content-Security-Policy: {}\r\n", "x".repeat(100 * KIB));
    let lines = [
        &many,
        &long,
        "No colon\r\n",
        "Name : a\r\n",
        "A: b\r\n c\r\n",
        "A b: c\r\n",
        "A: é\x01\r\n",
        "Content-Length: 5\r\n",
    ];
    let mut heads = Vec::from(lines.map(|lines| format!("HTTP/1.1 200 OK\r\n{lines}Content-Length: 5\r\n\r\n")));
    heads.extend(
        [
            "HTTP/1.1 200\nContent-Length: 5\n\n",
            "\r\nHTTP/1.0 200 très bien\r\n\r\n",
            "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 200 OK\r\n\r\n",
        ]
        .map(String::from),
    );
    for head in heads {
        let origin = RawOrigin::plain(&[format!("{head}hello").as_bytes()]);
        assert_eq!(fetch(&Folder::new(), &origin, &[]).succeeds().text(), "hello", "{head:.80}");
    }
}

#[test]
fn chunks_are_read_from_a_reply_that_calls_itself_http_1_0() {
    let origin = RawOrigin::plain(&[b"HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n0\r\n\r\n"]);
    assert_eq!(fetch(&Folder::new(), &origin, &[]).succeeds().text(), "hello");
}

#[test]
fn a_body_that_stops_short_of_its_framing_is_not_taken_for_the_file() {
    let chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";
    for reply in [
        "HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nhello".into(),
        "HTTP/1.1 200 OK\r\nContent-Length: 4\r\nContent-Length: 5\r\n\r\nhello".into(),
        format!("{chunked}5\r\nhello\r\n"),
        format!("{chunked}4\r\nhello\r\n0\r\n\r\n"),
    ] {
        fetch(&Folder::new(), &RawOrigin::plain(&[reply.as_bytes()]), &[]).exits(1);
    }
}

#[test]
fn a_head_past_the_limit_is_refused_with_the_limit() {
    let origin = RawOrigin::plain(&[format!("HTTP/1.1 200 OK\r\n{}\r\n", "A: b\r\n".repeat(2001)).as_bytes()]);
    fetch(&Folder::new(), &origin, &[]).exits(1).says("more than 2000 headers");
}

#[test]
fn without_close_notify_a_length_or_a_last_chunk_proves_the_body() {
    let chunked = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n0\r\n\r\n";
    for reply in [HELLO, chunked] {
        let origin = secured(&[reply], &RawTls::default());
        assert_eq!(fetch(&Folder::new(), &origin, &["-k"]).succeeds().text(), "hello");
        let cut = secured(&[&reply[..reply.len() - 5]], &RawTls::default());
        fetch(&Folder::new(), &cut, &["-k"]).exits(1).says("the connection broke");
    }
}

#[test]
fn without_close_notify_or_a_length_only_a_checksum_proves_the_body() {
    let file = content("tls", 300 * KIB);
    let whole = [b"HTTP/1.1 200 OK\r\n\r\n", &file[..]].concat();
    let cut = &whole[..100 * KIB];
    let get = |replies: &[&[u8]], checksum: &str| {
        let origin = secured(replies, &RawTls::default());
        let folder = with_rows([format!("f,{},{checksum}", origin.url("/f"))]);
        (folder.get_list(&["-k", "--retries", "0"]), folder)
    };
    for replies in [&[&whole[..]][..], &[cut, &whole]] {
        let (ended, folder) = get(replies, &sha256(&file));
        ended.succeeds();
        assert!(folder.read("out/f") == file);
    }
    for (reply, checksum, advice) in [(&whole[..], "", "--checksum"), (cut, &sha256(&file), "SHA-256")] {
        let (ended, folder) = get(&[reply], checksum);
        ended.exits(1).says(advice);
        assert!(folder.names("out").is_empty());
    }
}

#[test]
fn without_close_notify_a_checksum_proves_a_tiny_or_compressed_body_too() {
    let long = content("packed", 2000 * KIB);
    for file in [&b" "[..], &long] {
        let mut packer =
            GzEncoder::new(b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n".to_vec(), Default::default());
        packer.write_all(file).unwrap();
        for reply in [packer.finish().unwrap(), [b"HTTP/1.1 200 OK\r\n\r\n", file].concat()] {
            let origin = secured(&[&reply], &RawTls::default());
            let folder = with_rows([
                format!("f.bin,{},{}", origin.url("/f"), sha256(file)),
                format!("g.bin,{},", origin.url("/g")),
            ]);
            folder.get_list(&["-k", "--retries", "0"]).exits(1).says("close_notify");
            assert_eq!(folder.names("out"), ["f.bin"]);
            assert!(folder.read("out/f.bin") == file);
        }
    }
}

#[test]
fn an_old_style_certificate_is_trusted_when_cacert_names_it() {
    let folder = Folder::new();
    folder.write("other.pem", loopback_certificate().pem());
    for identity in [loopback_certificate(), loopback_certificate().as_version_1()] {
        folder.write("own.pem", identity.pem());
        for is_version_12 in [false, true] {
            let tls = RawTls { is_version_12, ..RawTls::default() };
            let origin = RawOrigin::secured(&[HELLO], &identity, &tls);
            folder.haul_with(&[("SSL_CERT_FILE", "other.pem")], &[&origin.url("/f")]).exits(1).says("--cacert");
            fetch(&folder, &origin, &["--cacert", "other.pem"]).exits(1);
            assert_eq!(origin.requests(), 0);
            assert_eq!(fetch(&folder, &origin, &["--cacert", "own.pem"]).succeeds().text(), "hello");
            assert_eq!(fetch(&folder, &origin, &["--insecure"]).succeeds().text(), "hello");

            let without_the_key = RawOrigin::secured(&[HELLO], &identity.with_other_key(), &tls);
            fetch(&folder, &without_the_key, &["--cacert", "own.pem"]).exits(1);
            assert_eq!(without_the_key.requests(), 0);
        }
    }
}

#[test]
fn a_named_certificate_must_still_be_for_the_host_and_in_date() {
    let folder = Folder::new();
    let cases =
        [(SelfSigned::new("a.test", FAR_FUTURE), "another name"), (SelfSigned::new("127.0.0.1", 2001), "expired")];
    for (identity, problem) in cases {
        folder.write("own.pem", identity.pem());
        let origin = RawOrigin::secured(&[HELLO], &identity, &RawTls::default());
        fetch(&folder, &origin, &["--cacert", "own.pem"]).exits(1).says(problem).says("--insecure");
        assert_eq!(fetch(&folder, &origin, &["--insecure"]).succeeds().text(), "hello");
    }
}

/// A folder with a client's certificate and key, apart and together, and with a stranger's.
fn with_client_files(client: &SelfSigned) -> Folder {
    let folder = Folder::new();
    let stranger = SelfSigned::new("bob", FAR_FUTURE);
    folder.write("cert.pem", client.pem());
    folder.write("key.pem", client.key_pem());
    folder.write("both.pem", client.key_pem() + &client.pem());
    folder.write("stranger.pem", stranger.pem() + &stranger.key_pem());
    folder
}

#[test]
fn a_client_certificate_is_shown_and_its_absence_names_the_flag() {
    let client = SelfSigned::new("ann", FAR_FUTURE);
    let folder = with_client_files(&client);
    folder.write("settings.toml", "cert = 'cert.pem'\nkey = 'key.pem'");
    for is_version_12 in [false, true] {
        let origin = secured(&[HELLO], &RawTls { is_version_12, client: Some(client.pem()), http2_error: None });
        fetch(&folder, &origin, &["-k"]).exits(1).says("--cert");
        fetch(&folder, &origin, &["-k", "--cert", "stranger.pem"]).exits(1).says("--cert");
        for flags in
            [&["--cert", "cert.pem", "--key", "key.pem"][..], &["--cert", "both.pem"], &["--config", "settings.toml"]]
        {
            assert_eq!(fetch(&folder, &origin, &[flags, &["-k"]].concat()).succeeds().text(), "hello");
        }
    }
}

#[test]
fn an_unusable_key_is_refused_before_any_request() {
    let folder = with_client_files(&SelfSigned::new("ann", FAR_FUTURE));
    folder.write("locked.pem", "-----BEGIN ENCRYPTED PRIVATE KEY-----\nAAAA\n-----END ENCRYPTED PRIVATE KEY-----\n");
    let origin = RawOrigin::plain(&[HELLO]);
    for (key, why) in [("cert.pem", "--key"), ("stranger.pem", "not the key of cert.pem"), ("locked.pem", "passphrase")]
    {
        fetch(&folder, &origin, &["--cert", "cert.pem", "--key", key]).exits(2).says(why);
    }
    assert_eq!(origin.requests(), 0);
}

#[test]
fn a_host_that_requires_http1_gets_it_at_no_cost_in_retries() {
    let origin = secured(&[HELLO], &RawTls { http2_error: Some(HTTP_1_1_REQUIRED), ..RawTls::default() });
    let folder = with_rows((0..20).map(|n| format!("f{n},{},{}", origin.url(&format!("/{n}")), sha256(b"hello"))));
    folder.get_list(&["-k", "--retries", "0"]).succeeds();
    assert_eq!(origin.requests(), 20);
}

#[test]
fn a_faulty_http2_server_names_the_flag_that_avoids_it() {
    let origin = secured(&[HELLO], &RawTls { http2_error: Some(INTERNAL_ERROR), ..RawTls::default() });
    fetch(&Folder::new(), &origin, &["-k"]).exits(1).says("--http1.1");
    assert_eq!(fetch(&Folder::new(), &origin, &["-k", "--http1.1"]).succeeds().text(), "hello");
}
