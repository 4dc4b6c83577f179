//! What a keyed item has beside its URLs.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use haul_core::cause::Cause;
use haul_core::fetch::{FetchOptions, MOST_RETRIES};
use haul_core::name::SafeName;
use haul_net::Transport;

use super::bandwidth::Bandwidth;
use super::watch::Watch;

/// The key and the settings of an item. A setting that is `None` is the job's.
#[derive(Default)]
pub struct KeyedItem {
    /// No other item may ever have the same. It must be a plain name for a file.
    pub key: String,
    /// The subfolder that its file goes into, whoever names it.
    pub folder: Option<SafeName>,
    /// What happens if its name is taken.
    pub names: NameRules,
    /// Whether its file gets the server's date.
    pub takes_servers_date: bool,
    /// Retries after a transient failure, whether the item or its host is at fault.
    pub retries: Option<u32>,
    /// How long a server may be silent.
    pub timeout: Option<Duration>,
    /// The fewest bytes a second that it must bring.
    pub min_speed: Option<u64>,
    /// A ceiling on its connections.
    pub max_connections: Option<u32>,
    /// The way that its requests take.
    pub route: Option<Route>,
    /// Its own speed and limit.
    pub bandwidth: Bandwidth,
    /// Those that it shares with other items.
    pub shared_bandwidth: Arc<Bandwidth>,
    /// Its progress.
    pub watch: Watch,
    /// Set by [`withdraw`](Self::withdraw).
    pub is_withdrawn: Arc<AtomicBool>,
}

/// What an item does about a file that has its name. The rules apply in the order of the fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NameRules {
    /// A file is another program's unfinished download, and is replaced, if its name with this suffix is there too.
    pub unfinished_suffix: Option<&'static str>,
    /// Whether a file counts as the item's if it has the length of the server's.
    pub keeps_same_length: bool,
    /// Whether it does if it also is no older than the server's.
    pub keeps_current: bool,
    /// What happens otherwise.
    pub if_taken: IfNameTaken,
}

/// What an item does if a file that is not its own has its name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum IfNameTaken {
    /// It takes a name such as `a.1.zip`.
    #[default]
    Number,
    /// It replaces the file, unless that has the item's checksum.
    Replace,
    /// It fails.
    Fail,
}

/// How a [`Route`] differs from the way of its downloader.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct RouteOptions {
    /// The proxy for every request.
    pub proxy: Option<String>,
    /// The hosts that are reached without a proxy, as the variable `no_proxy` lists them.
    pub no_proxy: Option<String>,
    /// Whether any certificate is accepted.
    pub insecure: bool,
}

/// Connections of their own for some items. They close when the last clone is dropped.
#[derive(Clone)]
pub struct Route(pub(crate) Arc<dyn Transport>);

impl KeyedItem {
    /// Keeps its file from getting its name from now on, even if that is whole and only waits for a sync.
    pub fn withdraw(&self) {
        self.is_withdrawn.store(true, SeqCst);
    }

    /// Puts a name into the item's subfolder.
    pub(crate) fn in_folder(&self, name: SafeName) -> Result<SafeName, Cause> {
        match &self.folder {
            Some(folder) => SafeName::from_list(&format!("{folder}/{name}")),
            None => Ok(name),
        }
    }

    /// The options of its job, with its own in their places.
    pub(crate) fn fetch_options(&self, job: FetchOptions) -> FetchOptions {
        FetchOptions {
            retries: self.retries.unwrap_or(job.retries).min(MOST_RETRIES),
            counts_every_failure: self.retries.is_some(),
            timeout: self.timeout.unwrap_or(job.timeout),
            min_speed: self.min_speed.or(job.min_speed),
            max_connections: self.max_connections.unwrap_or(u32::MAX).clamp(1, job.max_connections),
            ..job
        }
    }

    /// The most that one of its connections should take at once, if it is under a limit.
    pub(crate) fn longest_piece(&self) -> Option<usize> {
        self.bandwidth.longest_piece().into_iter().chain(self.shared_bandwidth.longest_piece()).min()
    }

    /// Counts bytes that have come, and returns until when their connection must wait, if it must.
    pub(crate) fn handle_bytes(&self, now: Instant, count: usize) -> Option<Instant> {
        self.bandwidth.handle_bytes(now, count).max(self.shared_bandwidth.handle_bytes(now, count))
    }
}
