//! `haul daemon`, as aria2's clients use it.

mod against_aria2;
mod client;
mod guards;
mod names;
mod options;
mod queueing;
mod restarts;
mod sources;

use haul_testkit::{KIB, MIB, Origin, Reply, Request, content};

use crate::run::small;

/// At this limit, the big file takes long enough to be caught on its way.
const SLOW: &str = "1M";
const BIG_SIZE: usize = 6 * MIB;
/// Where `/hang…` stops.
const HANGS_AFTER: usize = 64 * KIB;

fn big_file() -> Vec<u8> {
    content("big", BIG_SIZE)
}

/// `/big…` is the big file, `/hang…` stops early in it, `/status/N` has that status, and the rest are small files.
fn serve(request: &Request) -> Reply {
    let path = request.path();
    if path.starts_with("/big") {
        Reply::file(request, big_file())
    } else if path.starts_with("/hang") {
        Reply::file(request, big_file()).hang_after(HANGS_AFTER)
    } else if let Some(status) = path.strip_prefix("/status/") {
        Reply::status(status.parse().unwrap())
    } else {
        small(request)
    }
}

fn origin() -> Origin {
    Origin::answering(serve).start()
}
