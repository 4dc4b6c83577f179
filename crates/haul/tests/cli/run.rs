//! Runs haul in a scratch folder, and the lists and servers that many tests share.

use std::fs::File;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use haul_testkit::{Folder, KIB, Origin, Reply, Request, content, wait_until};
use rustix::process::{Pid, Signal, kill_process};

pub(crate) const HAUL: &str = env!("CARGO_BIN_EXE_haul");
pub(crate) const GET_LIST: &[&str] = &["get", "-i", "list.csv", "-d", "out"];

/// How long `finish` waits before it takes a command for hung. It only has to be far above the slowest test.
const DEADLINE: Duration = Duration::from_secs(300);
/// How long a killed command's output is waited for. A child of it may still hold the pipes.
const OUTPUT_GRACE: Duration = Duration::from_secs(5);
/// Where `spawn_with_events` sends standard output.
const EVENTS_FILE: &str = ".events.jsonl";

pub(crate) struct Ended {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: String,
}

impl Ended {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.stderr);
        assert!(!self.stderr.contains("panicked"), "{}", self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn succeeds(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub(crate) fn says(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "`{words}` is not in:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn never_says(self, words: &str) -> Self {
        assert!(!self.stderr.contains(words) && !self.text().contains(words), "`{words}` is in:\n{}", self.stderr);
        self
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into()
    }

    pub(crate) fn json_lines(&self) -> Vec<serde_json::Value> {
        self.text().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// Waits for a command to end. One that hangs is killed, and fails the test with what it has said.
#[track_caller]
pub(crate) fn finish(child: Child) -> Ended {
    finish_within(child, DEADLINE)
}

#[track_caller]
pub(crate) fn finish_within(child: Child, deadline: Duration) -> Ended {
    let pid = Pid::from_child(&child);
    let (sender, ended) = mpsc::channel();
    std::thread::spawn(move || sender.send(child.wait_with_output().unwrap()));
    let Ok(output) = ended.recv_timeout(deadline) else {
        let _ = kill_process(pid, Signal::KILL);
        let stderr = ended.recv_timeout(OUTPUT_GRACE).map(|output| output.stderr).unwrap_or_default();
        panic!("the command did not end within {deadline:?}; it said:\n{}", String::from_utf8_lossy(&stderr));
    };
    Ended { code: output.status.code(), stdout: output.stdout, stderr: String::from_utf8_lossy(&output.stderr).into() }
}

pub(crate) fn signal(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

pub(crate) trait Haul {
    /// `program` in the folder, which is also its home, with none of this machine's settings.
    fn command(&self, program: &str, arguments: &[&str]) -> Command;

    fn spawn(&self, arguments: &[&str]) -> Child {
        self.command(HAUL, arguments).spawn().unwrap()
    }

    /// Starts haul with `--json`, for `wait_for_event`.
    fn spawn_with_events(&self, arguments: &[&str]) -> Child;

    /// The first event of `spawn_with_events` that passes `test`, once there is one.
    fn wait_for_event(&self, what: &str, test: impl Fn(&serde_json::Value) -> bool) -> serde_json::Value;

    /// Waits until haul gives a reason with these words for being held up.
    fn wait_until_held_up(&self, words: &str) {
        self.wait_for_event(&format!("haul says `{words}`"), |event| {
            event["waiting"].as_str().is_some_and(|reason| reason.contains(words))
        });
    }

    fn haul(&self, arguments: &[&str]) -> Ended {
        finish(self.spawn(arguments))
    }

    fn haul_with(&self, variables: &[(&str, &str)], arguments: &[&str]) -> Ended {
        finish(self.command(HAUL, arguments).envs(variables.iter().copied()).spawn().unwrap())
    }

    /// Runs a shell script in which `haul` is the command under test.
    fn shell(&self, script: &str) -> Ended {
        finish(self.command("sh", &["-c", &format!("haul() {{ \"$0\" \"$@\"; }}; {script}"), HAUL]).spawn().unwrap())
    }

    /// Downloads `list.csv` into `out`.
    fn get_list(&self, flags: &[&str]) -> Ended {
        self.haul(&[GET_LIST, flags].concat())
    }

    /// Total, done, failed and pending in `out`.
    fn counts(&self) -> [u64; 4] {
        let status = &self.haul(&["status", "-d", "out", "--json"]).succeeds().json_lines()[0];
        ["total", "done", "failed", "pending"].map(|key| status[key].as_u64().unwrap())
    }
}

impl Haul for Folder {
    fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command
            .args(arguments)
            .current_dir(self.path())
            .env_clear()
            .env("HOME", self.path())
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env("PATH", std::env::var_os("PATH").unwrap());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn spawn_with_events(&self, arguments: &[&str]) -> Child {
        let events = File::create(self.join(EVENTS_FILE)).unwrap();
        self.command(HAUL, arguments).arg("--json").stdout(events).spawn().unwrap()
    }

    fn wait_for_event(&self, what: &str, test: impl Fn(&serde_json::Value) -> bool) -> serde_json::Value {
        let mut found = None;
        wait_until(what, || {
            let lines = self.read(EVENTS_FILE);
            // The last line may be half written.
            found = serde_json::Deserializer::from_slice(&lines).into_iter().map_while(Result::ok).find(&test);
            found.is_some()
        });
        found.unwrap()
    }
}

/// The small file at a path.
pub(crate) fn small_file(target: &str) -> Vec<u8> {
    content(target, 2 * KIB)
}

pub(crate) fn small(request: &Request) -> Reply {
    Reply::file(request, small_file(&request.target))
}

/// A folder with `list.csv`, which has these rows under the header `name,url,sha256`.
pub(crate) fn with_rows(rows: impl IntoIterator<Item = String>) -> Folder {
    let folder = Folder::new();
    folder.write("list.csv", format!("name,url,sha256\n{}\n", Vec::from_iter(rows).join("\n")));
    folder
}

/// A folder with a list that saves `/0` as `f0`, and so on.
pub(crate) fn with_list(origin: &Origin, count: usize) -> Folder {
    with_rows((0..count).map(|n| format!("f{n},{},", origin.url(&format!("/{n}")))))
}

#[track_caller]
pub(crate) fn assert_has_small_files(folder: &Folder, numbers: impl IntoIterator<Item = usize>) {
    let numbers = Vec::from_iter(numbers);
    assert_eq!(folder.names("out").len(), numbers.len());
    for n in numbers {
        assert!(folder.read(&format!("out/f{n}")) == small_file(&format!("/{n}")), "f{n} has wrong bytes");
    }
}
