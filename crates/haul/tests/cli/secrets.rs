//! Secrets that come from a file or from the environment.

use haul_testkit::{Folder, Origin, Reply};

use crate::run::*;

const HEADER: &str = "Authorization: Bearer t0ken";

/// It wants the token for everything, and has a list of one of its files at `/list`.
fn guarded() -> Origin {
    let origin = Origin::answering(|request| match (request.header("authorization"), request.path()) {
        (Some("Bearer t0ken"), "/list") => Reply::new(200, format!("http://{}/f\n", request.header("host").unwrap())),
        (Some("Bearer t0ken"), _) => small(request),
        _ => Reply::status(401),
    });
    origin.start()
}

#[test]
fn a_file_of_headers_is_read_as_editors_save_it() {
    let origin = guarded();
    let text = format!("\u{feff}X-Other: 1\r\n\r\n# The token\r\n  {HEADER} \r\n\r\n");
    let cr_only = text.replace('\n', "").into_bytes();
    let utf_16 = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    for bytes in [format!("X-Other:1\n{HEADER}").into_bytes(), cr_only, text.into_bytes(), utf_16] {
        let folder = Folder::new();
        folder.write("headers", bytes);
        folder.haul(&[&origin.url("/f"), "-H", "@headers", "-H", "X-Flag: 2", "-vv"]).succeeds().never_says("t0ken");
        let request = origin.log().pop().unwrap();
        assert_eq!((request.header("x-other"), request.header("x-flag")), (Some("1"), Some("2")));
    }
}

#[test]
fn piped_headers_go_to_every_list_and_file() {
    let list = guarded();
    let folder = Folder::new();
    folder.shell(&format!("echo '{HEADER}' | haul -H @- -i {0} -i {0}", list.url("/list"))).succeeds();
    assert_eq!(folder.read("f"), small_file("/f"));
    folder.shell(&format!("echo '{HEADER}' | haul -H @- -i -")).exits(2).says("standard input can be read only once");
}

#[test]
fn a_bad_file_of_headers_is_refused_without_its_text() {
    let origin = guarded();
    let huge = "t0ken".repeat(1 << 20);
    let cases: [(&[u8], &str); 6] = [
        (b"A: b\n\nt0ken\n", "headers:3: write a header as 'Name: value'"),
        (b"Bearer t0ken: x", "headers:1: a header's name"),
        (b"Authorization: t0ken\x01x", "headers:1: the authorization header holds a control character"),
        (b"Authorization: t0ken\xff", "headers is not UTF-8"),
        (b"\r\n", "headers has no header"),
        (huge.as_bytes(), "over 1 MiB"),
    ];
    let folder = Folder::new();
    for (bytes, words) in cases {
        folder.write("headers", bytes);
        folder.haul(&[&origin.url("/f"), "-H", "@headers"]).exits(2).says(words).never_says("t0ken");
    }
    folder.haul(&[&origin.url("/f"), "-H", "@nowhere"]).exits(2).says("cannot read nowhere");
    assert_eq!(origin.requests(), 0);
}

fn with_settings(top: &str, host: &str) -> Folder {
    let folder = Folder::new();
    folder.write(".config/haul/config.toml", format!("{top}\n[host.'127.0.0.1']\n{host}\n"));
    folder
}

#[test]
fn settings_take_variables_only_when_they_say_so() {
    let origin = Origin::answering(small).start();
    let host = "headers = ['X-Key: $1 ${KEY}-$${KEY}']\nuser = 'me:${KEY}'";
    let cases = [("expand-env = true", "$1 a$b-${KEY}", "bWU6YSRi"), ("", "$1 ${KEY}-$${KEY}", "bWU6JHtLRVl9")];
    for (top, key, login) in cases {
        with_settings(top, host).haul_with(&[("KEY", "a$b")], &[&origin.url("/f")]).succeeds();
        let request = origin.log().pop().unwrap();
        assert_eq!(request.header("x-key"), Some(key));
        assert_eq!(request.header("authorization"), Some(&*format!("Basic {login}")));
    }
    let folder = with_settings("expand-env = true\nproxy = '${VIA}'", "");
    folder.haul_with(&[("VIA", &origin.url(""))], &["http://files.test/f"]).succeeds();
    assert_eq!(origin.log().pop().unwrap().target, "http://files.test/f");
}

#[test]
fn a_variable_that_is_missing_is_named() {
    let origin = guarded();
    let url = origin.url("/f");
    let get = [url.as_str()];
    let folder = with_settings("expand-env = true", "user = 's3cret:${KEY}'");
    let words = "config.toml: host 127.0.0.1: the environment variable KEY is not set";
    folder.haul(&get).exits(2).says(words).never_says("s3cret");
    folder.haul_with(&[("KEY", "")], &get).exits(2).says("KEY is empty");
    with_settings("expand-env = true", "user = 'me:${s3cret'").haul(&get).exits(2).says("${NAME}").never_says("s3cret");
    assert_eq!(origin.requests(), 0);
}
