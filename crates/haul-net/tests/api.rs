//! The client for web APIs, against servers on loopback.

#![allow(clippy::unwrap_used)]

use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener};
use std::time::Duration;

use haul_core::cause::CauseKind;
use haul_net::{ApiClient, ApiError, ApiRequest, ConnectOptions};
use haul_testkit::{Authority, Origin, Reply};

fn direct() -> ConnectOptions {
    ConnectOptions { proxy: Some(String::new()), ..ConnectOptions::default() }
}

fn client(options: ConnectOptions) -> ApiClient {
    ApiClient::new(&options).unwrap()
}

fn trusting(authority: &Authority) -> ApiClient {
    client(ConnectOptions { ca_files: vec![authority.cacert().into()], ..direct() })
}

fn get(url: String) -> ApiRequest {
    ApiRequest { url, headers: Vec::new(), body: None, timeout: Duration::from_secs(60), max_reply_bytes: 1000 }
}

fn post(url: String, body: &str) -> ApiRequest {
    ApiRequest { headers: vec![("x-key", "k".into())], body: Some(body.into()), ..get(url) }
}

#[test]
fn posts_carry_their_bodies_and_share_a_connection() {
    let origin = Origin::answering(|request| Reply::new(200, request.body.clone())).start();
    let client = client(direct());
    for body in ["one", "two"] {
        assert_eq!(client.call(post(origin.url("/"), body)).unwrap().body, body.as_bytes());
    }
    let log = origin.log();
    assert_eq!(log[0].method, "POST");
    assert_eq!(log[0].header("x-key"), Some("k"));
    assert_eq!(log[0].headers.iter().filter(|(name, _)| name.eq_ignore_ascii_case("content-length")).count(), 1);
    assert_eq!(log[0].connection, log[1].connection);
}

#[test]
fn a_private_authority_is_trusted_only_when_it_is_given() {
    let authority = Authority::new();
    let origin = Origin::serving(b"yes").secured_by(&authority).start();
    assert_eq!(trusting(&authority).call(get(origin.url("/"))).unwrap().body, b"yes");
    let refused = client(direct()).call(get(origin.url("/")));
    assert!(matches!(refused, Err(ApiError::NoReply(cause)) if cause.kind() == CauseKind::Certificate));
}

#[test]
fn nothing_is_followed_or_retried() {
    let origin = Origin::answering(|request| match request.path() {
        "/moved" => Reply::redirect("/elsewhere"),
        "/busy" => Reply::status(503).header("Retry-After", "7"),
        _ => Reply::new(200, vec![0; 100]).cut_after(10),
    })
    .start();
    let client = client(direct());
    assert_eq!(client.call(get(origin.url("/moved"))).unwrap().status, 302);
    assert_eq!(client.call(get(origin.url("/busy"))).unwrap().retry_after, Some(Duration::from_secs(7)));
    assert!(matches!(client.call(get(origin.url("/cut"))), Err(ApiError::Incomplete(_))));
    assert_eq!(origin.requests(), 3);
}

#[test]
fn a_reply_that_never_ends_is_cut_off_or_times_out() {
    let origin = Origin::answering(|_| Reply::new(200, vec![0; 5000]).hang_after(2000)).start();
    let client = client(direct());
    assert_eq!(client.call(get(origin.url("/"))).unwrap().body.len(), 1000);
    let impatient = ApiRequest { timeout: Duration::from_millis(100), max_reply_bytes: 5000, ..get(origin.url("/")) };
    assert!(matches!(client.call(impatient), Err(ApiError::Timeout)));
}

#[test]
fn a_connection_that_the_server_closed_while_idle_fails_no_call() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let other = Origin::serving(b"").start();
    let client = client(direct());
    for _ in 0..2 {
        let listener = listener.try_clone().unwrap();
        let server = std::thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok").unwrap();
            stream
        });
        assert_eq!(client.call(get(url.clone())).unwrap().body, b"ok");
        server.join().unwrap().shutdown(Shutdown::Both).unwrap();
        // The client's thread hears of the close before it hears of this later reply.
        client.call(get(other.url("/"))).unwrap();
    }
}
