//! `--check` and `--dry-run`: what they say of a run, and that they change nothing.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

use haul_testkit::{Folder, KIB, MIB, Origin, Reply, content, wait_until};
use rustix::process::Signal;
use serde_json::Value;

use crate::run::*;

/// Everything below `folder`, hidden files and folders included, with its time and bytes.
fn snapshot(folder: &Path) -> BTreeMap<PathBuf, (SystemTime, Vec<u8>)> {
    let mut found = BTreeMap::new();
    for entry in std::fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            found.extend(snapshot(&path));
        }
        let modified = path.symlink_metadata().unwrap().modified().unwrap();
        found.insert(path.clone(), (modified, std::fs::read(&path).unwrap_or_default()));
    }
    found
}

/// Checks `list.csv` against `out`, and asserts that this has changed nothing.
fn check(folder: &Folder, flags: &[&str]) -> Ended {
    let before = snapshot(folder.path());
    let ended = folder.get_list(&[&["--check"], flags].concat());
    assert!(snapshot(folder.path()) == before, "the check has changed the folder");
    ended
}

/// Each line as `name action`, and then its size or cause if it has one. They are sorted.
fn plan(ended: &Ended) -> Vec<String> {
    let brief = |line: &Value| {
        let fields = ["name", "action", "bytes", "cause_code"].into_iter().filter_map(|key| line.get(key));
        Vec::from_iter(fields.map(|field| field.to_string().replace('"', ""))).join(" ")
    };
    let mut lines = Vec::from_iter(ended.json_lines().iter().map(brief));
    lines.sort();
    lines
}

fn rows(origin: &Origin, names: &[&str]) -> Folder {
    with_rows(names.iter().map(|name| format!("{name},{},", origin.url(&format!("/{name}")))))
}

#[test]
fn a_check_foretells_an_update_and_fetches_next_to_nothing() {
    let night = Arc::new(AtomicUsize::new(1));
    let tonight = night.clone();
    let origin = Origin::answering(move |request| match (request.path(), tonight.load(SeqCst)) {
        ("/changed", 2) => Reply::version(request, content("later", 3 * MIB), 2),
        ("/dies", 2) | ("/born", 1) => Reply::status(404),
        ("/born", _) => Reply::file(request, content("born", 5 * MIB)),
        _ => small(request),
    })
    .start();
    let folder = rows(&origin, &["born", "changed", "deleted", "dies", "same"]);
    folder.get_list(&[]).exits(1);
    std::fs::remove_file(folder.join("out/deleted")).unwrap();
    night.store(2, SeqCst);

    let requests = origin.requests();
    let plain = check(&folder, &[]).succeeds();
    let expected =
        ["born fetch 5242880", "changed keep 2048", "deleted fetch 2048", "dies keep 2048", "same keep 2048"];
    assert_eq!(plan(&plain), expected);
    assert_eq!(origin.requests() - requests, 2);

    let sent = origin.sent();
    let update = check(&folder, &["--update"]).exits(1).says("404 Not Found").says("would download 8.00 MiB");
    let expected =
        ["born fetch 5242880", "changed replace 3145728", "deleted fetch 2048", "dies fail http_404", "same keep 2048"];
    assert_eq!(plan(&update), expected);
    assert!(origin.sent() - sent <= 3 * KIB);
    update.says("2 to fetch (5.00 MiB), 1 to replace (3.00 MiB), 1 to keep (2.00 KiB), 1 would fail");

    check(&folder, &["--update", "--accept-failure", "http_404"]).succeeds().says("1 accepted failure");
    let limited = check(&folder, &["--update", "--max-size", "4M"]).exits(1);
    assert_eq!(plan(&limited)[0], "born fail too_large");
    folder.get_list(&["--update"]).exits(1).says("Saved 3 files").says("1 up to date");
}

#[test]
fn a_check_meets_awkward_servers_as_a_run_does() {
    let failures = AtomicUsize::new(0);
    let origin = Origin::answering(move |request| {
        let file = content(request.path(), 9 * KIB);
        let page = |start: &str| {
            let page = format!("{start}<html><head><title>Sign in</title></head></html>");
            Reply::ranged(request, page).header("Content-Type", "text/html")
        };
        match request.path() {
            _ if request.method != "GET" => Reply::status(405),
            "/no-ranges" if request.range().is_some() => Reply::status(403),
            "/no-ranges" | "/ignores-ranges" => Reply::new(200, file),
            "/no-validators" => Reply::ranged(request, file),
            "/no-length" => Reply::new(200, file).chunked(),
            "/empty" => Reply::file(request, ""),
            "/flaky" if failures.fetch_add(1, SeqCst) < 2 => Reply::status(500),
            "/moved" => Reply::redirect("/target"),
            "/private" if request.header("authorization").is_none() => Reply::status(401),
            "/page.zip" => page(""),
            "/late-page.zip" => page(&format!("<!--{}-->", " ".repeat(8 * KIB))),
            _ => Reply::file(request, file),
        }
    })
    .start();
    let expected = [
        "empty fetch 0",
        "flaky fetch 9216",
        "ignores-ranges fetch 9216",
        "late-page.zip fail wrong_content",
        "moved fetch 9216",
        "no-length fetch",
        "no-ranges fetch 9216",
        "no-validators fetch 9216",
        "page.zip fail wrong_content",
        "private fetch 9216",
    ];
    let folder = rows(&origin, &expected.map(|line| line.split(' ').next().unwrap()));
    let flags = ["-H", "Authorization: Bearer t0ken"];
    assert_eq!(plan(&check(&folder, &flags).exits(1).says("1 file of unknown size")), expected);
    folder.get_list(&flags).exits(1);
    assert_eq!(folder.counts(), [10, 8, 2, 0]);
}

#[test]
fn a_check_keeps_to_a_hosts_limit_and_its_connections_and_tries_mirrors() {
    let origin = Origin::answering(|request| match request.path() {
        "/dead" => Reply::status(404),
        _ => small(request).after(Duration::from_millis(5)),
    })
    .start();
    let folder = with_list(&origin, 40);
    assert_eq!(plan(&check(&folder, &["--per-host", "2"]).succeeds()).len(), 40);
    assert!(origin.peak() <= 2 && origin.requests() == 40);
    assert!(origin.log().iter().all(|request| request.connection < 20));

    folder.write("list.csv", format!("name,url,mirrors\nf,{},{}\n", origin.url("/dead"), origin.url("/f")));
    assert_eq!(plan(&check(&folder, &[]).succeeds()), ["f fetch 2048"]);
}

#[test]
fn a_check_judges_what_is_in_the_way_as_a_run_does() {
    let origin = Origin::answering(small).start();
    let folder = rows(&origin, &["../bad", "file/inside", "folder", "mine", "right"]);
    for name in ["file", "folder/inner", "mine"] {
        folder.write(&format!("out/{name}"), "mine");
    }
    folder.write("out/right", small_file("/right"));
    let failing = ["../bad fail bad_name", "file/inside fail exists", "folder fail exists"];
    assert_eq!(plan(&check(&folder, &[]).exits(1)), [&failing[..], &["mine fail exists", "right keep 2048"]].concat());
    let overwriting = check(&folder, &["--overwrite"]).exits(1);
    assert_eq!(plan(&overwriting), [&failing[..], &["mine replace 2048", "right replace 2048"]].concat());
    folder.get_list(&["--overwrite"]).exits(1).says("Saved 2 files").says("3 of 5 items failed");
}

#[test]
fn a_check_gives_out_servers_names_as_a_run_does() {
    let origin = Origin::answering(|request| {
        let delay = if request.path() == "/first" { Duration::from_millis(200) } else { Duration::ZERO };
        let reply = Reply::file(request, request.target.clone()).after(delay);
        reply.header("Content-Disposition", "attachment; filename=data.bin")
    })
    .start();
    let folder = with_rows(["/first", "/second"].map(|path| format!(",{},", origin.url(path))));
    let planned = plan(&check(&folder, &[]).succeeds());
    folder.get_list(&[]).succeeds();
    let saved = |name: &String| format!("{name} fetch {}", folder.read(&format!("out/{name}")).len());
    assert_eq!(planned, Vec::from_iter(folder.names("out").iter().map(saved)));
}

#[test]
fn without_a_folder_a_check_is_of_links_alone() {
    let origin = Origin::answering(small).start();
    let folder = rows(&origin, &["f"]);
    folder.write("f", "mine");
    assert_eq!(plan(&folder.haul(&["-i", "list.csv", "--check"]).succeeds()), ["f fetch 2048"]);
    assert_eq!(plan(&folder.haul(&["-i", "list.csv", "--check", "-d", "."]).exits(1)), ["f fail exists"]);
    assert!(!folder.join(".haul").exists());
    folder.haul(&[&origin.url("/f"), "--check", "-o", "-"]).exits(2).says("-o -");
}

#[test]
fn a_check_reads_the_ledger_of_a_killed_run_and_leaves_it_as_it_is() {
    let origin = Origin::answering(|request| match request.path() {
        "/1" if request.range().is_none() => small(request).hang_after(KIB),
        _ => small(request),
    })
    .start();
    let folder = with_list(&origin, 2);
    let run = folder.spawn_with_events(GET_LIST);
    folder.wait_for_event("one file is done", |event| event["done"] == 1);
    wait_until("it is recorded", || folder.counts()[1] == 1);
    let expected = ["f0 keep 2048", "f1 fetch 2048"];
    assert_eq!(plan(&folder.get_list(&["--check"]).succeeds()), expected);
    signal(&run, Signal::KILL);
    finish(run);
    let requests = origin.requests();
    assert_eq!(plan(&check(&folder, &[]).succeeds()), expected);
    assert_eq!(origin.requests() - requests, 1);
}

#[test]
fn a_check_and_a_dry_run_migrate_no_ledger() {
    let origin = Origin::answering(small).start();
    let folder = with_list(&origin, 1);
    folder.write("out/.haul/ledger.sqlite", include_bytes!("ledger-1.sqlite"));
    let before = snapshot(folder.path());
    assert_eq!(plan(&check(&folder, &[]).succeeds()), ["f0 fetch 2048"]);
    folder.get_list(&["--dry-run"]).succeeds().never_says("warning");
    assert!(snapshot(folder.path()) == before);
}

#[test]
fn a_dry_run_tells_finished_items_apart_without_a_request() {
    let origin =
        Origin::answering(|request| if request.path() == "/3" { Reply::status(404) } else { small(request) }).start();
    let folder = with_list(&origin, 4);
    let fresh = folder.get_list(&["--dry-run"]).succeeds().says("4 items to download.");
    folder.get_list(&[]).exits(1);
    std::fs::remove_file(folder.join("out/f0")).unwrap();
    let requests = origin.requests();
    let before = snapshot(folder.path());

    let again = folder.get_list(&["--dry-run"]).succeeds().says("2 items to download, 2 already done.");
    assert_eq!(again.text(), fresh.text());
    folder.get_list(&["--dry-run", "--update"]).succeeds().says("2 items to download, 2 to ask about.");
    let accepting = folder.get_list(&["--dry-run", "--accept-failure", "http_404"]).succeeds();
    accepting.says("1 item to download, 2 already done, 1 accepted failure.");
    assert_eq!(origin.requests(), requests);
    assert!(snapshot(folder.path()) == before);
}

#[test]
fn a_check_prunes_on_paper_by_a_runs_own_rules() {
    let origin = Origin::answering(small).start();
    let folder = rows(&origin, &["a", "b", "edited", "gone/inner", "turns"]);
    let tonight = rows(&origin, &["a", "b", "gone", "turns/folder"]).read("list.csv");
    check(&folder, &["--prune"]).succeeds();
    folder.get_list(&[]).succeeds();
    folder.write("out/edited", "mine");
    folder.write("list.csv", tonight);

    let refused = check(&folder, &["--prune", "--max-prune", "1"]).exits(2).says("--max-prune 2");
    assert!(!refused.text().contains("prune"));
    let pruning = check(&folder, &["--prune"]).succeeds().says("edited has left the list, but is not pruned");
    let expected = [
        "a keep 2048",
        "b keep 2048",
        "gone fetch 2048",
        "gone/inner prune 2048",
        "turns prune 2048",
        "turns/folder fetch 2048",
    ];
    assert_eq!(plan(&pruning), expected);
    folder.get_list(&["--prune"]).succeeds();
    assert_eq!(folder.names("out"), ["a", "b", "edited", "gone", "turns/folder"]);
}

#[test]
fn a_check_knows_archived_items_and_runs_no_command() {
    let origin = Origin::answering(small).start();
    let folder = with_list(&origin, 1);
    folder.get_list(&["--archive"]).succeeds();
    std::fs::remove_file(folder.join("out/f0")).unwrap();
    for flags in [&["--archive"][..], &["--archive", "--update"]] {
        assert_eq!(plan(&check(&folder, flags).succeeds()), ["f0 keep 2048"]);
    }
    assert_eq!(plan(&check(&folder, &["--exec", "touch {}"]).succeeds()), ["f0 fetch 2048"]);
    folder.get_list(&["--dry-run", "--archive"]).succeeds().says("0 items to download, 1 already done.");
}
