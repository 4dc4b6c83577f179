//! Shares the process's limit on open files out among requests, idle connections and the rest.

use haul_net::ConnectionLimits;
use haul_os::process::raise_open_file_limit;

/// Descriptors for the ledger, the lists, look-ups and the rest of the program.
const SPARE_FILES: u64 = 32;
/// A request holds a socket, and either its file or a second socket while it connects.
const FILES_PER_REQUEST: u64 = 2;
/// Each request leaves room for one idle connection at least, and for this many where the limit allows. FTP's control
/// connection takes the place of one.
const MOST_IDLE_PER_REQUEST: u64 = 2;
/// With few requests at once, a list of many hosts may still keep this many connections.
const IDLE_FOR_MANY_HOSTS: u64 = 512;
/// The usual soft limit, which the rest of the program may count on.
const USUAL_LIMIT: u64 = 1024;
/// A DNS look-up takes a thread and a socket. There is one for every few requests, within these bounds.
const REQUESTS_PER_LOOKUP: u64 = 4;
const FEWEST_LOOKUPS: u64 = 2;
const MOST_LOOKUPS: u64 = 64;
/// A look-up that hangs keeps its thread and its socket for half a minute or so.
pub(crate) const MOST_HUNG_LOOKUPS: usize = 2048;

/// What fits into the limit.
pub(crate) struct FileShares {
    pub(crate) requests: u32,
    /// Requests beyond those, which have stalled.
    pub(crate) spare_requests: u32,
    pub(crate) connections: ConnectionLimits,
}

/// Raises the soft limit for `wanted` requests at once and, if dead hosts are expected, for `wanted_spare` more.
pub(crate) fn share_out_files(wanted: u32, wanted_spare: Option<u32>) -> FileShares {
    let with_idle = FILES_PER_REQUEST + 1;
    let for_dead_hosts =
        wanted_spare.map_or(0, |spare| u64::from(spare) * FILES_PER_REQUEST + MOST_HUNG_LOOKUPS as u64);
    let usual = u64::from(wanted) * with_idle + USUAL_LIMIT;
    let limit = raise_open_file_limit(usual + for_dead_hosts);
    let files = limit.saturating_sub(SPARE_FILES);
    let requests = (files / with_idle).clamp(1, wanted.into());
    let most_idle = IDLE_FOR_MANY_HOSTS.max(MOST_IDLE_PER_REQUEST * requests);
    let idle = files.saturating_sub(FILES_PER_REQUEST * requests).clamp(1, most_idle);
    let lookups = (requests / REQUESTS_PER_LOOKUP).clamp(FEWEST_LOOKUPS, MOST_LOOKUPS);
    // Dead hosts get what is left, each use in proportion to what it wants.
    let left = limit.saturating_sub(usual).min(for_dead_hosts);
    let share_of = |wanted: u64| (wanted * left).checked_div(for_dead_hosts).unwrap_or(0);
    FileShares {
        requests: requests as u32,
        spare_requests: share_of(wanted_spare.unwrap_or(0).into()) as u32,
        connections: ConnectionLimits {
            max_idle: idle as usize,
            max_lookups: lookups as usize,
            max_hung_lookups: share_of(MOST_HUNG_LOOKUPS as u64) as usize,
        },
    }
}
