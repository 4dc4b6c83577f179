//! A mirror that is kept from cron. Most scenarios run on a folder and on a bucket, and must end alike.

use std::collections::BTreeMap;
use std::ops::Range;
use std::process::Child;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use haul_testkit::{
    Conditions, FakeS3, FakeSqs, Folder, KIB, Origin, Reply, Request, SqsQuirks, aws_variables, content, wait_until,
};
use parking_lot::Mutex;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::run::*;

const BUCKET: &str = "s3://bucket/run";
/// Notes its argument. It fails while `fail-NAME` is there, and waits while `hold-NAME` is.
const HOOK: &str =
    r#"echo "$1" >> seen; name=${1##*/}; while [ -e "hold-$name" ]; do sleep 0.05; done; [ ! -e "fail-$name" ]"#;
const EXEC: [&str; 2] = ["--exec", "sh hook.sh {}"];
/// The version of a file that the site answers with 404.
const DEAD: usize = 0;

/// An output, the site that it mirrors, and the folder that haul runs in.
struct Mirror {
    to: &'static str,
    folder: Folder,
    s3: FakeS3,
    site: Origin,
    /// By path. Any other file is at version 1.
    versions: Arc<Mutex<BTreeMap<String, usize>>>,
}

fn file(path: &str, version: usize) -> Vec<u8> {
    content(&format!("{path} {version}"), KIB + version)
}

fn both() -> [Mirror; 2] {
    [Mirror::new("out", |_| None), Mirror::bucket()]
}

impl Mirror {
    fn new(to: &'static str, intercept: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static) -> Self {
        let versions = Arc::new(Mutex::new(BTreeMap::<String, usize>::new()));
        let served = versions.clone();
        let site = Origin::answering(move |request| match served.lock().get(request.path()).copied().unwrap_or(1) {
            DEAD => Reply::status(404).after(Duration::from_millis(10)),
            version => Reply::version(request, file(request.path(), version), version),
        });
        let folder = Folder::new();
        folder.write("hook.sh", HOOK);
        folder.write("seen", "");
        Self { to, folder, s3: FakeS3::start(Conditions::Honoured, intercept), site: site.start(), versions }
    }

    fn bucket() -> Self {
        Self::new(BUCKET, |_| None)
    }

    fn set_version(&self, number: usize, version: usize) {
        self.versions.lock().insert(format!("/{number}"), version);
    }

    fn rows(&self, numbers: Range<usize>) -> String {
        numbers.map(|n| format!("f{n},{}\n", self.site.url(&format!("/{n}")))).collect()
    }

    fn write_list(&self, rows: &str) {
        self.folder.write("list.csv", format!("name,url\n{rows}"));
    }

    /// Lists `/0` as `f0`, and so on.
    fn list(&self, numbers: Range<usize>) -> &Self {
        self.write_list(&self.rows(numbers));
        self
    }

    fn spawn(&self, arguments: &[&str]) -> Child {
        let mut command = self.folder.command(HAUL, arguments);
        command.args(["--to", self.to]).envs(aws_variables(self.s3.origin.port())).spawn().unwrap()
    }

    fn haul(&self, arguments: &[&str]) -> Ended {
        finish(self.spawn(arguments))
    }

    fn get(&self, flags: &[&str]) -> Ended {
        self.haul(&[&["get", "-i", "list.csv"], flags].concat())
    }

    fn status(&self, keys: &[&str]) -> Vec<u64> {
        let status = self.haul(&["status", "--json"]).succeeds().json_lines().remove(0);
        keys.iter().map(|key| status[key].as_u64().unwrap()).collect()
    }

    fn reported(&self, selection: &str) -> Vec<String> {
        let rows = self.haul(&["report", "--format", "jsonl", selection]).succeeds().json_lines();
        sorted(rows.iter().map(|row| text(&row["name"])))
    }

    fn read(&self, name: &str) -> Option<Vec<u8>> {
        if self.to == BUCKET {
            return self.s3.get(&format!("run/{name}"));
        }
        std::fs::read(self.folder.join(&format!("out/{name}"))).ok()
    }

    fn write(&self, name: &str, bytes: &[u8]) {
        if self.to == BUCKET {
            self.s3.put(&format!("run/{name}"), bytes);
        } else {
            self.folder.write(&format!("out/{name}"), bytes);
        }
    }

    fn remove(&self, name: &str) {
        if self.to == BUCKET {
            self.s3.remove(&format!("run/{name}"));
        } else {
            self.remove_local(&format!("out/{name}"));
        }
    }

    fn remove_local(&self, name: &str) {
        std::fs::remove_file(self.folder.join(name)).unwrap();
    }

    fn present(&self, numbers: Range<usize>) -> Vec<usize> {
        numbers.filter(|n| self.read(&format!("f{n}")).is_some()).collect()
    }

    fn seen(&self) -> String {
        String::from_utf8(self.folder.read("seen")).unwrap()
    }

    /// The files that the hook has been called for since this was last asked.
    fn take_seen(&self) -> Vec<String> {
        let seen = self.seen();
        self.folder.write("seen", "");
        sorted(seen.lines().map(|line| line.strip_prefix(&format!("{}/", self.to)).unwrap().into()))
    }

    /// Runs `get` with the hook, and sends it `ending` while the hook is at `name`.
    fn end_during_command(&self, flags: &[&str], name: &str, ending: Signal) {
        let hold = format!("hold-{name}");
        self.folder.write(&hold, "");
        let run = self.spawn(&[&["get", "-i", "list.csv"], &EXEC[..], flags].concat());
        wait_until("the command runs", || self.seen().lines().any(|line| line.ends_with(name)));
        signal(&run, ending);
        assert_ne!(finish(run).code, Some(0));
        self.remove_local(&hold);
        self.take_seen();
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn sorted(lines: impl Iterator<Item = String>) -> Vec<String> {
    let mut lines = Vec::from_iter(lines);
    lines.sort();
    lines
}

/// These fields of each event of one kind.
fn events(ended: &Ended, kind: &str, fields: &[&str]) -> Vec<String> {
    let describe = |event: &Value| Vec::from_iter(fields.iter().map(|field| text(&event[field]))).join(" ");
    sorted(ended.json_lines().iter().filter(|event| event["event"] == kind).map(describe))
}

fn actions(ended: &Ended) -> Vec<String> {
    sorted(ended.json_lines().iter().map(|line| format!("{} {}", text(&line["name"]), text(&line["action"]))))
}

#[test]
fn a_night_tells_what_came_and_what_went() {
    for mirror in both() {
        mirror.list(0..6).get(&[]).succeeds();
        mirror.write("notes", b"mine");
        mirror.set_version(2, 2);
        let night = mirror.list(1..7).get(&["--update", "--prune", "--json"]).succeeds();
        assert_eq!(events(&night, "saved", &["name", "change"]), ["f2 replaced", "f6 new"]);
        assert_eq!(events(&night, "pruned", &["name"]), ["f0"]);
        assert_eq!(mirror.reported("--changed"), ["f2", "f6"]);
        assert_eq!((mirror.present(0..3), mirror.read("notes")), (vec![1, 2], Some(b"mine".into())));
        assert_eq!(mirror.status(&["total", "done"]), [6, 6]);
        mirror.haul(&["verify"]).succeeds();

        mirror.list(2..7).get(&["--prune"]).succeeds().says("Nothing new: 5 files").says("Pruned 1 file");
        assert!(mirror.reported("--changed").is_empty());
        mirror.list(0..7).get(&[]).succeeds().says("Saved 2 files");
    }
}

#[test]
fn pruning_leaves_what_was_replaced_and_what_a_failed_row_may_stand_for() {
    for mirror in both() {
        mirror.list(0..10).get(&[]).succeeds();
        mirror.write("f0", b"edited");
        mirror.remove("f1");
        mirror.set_version(3, DEAD);
        mirror.set_version(99, DEAD);
        let changed = format!("f2,htp:/broken\nrenamed,{}\nf4,{}\n", mirror.site.url("/3"), mirror.site.url("/99"));
        mirror.write_list(&(changed + &mirror.rows(6..10)));
        let night = mirror.get(&["--update", "--prune", "--json"]).exits(1);
        assert_eq!(events(&night, "pruned", &["name"]), ["f1", "f5"]);
        assert_eq!((mirror.present(0..6), mirror.read("f0")), (vec![0, 2, 3, 4], Some(b"edited".into())));

        // The file that outlasted its failed row is still known for haul's own.
        mirror.list(6..10).get(&["--prune"]).succeeds();
        assert_eq!((mirror.present(0..6), mirror.status(&["total"])), (vec![0], vec![4]));
    }
}

#[test]
fn nothing_is_pruned_past_the_limit_or_after_a_broken_list() {
    for mirror in both() {
        mirror.list(0..4).get(&[]).succeeds();
        mirror.list(3..20).get(&["--prune"]).exits(2).says("3 of 4 files").says("--max-prune 3");
        mirror.folder.write("cut.json", format!(r#"[{{"name":"f3","url":"{}"}},{{"na"#, mirror.site.url("/3")));
        mirror.haul(&["get", "-i", "cut.json", "--prune", "--max-prune", "100%"]).exits(2);
        assert_eq!(mirror.present(0..20).len(), 20);
        mirror.list(0..0).get(&["--prune", "--allow-empty"]).exits(2).says("--max-prune 20");
        mirror.get(&["--prune", "--allow-empty", "--max-prune", "20"]).succeeds();
        assert_eq!((mirror.present(0..20), mirror.status(&["total"])), (vec![], vec![0]));
    }
}

#[test]
fn an_update_from_a_list_that_is_cut_off_in_a_url_prunes_nothing() {
    for mirror in both() {
        mirror.list(2..14).get(&[]).succeeds();
        mirror.set_version(1, DEAD);
        mirror.write_list(&(mirror.rows(2..12) + &format!("f12,{}", mirror.site.url("/1"))));
        mirror.get(&["--update", "--prune"]).exits(1).says("cut off in the middle of list.csv:12");
        assert_eq!(mirror.present(12..14), [12, 13]);
    }
}

#[test]
fn a_pruning_that_ends_between_the_objects_and_the_records_loses_nothing() {
    let has_deleted = Arc::new(AtomicBool::new(false));
    let refuses = has_deleted.clone();
    let mirror = Mirror::new(BUCKET, move |request| {
        refuses.fetch_or(String::from_utf8_lossy(&request.body).contains("<Key>run/f0</Key>"), SeqCst);
        (request.method == "PUT" && refuses.load(SeqCst)).then(|| FakeS3::error(403, "AccessDenied"))
    });
    mirror.list(0..6).get(&[]).succeeds();
    mirror.list(2..6).get(&["--prune"]).says("access is denied");
    assert_eq!(mirror.present(0..3), [2]);
    has_deleted.store(false, SeqCst);

    mirror.list(0..1).get(&[]).succeeds();
    assert_eq!(mirror.read("f0"), Some(file("/0", 1)));
    mirror.write_list(&(mirror.rows(0..1) + &mirror.rows(2..6)));
    mirror.get(&["--prune"]).succeeds();
    assert_eq!(mirror.status(&["total", "done"]), [5, 5]);
}

#[test]
fn nothing_is_pruned_or_forgotten_while_workers_may_be_at_it() {
    let mirror = Mirror::bucket();
    mirror.list(0..4).get(&[]).succeeds();
    let item = json!({"name": "queued", "url": mirror.site.url("/9")});
    mirror.write(".haul/fleet/chunks/000000001/items.jsonl", format!("{item}\n").as_bytes());
    mirror.write(".haul/fleet/chunks/000000001/sent.1.0123456789ab", b"");
    mirror.list(1..4).get(&["--prune"]).exits(2).says("workers");
    mirror.haul(&["forget", "queued"]).exits(2).says("workers");
    assert_eq!((mirror.present(0..1), mirror.status(&["total"])), (vec![0], vec![5]));
}

#[test]
fn nothing_is_pruned_if_another_run_has_begun_meanwhile() {
    let mirror = Mirror::bucket();
    mirror.list(0..4).get(&[]).succeeds();
    mirror.folder.write("hold-f4", "");
    let run = mirror.list(1..5).spawn(&["get", "-i", "list.csv", "--prune", EXEC[0], EXEC[1]]);
    wait_until("the command runs", || !mirror.seen().is_empty());
    mirror.list(0..1).get(&[]).succeeds();
    mirror.remove_local("hold-f4");
    finish(run).exits(2).says("another run");
    assert_eq!(mirror.present(0..1), [0]);
}

#[test]
fn a_failed_command_is_tried_again_without_a_fetch_and_holds_off_pruning() {
    for mirror in both() {
        mirror.folder.write("fail-f0", "");
        mirror.list(0..3).get(&EXEC).exits(1).says("1 of 3 items failed").says("exited with status 1");
        assert_eq!(mirror.take_seen(), ["f0", "f1", "f2"]);
        assert_eq!(mirror.status(&["done", "failed", "commands_due"]), [2, 1, 1]);
        assert_eq!(mirror.reported("--failed"), ["f0"]);
        mirror.haul(&["verify"]).succeeds();
        mirror.get(&EXEC).exits(1).says("1 of 3 items failed");
        assert_eq!(mirror.take_seen(), ["f0"]);

        mirror.list(1..3).get(&["--prune"]).succeeds().says("f0 has left the list, but is not pruned");
        mirror.remove_local("fail-f0");
        mirror.get(&["--prune", EXEC[0], EXEC[1]]).succeeds();
        assert_eq!((mirror.take_seen(), mirror.present(0..3)), (vec!["f0".into()], vec![1, 2]));
        assert_eq!((mirror.site.requests(), mirror.status(&["total", "commands_due"])), (3, vec![2, 0]));
    }
}

#[test]
fn a_command_stays_due_if_a_run_ends_between_a_reports_counts_and_the_report() {
    let is_refusing = Arc::new(AtomicBool::new(false));
    let refuses = is_refusing.clone();
    let mirror = Mirror::new(BUCKET, move |request| {
        let is_report = request.method == "PUT" && request.path().contains("/report.");
        (is_report && refuses.load(SeqCst)).then(|| FakeS3::error(403, "AccessDenied"))
    });
    mirror.folder.write("fail-f0", "");
    mirror.folder.write("fail-f1", "");
    mirror.list(0..3).get(&EXEC).exits(1);
    mirror.remove_local("fail-f0");
    is_refusing.store(true, SeqCst);
    mirror.get(&EXEC).says("access is denied");
    is_refusing.store(false, SeqCst);
    mirror.take_seen();
    assert_eq!(mirror.status(&["commands_due"]), [2]);

    mirror.remove_local("fail-f1");
    mirror.get(&EXEC).succeeds();
    assert_eq!(mirror.take_seen(), ["f0", "f1"]);
    assert_eq!(mirror.status(&["done", "failed", "commands_due"]), [3, 0, 0]);
}

#[test]
fn a_file_that_is_gone_before_its_command_has_succeeded_is_fetched_again() {
    for mirror in both() {
        let flags = ["--archive", EXEC[0], EXEC[1]];
        mirror.folder.write("fail-f0", "");
        mirror.list(0..2).get(&flags).exits(1);
        mirror.take_seen();
        mirror.remove_local("fail-f0");
        mirror.remove("f0");
        mirror.get(&flags).succeeds().says("Saved 1 file");
        assert_eq!((mirror.take_seen(), mirror.present(0..1)), (vec!["f0".into()], vec![0]));
    }
}

#[test]
fn a_file_gets_its_command_after_a_kill_or_an_interruption() {
    for ending in [Signal::KILL, Signal::INT] {
        for mirror in both() {
            mirror.list(0..3).end_during_command(&[], "f1", ending);
            mirror.get(&EXEC).succeeds();
            assert!(mirror.take_seen().contains(&"f1".into()));

            // A run without the command leaves it due.
            mirror.set_version(2, 2);
            mirror.end_during_command(&["--update"], "f2", ending);
            mirror.get(&[]).succeeds();
            let requests = mirror.site.requests();
            mirror.get(&EXEC).succeeds();
            assert!(mirror.take_seen().contains(&"f2".into()));
            mirror.get(&EXEC).succeeds();
            assert_eq!((mirror.take_seen().len(), mirror.site.requests()), (0, requests));
            mirror.haul(&["verify"]).succeeds();
        }
    }
}

#[test]
fn an_archive_fetches_a_file_that_was_taken_away_only_if_it_has_changed() {
    for mirror in both() {
        mirror.list(0..3).get(&[]).succeeds();
        mirror.remove("f0");
        mirror.remove("f1");
        mirror.get(&["--archive"]).succeeds();
        mirror.haul(&["verify"]).succeeds().says("Checked 1 file");
        mirror.set_version(1, 2);
        let night = mirror.get(&["--archive", "--update", "--json"]).succeeds();
        assert_eq!(events(&night, "saved", &["name", "change"]), ["f1 new"]);
        assert_eq!(mirror.present(0..3), [1, 2]);
        mirror.get(&["--update"]).succeeds();
        assert_eq!(mirror.present(0..3), [0, 1, 2]);
    }
}

#[test]
fn forgetting_drops_records_and_leaves_files() {
    for mirror in both() {
        mirror.set_version(4, DEAD);
        mirror.list(0..5).get(&[]).exits(1);
        mirror.remove("f3");
        mirror.haul(&["forget", "--failed"]).succeeds().says("Forgot 1 item");
        mirror.haul(&["forget", "--missing"]).succeeds().says("Forgot 1 item");
        let path = format!("{}/f1", mirror.to);
        mirror.haul(&["forget", "f0", &path, "other"]).exits(1).says("Forgot 2 items").says("no item is called other");
        mirror.list(2..4).get(&["--prune"]).succeeds().says("Saved 1 file");
        assert_eq!((mirror.present(0..5), mirror.status(&["total"])), (vec![0, 1, 2, 3], vec![2]));
    }
}

#[test]
fn a_dry_run_does_not_ask_the_bucket() {
    let was_asked = Arc::new(AtomicBool::new(false));
    let asked = was_asked.clone();
    let mirror = Mirror::new(BUCKET, move |_| {
        asked.store(true, SeqCst);
        None
    });
    mirror.list(0..2).get(&["--dry-run"]).succeeds().says("2 items listed").never_says("warning");
    assert!(!was_asked.load(SeqCst));
}

#[test]
fn a_check_says_what_a_run_would_do_and_changes_nothing() {
    for mirror in both() {
        assert_eq!(actions(&mirror.list(0..2).get(&["--check"]).succeeds()), ["f0 fetch", "f1 fetch"]);
        assert!(mirror.s3.etags().is_empty());
        mirror.list(0..3).get(&[]).succeeds();
        let before = mirror.s3.etags();
        mirror.set_version(2, 2);
        mirror.set_version(4, DEAD);

        let counted = if mirror.to == BUCKET { "4 items listed" } else { "2 items to download, 2 already done" };
        mirror.list(1..5).get(&["--dry-run"]).succeeds().says(counted);
        assert_eq!(actions(&mirror.get(&["--check"]).exits(1)), ["f1 keep", "f2 keep", "f3 fetch", "f4 fail"]);
        let checked = mirror.get(&["--check", "--update", "--prune", EXEC[0], EXEC[1]]).exits(1).says("1 to prune");
        assert_eq!(actions(&checked), ["f0 prune", "f1 keep", "f2 replace", "f3 fetch", "f4 fail"]);
        assert_eq!((mirror.present(0..5), mirror.read("f2")), (vec![0, 1, 2], Some(file("/2", 1))));
        assert_eq!((mirror.s3.etags(), mirror.seen()), (before, String::new()));
    }
}

#[test]
fn an_accepted_failure_is_reported_and_asked_again_only_by_an_update() {
    for mirror in both() {
        mirror.set_version(1, DEAD);
        for _ in 0..2 {
            mirror.list(0..3).get(&["--accept-failure", "http_404"]).succeeds().says("404");
        }
        assert_eq!((mirror.site.count(404), mirror.reported("--failed")), (1, vec!["f1".into()]));
        mirror.set_version(1, 1);
        mirror.get(&["--accept-failure", "http_404", "--update"]).succeeds();
        assert_eq!(mirror.status(&["done", "failed"]), [3, 0]);
    }
}

#[test]
fn a_limit_on_failures_stops_early_and_the_next_run_gets_past_them() {
    let [folder, bucket] = both();
    for (mirror, layout) in [(folder, &[][..]), (bucket, &[]), (Mirror::bucket(), &["--shards"])] {
        let flags = [&["--max-failures", "3", "--per-host", "1"], layout].concat();
        (2..300).for_each(|number| mirror.set_version(number, DEAD));
        mirror.list(0..300).get(&flags).exits(1).says("404").says("--max-failures");
        assert!(mirror.site.requests() < 150, "{} requests", mirror.site.requests());

        (5..300).for_each(|number| mirror.set_version(number, 1));
        mirror.get(&flags).exits(1).never_says("--max-failures");
        assert_eq!(mirror.status(&["done", "failed", "pending"]), [297, 3, 0]);
    }
}

#[test]
fn an_update_gives_a_name_a_new_url() {
    let killed = Mirror::bucket();
    killed.list(0..2).end_during_command(&[], "f0", Signal::KILL);
    let finished = both();
    for mirror in &finished {
        mirror.list(0..2).get(&[]).succeeds();
    }
    for mirror in finished.iter().chain([&killed]) {
        mirror.folder.write("tomorrow.csv", format!("name,url\nf0,{}\n{}", mirror.site.url("/7"), mirror.rows(1..2)));
        mirror.haul(&["get", "-i", "tomorrow.csv", "--update"]).succeeds();
        assert_eq!((mirror.read("f0"), mirror.status(&["total", "done"])), (Some(file("/7", 1)), vec![2, 2]));
    }
}

#[test]
fn a_fleet_tells_what_the_last_submit_brought_and_leaves_accepted_failures() {
    let mirror = Mirror::new("out", |_| None);
    let submit_and_work = |flags: &[&str]| {
        let sqs = FakeSqs::start(SqsQuirks::default());
        let submit = [&["submit", "-i", "list.csv", "--to", "out"], flags].concat();
        for arguments in [&submit[..], &["worker", "--exit-when-idle"]] {
            let mut command = mirror.folder.command(HAUL, arguments);
            command.envs(aws_variables(sqs.origin.port())).env("HAUL_QUEUE", sqs.origin.url("/1/work.fifo"));
            finish(command.spawn().unwrap()).succeeds();
        }
    };
    mirror.set_version(1, DEAD);
    mirror.list(0..2);
    submit_and_work(&[]);
    let dry_run = ["submit", "-i", "list.csv", "--queue", "unused", "--dry-run"];
    mirror.list(0..3).haul(&dry_run).succeeds().says("2 items to download, 1 already done");
    submit_and_work(&["--retry-failed", "--accept-failure", "http_404"]);
    assert_eq!((mirror.reported("--changed"), mirror.site.count(404)), (vec!["f2".into()], 1));
}

#[test]
fn only_commands_and_archives_raise_the_format() {
    for flags in [&EXEC[..], &["--archive"]] {
        let mirror = Mirror::bucket();
        let format = || {
            serde_json::from_slice::<Value>(&mirror.read(".haul/fleet/run.json").unwrap()).unwrap()["format"].clone()
        };
        mirror.list(0..2).get(&["--update", "--prune", "--max-failures", "1"]).succeeds();
        assert_eq!(format(), 1);
        mirror.get(flags).succeeds();
        assert_eq!(format(), 3);
    }
}

#[test]
fn the_records_of_the_first_release_are_read_without_a_change() {
    let mirror = Mirror::bucket();
    let done = json!({"name": "f0", "url": mirror.site.url("/0"), "row": ["list.csv", 2], "outcome": {"done": 4}});
    mirror.write(".haul/fleet/run.json", br#"{"format":1,"shards":false,"stamp":7}"#);
    mirror.write(".haul/fleet/chunks/000000000/report.0.1.0.4.jsonl", format!("{done}\n").as_bytes());
    let before = mirror.s3.etags();
    assert_eq!((mirror.status(&["done", "bytes"]), mirror.reported("--changed").len()), (vec![1, 4], 0));
    assert_eq!(actions(&mirror.list(0..2).get(&["--check"]).succeeds()), ["f0 keep", "f1 fetch"]);
    assert_eq!(mirror.s3.etags(), before);
    mirror.get(&[]).succeeds();
    assert_eq!(mirror.reported("--changed"), ["f1"]);
}

#[test]
fn shards_take_the_flags_that_have_a_meaning_and_name_the_others() {
    let mirror = Mirror::bucket();
    mirror.set_version(2, DEAD);
    let flags = ["--shards", "--accept-failure", "http_404"];
    let first = mirror.list(0..3).get(&[&flags[..], &["--json"]].concat()).succeeds();
    assert_eq!(events(&first, "saved", &["name", "change"]), ["f0 new", "f1 new"]);
    assert_eq!(mirror.reported("--changed"), ["f0", "f1"]);
    let checked = mirror.list(1..4).get(&[&flags[..], &["--check"]].concat()).succeeds();
    assert_eq!((actions(&checked).join(", "), mirror.site.count(404)), ("f1 keep, f2 fail, f3 fetch".into(), 1));
    mirror.haul(&["forget", "f0"]).exits(2).says("only --failed");
    mirror.haul(&["forget", "--failed"]).succeeds().says("Forgot 1 item");
    mirror.haul(&["verify"]).succeeds();

    let queue = mirror.s3.origin.url("/queue.fifo");
    let submit = |flag: &[&str]| mirror.haul(&[&["submit", "-i", "list.csv", "--queue", &queue], flag].concat());
    for flag in [&EXEC[..], &["--archive"], &["--prune"]] {
        mirror.get(&[&["--shards"], flag].concat()).exits(2).says(&format!("{} does not go with shards", flag[0]));
    }
    for flag in [&EXEC[..], &["--archive"], &["--prune"], &["--check"], &["--max-failures", "1"]] {
        submit(flag).exits(2).says(&format!("{} does not go with a queue", flag[0]));
    }
}
