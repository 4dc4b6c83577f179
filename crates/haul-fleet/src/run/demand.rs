//! How many requests a chunk can keep busy, which decides when the next chunk starts.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::future::{self, BoxFuture};
use haul_core::address::Host;
use haul_core::naming::usable_sources;
use haul_datasets::StoredItem;
use haul_engine::Downloader;

/// How often a chunk looks which of its hosts have stalled. No request counts as stalled sooner than this.
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// What a chunk has left to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Demand {
    /// It can keep this many requests busy.
    Requests(u64),
    /// It only waits for hosts that have stalled.
    Stalled,
}

struct HostItems {
    host: Host,
    left: u64,
}

/// Follows the items of one job, by host.
pub(super) struct DemandMeter {
    downloader: Downloader,
    per_host: u64,
    hosts: Vec<HostItems>,
    /// For each item of the job, its place in `hosts`. A bad row has none.
    host_of_item: Vec<Option<usize>>,
    items_left: u64,
    demand: Demand,
}

impl DemandMeter {
    pub(super) fn new<'a>(downloader: &Downloader, per_host: u32, items: impl Iterator<Item = &'a StoredItem>) -> Self {
        let mut hosts = Vec::new();
        let mut places = HashMap::new();
        let host_of_item = Vec::from_iter(items.map(|item| {
            let sources = usable_sources(&item.url, &item.mirrors).ok()?;
            let place = *places.entry(sources[0].host().clone()).or_insert_with_key(|host: &Host| {
                hosts.push(HostItems { host: host.clone(), left: 0 });
                hosts.len() - 1
            });
            hosts[place].left += 1;
            Some(place)
        }));
        let per_host = u64::from(per_host);
        let demand = Demand::Requests(hosts.iter().map(|host| host.left.min(per_host)).sum());
        let items_left = host_of_item.len() as u64;
        Self { downloader: downloader.clone(), per_host, hosts, host_of_item, items_left, demand }
    }

    pub(super) fn demand(&self) -> Demand {
        self.demand
    }

    pub(super) fn handle_ended(&mut self, index: usize) {
        if let Some(place) = self.host_of_item[index].take() {
            self.hosts[place].left -= 1;
        }
        self.items_left -= 1;
        if let Demand::Requests(requests) = &mut self.demand {
            *requests = self.items_left.min(*requests);
        }
    }

    /// Ready when [`look_at_hosts`](Self::look_at_hosts) is due, which is never unless dead hosts are expected.
    pub(super) fn next_look(&self) -> BoxFuture<'static, ()> {
        if !self.downloader.expects_dead_hosts() {
            return Box::pin(future::pending());
        }
        let executor = self.downloader.executor();
        executor.sleep_until(executor.now() + LOOK_EVERY)
    }

    /// Leaves the hosts that have stalled out of the demand.
    pub(super) fn look_at_hosts(&mut self) {
        let live = self.hosts.iter().filter(|host| host.left > 0 && !self.downloader.is_stalled(&host.host));
        let requests = live.map(|host| host.left.min(self.per_host)).sum();
        self.demand = if requests == 0 && self.items_left > 0 { Demand::Stalled } else { Demand::Requests(requests) };
    }
}
