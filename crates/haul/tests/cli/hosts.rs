//! Lists against hosts that are busy, broken or gone.
//!
//! These tests assert on what the origin saw and in which order, and never on a clock. How long haul waits is tested in
//! haul-core, on made-up time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use haul_testkit::{Authority, Folder, Http2Origin, Origin, Reply, Request, UnusedPort, wait_until};
use rustix::process::Signal;

use crate::run::*;

/// A delay that makes requests overlap. No assertion needs it to be of any length.
const MOMENT: Duration = Duration::from_millis(10);

/// Holds each reply back until `count` requests have come, so that those are certain to be active together.
fn after_requests(count: usize, handler: impl Fn(&Request) -> Reply) -> impl Fn(&Request) -> Reply {
    let arrived = AtomicUsize::new(0);
    move |request| {
        arrived.fetch_add(1, SeqCst);
        wait_until("the first requests have all come", || arrived.load(SeqCst) >= count);
        handler(request)
    }
}

/// A list with `each` files on each of the origin's first two hosts.
fn on_two_hosts(origin: &Origin, each: usize) -> Folder {
    with_rows((0..2 * each).map(|n| format!("f{n},{},", origin.url_at(n / each, &format!("/{n}")))))
}

/// How many requests each of the first two hosts has had.
fn requests_by_host(origin: &Origin) -> [usize; 2] {
    [0, 1].map(|host| origin.log().iter().filter(|request| request.host == host).count())
}

#[test]
fn a_small_file_costs_one_request_and_the_window_is_never_passed() {
    let origin = Origin::answering(after_requests(3, |request| small(request).after(MOMENT))).start();
    let folder = with_list(&origin, 301);
    folder.get_list(&["-j", "3"]).succeeds().says("Saved 301 files");
    assert_has_small_files(&folder, 0..301);
    assert_eq!((origin.requests(), origin.peak()), (301, 3));
}

#[test]
fn a_cap_that_nobody_states_is_found_and_costs_no_attempts() {
    // haul starts with four requests to a host, so one is certain to be refused.
    let capped = |request: &Request| if request.active > 3 { Reply::status(503) } else { small(request).after(MOMENT) };
    let origin = Origin::answering(after_requests(4, capped)).start();
    let folder = with_list(&origin, 400);
    folder.get_list(&["--retries", "0"]).succeeds();
    assert_has_small_files(&folder, 0..400);
    assert!((1..60).contains(&origin.count(503)), "{} refused", origin.count(503));
}

#[test]
fn retry_after_pauses_the_whole_host_and_no_other() {
    let origin = Origin::answering(|request| {
        if request.path() == "/3" { Reply::status(429).header("Retry-After", "1800") } else { small(request) }
    })
    .hosts(2)
    .start();
    let folder = on_two_hosts(&origin, 50);
    let run = folder.spawn_with_events(&[GET_LIST, &["--per-host", "1"]].concat());
    folder.wait_until_held_up("asked for a pause");
    folder.wait_for_event("the other host's files are done", |event| event["done"] == 53);
    signal(&run, Signal::INT);
    finish(run).exits(130);
    assert_eq!(requests_by_host(&origin), [4, 50]);
}

#[test]
fn a_host_is_asked_again_once_its_pause_is_over() {
    let origin = Origin::answering(|request| {
        if request.nth == 3 { Reply::status(429).header("Retry-After", "1") } else { small(request) }
    })
    .start();
    let folder = with_list(&origin, 10);
    folder.get_list(&["-j", "1"]).succeeds();
    assert_has_small_files(&folder, 0..10);
    assert_eq!(origin.requests(), 11);
}

#[test]
fn retry_after_on_every_reply_holds_nothing_up() {
    let origin = Origin::answering(|request| {
        let reply = match request.path() {
            "/5" => Reply::redirect("/moved"),
            "/moved" => Reply::file(request, small_file("/5")),
            "/9" => Reply::status(403),
            _ => small(request),
        };
        reply.header("Retry-After", "1800")
    })
    .start();
    let folder = with_list(&origin, 10);
    folder.get_list(&["-j", "1", "--timeout", "1h"]).exits(1).says("403 Forbidden");
    assert_has_small_files(&folder, 0..9);
    assert_eq!(origin.requests(), 11);
}

#[test]
fn the_users_rate_is_kept_to_on_each_host() {
    let origin = Origin::answering(small).hosts(2).start();
    let folder = on_two_hosts(&origin, 50);
    let run = folder.spawn_with_events(&[GET_LIST, &["--rate", "1/h"]].concat());
    folder.wait_for_event("each host has given a file", |event| event["done"].as_u64() >= Some(2));
    signal(&run, Signal::INT);
    finish(run).exits(130);
    assert_eq!(requests_by_host(&origin), [1, 1]);
}

/// Fetches 300 files from an origin that is down from its 40th request until haul has said that it waits for it. While it
/// is down, `handler` is given the reply with `status`.
fn fetch_through_an_outage(status: u16, handler: fn(&Request, Option<Reply>) -> Reply) {
    let is_back = Arc::new(AtomicBool::new(false));
    let origin = Origin::answering({
        let is_back = is_back.clone();
        move |request| {
            let is_down = request.nth >= 40 && !is_back.load(SeqCst);
            handler(request, is_down.then(|| Reply::status(status)))
        }
    })
    .start();
    let folder = with_list(&origin, 300);
    let run = folder.spawn_with_events(GET_LIST);
    folder.wait_until_held_up(&format!(": {status} "));
    is_back.store(true, SeqCst);
    finish(run).succeeds();
    assert_has_small_files(&folder, 0..300);
    assert!((1..150).contains(&origin.count(status)), "{} refused", origin.count(status));
}

#[test]
fn an_outage_is_waited_out_and_fails_nothing() {
    fetch_through_an_outage(503, |request, failure| failure.unwrap_or_else(|| small(request)));
}

#[test]
fn a_redirect_within_a_host_does_not_hide_its_outage() {
    fetch_through_an_outage(502, |request, failure| match request.path().strip_prefix("/files") {
        None => Reply::redirect(&format!("/files{}", request.path())),
        Some(path) => failure.unwrap_or_else(|| Reply::file(request, small_file(path))),
    });
}

#[test]
fn a_stalled_host_holds_up_no_other_however_long_its_part_of_the_list() {
    let origin =
        Origin::answering(|request| if request.host == 0 { small(request).hang_after(1) } else { small(request) })
            .hosts(2)
            .start();
    let stalled = (0..6000).map(|n| format!("stalled{n},{},", origin.url(&format!("/{n}"))));
    let folder = with_rows(stalled.chain((0..50).map(|n| format!("f{n},{},", origin.url_at(1, &format!("/{n}"))))));
    let run = folder.spawn(&[GET_LIST, &["--timeout", "1h"]].concat());
    wait_until("the second host's files are there", || folder.names("out").len() == 50);
    signal(&run, Signal::INT);
    finish(run).exits(130);
    assert_eq!(folder.counts(), [6050, 50, 0, 6000]);
}

#[test]
fn a_list_longer_than_its_windows_is_fetched_once_each() {
    let origin = Origin::answering(small).hosts(3).start();
    let folder = with_rows((0..5000).map(|n| format!("f{n},{},", origin.url_at(n % 7 % 3, &format!("/{n}")))));
    folder.get_list(&[]).succeeds();
    assert_has_small_files(&folder, 0..5000);
    assert_eq!(origin.requests(), 5000);
}

#[test]
fn many_hosts_fit_under_a_low_limit_on_open_files() {
    let origin = Origin::answering(|request| small(request).after(MOMENT)).hosts(60).start();
    let folder = with_rows((0..240).map(|n| format!("f{n},{},", origin.url_at(n % 60, &format!("/{n}")))));
    folder.shell("ulimit -n 64; haul get -i list.csv -d out").succeeds();
    assert_has_small_files(&folder, 0..240);
}

#[test]
fn a_dead_link_a_broken_item_and_a_dead_host_each_fail_alone() {
    let dead = UnusedPort::reserve();
    let origin = Origin::answering(|request| match request.path() {
        "/1" => Reply::new(404, "gone"),
        "/2" => Reply::status(500),
        _ => small(request).after(MOMENT),
    })
    .start();
    let rows = (0..40).map(|n| format!("f{n},{},", origin.url(&format!("/{n}"))));
    let folder = with_rows(rows.chain((0..100).map(|n| format!("dead{n},{},", dead.url(&format!("/{n}"))))));
    let ended = folder
        .get_list(&["--retries", "1"])
        .exits(1)
        .says("102 of 140 items failed")
        .says("list.csv:3 ")
        .says("404 Not Found");
    ended
        .says("500 Internal Server Error")
        .says("connection refused")
        .says("100  host not reached (unreachable)")
        .says("haul report --failed -d out");
    assert_has_small_files(&folder, (0..40).filter(|n| ![1, 2].contains(n)));
    assert_eq!((folder.counts(), origin.count(404)), ([140, 38, 102, 0], 1));
}

#[test]
fn a_silent_server_times_out() {
    let origin = Origin::answering(|request| small(request).hang_after(0)).start();
    with_list(&origin, 1).get_list(&["--timeout", "200ms", "--retries", "1"]).exits(1).says("silent for 200ms");
}

#[test]
fn a_timeout_is_told_even_if_its_file_arrives() {
    let origin =
        Origin::answering(|request| if request.nth == 0 { small(request).hang_after(100) } else { small(request) })
            .start();
    with_list(&origin, 1).get_list(&["--timeout", "1s"]).succeeds().says("silent for longer than --timeout");
    with_list(&origin, 1).get_list(&[]).succeeds().never_says("--timeout");
}

#[test]
fn streams_cut_off_by_goaway_cost_no_attempt() {
    let authority = Authority::new();
    let origin = Http2Origin::start(&authority, 7, small);
    let folder = with_rows((0..400).map(|n| format!("f{n},{},", origin.url(&format!("/{n}")))));
    folder.get_list(&["--cacert", &authority.cacert(), "--retries", "0"]).succeeds();
    assert_has_small_files(&folder, 0..400);
    assert!(origin.connections() > 10, "{} connections", origin.connections());
}

#[test]
fn a_redirect_that_never_ends_fails() {
    let origin = Origin::answering(|_| Reply::redirect("/again")).start();
    with_list(&origin, 1).get_list(&[]).exits(1).says("more than 20 redirects");
}

#[test]
fn a_run_of_items_that_are_always_refused_does_not_starve_the_rest() {
    let origin = Origin::answering(|request| {
        if request.path()[1..].parse::<usize>().unwrap() < 60 { Reply::status(503) } else { small(request) }
    })
    .start();
    let folder = with_list(&origin, 360);
    let run = folder.spawn(GET_LIST);
    wait_until("the sound items are there", || folder.names("out").len() == 300);
    signal(&run, Signal::INT);
    finish(run).exits(130);
}

#[test]
fn a_failure_names_the_host_that_refused_and_the_flag_that_may_help() {
    let target = Origin::answering(|_| Reply::status(401)).start();
    let location = target.url("/f?token=hunter2");
    let origin = Origin::answering(move |request| match request.path() {
        "/0" => Reply::redirect(&location),
        _ => small(request).hang_after(0),
    })
    .start();
    let ended = with_list(&origin, 2).get_list(&["--timeout", "2s", "--retries", "0"]).exits(1);
    let refusal = format!("redirected to {}: 401 Unauthorized", target.url(""));
    ended.says(&refusal).says("--netrc").says("--timeout").never_says("hunter2");
}
