//! `haul daemon` against aria2's, through the same calls.

use std::time::{Duration, Instant};

use haul_testkit::{Folder, KIB, Nginx, content};
use serde_json::{Value, json};

use crate::rpc_client::{Daemon, Program, message, number};
use crate::scale::{ResultRows, ScaleCase};
use crate::trial::{Trial, describe_leads, file_count_or, median, ram_disk, turns};

pub(crate) const ALL: &[ScaleCase] = &[("daemon-small", small_files), ("daemon-queue", long_queue)];

const PROGRAMS: [Program; 2] = [Program::Haul, Program::Aria2];
const TRIALS: usize = 5;
/// A batch of this many fits aria2's limit on a request.
const BATCH: usize = 1000;
const AT_ONCE: &str = "32";
const POLL_EVERY: Duration = Duration::from_millis(20);
/// How often the long queue is asked about, while it is worked on.
const LOOKS: usize = 100;
/// The unit of the times in `/proc/PID/stat`.
const TICKS_A_SECOND: f64 = 100.0;

struct Site {
    nginx: Nginx,
    file: Vec<u8>,
    _folder: Folder,
}

impl Site {
    fn start() -> Self {
        let folder = Folder::inside(&ram_disk());
        let file = content("file", 8 * KIB);
        folder.write("file", &file);
        Self { nginx: Nginx::start(folder.path()), file, _folder: folder }
    }

    /// The messages that add `count` files.
    fn batches(&self, count: usize, options: &Value) -> Vec<String> {
        let url = |n| format!("http://127.0.0.1:{}/same/file/{n}", self.nginx.port());
        let calls = Vec::from_iter((0..count).map(|n| message("addUri", &json!([[url(n)], options]))));
        calls.chunks(BATCH).map(|batch| json!(batch).to_string()).collect()
    }
}

fn send_all(daemon: &Daemon, batches: &[String]) {
    for batch in batches {
        assert_eq!(daemon.post(batch).0, 200);
    }
}

fn start(program: Program) -> Daemon {
    let daemon = Daemon::start_in(Folder::inside(&ram_disk()), program, &[]);
    daemon.call("changeGlobalOption", json!([{ "max-concurrent-downloads": AT_ONCE, "file-allocation": "none" }]));
    daemon
}

/// What a daemon has used since its start.
fn usage(daemon: &Daemon, seconds: f64) -> Trial {
    let read = |file| std::fs::read_to_string(format!("/proc/{}/{file}", daemon.child.as_ref().unwrap().id())).unwrap();
    // The 14th and 15th fields are the user's and the system's time.
    let ticks: f64 = read("stat").split(' ').skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum();
    let status = read("status");
    let peak_kib = status.split_whitespace().skip_while(|&word| word != "VmHWM:").nth(1).unwrap();
    Trial { seconds, cpu: ticks / TICKS_A_SECOND, peak_mib: peak_kib.parse::<f64>().unwrap() / 1024.0 }
}

fn small_files() -> ResultRows {
    let count = file_count_or(20_000);
    let site = Site::start();
    let batches = site.batches(count, &json!({}));
    let mut trials = [Vec::new(), Vec::new()];
    for index in turns(PROGRAMS.len(), TRIALS) {
        let daemon = start(PROGRAMS[index]);
        let began = Instant::now();
        send_all(&daemon, &batches);
        while !daemon.is_idle() {
            std::thread::sleep(POLL_EVERY);
        }
        trials[index].push(usage(&daemon, began.elapsed().as_secs_f64()));
        assert!((0..count).all(|n| daemon.home.read(&format!("out/{n}")) == site.file));
    }
    let [haul, aria2] = trials.map(median);
    vec![("20,000 files of 8 KiB, added over RPC", describe_leads(haul, &[("aria2", aria2)]))]
}

/// The median and the longest of some times.
fn describe_times(mut times: Vec<Duration>) -> String {
    times.sort();
    let [median, longest] = [times[times.len() / 2], times[times.len() - 1]].map(|time| time.as_secs_f64() * 1000.0);
    format!("{median:.1} ms, at most {longest:.0} ms")
}

/// The time until a reply has come whole. Parsing it is the client's own work.
fn time_call(daemon: &Daemon, method: &str, params: &Value) -> Duration {
    let request = daemon.http.post(daemon.url()).body(message(method, params).to_string());
    let began = Instant::now();
    request.send().unwrap().error_for_status().unwrap().bytes().unwrap();
    began.elapsed()
}

fn long_queue() -> ResultRows {
    let count = file_count_or(100_000);
    let site = Site::start();
    let [haul, aria2] = PROGRAMS.map(|program| {
        let daemon = start(program);
        send_all(&daemon, &site.batches(count, &json!({ "pause": "true" })));
        daemon.call("unpauseAll", json!([]));
        let mut pages = Vec::new();
        let mut counts = Vec::new();
        while pages.len() < LOOKS && number(&daemon.call("getGlobalStat", json!([]))["numWaiting"]) > BATCH {
            pages.push(time_call(&daemon, "tellWaiting", &json!([0, 1000])));
            counts.push(time_call(&daemon, "getGlobalStat", &json!([])));
            std::thread::sleep(POLL_EVERY);
        }
        assert!(number(&daemon.call("getGlobalStat", json!([]))["numStoppedTotal"]) > 0);
        let peak_mib = usage(&daemon, 0.0).peak_mib;
        format!(
            "{peak_mib:.0} MiB; `tellWaiting` {}; `getGlobalStat` {}",
            describe_times(pages),
            describe_times(counts)
        )
    });
    vec![("100,000 downloads in the daemon's queue", haul), ("The same in aria2's", aria2)]
}
