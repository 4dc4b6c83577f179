//! `--resolve`, `-4`, `-6` and `--interface`.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use haul_testkit::{Authority, Folder, Origin, Reply};

use crate::run::*;

#[test]
fn a_resolved_name_holds_for_a_list_its_files_and_their_redirects() {
    let origin = Origin::answering(|request| {
        let port = request.header("host").unwrap().rsplit(':').next().unwrap();
        match request.path() {
            "/list" => Reply::new(200, format!("http://files.test:{port}/f\n")),
            "/f" => Reply::redirect(&format!("http://other.test:{port}/target")),
            _ => small(request),
        }
    })
    .start();
    let port = origin.port();
    let folder = Folder::new();
    let entries = format!("--resolve +Files.TEST:{port}:127.0.0.1 --resolve '*:{port}:[::1],127.0.0.1'");
    folder.shell(&format!("haul -4 -i http://files.test:{port}/list {entries}")).succeeds();
    assert_eq!(folder.read("f"), small_file("/target"));
    assert_eq!(origin.log()[0].header("host"), Some(&*format!("files.test:{port}")));
}

#[test]
fn the_certificate_must_be_for_the_name_and_not_for_its_given_address() {
    let authority = Authority::new();
    let origin = Origin::answering(small).secured_by(&authority).start();
    let get = |host: &str| {
        let place = format!("{host}:{}", origin.port());
        let trust = authority.cacert();
        Folder::new().shell(&format!("haul https://{place}/f --resolve {place}:127.0.0.1 --cacert {trust}"))
    };
    get("localhost").succeeds();
    get("files.test").exits(1).says("certificate");
    assert_eq!(origin.requests(), 1);
}

#[test]
fn a_proxy_is_found_by_its_given_address_and_gets_the_name_of_the_host() {
    let proxy = Origin::answering(small).start();
    let place = format!("proxy.test:{}", proxy.port());
    let entries = format!("--resolve {place}:127.0.0.1 --resolve files.test:80:127.0.0.1");
    Folder::new().shell(&format!("haul http://files.test/f --proxy http://{place} {entries}")).succeeds();
    assert_eq!(proxy.log()[0].target, "http://files.test/f");
}

#[test]
fn only_the_chosen_version_of_ip_is_used() {
    let over_4 = Origin::answering(small).start();
    let over_6 = Origin::answering(small).on_ipv6().start();
    let get = |origin: &Origin, flags: &str| {
        Folder::new().shell(&format!("haul -g '{}' --retries 0 {flags}", origin.url("/f")))
    };
    get(&over_4, "-6").exits(1).says("has no IPv6 address");
    get(&over_6, "-4").exits(1).says("has no IPv4 address");
    get(&over_6, "--interface 127.0.0.1").exits(1).says("has no IPv4 address");
    assert_eq!((over_4.requests(), over_6.requests()), (0, 0));
    get(&over_4, "-6 -4").succeeds();
    get(&over_6, "-4 -6").succeeds();
}

/// Only Linux has all of 127.0.0.0/8, and binds to a name.
#[cfg(target_os = "linux")]
#[test]
fn connections_start_from_the_interface() {
    for (interface, source) in [("127.0.0.2", "127.0.0.2"), ("lo", "127.0.0.1")] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/f", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            let (stream, peer) = listener.accept().unwrap();
            BufReader::new(&stream).lines().map(Result::unwrap).find(String::is_empty);
            write!(&stream, "HTTP/1.0 200 OK\r\n\r\n{}", peer.ip()).unwrap();
        });
        assert_eq!(Folder::new().haul(&[&url, "-o", "-", "--interface", interface]).succeeds().text(), source);
    }
}

#[test]
fn a_route_that_cannot_work_is_refused_before_any_request() {
    let origin = Origin::answering(small).start();
    for (flags, words) in [
        ("--resolve files.test:127.0.0.1", "write HOST:PORT:ADDRESS"),
        ("--resolve http://files.test:80:127.0.0.1", "write HOST:PORT:ADDRESS"),
        ("--resolve files.test:80:other.test", "`other.test` is not an IP address"),
        ("--resolve a/b:80:127.0.0.1", "no host's name"),
        ("--interface nowhere0", "cannot use the interface nowhere0"),
        ("--interface ''", "needs a name or an address"),
        ("--interface 127.0.0.1 -6", "an IPv4 address cannot connect over IPv6"),
    ] {
        Folder::new().shell(&format!("haul {} {flags}", origin.url("/f"))).exits(2).says(words);
    }
    assert_eq!(origin.requests(), 0);
}
