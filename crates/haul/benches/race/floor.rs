//! How far haul is from the least that fetching small files can cost.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;

use crate::cases;
use crate::scale::{ResultRows, ScaleCase};
use crate::trial::{self, Tool, Trial, median};

pub(crate) const ALL: &[ScaleCase] = &[("floor", against_haul)];

/// The argument with which the benchmark runs itself as the bare loop.
pub(crate) const ARGUMENT: &str = "--bare-loop";
/// As many as haul opens to one host.
const CONNECTIONS: usize = 32;
/// nginx closes a connection after this many requests, unless it is told otherwise.
const REQUESTS_PER_CONNECTION: usize = 1000;
/// Room for a head and the benchmark's small file.
const LONGEST_REPLY: usize = 16 << 10;
const TRIALS: usize = 9;

fn against_haul() -> ResultRows {
    let work = cases::small_plain();
    let program = std::env::current_exe().unwrap();
    let script = format!("exec {} {ARGUMENT} {} {}", program.display(), work.site, work.count);
    let rounds =
        (0..TRIALS).map(|_| (trial::run(Tool::Haul, &work).unwrap(), trial::run_script("", &script, &work).unwrap()));
    let (haul, bare): (Vec<Trial>, Vec<Trial>) = rounds.unzip();
    let [haul, bare] = [haul, bare].map(median);
    let result = format!(
        "{:.2} s, {:.2} CPU s; haul takes {:.2} times as long, with {:.2} times the CPU",
        bare.seconds,
        bare.cpu,
        haul.seconds / bare.seconds,
        haul.cpu / bare.cpu
    );
    vec![("20,000 files of 8 KiB by a loop that only asks, reads, creates, writes and renames", result)]
}

/// Fetches `site/0` and so on into `out`, on one thread. It checks nothing, and survives nothing.
pub(crate) fn bare_loop(site: &str, count: usize) {
    let (host, path) = site.strip_prefix("http://").unwrap().split_once('/').unwrap();
    let ask = |connection: &mut TcpStream, number: usize| {
        connection.write_all(format!("GET /{path}/{number} HTTP/1.1\r\nHost: {host}\r\n\r\n").as_bytes()).unwrap();
    };
    let mut reply = vec![0; LONGEST_REPLY];
    for first in (0..count).step_by(CONNECTIONS * REQUESTS_PER_CONNECTION) {
        let end = count.min(first + CONNECTIONS * REQUESTS_PER_CONNECTION);
        let mut connections = Vec::from_iter((0..CONNECTIONS).map(|_| TcpStream::connect(host).unwrap()));
        connections.iter_mut().zip(first..end).for_each(|(connection, number)| ask(connection, number));
        for number in first..end {
            let connection = &mut connections[(number - first) % CONNECTIONS];
            let body = read_body(connection, &mut reply);
            if number + CONNECTIONS < end {
                ask(connection, number + CONNECTIONS);
            }
            File::create("out/.part").unwrap().write_all(body).unwrap();
            fs::rename("out/.part", Path::new("out").join(number.to_string())).unwrap();
        }
    }
}

fn read_body<'a>(connection: &mut TcpStream, reply: &'a mut [u8]) -> &'a [u8] {
    // On loopback the head comes in one piece.
    let received = connection.read(reply).unwrap();
    let body_start = reply[..received].windows(4).position(|four| four == b"\r\n\r\n").unwrap() + 4;
    let head = str::from_utf8(&reply[..body_start]).unwrap();
    let length: usize = head.lines().find_map(|line| line.strip_prefix("Content-Length: ")).unwrap().parse().unwrap();
    connection.read_exact(&mut reply[received..body_start + length]).unwrap();
    &reply[body_start..body_start + length]
}
