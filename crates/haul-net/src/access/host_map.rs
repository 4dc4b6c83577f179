//! What a job learns about a few of its hosts while it runs.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use haul_core::address::Host;
use parking_lot::RwLock;

/// The map is emptied at this size, which bounds memory. Chosen, not measured.
const MAX_HOSTS: usize = 4096;

/// A value for each host. Until the first is inserted, reading takes no lock.
pub(crate) struct HostMap<T>(OnceLock<RwLock<HashMap<Host, Arc<T>>>>);

impl<T> Default for HostMap<T> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}

impl<T> HostMap<T> {
    pub(crate) fn get(&self, host: &Host) -> Option<Arc<T>> {
        self.0.get()?.read().get(host).cloned()
    }

    pub(crate) fn insert(&self, host: &Host, value: Arc<T>) {
        let mut map = self.0.get_or_init(RwLock::default).write();
        if map.len() >= MAX_HOSTS {
            map.clear();
        }
        map.insert(host.clone(), value);
    }
}
