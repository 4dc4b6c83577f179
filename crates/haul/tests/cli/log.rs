//! `-v`, `-vv` and `HAUL_LOG`.

use haul_testkit::{Authority, Folder, Http2Origin, Origin, Reply};
use serde_json::Value;

use crate::run::*;

/// Fails each first request with a 502, and names itself in a header.
fn flaky_origin() -> Origin {
    let origin = Origin::answering(|request| {
        let reply = if request.nth == 0 { Reply::status(502) } else { small(request) };
        reply.header("X-Served-By", "edge-7")
    });
    origin.start()
}

#[test]
fn one_v_tells_a_retry_and_its_cause_and_no_headers() {
    let origin = flaky_origin();
    let url = origin.url("/f");
    let ended = Folder::new().haul(&["-v", &url]).succeeds().never_says("edge-7");
    let is_retry = |line: &str| line.contains("retrying") && line.contains(&url) && line.contains("502 Bad Gateway");
    assert!(ended.stderr.lines().any(is_retry), "{}", ended.stderr);
    assert!(ended.stdout.is_empty());
}

#[test]
fn two_vs_show_the_headers_of_requests_and_replies() {
    let origin = flaky_origin();
    Folder::new().haul(&["get", &origin.url("/f"), "-vv"]).succeeds().says("accept-encoding").says("edge-7");
}

#[test]
fn without_a_flag_or_the_variable_nothing_is_logged() {
    let origin = flaky_origin();
    assert_eq!(Folder::new().haul_with(&[("HAUL_LOG", "")], &["-q", &origin.url("/f")]).succeeds().stderr, "");
}

#[test]
fn the_variable_chooses_modules_and_a_bad_one_is_refused() {
    let origin = flaky_origin();
    let url = origin.url("/f");
    Folder::new().haul_with(&[("HAUL_LOG", "debgu")], &[&url]).exits(2).says("HAUL_LOG: cannot read `debgu`");
    assert_eq!(origin.requests(), 0);
    Folder::new()
        .haul_with(&[("HAUL_LOG", "haul_net=trace")], &[&url])
        .succeeds()
        .says("edge-7")
        .never_says("retrying");
}

#[test]
fn each_command_that_works_takes_the_flag_before_or_after_its_name() {
    for command in ["get", "verify", "submit", "worker", "serve", "books"] {
        for arguments in [["-vv", command, "--help"], [command, "-vv", "--help"]] {
            let help = Folder::new().haul(&arguments).succeeds().text();
            assert!(help.contains(&format!("Usage: haul {command}")) && help.contains("--verbose"), "{help}");
        }
    }
}

#[test]
fn no_secret_shows_at_any_level() {
    let origin = Origin::answering(|request| match (request.path(), request.nth) {
        ("/f", _) => Reply::redirect("/moved?X-Amz-Signature=secret-target&token=secret-token")
            .header("Set-Cookie", "fresh=secret-set-cookie"),
        (_, 1) => Reply::status(502),
        _ => small(request),
    })
    .start();
    let folder = Folder::new();
    folder.write("cookies.txt", "127.0.0.1\tFALSE\t/\tFALSE\t0\tid\tsecret-cookie\n");
    let url = origin.url("/f?X-Amz-Signature=secret-signature").replace("://", "://someone:secret-login@");
    let flags = ["-vv", "-H", "X-Own-Header: secret-header", "--cookies", "cookies.txt"];
    let ended = folder.haul(&[&[url.as_str()], &flags[..]].concat()).succeeds();

    // Each secret was in play, and the log covers the requests that had them.
    let first = &origin.log()[0];
    assert_eq!(first.header("x-own-header"), Some("secret-header"));
    assert_eq!(first.header("cookie"), Some("id=secret-cookie"));
    let basic_login = first.header("authorization").unwrap().strip_prefix("Basic ").unwrap();
    let ended = ended.says("x-own-header").says("location").says("/moved").says("retrying");
    ended.never_says("secret-").never_says(basic_login);
}

#[test]
fn other_crates_are_never_logged() {
    let authority = Authority::new();
    let origin = Http2Origin::start(&authority, usize::MAX, small);
    let arguments = [&origin.url("/f"), "--cacert", &authority.cacert(), "-q"];
    let ended = Folder::new().haul_with(&[("HAUL_LOG", "trace,h2=trace")], &arguments).succeeds().says("HTTP/2");
    for line in ended.stderr.lines() {
        // A line has the time, the level and then the module.
        assert!(line.split_whitespace().nth(2).unwrap().starts_with("haul"), "{line}");
    }
}

#[test]
fn a_servers_control_characters_stay_text() {
    let origin = Origin::answering(|request| small(request).header("Server", "a\u{9b}2J\u{202e}\tz")).start();
    let ended = Folder::new().haul(&["-vv", &origin.url("/f")]).succeeds().says("2J");
    assert!(!ended.stderr.contains(|c| c != '\n' && haul_core::text::is_control(c)), "{:?}", ended.stderr);
}

#[test]
fn the_log_stays_out_of_a_file_on_standard_output_and_out_of_json() {
    let origin = Origin::answering(small).start();
    let url = origin.url("/f");
    assert_eq!(Folder::new().haul(&["-vv", &url, "-o", "-"]).succeeds().says("TRACE").stdout, small_file("/f"));

    let events = Folder::new().haul(&["-vv", &url, "--json"]).succeeds().says("TRACE").json_lines();
    assert!(events.iter().all(|event| event["event"] != "log") && events.last().unwrap()["event"] == "end");

    // Here the events share standard error with the log.
    let ended = Folder::new().haul(&["-vv", &url, "--json", "-o", "-"]).succeeds();
    let events: Vec<Value> = ended.stderr.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(["log", "end"].iter().all(|kind| events.iter().any(|event| event["event"] == *kind)));
}
