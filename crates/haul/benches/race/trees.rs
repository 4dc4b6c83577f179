//! A tree behind directory pages, against lftp, wget2 and aria2; and the memory that a million entries take.

use std::time::Duration;

use bytes::Bytes;
use haul_testkit::{DirectoryPages, Folder, KIB, Origin, Relay, Reply, content};

use crate::scale::{ResultRows, ScaleCase, describe};
use crate::trial::{Trial, file_count_or, median, ram_disk, timed, turns};

pub(crate) const ALL: &[ScaleCase] = &[("tree-near", near), ("tree-far", far), ("tree-million", million)];

const FILES: usize = 10_000;
const FILES_PER_FOLDER: usize = 100;
const FOLDERS_PER_FOLDER: usize = 10;
const FILE_SIZE: usize = 8 * KIB;
const ENTRIES: usize = 1_000_000;
const TRIALS: usize = 5;
const MOST_SECONDS: u32 = 120;
const MOST_SECONDS_FOR_MILLION: u32 = 900;

fn name_of(number: usize) -> String {
    let folder = number / FILES_PER_FOLDER;
    format!("d{}/d{folder}/{number}.bin", folder / FOLDERS_PER_FOLDER)
}

/// Each tool with its script. haul comes first. aria2 cannot walk, so it is given the list.
fn scripts(url: &str) -> [(&'static str, String); 4] {
    [
        ("haul", format!("exec \"$0\" -r {url} -d out")),
        ("lftp", format!("lftp --norc -c 'mirror --parallel=32 {url} out'")),
        ("wget2", format!("wget2 --no-config -q -r -np -nH -l 0 --max-threads=32 -P out {url}")),
        ("aria2 with the list", "aria2c --no-conf -q -j 32 --file-allocation=none -i list -d out".into()),
    ]
}

fn trial(script: &str, url: &str, files: usize) -> Result<Trial, String> {
    let folder = Folder::inside(&ram_disk());
    folder.write("list", String::from_iter((0..files).map(name_of).map(|name| format!("{url}{name}\n out={name}\n"))));
    let trial = timed(&folder, script, MOST_SECONDS)?;
    let is_wrong = |name: &String| std::fs::read(folder.join("out").join(name)).ok() != Some(content(name, FILE_SIZE));
    match (0..files).map(name_of).filter(is_wrong).count() {
        0 => Ok(trial),
        wrong => Err(format!("lost {wrong} of {files}")),
    }
}

fn race(round_trip: Option<Duration>) -> String {
    let files = file_count_or(FILES);
    let site = Folder::inside(&ram_disk());
    (0..files).map(name_of).for_each(|name| site.write(&name, content(&name, FILE_SIZE)));
    let nginx = DirectoryPages::nginx(site.path());
    let relay = round_trip.map(|round_trip| Relay::start(nginx.port(), round_trip));
    let url = format!("http://127.0.0.1:{}/", relay.as_ref().map_or(nginx.port(), Relay::port));

    let scripts = scripts(&url);
    let mut trials = scripts.each_ref().map(|_| Vec::new());
    for tool in turns(scripts.len(), TRIALS) {
        if trials[tool].iter().all(Result::is_ok) {
            trials[tool].push(trial(&scripts[tool].1, &url, files));
        }
    }
    let medians = trials.map(|trials| trials.into_iter().collect::<Result<_, String>>().map(median));
    let haul = medians[0].clone().unwrap();
    let best = medians[1..].iter().flatten().map(|peer| peer.seconds).reduce(f64::min).unwrap();
    let cells = scripts.iter().zip(medians).map(|((tool, _), median)| match median {
        Ok(trial) => format!("{tool} {:.2} s", trial.seconds),
        Err(why) => format!("{tool} {why}"),
    });
    format!("**{:.2}x**: {}", best / haul.seconds, Vec::from_iter(cells).join(", "))
}

fn near() -> ResultRows {
    vec![("A tree of 10,000 files behind directory pages", race(None))]
}

fn far() -> ResultRows {
    vec![("The same tree, 50 ms away", race(Some(Duration::from_millis(50))))]
}

/// A page in nginx's form.
fn page(names: impl Iterator<Item = String>) -> Bytes {
    let row = |name| format!("<a href=\"{name}\">{name}</a>{:40}01-Jan-2025 00:00{:>20}\r\n", "", 0);
    let rows = String::from_iter(names.map(row));
    format!("<html><body><h1>Index of /</h1><hr><pre><a href=\"../\">../</a>\r\n{rows}</pre></body></html>").into()
}

/// Downloads the empty files of a site whose first page has these links, and whose other pages have one each.
fn download(links: Bytes, files: usize) -> String {
    let origin = Origin::answering(move |request| match request.path() {
        "/" => Reply::new(200, links.clone()),
        path if path.ends_with('/') => Reply::new(200, page(["file".to_owned()].into_iter())),
        _ => Reply::status(200),
    });
    let origin = origin.start();
    let folder = Folder::inside(&ram_disk());
    let script = format!("exec \"$0\" -r {} -d out", origin.url("/"));
    let trial = timed(&folder, &script, MOST_SECONDS_FOR_MILLION).unwrap();
    assert_eq!(folder.names("out").len(), files);
    describe(trial)
}

fn million() -> ResultRows {
    let entries = file_count_or(ENTRIES);
    let folders = entries / 2;
    vec![
        ("`-r` on one folder of 1,000,000 files", download(page((0..entries).map(|n| n.to_string())), entries)),
        ("`-r` on 500,000 folders of one file", download(page((0..folders).map(|n| format!("{n}/"))), folders)),
    ]
}
