//! The settings of a fetch.

use std::time::Duration;

/// Enough of a file's start to tell nearly every one from a web page. A probe asks for this range and sends no `HEAD`,
/// which shows no sign-in page, and which URLs that are signed for `GET` refuse.
pub const PROBE_BYTES: u64 = 1 << 10;

/// As good as endless, and small enough that sums of it do not overflow.
pub const MOST_RETRIES: u32 = 1_000_000;

/// What the user and the destination have set for an item.
#[derive(Clone, Copy, Debug)]
pub struct FetchOptions {
    /// Retries after a transient failure, counted since the last progress.
    pub retries: u32,
    /// Whether every failure costs a retry. Otherwise those that are the host's fault are free, until it is given up.
    pub counts_every_failure: bool,
    /// How long a server may be silent.
    pub timeout: Duration,
    /// How long the download may take.
    pub max_time: Option<Duration>,
    /// The fewest bytes a second that the download must bring.
    pub min_speed: Option<u64>,
    /// Whether, without `min_speed`, a body fails that only trickles for longer than the timeout.
    pub fails_trickles: bool,
    /// The most connections for one file.
    pub max_connections: u32,
    /// Whether the length alone shows that two replies hold the same file.
    pub assume_unchanged: bool,
    /// Whether a web page is saved where the name promises another kind of file.
    pub allow_html: bool,
    /// Whether a checksum in a reply's headers is used.
    pub server_digests: bool,
    /// Whether the item has a checksum that will prove the result.
    pub has_checksum: bool,
    /// How the destination takes bytes.
    pub order: WriteOrder,
    /// The largest file allowed.
    pub max_size: Option<u64>,
    /// Whether only the first [`PROBE_BYTES`] are asked for, since the caller ends the fetch once it has seen them.
    pub is_probe: bool,
}

impl FetchOptions {
    /// Whether the file is checked against a checksum that its server offers.
    pub fn wants_server_digest(&self) -> bool {
        self.server_digests && !self.has_checksum
    }
}

/// How a destination takes a file's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WriteOrder {
    /// At any offset, like a file on disk.
    ByPosition,
    /// Each file from its start to its end, like an upload or a buffer. Many files are open at once, and one may be
    /// discarded and started again.
    InOrder,
    /// One file at a time, in the order of the list, like a pipe. Bytes cannot be taken back, so what would restart a
    /// file fails its item, and the job ends there.
    Stream,
}
