//! Signed queries, Digest logins, and sessions that are won through a login host.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use haul_testkit::{Folder, Origin, Reply, Request, sha256};
use parking_lot::Mutex;

use crate::run::*;

#[test]
fn a_query_goes_out_byte_for_byte_after_a_redirect_too() {
    const SIGNED: &str = "/f?name*=UTF-8''it's(1)!%27&scope=a/b:c@d,$e~|^`&sig=x%2by";
    let origin =
        Origin::answering(|request| if request.path() == "/hop" { Reply::redirect(SIGNED) } else { small(request) });
    let origin = origin.start();
    for target in [SIGNED, "/hop"] {
        assert_eq!(Folder::new().haul(&[&origin.url(target), "-o", "-"]).succeeds().stdout, small_file(SIGNED));
    }
}

/// The nonce of a request's Digest login, if that is right for `ann:pw`.
fn signed_nonce(request: &Request) -> Option<String> {
    let fields = request.header("authorization")?.strip_prefix("Digest ")?.split(", ");
    let given: HashMap<&str, &str> =
        fields.filter_map(|field| field.split_once('=')).map(|(name, value)| (name, value.trim_matches('"'))).collect();
    let secret = sha256(b"ann:files:pw");
    let asked = sha256(format!("GET:{}", request.target).as_bytes());
    let expected = format!("{secret}:{}:{}:{}:auth:{asked}", given["nonce"], given["nc"], given["cnonce"]);
    (given["response"] == sha256(expected.as_bytes())).then(|| given["nonce"].to_owned())
}

fn challenge(nonce: usize) -> Reply {
    let digest = format!("Digest realm=\"files\", nonce=\"{nonce}\", qop=\"auth,auth-int\", algorithm=SHA-256");
    Reply::status(401).header("WWW-Authenticate", &format!("Negotiate, {digest}"))
}

fn wanting_digest() -> Origin {
    Origin::answering(|request| if signed_nonce(request).is_some() { small(request) } else { challenge(0) }).start()
}

#[test]
fn a_digest_challenge_is_answered_once_for_all_files_from_any_login() {
    for flags in [&["--user", "ann:pw"][..], &["--netrc"]] {
        let origin = wanting_digest();
        let folder = with_list(&origin, 10);
        folder.write(".netrc", "machine 127.0.0.1 login ann password pw");
        folder.get_list(&[flags, &["--per-host", "1", "-vv"]].concat()).succeeds().never_says("cnonce");
        assert_has_small_files(&folder, 0..10);
        assert_eq!(origin.count(401), 1);
    }
}

#[test]
fn a_server_that_takes_each_nonce_once_serves_every_file() {
    let used = Mutex::new(HashSet::new());
    let origin = Origin::answering(move |request| {
        let is_fresh = signed_nonce(request).is_some_and(|nonce| used.lock().insert(nonce));
        if is_fresh { small(request) } else { challenge(request.nth) }
    });
    let origin = origin.start();
    let folder = with_list(&origin, 40);
    folder.get_list(&["--user", "ann:pw"]).succeeds();
    assert_has_small_files(&folder, 0..40);
}

#[test]
fn a_wrong_digest_login_fails_and_a_redirect_collects_no_answer() {
    let origin = wanting_digest();
    let elsewhere = origin.url("/f");
    let front = Origin::answering(move |_| Reply::redirect(&elsewhere)).start();
    Folder::new().haul(&[&front.url("/f"), "--user", "ann:pw"]).exits(1).says("401");
    assert!(origin.log().iter().all(|request| request.header("authorization").is_none()));

    let before = origin.requests();
    Folder::new().haul(&[&origin.url("/f"), "--user", "ann:wrong"]).exits(1).says("401");
    assert_eq!(origin.requests() - before, 2);
}

/// What a host makes of the cookie that it set for the login of one file.
type CookieCheck = fn(request: &Request, issued_for: &str) -> Option<Reply>;

/// A host of files and its login host. Where `check` gives no reply, or there is no cookie, the request is sent to sign in.
fn behind_login(check: CookieCheck) -> (Origin, Origin) {
    let files_url = Arc::new(Mutex::new(String::new()));
    let way_back = files_url.clone();
    let login = Origin::answering(move |request| {
        Reply::redirect(&format!("{}/back{}", way_back.lock(), request.path())).after(Duration::from_millis(20))
    });
    let login = login.start();
    let login_url = login.url("");
    let files = Origin::answering(move |request| {
        if let Some(file) = request.path().strip_prefix("/back") {
            return Reply::redirect(file).header("Set-Cookie", &format!("pass={file}; Path=/"));
        }
        let issued_for = request.header("cookie").and_then(|cookie| cookie.strip_prefix("pass="));
        let reply = issued_for.and_then(|issued_for| check(request, issued_for));
        reply.unwrap_or_else(|| Reply::redirect(&format!("{login_url}{}", request.path())))
    });
    let files = files.start();
    *files_url.lock() = files.url("");
    (files, login)
}

#[test]
fn a_cookie_won_through_a_login_host_serves_the_other_files() {
    let (files, login) = behind_login(|request, _| Some(small(request)));
    let folder = with_list(&files, 200);
    folder.get_list(&[]).succeeds();
    assert_has_small_files(&folder, 0..200);
    assert!(login.requests() <= 50, "{} logins", login.requests());
}

#[test]
fn a_cookie_that_is_good_for_one_file_fails_no_other() {
    let refuses: CookieCheck =
        |request, issued_for| Some(if issued_for == request.path() { small(request) } else { Reply::status(403) });
    let redirects: CookieCheck = |request, issued_for| (issued_for == request.path()).then(|| small(request));
    for check in [refuses, redirects] {
        let (files, _login) = behind_login(check);
        let folder = with_list(&files, 20);
        folder.get_list(&["-j", "4"]).succeeds();
        assert_has_small_files(&folder, 0..20);
    }
}

#[test]
fn rows_with_logins_of_their_own_share_no_session() {
    let (files, _login) = behind_login(|_, issued_for| Some(Reply::new(200, small_file(issued_for))));
    let url = |n| files.url(&format!("/{n}")).replace("://", &format!("://user{n}:pw@"));
    let folder = with_rows((0..10).map(|n| format!("f{n},{},", url(n))));
    folder.get_list(&["-j", "1"]).succeeds();
    assert_has_small_files(&folder, 0..10);
}

#[test]
fn a_cookie_that_picks_the_file_stays_with_its_item() {
    let origin = Origin::answering(|request| match request.header("cookie") {
        Some(cookie) => Reply::new(200, small_file(cookie.trim_start_matches("file="))),
        None => Reply::redirect("/download").header("Set-Cookie", &format!("file={}", request.path())),
    });
    let origin = origin.start();
    let folder = with_list(&origin, 40);
    folder.get_list(&[]).succeeds();
    assert_has_small_files(&folder, 0..40);
}
