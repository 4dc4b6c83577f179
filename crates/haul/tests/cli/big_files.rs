//! One file over many connections, from servers that get ranges wrong in every way.

use std::os::unix::fs::FileExt;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use bytes::Bytes;
use haul_testkit::{Authority, Body, Folder, Http2Origin, KIB, MIB, Origin, Reply, Request, content, sha256};
use rustix::process::Signal;

use crate::run::*;

pub(crate) static OLD: LazyLock<Bytes> = LazyLock::new(|| content("old", 6 * MIB + 12_345).into());
pub(crate) static NEW: LazyLock<Bytes> = LazyLock::new(|| content("new", OLD.len()).into());
/// Slow enough that splitting pays.
pub(crate) const SLOW: usize = 2 * MIB;

pub(crate) fn slow(request: &Request) -> Reply {
    Reply::file(request, OLD.clone()).at_rate(SLOW)
}

#[track_caller]
pub(crate) fn fetches(
    expected: &[u8],
    flags: &[&str],
    handler: impl Fn(&Request) -> Reply + Send + Sync + 'static,
) -> Origin {
    let origin = Origin::answering(handler).hosts(2).start();
    let folder = Folder::new();
    folder.haul(&[&["get", &origin.url("/f")], flags].concat()).succeeds();
    assert!(folder.read("f") == expected, "wrong bytes");
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1, "something was left behind");
    origin
}

fn ranges(origin: &Origin) -> usize {
    origin.log().iter().filter(|request| request.range().is_some_and(|range| range.start > 0)).count()
}

#[test]
fn a_slow_file_is_split() {
    assert!(ranges(&fetches(&OLD, &[], slow)) >= 3);
}

#[test]
fn a_file_replaced_midway_is_fetched_again_whole() {
    fetches(&NEW, &[], |request| {
        if request.sent < MIB { slow(request).cut_after(MIB / 2) } else { Reply::version(request, NEW.clone(), 2) }
    });
}

#[test]
fn a_file_with_no_validator_is_never_joined() {
    let origin = fetches(&NEW, &[], |request| match request.nth {
        0 => Reply::ranged(request, OLD.clone()).cut_after(MIB),
        _ => Reply::ranged(request, NEW.clone()).header("ETag", "W/\"weak\"").at_rate(4 * SLOW),
    });
    assert_eq!(ranges(&origin), 0);
}

#[test]
fn the_length_alone_joins_parts_when_the_user_or_a_checksum_vouches() {
    for flags in [&["--assume-unchanged"][..], &["--checksum", &sha256(&OLD)]] {
        assert!(ranges(&fetches(&OLD, flags, |request| Reply::ranged(request, OLD.clone()).cut_after(MIB))) >= 6);
    }
}

#[test]
fn a_file_whose_etag_never_repeats_comes_in_one_stream() {
    fetches(&OLD, &[], |request| {
        Reply::ranged(request, OLD.clone()).header("ETag", &format!("\"{}\"", request.nth)).at_rate(2 * SLOW)
    });
}

#[test]
fn ranges_that_are_ignored_are_not_written_at_their_offset() {
    fetches(&OLD, &[], |request| {
        let whole = Reply::new(200, OLD.clone()).header("ETag", "\"1\"").header("Accept-Ranges", "bytes");
        if request.nth == 0 { whole.cut_after(MIB) } else { whole }
    });
}

#[test]
fn ranges_may_be_shorter_and_start_earlier_than_asked() {
    fetches(&OLD, &[], |request| {
        let start = request.first_byte() / 4096 * 4096;
        Reply::file(request, OLD.clone()).part(start..(start + 500_000).min(OLD.len() as u64))
    });
}

#[test]
fn progress_refills_the_attempts() {
    fetches(&OLD, &["--retries", "1"], |request| Reply::file(request, OLD.clone()).cut_after(300 * KIB));
}

#[test]
fn a_range_that_hangs_is_taken_over_without_a_time_out() {
    fetches(&OLD, &["--timeout", "1h"], |request| {
        if request.nth == 1 { slow(request).hang_after(64 * KIB) } else { slow(request) }
    });
}

#[test]
fn a_host_that_allows_one_connection_is_not_pestered() {
    let origin =
        fetches(
            &OLD,
            &[],
            |request| if request.active > 1 { Reply::status(403) } else { slow(request).at_rate(2 * SLOW) },
        );
    assert!(origin.count(403) <= 20, "{} refused", origin.count(403));
}

#[test]
fn an_expired_target_is_renewed_at_the_first_url() {
    let issued = AtomicUsize::new(0);
    let origin = fetches(&OLD, &[], move |request| match request.target.strip_prefix("/signed?at=") {
        None => Reply::redirect(&format!("/signed?at={}", issued.fetch_max(request.sent, SeqCst).max(request.sent))),
        Some(at) if request.sent > at.parse::<usize>().unwrap() + MIB => Reply::status(618),
        Some(_) => Reply::file(request, OLD.clone()).cut_after(600 * KIB),
    });
    assert!(origin.count(302) >= 3);
}

#[test]
fn a_body_of_unknown_length_that_breaks_off_is_fetched_again() {
    fetches(&OLD, &[], |request| {
        Reply::new(200, OLD.clone()).chunked().cut_after(if request.nth == 0 { MIB } else { usize::MAX })
    });
}

#[test]
fn an_empty_file_and_an_encoded_one_are_saved_as_published() {
    fetches(b"", &[], |request| Reply::file(request, ""));
    let origin = fetches(b"\x1f\x8b packed", &[], |request| {
        Reply::file(request, &b"\x1f\x8b packed"[..]).header("Content-Encoding", "gzip")
    });
    assert_eq!(origin.log()[0].header("accept-encoding"), Some("identity"));
}

#[test]
fn a_file_over_the_size_limit_fails_alone_even_if_it_has_no_end() {
    let origin = Origin::answering(|request| match request.path() {
        "/0" => Reply::new(200, Body::Sparse(1 << 50)).chunked(),
        "/1" => Reply::file(request, OLD.clone()),
        _ => small(request),
    })
    .start();
    let folder = with_list(&origin, 3);
    folder.get_list(&["--max-size", "1M"]).exits(1).says("2 of 3").says("larger than the limit of 1,048,576 bytes");
    assert_has_small_files(&folder, [2]);
    assert!(!folder.join("out/.haul/parts").exists());
}

#[test]
fn the_speed_limit_holds_over_all_connections() {
    const LIMIT: f64 = MIB as f64;
    // Each of the eight connections may be one read ahead of the limit.
    const AHEAD: f64 = (8 * 256 * KIB) as f64;
    let origin = Origin::answering(|request| Reply::file(request, Body::Sparse(1 << 30))).hosts(8).start();
    let folder = with_rows((0..8).map(|host| format!("f{host},{},", origin.url_at(host, "/f"))));
    let run = folder.spawn_with_events(&[GET_LIST, &["--limit-rate", "1M", "--per-host", "1"]].concat());
    // Both numbers are haul's own, from one moment, so a slow machine cannot fail this. Without the limit, or with one
    // for each connection, these bytes come several times sooner than is allowed.
    let event = folder.wait_for_event("5 MiB have come", |event| event["received"].as_f64() >= Some(5.0 * LIMIT));
    signal(&run, Signal::INT);
    finish(run).exits(130);
    assert!(event["received"].as_f64().unwrap() <= AHEAD + LIMIT * event["seconds"].as_f64().unwrap(), "{event}");
    assert!((0..8).all(|host| origin.log().iter().any(|request| request.host == host)));

    fetches(&OLD, &["--limit-rate", "12M"], |request| Reply::file(request, OLD.clone()));
}

#[test]
fn a_big_file_comes_from_a_host_that_speaks_only_http2() {
    let authority = Authority::new();
    let folder = Folder::new();
    let file = Bytes::from(content("h2", 65 * MIB));
    let served = file.clone();
    let origin = Http2Origin::start(&authority, usize::MAX, move |request| Reply::file(request, served.clone()));
    folder.haul(&[&origin.url("/f"), "--cacert", &authority.cacert(), "--retries", "0"]).succeeds();
    assert!(folder.read("f") == file);
}

#[test]
#[ignore = "writes over 4 GiB; scripts/test runs it"]
fn a_file_over_4_gib_is_resumed_past_that_mark() {
    let length = (4 << 30) + 40 * MIB as u64 + 5;
    let mib = MIB as u64;
    let origin = Origin::answering(move |request| {
        let reply = Reply::file(request, Body::Sparse(length));
        let to_break = ((4 << 30) + 3 * mib + 1).checked_sub(request.first_byte()).filter(|&bytes| bytes > 0);
        reply.cut_after(to_break.unwrap_or(u64::MAX) as usize)
    })
    .start();
    let folder = Folder::inside(env!("CARGO_TARGET_TMPDIR").as_ref());
    folder.haul(&[&origin.url("/f"), "--no-sync"]).succeeds();
    assert!(origin.log().iter().any(|request| request.first_byte() > 1 << 32));
    let file = std::fs::File::open(folder.join("f")).unwrap();
    let mut block = vec![0; MIB];
    assert_eq!(file.metadata().unwrap().len(), length);
    for at in (0..length).step_by(MIB) {
        let block = &mut block[..mib.min(length - at) as usize];
        file.read_exact_at(block, at).unwrap();
        assert!(*block == Body::Sparse(length).slice(at..at + block.len() as u64), "wrong bytes at {at}");
    }
}

#[test]
fn a_part_under_status_200_is_not_taken_for_the_file() {
    let tail = |request: &Request| Reply::new(200, OLD.slice(request.first_byte() as usize..)).header("ETag", "\"v1\"");
    type Liar = Box<dyn Fn(&Request) -> Reply + Send + Sync>;
    let liars: [Liar; 3] = [
        Box::new(tail),
        Box::new(move |request| tail(request).header("ETag", "\"other\"").header("Content-Range", "bytes 5-9/*")),
        // The whole file, under the label of the range that was asked for.
        Box::new(|request| {
            let range = format!("bytes {}-{}/{}", request.first_byte(), OLD.len() - 1, OLD.len());
            Reply::new(206, OLD.clone()).header("ETag", "\"v1\"").header("Content-Range", &range).chunked()
        }),
    ];
    for liar in liars {
        fetches(&OLD, &["--per-host", "1"], move |request| match (request.nth, request.range()) {
            (0, _) => Reply::file(request, OLD.clone()).cut_after(MIB),
            (_, Some(_)) => liar(request),
            (_, None) => Reply::file(request, OLD.clone()),
        });
    }
}

#[test]
fn a_target_that_expires_into_an_error_page_does_not_become_the_file() {
    for expired in [Reply::redirect("/sorry"), Reply::new(200, "expired")] {
        fetches(&OLD, &["--per-host", "1"], move |request| match (request.path(), request.nth) {
            ("/f", nth) => Reply::redirect(&format!("/signed/{nth}")),
            ("/signed/0", 1) => Reply::file(request, OLD.clone()).cut_after(MIB),
            ("/signed/0", _) => expired.clone(),
            ("/sorry", _) => Reply::new(200, "expired"),
            _ => Reply::file(request, OLD.clone()),
        });
    }
}

#[test]
fn two_files_with_equal_validators_behind_one_redirect_are_not_joined() {
    fetches(&NEW, &["--per-host", "1"], |request| match (request.path(), request.nth) {
        ("/f", 0) => Reply::redirect("/v1.bin"),
        ("/f", _) => Reply::redirect("/v2.bin"),
        ("/v1.bin", 1) => Reply::file(request, OLD.clone()).cut_after(MIB),
        ("/v1.bin", _) => Reply::status(403),
        _ => Reply::file(request, NEW.clone()),
    });
}

#[test]
fn an_impossible_length_fails_its_item_and_is_no_full_disk() {
    let origin = Origin::answering(|request| {
        if request.path() == "/0" { Reply::file(request, Body::Sparse(1 << 49)) } else { small(request) }
    })
    .start();
    let folder = with_list(&origin, 3);
    folder.get_list(&[]).exits(1).says("larger than the limit");
    assert_has_small_files(&folder, 1..3);
}
