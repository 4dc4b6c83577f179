//! `-r`, on directory pages that the test makes up.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use haul_testkit::{Conditions, FakeS3, FakeSqs, Folder, Origin, Reply, Request, SqsQuirks, aws_variables, wait_until};
use parking_lot::Mutex;
use rustix::process::Signal;

use crate::run::*;

const FILES: [&str; 6] = ["a.nc", "a.txt", "x/b.nc", "x/y/c.nc", "z/d.nc", "z/e.txt"];

fn page<Link: AsRef<str>>(links: impl IntoIterator<Item = Link>) -> Reply {
    let links = String::from_iter(links.into_iter().map(|link| format!("<a href=\"{}\">…</a>\n", link.as_ref())));
    Reply::new(200, format!("<html><title>Index of it</title>{links}").into_bytes()).header("Content-Type", "text/html")
}

type Replies = BTreeMap<String, fn() -> Reply>;

/// A site with files below `/pub/`, and the folder that haul runs in.
struct Site {
    origin: Origin,
    files: Arc<Mutex<BTreeSet<String>>>,
    /// By path, what is sent in place of the usual.
    replies: Arc<Mutex<Replies>>,
    folder: Folder,
    s3: FakeS3,
}

fn serve(files: &BTreeSet<String>, request: &Request) -> Reply {
    let path = request.path();
    if files.contains(path) {
        return small(request);
    }
    let below = files.iter().filter_map(|file| file.strip_prefix(path)).filter(|_| path.ends_with('/'));
    let links = BTreeSet::from_iter(below.filter_map(|rest| rest.split_inclusive('/').next()));
    if links.is_empty() { Reply::status(404) } else { page(links.into_iter().chain(["../", "?C=N;O=D"])) }
}

impl Site {
    fn new<Name: AsRef<str>>(files: impl IntoIterator<Item = Name>) -> Self {
        let paths = files.into_iter().map(|name| format!("/pub/{}", name.as_ref())).chain(["/beside.nc".into()]);
        let files = Arc::new(Mutex::new(BTreeSet::from_iter(paths)));
        let replies = Arc::new(Mutex::new(Replies::new()));
        let (served, instead) = (files.clone(), replies.clone());
        let origin = Origin::answering(move |request| {
            instead.lock().get(request.path()).map_or_else(|| serve(&served.lock(), request), |reply| reply())
        });
        let s3 = FakeS3::start(Conditions::Honoured, |_| None);
        Self { origin: origin.start(), files, replies, folder: Folder::new(), s3 }
    }

    fn answer(&self, path: &str, reply: fn() -> Reply) {
        self.replies.lock().insert(path.into(), reply);
    }

    fn haul(&self, arguments: &[&str]) -> Ended {
        finish(self.folder.command(HAUL, arguments).envs(aws_variables(self.s3.origin.port())).spawn().unwrap())
    }

    fn get_to(&self, to: &str, flags: &[&str]) -> Ended {
        self.haul(&[&["-r", &self.origin.url("/pub/"), "--to", to, "--retries", "0"], flags].concat())
    }

    fn get(&self, flags: &[&str]) -> Ended {
        self.get_to("out", flags)
    }

    fn was_asked_for(&self, path: &str) -> bool {
        self.origin.log().iter().any(|request| request.path() == path)
    }

    #[track_caller]
    fn assert_saved(&self, names: &[&str]) {
        assert_eq!(self.folder.names("out"), names);
        for name in names {
            assert!(self.folder.read(&format!("out/{name}")) == small_file(&format!("/pub/{name}")), "{name}");
        }
    }
}

fn field(ended: &Ended, key: &str) -> Vec<String> {
    let mut values = Vec::from_iter(ended.json_lines().iter().map(|line| line[key].as_str().unwrap().to_owned()));
    values.sort();
    values
}

#[test]
fn a_tree_is_fetched_once_and_a_second_run_fetches_only_what_is_new() {
    let site = Site::new(FILES);
    site.get(&[]).succeeds().says("Saved 6 files").never_says("warning").never_says("hint");
    site.assert_saved(&FILES);
    // Four pages and robots.txt.
    assert_eq!(site.origin.requests(), FILES.len() + 5);

    site.files.lock().insert("/pub/new/f.nc".into());
    site.get(&[]).succeeds().says("Saved 1 file").says("6 already there");
    assert_eq!(site.origin.requests(), FILES.len() + 5 + 7);

    site.answer("/pub/a.nc", || Reply::new(200, b"changed".to_vec()));
    site.get(&["--update"]).succeeds().says("Saved 1 file").says("6 up to date");
    assert_eq!(site.folder.read("out/a.nc"), b"changed");
}

#[test]
fn globs_and_depth_choose_files_and_folders_without_any_are_not_listed() {
    let cases: [(&[&str], &[&str], &str); 4] = [
        (&["--include", "*.nc", "--exclude", "x/**"], &["a.nc", "z/d.nc"], "/pub/x/"),
        (&["--include", "z/*.txt", "--include", "/a.*"], &["a.nc", "a.txt", "z/e.txt"], "/pub/x/"),
        (&["--depth", "1"], &["a.nc", "a.txt"], "/pub/z/"),
        (&["--depth", "2", "--exclude", "*.txt"], &["a.nc", "x/b.nc", "z/d.nc"], "/pub/x/y/"),
    ];
    for (flags, saved, unlisted) in cases {
        let site = Site::new(FILES);
        site.get(flags).succeeds();
        site.assert_saved(saved);
        assert!(!site.was_asked_for(unlisted), "{flags:?}");
    }
    let site = Site::new(FILES);
    site.get(&["--include", "x"]).succeeds().says("'x/**' matches all in it").says("found no files");
}

#[test]
fn a_dry_run_lists_without_a_request_for_any_file_and_a_check_saves_none() {
    let site = Site::new(FILES);
    assert_eq!(field(&site.get(&["--dry-run"]).succeeds().says("6 items to download"), "name"), FILES);
    assert!(site.origin.log().iter().all(|request| request.path().ends_with('/') || request.path() == "/robots.txt"));
    assert_eq!(field(&site.get(&["--check"]).succeeds(), "action"), ["fetch"; 6]);
    assert!(!site.folder.join("out").exists());
}

#[test]
fn files_arrive_while_a_listing_is_awaited_and_ctrl_c_ends_the_wait() {
    for to in [&["-d", "out"][..], &["-d", "out", "--shards", "--chunk", "1"]] {
        let site = Site::new(FILES);
        site.answer("/pub/x/", || page(["b.nc"]).hang_after(10));
        let child = site.folder.spawn(&[&["-r", &site.origin.url("/pub/"), "--timeout", "1h"], to].concat());
        wait_until("the other folders' files are there", || site.folder.names("out").len() >= 4);
        signal(&child, Signal::INT);
        finish(child).exits(130).says("Run the same command to go on");
    }
}

#[test]
fn listings_run_side_by_side_and_count_against_the_limit_on_their_host() {
    let files = BTreeSet::from_iter((0..20).map(|n| format!("/{n}/f.nc")));
    let origin = Origin::answering(move |request| serve(&files, request).after(Duration::from_millis(50))).start();
    Folder::new().haul(&["-r", &origin.url("/"), "--per-host", "3"]).succeeds().says("Saved 20 files");
    assert!(origin.log().iter().any(|request| request.path().ends_with('/') && request.active > 1));
    assert!(origin.peak() <= 3, "{}", origin.peak());
}

#[test]
fn a_listing_that_breaks_off_is_asked_for_again_with_the_users_login() {
    let has_broken = AtomicBool::new(false);
    let origin = Origin::answering(move |request| match request.path() {
        _ if request.header("authorization").is_none() => Reply::status(401),
        "/" if !has_broken.swap(true, SeqCst) => page(["a.nc", "b.nc"]).cut_after(60),
        "/" => page(["a.nc", "b.nc"]),
        _ => small(request),
    });
    let origin = origin.start();
    Folder::new()
        .haul(&["-r", &origin.url("/"), "-u", "ann:pw"])
        .succeeds()
        .says("Saved 2 files")
        .never_says("repeated");
    let with_login = origin.url("/").replace("://", "://ann:s3cret@");
    Folder::new().haul(&["-vv", "-r", &with_login]).succeeds().says("Saved 2 files").never_says("s3cret");
}

#[test]
fn a_folder_that_cannot_be_listed_fails_until_it_can_and_nothing_in_it_is_pruned() {
    for to in ["out", "s3://bucket/run"] {
        let site = Site::new(FILES);
        let has =
            |name: &str| site.folder.join("out").join(name).exists() || site.s3.get(&format!("run/{name}")).is_some();
        let failed = || site.haul(&["report", "--failed", "--to", to]).text();
        site.get_to(to, &[]).succeeds();

        site.answer("/pub/x/", || Reply::status(404));
        site.files.lock().remove("/pub/z/e.txt");
        let ended = site.get_to(to, &["--prune"]).exits(1).says("/pub/x/  cannot list the folder: 404 Not Found");
        ended.says("x/y/c.nc has left the list, but is not pruned: its folder could not be listed");
        assert_eq!(FILES.map(has), [true, true, true, true, true, false], "{to}");
        assert!(failed().contains("/pub/x/"), "{}", failed());
        site.get_to(to, &["--accept-failure", "http_404"]).succeeds();

        site.answer("/pub/", || Reply::status(500));
        site.get_to(to, &["--prune", "--max-prune", "100%"]).exits(1).says("cannot list the folder: 500");
        assert_eq!(FILES.map(has), [true, true, true, true, true, false], "{to}");

        site.replies.lock().clear();
        site.get_to(to, &["--prune"]).succeeds().says("Nothing new: 5 files");
        assert!(!failed().contains("/pub/"), "{}", failed());
    }
}

#[test]
fn what_a_walk_does_not_look_at_is_not_pruned() {
    let site = Site::new(FILES);
    site.get(&[]).succeeds();
    let prune = ["--prune", "--max-prune", "100%"];
    site.get(&[&prune[..], &["--depth", "1", "--exclude", "*.txt"]].concat()).succeeds().says("leaves it out");
    site.answer("/robots.txt", || Reply::new(200, b"User-agent: *\nDisallow: /pub/x/\nDisallow: /*.txt$".to_vec()));
    site.answer("/pub/z/", || Reply::new(200, b"<html>Back soon".to_vec()));
    site.get(&prune).succeeds().says("robots.txt hides it").says("/pub/z/, which has a page without links");
    site.answer("/pub/", || page([""; 0]));
    site.get(&prune).exits(2).says("found no files; --allow-empty");
    site.assert_saved(&FILES);
}

#[test]
fn a_folder_that_is_taken_for_a_file_is_not_pruned() {
    /// Enough links without an extension that the last are no longer looked into.
    fn numbers() -> impl Iterator<Item = String> {
        (0..300).map(|number| number.to_string())
    }
    let site = Site::new(numbers().chain(["x/b.nc".into()]));
    site.get(&[]).succeeds();
    site.answer("/pub/", || page(numbers().chain(["x".into()])));
    site.answer("/pub/x", || page(["x/b.nc"]));
    site.get(&["--prune"]).says("links without a slash for files").says("x/b.nc has left the list, but is not pruned");
    assert!(site.folder.join("out/x/b.nc").exists());
}

#[test]
fn robots_txt_governs_what_is_found_but_not_the_url_that_was_given() {
    let site = Site::new(FILES);
    site.answer("/robots.txt", || Reply::status(500));
    site.get(&[]).exits(1).says("robots.txt cannot be read").says("hint: --no-robots");
    site.assert_saved(&[]);

    site.answer("/robots.txt", || Reply::new(200, b"User-agent: haul\nDisallow: /pub/\nAllow: /pub/z/".to_vec()));
    site.get(&[]).succeeds().says("/pub/a.nc and 2 more; --no-robots");
    site.assert_saved(&["z/d.nc", "z/e.txt"]);
    assert!(!site.was_asked_for("/pub/x/"));

    site.get(&["--no-robots"]).succeeds();
    site.assert_saved(&FILES);
}

#[test]
fn redirects_are_followed_to_the_folder_and_never_out_of_the_tree() {
    let site = Site::new(["README", "v1.2/a.nc", "x/b.nc"]);
    site.answer("/old", || Reply::redirect("/pub/"));
    site.answer("/pub/", || page(["README", "v1.2", "x/", "latest/", "away/"]));
    site.answer("/pub/latest/", || Reply::redirect("/pub/x/"));
    site.answer("/pub/away/", || Reply::redirect("/"));
    let ended = site.haul(&["-r", &site.origin.url("/old"), "-d", "out"]).exits(1).says("1 of 4 items failed");
    ended
        .says("/pub/away/  cannot list the folder: it redirects out of the tree")
        .says("/pub/latest/, which redirects");
    site.assert_saved(&["README", "v1.2/a.nc", "x/b.nc"]);
}

#[test]
fn a_start_that_is_no_directory_page_fails_with_what_it_is() {
    let site = Site::new(FILES);
    site.haul(&["-r", &site.origin.url("/pub/a.nc")]).exits(1).says("sends a file, and no directory page");
    site.answer("/pub/", || Reply::new(200, b"<html><script src=app.js></script>".to_vec()));
    site.get(&[]).exits(1).says("no links to anything below it");
}

#[test]
fn hostile_names_fail_alone_and_nothing_is_written_outside_the_folder() {
    let links = ["ok.nc", "..%2F..%2Fup.nc", "..%2Fd/", ".haul/", ".haul/ledger.db", "%1b[2J%0a.nc", "..%5C..%5Cw.nc"];
    let origin = Origin::answering(move |request| if request.path() == "/pub/" { page(links) } else { small(request) });
    let origin = origin.start();
    let folder = Folder::new();
    folder.haul(&["-r", &origin.url("/pub/"), "-d", "a/out"]).exits(1).says("3 of 6 items failed").never_says("\x1b");
    assert_eq!(folder.names(""), ["a/out/_[2J_.nc", "a/out/ok.nc"]);
    assert!(folder.join("a/out/.._.._w.nc").exists());
    assert!(origin.log().iter().all(|request| !request.target.contains("%2F") && !request.target.contains(".haul")));
}

#[test]
fn folders_that_only_look_like_the_one_above_are_no_loop() {
    let files = Vec::from_iter((0..16).map(|n| format!("{}/{}/{}/{}/f.nc", n / 8, n / 4 % 2, n / 2 % 2, n % 2)));
    Site::new(files).get(&[]).succeeds().says("Saved 16 files").never_says("warning");
}

#[test]
fn a_tree_without_end_is_given_up_and_its_neighbours_are_fetched() {
    let origin = Origin::answering(|request| match request.path() {
        "/" => page(["endless/", "good/"]),
        "/good/" => page(["f.nc"]),
        path if path.ends_with('/') => page(["a", "b"].map(|letter| format!("{letter}{}/", path.matches('/').count()))),
        _ => small(request),
    });
    let origin = origin.start();
    let folder = Folder::new();
    folder.haul(&["-r", &origin.url("/")]).exits(1).says("/endless/ ").says("seems to have no end");
    assert_eq!(folder.names(""), ["good/f.nc"]);
}

#[test]
fn several_starts_are_saved_side_by_side_and_keep_paths_keeps_the_whole_path() {
    let site = Site::new(FILES);
    site.haul(&["-r", &site.origin.url("/pub/{x/y,z}/"), "-d", "out", "--include", "/*.nc"]).succeeds();
    site.assert_saved(&["x/y/c.nc", "z/d.nc"]);
    assert_eq!(site.origin.log().iter().filter(|request| request.path() == "/robots.txt").count(), 1);
    site.haul(&["-r", &site.origin.url("/pub/x/y/"), "-d", "whole", "--keep-paths"]).succeeds();
    assert_eq!(site.folder.names("whole"), ["pub/x/y/c.nc"]);
}

#[test]
fn a_tree_goes_into_shards_and_through_a_queue() {
    let site = Site::new(FILES);
    site.get_to("shards", &["--shards"]).succeeds().says("Saved 6 files");
    site.get_to("shards", &["--shards"]).succeeds().says("Nothing new");

    let sqs = FakeSqs::start(SqsQuirks::default());
    let run = |arguments: &[&str]| {
        let mut command = site.folder.command(HAUL, arguments);
        finish(
            command
                .env("HAUL_QUEUE", sqs.origin.url("/1/work.fifo"))
                .envs(aws_variables(sqs.origin.port()))
                .spawn()
                .unwrap(),
        )
    };
    run(&["submit", "-r", &site.origin.url("/pub/"), "--to", "out"]).succeeds().says("Sent 6 items");
    run(&["worker", "--exit-when-idle"]).succeeds();
    site.assert_saved(&FILES);
}

#[test]
fn a_folder_without_r_is_saved_as_its_page_with_a_hint() {
    let site = Site::new(FILES);
    site.answer("/pub", || Reply::redirect("/pub/"));
    site.haul(&[&site.origin.url("/pub/")]).succeeds().says("Saved index.html").says("add -r");
    site.haul(&[&site.origin.url("/pub")]).succeeds().says("add -r");
    site.haul(&[&site.origin.url("/pub/a.nc")]).succeeds().never_says("hint");
}

#[test]
fn flags_that_do_not_go_with_a_walk_are_refused_before_any_request() {
    let site = Site::new(FILES);
    site.get(&["-i", "list.csv"]).exits(2).says("does not go with -i");
    site.get(&["-o", "name"]).exits(2).says("choose a folder with -d");
    site.get(&["--depth", "0"]).exits(2).says("leave it out for all levels");
    site.get(&["--include", "[a"]).exits(2).says("unclosed character class");
    site.haul(&[&site.origin.url("/pub/"), "--include", "*.nc"]).exits(2).says("--recursive");
    assert_eq!(site.origin.requests(), 0);
}
