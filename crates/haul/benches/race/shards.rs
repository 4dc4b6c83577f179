//! Pictures into shards, against img2dataset: as they are, resized, and from a list with dead hosts.

use std::fs::{self, File};
use std::io::Read;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use haul_pictures::Options;
use haul_testkit::{Folder, KIB, Nginx, Origin, Reply, UnusedPort, content};
use parking_lot::Mutex;

use crate::photo::photo;
use crate::scale::{ResultRows, ScaleCase};
use crate::trial::{Trial, describe_leads, file_count_or, median, ram_disk, timed};

pub(crate) const ALL: &[ScaleCase] =
    &[("shards-packed", packed), ("shards-resized", resized), ("shards-dead", with_dead_hosts)];

const SHARDS: usize = 4;
const TRIALS: usize = 3;
const MOST_SECONDS: u32 = 600;
const SIDE: u32 = 256;
/// With one live host on loopback, img2dataset is fastest with few threads. Dead hosts need its default.
const FEW_THREADS: u32 = 16;
const DEFAULT_THREADS: u32 = 256;
/// The default of both tools for pictures.
const TIMEOUT_SECONDS: u32 = 10;
/// One row in this many is on a dead host.
const ROWS_PER_DEAD_ROW: usize = 5;
const LIVE_HOSTS: usize = 20;
/// How many dead hosts have many rows, of those that refuse connections and of the silent ones each.
const BIG_DEAD_HOSTS: usize = 5;

fn haul_script(rows: usize, flags: &str) -> String {
    format!("\"$0\" -i list.csv -d out --shards --chunk {} {flags}", rows / SHARDS)
}

fn peer_script(rows: usize, threads: u32, flags: &str) -> String {
    // Without the variable, one of its libraries looks for a newer version of itself on the internet.
    format!(
        "NO_ALBUMENTATIONS_UPDATE=1 img2dataset --url_list list.csv --input_format csv --caption_col caption \
         --output_folder out --output_format webdataset --processes_count $(nproc) --thread_count {threads} \
         --number_sample_per_shard {} --compute_hash None --extract_exif False {flags}",
        rows / SHARDS
    )
}

fn write_list(folder: &Folder, urls: impl Iterator<Item = String>) {
    let rows = urls.enumerate().map(|(n, url)| format!("{url},picture {n}\n"));
    folder.write("list.csv", format!("url,caption\n{}", String::from_iter(rows)));
}

/// Runs a script, and checks that the shards have `count` pictures that are right.
fn run(folder: &Folder, script: &str, count: usize, is_right: impl Fn(&[u8]) -> bool) -> Trial {
    let trial = timed(folder, script, MOST_SECONDS).unwrap();
    let files = fs::read_dir(folder.join("out")).unwrap().map(|entry| entry.unwrap().path());
    let mut right = 0;
    for shard in files.filter(|path| path.extension().is_some_and(|extension| extension == "tar")) {
        for member in tar::Archive::new(File::open(shard).unwrap()).entries().unwrap() {
            let mut bytes = Vec::new();
            member.unwrap().read_to_end(&mut bytes).unwrap();
            right += usize::from(is_right(&bytes));
        }
    }
    assert_eq!(right, count, "{script}");
    fs::remove_dir_all(folder.join("out")).unwrap();
    trial
}

fn is_resized(bytes: &[u8]) -> bool {
    haul_pictures::process(bytes, &Options::default())
        .is_ok_and(|picture| (picture.size.width, picture.size.height) == (SIDE, SIDE))
}

/// Races the tools on `rows` copies of a picture from nginx.
fn race(picture: &[u8], rows: usize, flags: [&str; 2], is_right: impl Fn(&[u8]) -> bool) -> String {
    let folder = Folder::inside(&ram_disk());
    folder.write("site/file", picture);
    let nginx = Nginx::start(&folder.join("site"));
    write_list(&folder, (0..rows).map(|n| format!("http://127.0.0.1:{}/same/file/{n}.jpg", nginx.port())));
    let [haul_flags, peer_flags] = flags;
    let run = |script: String| run(&folder, &script, rows, &is_right);
    let round = |_| (run(haul_script(rows, haul_flags)), run(peer_script(rows, FEW_THREADS, peer_flags)));
    let (haul, peer): (Vec<Trial>, Vec<Trial>) = (0..TRIALS).map(round).unzip();
    describe_leads(median(haul), &[("img2dataset", median(peer))])
}

/// Neither tool is asked to decode, so any bytes do for a picture.
fn packed() -> ResultRows {
    let picture = content("picture", 16 * KIB);
    let result = race(&picture, file_count_or(20_000), ["", "--disable_all_reencoding True"], |bytes| bytes == picture);
    vec![("20,000 pictures of 16 KiB into shards, as they are", result)]
}

fn resized() -> ResultRows {
    let flags = [format!("--image-size {SIDE}"), format!("--image_size {SIDE}")];
    let result = race(&photo(1024, 768), file_count_or(4000), [&flags[0], &flags[1]], is_resized);
    vec![("4,000 JPEGs of 1,024 by 768 into shards, padded to 256", result)]
}

/// A listener that never accepts. The system completes the handshake, and so the host is silent.
fn silent_host() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").unwrap()
}

/// One trial on new servers, and the seconds until the last live picture was asked for.
fn trial_with_dead_hosts(picture: &Bytes, rows: usize, script: &str) -> (Trial, f64) {
    let last_request = Arc::new(Mutex::new(Instant::now()));
    let (picture, noted) = (picture.clone(), last_request.clone());
    let live = Origin::answering(move |_| {
        *noted.lock() = Instant::now();
        Reply::new(200, picture.clone())
    });
    let live = live.hosts(LIVE_HOSTS).start();
    let dead_rows = rows / ROWS_PER_DEAD_ROW;
    let refusing = Vec::from_iter((0..BIG_DEAD_HOSTS).map(|_| UnusedPort::reserve()));
    let big_silent = Vec::from_iter((0..BIG_DEAD_HOSTS).map(|_| silent_host()));
    let small_silent = Vec::from_iter((0..dead_rows.div_ceil(4)).map(|_| silent_host()));
    let silent_url = |host: &TcpListener, path: &str| format!("http://{}{path}", host.local_addr().unwrap());

    // A quarter of the dead rows is refused, a quarter is on a few silent hosts, and half are on hosts of two rows.
    let url = |n: usize| {
        let path = format!("/{n}.jpg");
        if n % ROWS_PER_DEAD_ROW != ROWS_PER_DEAD_ROW - 1 {
            return live.url_at(n / ROWS_PER_DEAD_ROW % LIVE_HOSTS, &path);
        }
        let dead_row = n / ROWS_PER_DEAD_ROW;
        let turn = dead_row / 4;
        match dead_row % 4 {
            0 => refusing[turn % BIG_DEAD_HOSTS].url(&path),
            1 => silent_url(&big_silent[turn % BIG_DEAD_HOSTS], &path),
            _ => silent_url(&small_silent[turn], &path),
        }
    };
    let folder = Folder::inside(&ram_disk());
    write_list(&folder, (0..rows).map(url));
    let began = Instant::now();
    let trial = run(&folder, script, rows - dead_rows, is_resized);
    let live_seconds = (*last_request.lock() - began).as_secs_f64();
    (trial, live_seconds)
}

fn with_dead_hosts() -> ResultRows {
    let rows = file_count_or(10_000);
    let picture = Bytes::from(photo(320, 240));
    // haul's status is 1 when rows have failed.
    let haul = haul_script(rows, &format!("--image-size {SIDE} --timeout {TIMEOUT_SECONDS}")) + "; [ $? = 1 ]";
    let peer = peer_script(rows, DEFAULT_THREADS, &format!("--image_size {SIDE} --timeout {TIMEOUT_SECONDS}"));
    let (haul, haul_live) = trial_with_dead_hosts(&picture, rows, &haul);
    let (peer, peer_live) = trial_with_dead_hosts(&picture, rows, &peer);
    let live = format!("The last live picture is asked for after {haul_live:.1} s, and by it after {peer_live:.1} s");
    let result = format!("{}. {live}", describe_leads(haul, &[("img2dataset", peer)]));
    vec![("10,000 small JPEGs padded to 256, a fifth of them on dead or silent hosts", result)]
}
