//! One run of one tool on one workload: its command, its time, and the check of its bytes.

use std::any::Any;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use bytes::Bytes;
use haul_testkit::Folder;

/// A trial that takes longer is stopped, so that one slow peer does not hold up the whole benchmark.
const MOST_SECONDS: u32 = 60;

pub(crate) const HAUL: &str = env!("CARGO_BIN_EXE_haul");

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tool {
    Haul,
    Curl,
    Aria2,
}

impl Tool {
    pub(crate) const ALL: [Self; 3] = [Self::Haul, Self::Curl, Self::Aria2];

    pub(crate) fn version(self) -> String {
        let (name, program) = [("haul", HAUL), ("curl", "curl"), ("aria2", "aria2c")][self as usize];
        let output = Command::new(program).arg("--version").output().unwrap().stdout;
        let text = String::from_utf8(output).unwrap();
        format!(
            "{name} {}",
            text.split_whitespace().find(|word| word.starts_with(|c: char| c.is_ascii_digit())).unwrap()
        )
    }
}

/// The same file under many names, or one big one.
pub(crate) struct Workload {
    /// Each file's URL is this and its number, which is also its name.
    pub(crate) site: String,
    pub(crate) count: usize,
    /// The file is this block, so many times over.
    pub(crate) file: (Bytes, usize),
    pub(crate) sha256: Option<String>,
    pub(crate) cacert: Option<String>,
    /// How many files the peers fetch at once. haul is never told.
    pub(crate) parallel: u32,
    pub(crate) is_on_disk: bool,
    /// The servers, which must outlive the trials.
    pub(crate) servers: Vec<Box<dyn Any>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Trial {
    pub(crate) seconds: f64,
    pub(crate) cpu: f64,
    pub(crate) peak_mib: f64,
}

/// The trial that took the median time.
pub(crate) fn median(mut trials: Vec<Trial>) -> Trial {
    trials.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    trials[trials.len() / 2]
}

/// The tools' numbers, in the order of their trials. The tools take turns, and take turns to go first, so that a noisy
/// minute hits them alike.
pub(crate) fn turns(tools: usize, rounds: usize) -> impl Iterator<Item = usize> {
    (0..rounds).flat_map(move |round| (0..tools).map(move |turn| (turn + round) % tools))
}

/// What haul has used, and its lead over each peer.
pub(crate) fn describe_leads(haul: Trial, peers: &[(&str, Trial)]) -> String {
    let Trial { seconds, cpu, peak_mib } = haul;
    let mut result = format!("{seconds:.2} s, {cpu:.1} CPU s, {peak_mib:.0} MiB");
    for (name, peer) in peers {
        result += &format!("; **{:.2}x** {name}, which takes {:.2} s", peer.seconds / seconds, peer.seconds);
    }
    result
}

/// `HAUL_BENCH_FILES` gives another number of files, for a quick try.
pub(crate) fn file_count_or(usual: usize) -> usize {
    std::env::var("HAUL_BENCH_FILES").map_or(usual, |files| files.parse().unwrap())
}

pub(crate) fn ram_disk() -> PathBuf {
    "/dev/shm".into()
}

/// Runs a shell script in `folder` under GNU time, for `limit` seconds at most. `$0` is haul.
pub(crate) fn timed(folder: &Folder, script: &str, limit: u32) -> Result<Trial, String> {
    let mut command = Command::new("time");
    command.args(["-o", "usage", "-f", "%U %S %M", "timeout", &limit.to_string(), "sh", "-c", script, HAUL]);
    command.current_dir(folder.path()).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    let began = Instant::now();
    let status = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap();
    let seconds = began.elapsed().as_secs_f64();
    let usage = String::from_utf8(folder.read("usage")).unwrap();
    let usage: Vec<f64> = usage.lines().last().unwrap().split(' ').map(|number| number.parse().unwrap()).collect();
    match status.code() {
        Some(0) => Ok(Trial { seconds, cpu: usage[0] + usage[1], peak_mib: usage[2] / 1024.0 }),
        // The status of `timeout` when the limit is reached.
        Some(124) => Err(format!("over {limit} s")),
        _ => Err("failed".into()),
    }
}

/// The list, and the command that a user who has read the manual would type.
pub(crate) fn list_and_command(tool: Tool, work: &Workload) -> (String, String) {
    let Workload { site, parallel, .. } = work;
    let rows = |row: &dyn Fn(usize) -> String| (0..work.count).map(row).collect::<String>();
    let trust = |flag: &str| work.cacert.as_ref().map(|file| format!("{flag}{file}"));
    let sum = |before: &str| work.sha256.as_ref().map(|sum| format!("{before}{sum}")).unwrap_or_default();
    // haul syncs before it gives a file its name, so on a disk its peers must sync too.
    let sync = if work.is_on_disk { "&& sync -f out" } else { "" };
    match tool {
        Tool::Haul => (
            format!("name,url,sha256\n{}", rows(&|n| format!("{n},{site}/{n},{}\n", sum("")))),
            format!("exec \"$0\" -i list -d out {}", trust("--cacert ").unwrap_or_default()),
        ),
        Tool::Curl => {
            // These are the flags with which curl is fastest: it resumes nothing, and keeps no cookies.
            // Without TLS there is no HTTP/2 for curl to wait for. It checks no sums, so OpenSSL does that afterwards.
            let mode = trust("--cacert ").unwrap_or("--parallel-immediate".into());
            let check = if work.sha256.is_some() { "&& openssl sha256 out/*" } else { "" };
            let flags =
                format!("--silent --fail --retry 10 --retry-delay 1 --parallel --parallel-max {parallel} {mode}");
            (
                rows(&|n| format!("url = {site}/{n}\noutput = out/{n}\n")),
                format!("curl --disable {flags} --config list {check} {sync}"),
            )
        }
        Tool::Aria2 => {
            let split = "--split=16 --max-connection-per-server=16 --min-split-size=1M --file-allocation=none";
            let flags = format!(
                "--quiet --max-tries=10 --retry-wait=1 -j {parallel} {split} {}",
                trust("--ca-certificate=").unwrap_or_default()
            );
            (
                rows(&|n| format!("{site}/{n}\n out={n}{}\n", sum("\n checksum=sha-256="))),
                format!("aria2c --no-conf {flags} -i list -d out {sync}"),
            )
        }
    }
}

fn is_whole(path: &Path, (block, repeats): &(Bytes, usize)) -> bool {
    use std::io::Read;
    let Ok(mut file) = std::fs::File::open(path) else { return false };
    let mut read = vec![0; block.len()];
    (0..*repeats).all(|_| file.read_exact(&mut read).is_ok() && read == *block)
        && file.read(&mut [0]).is_ok_and(|more| more == 0)
}

pub(crate) fn run(tool: Tool, work: &Workload) -> Result<Trial, String> {
    let (list, script) = list_and_command(tool, work);
    run_script(&list, &script, work)
}

/// Runs a script that should fetch the workload into `out`, and finds `list` in a file of that name.
pub(crate) fn run_script(list: &str, script: &str, work: &Workload) -> Result<Trial, String> {
    let folder = Folder::inside(&if work.is_on_disk { env!("CARGO_TARGET_TMPDIR").into() } else { ram_disk() });
    folder.write("list", list);
    std::fs::create_dir(folder.join("out")).unwrap();
    // What the last trial left to be written or deleted is not this one's to pay for.
    rustix::fs::sync();
    let trial = timed(&folder, script, MOST_SECONDS);
    let wrong = (0..work.count).filter(|n| !is_whole(&folder.join(&format!("out/{n}")), &work.file)).count();
    match trial {
        Err(why) if why.starts_with("over") => Err(why),
        _ if wrong > 0 => Err(format!("lost {wrong} of {}", work.count)),
        trial => trial,
    }
}
