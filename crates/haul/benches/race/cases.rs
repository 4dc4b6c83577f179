//! The work that the tools race on.

use std::io::Write;
use std::process::Command;
use std::time::{Duration, Instant};

use bytes::Bytes;
use haul_testkit::{Folder, KIB, MIB, Nginx, Origin, Relay, Reply, Request, content};
use parking_lot::Mutex;

use crate::trial::{Workload, ram_disk};

/// A key to choose it by, a title, and how to set it up.
type RaceCase = (&'static str, &'static str, fn() -> Workload);

pub(crate) const ALL: &[RaceCase] = &[
    ("small", "20,000 files of 8 KiB", small_plain),
    ("small-tls", "20,000 files, TLS", || small(ServedOver::Tls)),
    ("small-http2", "20,000 files, HTTP/2", || small(ServedOver::Http2)),
    ("small-checked", "20,000 files, SHA-256", || checked(small(ServedOver::Plain))),
    ("small-disk", "20,000 files, disk, synced", || Workload { is_on_disk: true, ..small(ServedOver::Plain) }),
    ("small-far", "2,000 files, 50 ms away", || Workload { count: 2000, ..small(ServedOver::Relay) }),
    ("big", "2 GiB", || big(ServedOver::Plain, 256)),
    ("big-checked", "2 GiB, TLS, SHA-256", || checked(big(ServedOver::Http2, 256))),
    ("big-disk", "1 GiB, disk, synced", || Workload { is_on_disk: true, ..big(ServedOver::Plain, 128) }),
    ("big-far", "128 MiB, 50 ms away", || big(ServedOver::Relay, 16)),
    ("limit-cap", "1,000 files, server takes 15 at once", capped),
    ("limit-rate", "200 files, server takes 50 a second", paced),
    ("limit-speed", "48 MiB at 6 MiB/s a connection", || throttled(Duration::ZERO)),
    ("limit-speed-far", "The same, 100 ms before each reply", || throttled(Duration::from_millis(100))),
    ("limit-uneven", "192 MiB on 16 uneven connections", uneven),
];

enum ServedOver {
    Plain,
    Tls,
    Http2,
    /// Plain HTTP, with a round trip of 50 ms.
    Relay,
}

fn work(site: String, count: usize, file: (Bytes, usize)) -> Workload {
    Workload { site, count, file, sha256: None, cacert: None, parallel: 32, is_on_disk: false, servers: Vec::new() }
}

fn from_nginx(over: ServedOver, count: usize, block: Bytes, repeats: usize) -> Workload {
    let root = Folder::inside(&ram_disk());
    let mut file = std::fs::File::create(root.join("file")).unwrap();
    (0..repeats).for_each(|_| file.write_all(&block).unwrap());
    let nginx = Nginx::start(root.path());
    let relay = Relay::start(nginx.port(), Duration::from_millis(50));
    let (scheme, port) = match over {
        ServedOver::Plain => ("http", nginx.port()),
        ServedOver::Tls => ("https", nginx.tls_port),
        ServedOver::Http2 => ("https", nginx.http2_port),
        ServedOver::Relay => ("http", relay.port()),
    };
    let cacert = (scheme == "https").then(|| nginx.authority.cacert());
    let work = work(format!("{scheme}://127.0.0.1:{port}/same/file"), count, (block, repeats));
    Workload { cacert, servers: vec![Box::new(root), Box::new(relay), Box::new(nginx)], ..work }
}

pub(crate) fn small_plain() -> Workload {
    small(ServedOver::Plain)
}

fn small(over: ServedOver) -> Workload {
    from_nginx(over, 20_000, content("small", 8 * KIB).into(), 1)
}

/// The block's odd length shows a range that is written at the wrong offset.
fn big(over: ServedOver, blocks: usize) -> Workload {
    from_nginx(over, 1, content("big", 8 * MIB + 1).into(), blocks)
}

fn checked(work: Workload) -> Workload {
    let served = work.servers[0].downcast_ref::<Folder>().unwrap().join("file");
    let sum = Command::new("openssl").args(["sha256", "-r"]).arg(served).output().unwrap().stdout;
    Workload { sha256: Some(String::from_utf8_lossy(&sum[..64]).into()), ..work }
}

fn from_origin(
    count: usize,
    size: usize,
    answer: impl Fn(&Request, Reply) -> Reply + Send + Sync + 'static,
) -> Workload {
    let file = Bytes::from(content("limited", size));
    let served = file.clone();
    let origin = Origin::answering(move |request| answer(request, Reply::file(request, served.clone()))).start();
    let work = work(origin.url(""), count, (file, 1));
    Workload { servers: vec![Box::new(origin)], ..work }
}

fn capped() -> Workload {
    let delay = |request: &Request| {
        Duration::from_millis(5 + fastrand::Rng::with_seed(request.path()[1..].parse().unwrap()).u64(..70))
    };
    Workload {
        parallel: 15,
        ..from_origin(
            1000,
            4 * KIB,
            move |request, file| if request.active > 15 { Reply::status(503) } else { file.after(delay(request)) },
        )
    }
}

fn paced() -> Workload {
    let bucket = Mutex::new((10.0, Instant::now()));
    from_origin(200, KIB, move |_, file| {
        let mut bucket = bucket.lock();
        let now = Instant::now();
        let tokens = f64::min(bucket.0 + (now - bucket.1).as_secs_f64() * 50.0, 10.0);
        *bucket = (if tokens >= 1.0 { tokens - 1.0 } else { tokens }, now);
        if tokens >= 1.0 { file } else { Reply::status(429) }.after(Duration::from_millis(5))
    })
}

fn throttled(delay: Duration) -> Workload {
    from_origin(1, 48 * MIB, move |_, file| file.at_rate(6 * MIB).after(delay))
}

/// The server takes 16 connections of 2 MiB/s, but every fourth gets an eighth of that.
fn uneven() -> Workload {
    from_origin(1, 192 * MIB, |request, file| {
        if request.active > 16 {
            return Reply::status(503);
        }
        let rate = if request.connection % 4 == 3 { 256 * KIB } else { 2 * MIB };
        file.at_rate(rate).after(Duration::from_millis(30))
    })
}
