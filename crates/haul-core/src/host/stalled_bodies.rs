//! Tells a host that begins its replies and finishes none. The numbers here were chosen, not measured.

use std::time::Instant;

use super::permit::HostPermit;

/// This many stalled bodies with no whole file between them are the host's fault, not their items'.
const STALLS_OF_DEAD_HOST: u32 = 8;

/// The bodies that have fallen silent or trickled since the host's last whole file.
#[derive(Debug, Default)]
pub(super) struct StalledBodies {
    count: u32,
    first_at: Option<Instant>,
}

impl StalledBodies {
    /// Counts one more, and returns whether the host is dead. One break in the network stalls all the bodies that are
    /// on their way, so it takes a request that was sent after the first of them failed.
    pub(super) fn handle_stall(&mut self, now: Instant, permit: HostPermit) -> bool {
        self.count += 1;
        let first_at = *self.first_at.get_or_insert(now);
        self.count >= STALLS_OF_DEAD_HOST && permit.sent >= first_at
    }
}
