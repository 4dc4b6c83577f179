//! `haul submit` and `haul worker`, on moto's SQS and a shared folder.

use std::io::{BufRead, BufReader};
use std::process::Child;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use haul_testkit::{Folder, Moto, Origin, Relay, Reply, Request, S3, aws_variables, wait_until};
use rustix::process::Signal;
use serde_json::json;

use crate::run::*;
use crate::time_limits::{MAX_TIME, with_endless_item};

struct Fleet {
    moto: Moto,
    queue: String,
    folder: Folder,
}

impl Fleet {
    fn new(folder: Folder) -> Self {
        let moto = Moto::start();
        Self { queue: moto.queue("work"), moto, folder }
    }

    fn spawn(&self, command: &str, flags: &[&str]) -> Child {
        self.folder
            .command(HAUL, &[command, "--queue", &self.queue])
            .args(flags)
            .envs(aws_variables(self.moto.port()))
            .spawn()
            .unwrap()
    }

    fn submit(&self, flags: &[&str]) -> Ended {
        finish(self.spawn("submit", &[&["-i", "list.csv", "--to", "out", "--chunk", "20"], flags].concat()))
    }

    fn worker(&self, flags: &[&str]) -> Child {
        self.spawn("worker", &[&["--exit-when-idle"], flags].concat())
    }

    fn work(&self) -> Ended {
        finish(self.worker(&[])).succeeds()
    }

    fn send(&self, id: &str, body: &str) {
        self.moto.sqs(
            "SendMessage",
            json!({"QueueUrl": self.queue, "MessageBody": body, "MessageGroupId": id, "MessageDeduplicationId": id}),
        );
    }
}

fn slow_hosts(hosts: usize, count: usize) -> (Origin, Folder) {
    let origin = Origin::answering(|request| small(request).after(Duration::from_millis(60))).hosts(hosts).start();
    let folder = with_rows((0..count).map(|n| format!("f{n},{},", origin.url_at(n % hosts, &format!("/{n}")))));
    (origin, folder)
}

#[test]
#[ignore = "needs moto; scripts/test runs it"]
fn workers_fetch_each_item_once_and_together_keep_to_the_limit_on_a_host() {
    for spread in ["1", "2"] {
        let (origin, folder) = slow_hosts(3, 240);
        let fleet = Fleet::new(folder);
        fleet.submit(&["--per-host", "4", "--host-workers", spread]).succeeds().says("Sent 240 items");
        assert_eq!(fleet.folder.counts(), [240, 0, 0, 240]);
        for worker in [(); 3].map(|()| fleet.worker(&["-j", "8"])) {
            finish(worker).succeeds();
        }
        assert_has_small_files(&fleet.folder, 0..240);
        assert_eq!((fleet.folder.counts(), origin.requests()), ([240, 240, 0, 0], 240));
        assert!(origin.peak() <= 4, "{}", origin.peak());
    }
}

#[test]
#[ignore = "needs moto; scripts/test runs it"]
fn nothing_is_lost_or_counted_twice_when_workers_are_killed_frozen_and_stopped() {
    let (origin, folder) = slow_hosts(3, 300);
    let fleet = Fleet::new(folder);
    fleet.submit(&["--per-host", "2"]).succeeds();
    let start = |lease| {
        let before = origin.requests();
        let worker = fleet.worker(&["-j", "2", "--lease", lease]);
        wait_until("the worker is at work", || origin.requests() >= before + 8);
        worker
    };
    // With a lease this long, the others can finish only if the chunk is handed back.
    let stopped = start("1h");
    signal(&stopped, Signal::TERM);
    finish(stopped).succeeds().says("back on the queue");
    let mut killed = start("2s");
    killed.kill().and_then(|()| killed.wait()).unwrap();
    let frozen = start("2s");
    signal(&frozen, Signal::STOP);
    fleet.work();
    signal(&frozen, Signal::CONT);
    finish(frozen).succeeds();

    assert_has_small_files(&fleet.folder, 0..300);
    assert_eq!(fleet.folder.counts(), [300, 300, 0, 0]);
    assert_eq!(fleet.folder.haul(&["report", "--to", "out", "--format", "jsonl"]).json_lines().len(), 300);
}

#[test]
#[ignore = "needs moto; scripts/test runs it"]
fn submitting_again_sends_only_what_is_missing() {
    let is_mended = Arc::new(AtomicBool::new(false));
    let mended = is_mended.clone();
    let origin = Origin::answering(move |request| {
        if request.path() == "/3" && !mended.load(SeqCst) { Reply::status(404) } else { small(request) }
    })
    .start();
    let fleet = Fleet::new(with_list(&origin, 50));
    fleet.submit(&[]).succeeds().says("Sent 50 items in 3 chunks");
    fleet.submit(&[]).succeeds().says("Nothing new");
    fleet.moto.sqs("PurgeQueue", json!({"QueueUrl": fleet.queue}));
    fleet.submit(&[]).succeeds().says("Sent 50 items");
    fleet.work();
    assert_eq!(fleet.folder.counts(), [50, 49, 1, 0]);

    let list = |more: &str| {
        format!(
            "name,url\n{}{more}",
            String::from_iter((0..55).rev().map(|n| format!("f{n},{}\n", origin.url(&format!("/{n}")))))
        )
    };
    fleet.folder.write("list.csv", list(&format!("f0,{}\n../up,{}\n", origin.url("/other"), origin.url("/up"))));
    fleet.submit(&[]).exits(1).says("Sent 5 items").says("another URL").says("--retry-failed");
    assert_eq!(fleet.folder.counts(), [57, 49, 3, 5]);
    is_mended.store(true, SeqCst);
    fleet.folder.write("list.csv", list(""));
    fleet.submit(&["--retry-failed"]).succeeds().says("Sent 1 item");
    fleet.work();
    assert_has_small_files(&fleet.folder, 0..55);
    assert_eq!((fleet.folder.counts(), origin.requests()), ([55, 55, 0, 0], 56));
}

#[test]
#[ignore = "needs moto; scripts/test runs it"]
fn an_endless_body_fails_alone_under_the_limit_of_submit_or_of_the_worker() {
    for (submit_flags, worker_flags) in [(&MAX_TIME[..], &[][..]), (&[], &MAX_TIME)] {
        let (_origin, folder) = with_endless_item();
        let fleet = Fleet::new(folder);
        fleet.submit(submit_flags).succeeds();
        finish(fleet.worker(worker_flags)).succeeds();
        assert_has_small_files(&fleet.folder, 0..9);
        assert!(fleet.folder.haul(&["report", "--to", "out", "--failed"]).text().contains("too_slow"));
    }
}

#[test]
#[ignore = "needs moto; scripts/test runs it"]
fn a_fleet_s_files_can_be_verified_and_repaired() {
    let origin = Origin::answering(small).start();
    let fleet = Fleet::new(with_list(&origin, 30));
    fleet.submit(&[]).succeeds();
    fleet.work();
    let folder = &fleet.folder;
    folder.write("out/f3", small_file("/other"));
    std::fs::remove_file(folder.join("out/f25")).unwrap();
    folder.haul(&["verify", "-d", "out"]).exits(1).says("f3: the file's bytes").says("f25: the file is missing");
    folder.haul(&["verify", "-d", "out", "--repair"]).succeeds().says("Repaired 2 files");
    assert_has_small_files(folder, 0..30);
    assert_eq!(origin.requests(), 32);
    assert_eq!(folder.counts(), [30, 30, 0, 0]);
    assert!(folder.names("out/.haul").iter().all(|name| name.starts_with("fleet/")), "{:?}", folder.names("out/.haul"));
}

#[test]
#[ignore = "needs moto; scripts/test runs it"]
fn credentials_stay_with_the_workers() {
    let origin =
        Origin::answering(
            |request| if request.header("x-key") == Some("hunter2") { small(request) } else { Reply::status(401) },
        )
        .start();
    let fleet = Fleet::new(Folder::new());
    fleet.folder.write(
        "list.csv",
        format!("{}\n out=f0\n header=Authorization: hunter2\n", origin.url("/0").replace("//", "//me:hunter2@")),
    );
    fleet
        .submit(&["-H", "X-Key: hunter2"])
        .succeeds()
        .says("not sent to the workers")
        .says("not stored")
        .never_says("hunter2");
    let message =
        fleet.moto.sqs("ReceiveMessage", json!({"QueueUrl": fleet.queue, "VisibilityTimeout": 1})).to_string();
    assert!(message.contains("per_host") && !message.contains("hunter2"));
    finish(fleet.worker(&["-H", "X-Key: hunter2"])).succeeds();
    assert_has_small_files(&fleet.folder, [0]);
    fleet.folder.shell("grep -r hunter2 out").exits(1);
}

#[test]
#[ignore = "needs moto; scripts/test runs it"]
fn the_first_format_is_read_and_a_hopeless_chunk_ends_as_failed_items() {
    let origin = Origin::answering(small).start();
    let fleet = Fleet::new(Folder::new());
    let folder = &fleet.folder;
    let entry =
        |n: usize| json!({"name": format!("f{n}"), "url": origin.url(&format!("/{n}")), "row": ["list.csv", n]});
    folder.write("out/.haul/fleet/run.json", r#"{"format":1,"shards":false,"stamp":7}"#);
    for (chunk, lines) in [entry(0).to_string(), "{\"name\":".into(), entry(2).to_string()].into_iter().enumerate() {
        folder.write(&format!("out/.haul/fleet/chunks/{chunk:09}/items.jsonl"), lines);
    }
    let order = |chunk: u64| {
        let to = folder.join("out");
        let terms = json!({"per_host": 4});
        json!({"haul": 1, "to": to, "stamp": 7, "chunk": chunk, "items": 1, "is_resumed": false, "terms": terms})
            .to_string()
    };
    (1..10).for_each(|attempt| folder.write(&format!("out/.haul/fleet/chunks/000000002/begun.{attempt}"), ""));
    fleet.send("killer", &order(2));
    [("good", order(0)), ("damaged", order(1)), ("stranger", "hello".into())]
        .iter()
        .for_each(|(id, body)| fleet.send(id, body));
    fleet.work().says("not haul's");
    fleet.send("twice", &order(0));
    fleet.work();
    assert_eq!((folder.counts(), origin.requests()), ([3, 1, 2, 0], 1));
    let report = folder.haul(&["report", "--to", "out", "--failed"]).text();
    assert!(report.contains("items.jsonl is damaged") && report.contains("in 10 tries"), "{report}");

    fleet.send("newer", &order(0).replace("\"haul\":1", "\"haul\":3"));
    finish(fleet.worker(&[])).exits(2).says("newer haul");
}

#[test]
#[ignore = "needs moto; scripts/test runs it"]
fn a_chunk_is_given_up_for_its_workers_deaths_and_not_for_their_leaving() {
    for (ending, counts) in [(Signal::TERM, [1, 1, 0, 0]), (Signal::KILL, [1, 0, 1, 0])] {
        let wait = |request: &Request| Duration::from_secs(if request.nth < 10 { 30 } else { 0 });
        let origin = Origin::answering(move |request| small(request).after(wait(request))).start();
        let fleet = Fleet::new(with_list(&origin, 1));
        fleet.submit(&[]).succeeds();
        for tries in 1..=10 {
            let worker = fleet.worker(&["--lease", "2s", "-j", "1"]);
            wait_until("the worker is at work", || origin.requests() >= tries);
            signal(&worker, ending);
            finish(worker);
        }
        fleet.work();
        assert_eq!(fleet.folder.counts(), counts);
    }
}

#[test]
#[ignore = "needs moto; scripts/test runs it"]
fn a_message_from_an_earlier_run_in_the_same_place_is_dropped() {
    let origin = Origin::answering(small).start();
    let fleet = Fleet::new(with_list(&origin, 3));
    fleet.submit(&[]).succeeds();
    std::fs::remove_dir_all(fleet.folder.join("out")).unwrap();
    fleet.folder.write("list.csv", with_list(&origin, 5).read("list.csv"));
    fleet.submit(&[]).succeeds();
    fleet.work().says("started anew");
    assert_eq!((fleet.folder.counts(), origin.requests()), ([5, 5, 0, 0], 5));
}

#[test]
#[ignore = "needs moto and an S3 server; scripts/test runs it"]
fn a_worker_that_starts_while_the_bucket_is_away_waits_for_it() {
    let s3 = S3::start();
    let origin = Origin::answering(small).start();
    let relay = Relay::start(s3.port(), Duration::ZERO);
    let fleet = Fleet::new(with_list(&origin, 1));
    let spawn = |arguments: &[&str]| {
        let mut command = fleet.folder.command(HAUL, arguments);
        command.envs(aws_variables(fleet.moto.port())).env("HAUL_QUEUE", &fleet.queue);
        command.env("AWS_ENDPOINT_URL_S3", format!("http://127.0.0.1:{}", relay.port())).spawn().unwrap()
    };
    finish(spawn(&["submit", "-i", "list.csv", "--to", "s3://bucket/run"])).succeeds();
    relay.cut();
    let mut worker = spawn(&["worker", "--exit-when-idle"]);
    let mut log = BufReader::new(worker.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(log.any(|line| line.contains("until it is back")));
    relay.restore();
    finish(worker).succeeds();
    assert_eq!(s3.get("run/f0"), Some(small_file("/0")));
}

#[test]
#[ignore = "needs moto; scripts/test runs it"]
fn a_wrong_queue_is_told_at_the_start() {
    let mut fleet = Fleet::new(Folder::new());
    fleet.queue = fleet.queue.replace("work", "other");
    finish(fleet.worker(&[])).exits(2).says("there is no such queue");
    fleet.queue = fleet.queue.replace(".fifo", "");
    fleet.submit(&[]).exits(2).says("FIFO");
    assert!(!fleet.folder.join("out").exists());
}
