//! What the jobs of one downloader share.

use std::sync::Arc;
use std::time::Duration;

use haul_net::{ConnectOptions, Site};

use crate::dispatcher::Dispatcher;
use crate::platform::disk::FileSystem;
use crate::platform::os_executor::Threads;

pub(crate) struct Shared {
    pub(crate) dispatcher: Arc<Dispatcher>,
    pub(crate) file_system: Arc<dyn FileSystem>,
    pub(crate) sites: Vec<Site>,
    pub(crate) connect: ConnectOptions,
    /// The most requests at once, over all hosts and to any one.
    pub(crate) max_requests: u32,
    pub(crate) max_requests_per_host: u32,
    /// How many stalled requests may be in flight beyond the limit, if dead hosts are expected.
    pub(crate) spare_requests: Option<u32>,
    pub(crate) retries: u32,
    pub(crate) timeout: Duration,
    pub(crate) max_time: Option<Duration>,
    pub(crate) min_speed: Option<u64>,
    pub(crate) writer_threads: usize,
    pub(crate) _threads: Option<Threads>,
}
