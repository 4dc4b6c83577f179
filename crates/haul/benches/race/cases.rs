//! The work that the tools race on.

use std::io::Write;
use std::process::Command;
use std::time::{Duration, Instant};

use bytes::Bytes;
use haul_testkit::{Folder, KIB, MIB, Nginx, Origin, Relay, Reply, Request, content};
use parking_lot::Mutex;

use crate::lap::{Work, memory};

/// A key to choose it by, a title, and how to set it up.
type Case = (&'static str, &'static str, fn() -> Work);

pub(crate) const ALL: &[Case] = &[
    ("small", "20,000 files of 8 KiB", || small(Way::Plain)),
    ("small-tls", "20,000 files, TLS", || small(Way::Tls)),
    ("small-http2", "20,000 files, HTTP/2", || small(Way::Http2)),
    ("small-checked", "20,000 files, SHA-256", || checked(small(Way::Plain))),
    ("small-disk", "20,000 files, disk, synced", || Work { is_on_disk: true, ..small(Way::Plain) }),
    ("small-far", "2,000 files, 50 ms away", || Work { count: 2000, ..small(Way::Far) }),
    ("big", "2 GiB", || big(Way::Plain, 256)),
    ("big-checked", "2 GiB, TLS, SHA-256", || checked(big(Way::Http2, 256))),
    ("big-disk", "1 GiB, disk, synced", || Work { is_on_disk: true, ..big(Way::Plain, 128) }),
    ("big-far", "128 MiB, 50 ms away", || big(Way::Far, 16)),
    ("limit-cap", "1,000 files, server takes 15 at once", capped),
    ("limit-rate", "200 files, server takes 50 a second", paced),
    ("limit-speed", "32 MiB, server gives 8 MiB/s a connection", throttled),
];

enum Way {
    Plain,
    Tls,
    Http2,
    Far,
}

fn work(site: String, count: usize, file: (Bytes, usize)) -> Work {
    Work { site, count, file, sha256: None, cacert: None, at_once: 32, is_on_disk: false, servers: Vec::new() }
}

fn from_nginx(way: Way, count: usize, block: Bytes, repeats: usize) -> Work {
    let root = Folder::inside(&memory());
    let mut file = std::fs::File::create(root.join("file")).unwrap();
    (0..repeats).for_each(|_| file.write_all(&block).unwrap());
    let nginx = Nginx::start(root.path());
    let relay = Relay::start(nginx.port(), Duration::from_millis(50));
    let (scheme, port) = match way {
        Way::Plain => ("http", nginx.port()),
        Way::Tls => ("https", nginx.tls_port),
        Way::Http2 => ("https", nginx.http2_port),
        Way::Far => ("http", relay.port()),
    };
    let cacert = (scheme == "https").then(|| nginx.authority.cacert());
    let work = work(format!("{scheme}://127.0.0.1:{port}/same/file"), count, (block, repeats));
    Work { cacert, servers: vec![Box::new(root), Box::new(relay), Box::new(nginx)], ..work }
}

fn small(way: Way) -> Work {
    from_nginx(way, 20_000, content("small", 8 * KIB).into(), 1)
}

/// The block's odd length shows a range that is written at the wrong offset.
fn big(way: Way, blocks: usize) -> Work {
    from_nginx(way, 1, content("big", 8 * MIB + 1).into(), blocks)
}

fn checked(work: Work) -> Work {
    let served = work.servers[0].downcast_ref::<Folder>().unwrap().join("file");
    let sum = Command::new("openssl").args(["sha256", "-r"]).arg(served).output().unwrap().stdout;
    Work { sha256: Some(String::from_utf8_lossy(&sum[..64]).into()), ..work }
}

fn from_origin(count: usize, size: usize, answer: impl Fn(&Request, Reply) -> Reply + Send + Sync + 'static) -> Work {
    let file = Bytes::from(content("limited", size));
    let served = file.clone();
    let origin = Origin::answering(move |request| answer(request, Reply::file(request, served.clone()))).start();
    let work = work(origin.url(""), count, (file, 1));
    Work { servers: vec![Box::new(origin)], ..work }
}

fn capped() -> Work {
    let delay = |request: &Request| {
        Duration::from_millis(5 + fastrand::Rng::with_seed(request.path()[1..].parse().unwrap()).u64(..70))
    };
    Work {
        at_once: 15,
        ..from_origin(
            1000,
            4 * KIB,
            move |request, file| if request.active > 15 { Reply::status(503) } else { file.after(delay(request)) },
        )
    }
}

fn paced() -> Work {
    let bucket = Mutex::new((10.0, Instant::now()));
    from_origin(200, KIB, move |_, file| {
        let (mut bucket, now) = (bucket.lock(), Instant::now());
        let tokens = f64::min(bucket.0 + (now - bucket.1).as_secs_f64() * 50.0, 10.0);
        *bucket = (if tokens >= 1.0 { tokens - 1.0 } else { tokens }, now);
        if tokens >= 1.0 { file } else { Reply::status(429) }.after(Duration::from_millis(5))
    })
}

fn throttled() -> Work {
    from_origin(1, 32 * MIB, |_, file| file.at_rate(8 * MIB).after(Duration::from_millis(30)))
}
