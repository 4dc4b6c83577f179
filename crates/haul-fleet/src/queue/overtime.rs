//! A chunk that takes longer than its queue allows a lease to last, which at SQS is 12 hours.
//!
//! Its worker goes on, and stores a heartbeat beside the chunk. Whoever gets the message next waits for as long as the
//! heartbeat changes. That worker's lease keeps the chunk's group from the rest, so the limits on its hosts still hold.

use std::time::Duration;

use haul_datasets::{Error, Result, StopSignal};
use haul_queue::{Latch, Lease};
use tracing::debug;

use crate::records::{ChunkId, ChunkRecords, Heartbeat};

/// A worker counts as dead after its lease's time without a heartbeat, or after this long if that is sooner. It bounds
/// how long the chunk's group is held up once the work has ended. Chosen, not measured.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
/// As with the renewals of a lease, two in a row may be late.
const BEATS_PER_SILENCE: u32 = 3;

/// Runs `work`, and stores heartbeats from when `lease` goes into overtime.
pub(super) fn with_heartbeat<T>(records: &ChunkRecords, id: &ChunkId, lease: &Lease, work: impl FnOnce() -> T) -> T {
    let work_ended = WorkEnded::default();
    let woken = Latch::default();
    let _woken_at_end = work_ended.latch.forward_to(&woken);
    let woken_in_overtime = woken.clone();
    let _subscription = lease.on_overtime(move || woken_in_overtime.set());
    let records = records.through(records.store.with_stop(&work_ended.stop));
    let silence = lease.duration.min(LONGEST_SILENCE);
    let ended = work_ended.latch.clone();

    std::thread::scope(|scope| {
        scope.spawn(|| {
            woken.wait();
            while !ended.is_set() {
                let heartbeat = Heartbeat { beat: fastrand::u32(..), seconds: silence.as_secs() };
                if let Err(error) = records.store_heartbeat(id, heartbeat) {
                    debug!(%error, "cannot store a heartbeat");
                }
                ended.wait_timeout(silence / BEATS_PER_SILENCE);
            }
        });
        let _ends_the_heartbeat = work_ended;
        work()
    })
}

/// Ends the heartbeat when it is dropped, which it is after a panic too.
#[derive(Default)]
struct WorkEnded {
    latch: Latch,
    /// Calls off a heartbeat that waits for a bucket.
    stop: StopSignal,
}

impl Drop for WorkEnded {
    fn drop(&mut self) {
        self.latch.set();
        self.stop.stop();
    }
}

/// Waits until the chunk's heartbeat stands still: its worker has then finished, given up or died. No clocks are
/// compared, since those of two machines may differ.
pub(super) fn wait_for_earlier_worker(records: &ChunkRecords, id: &ChunkId, lease: &Lease) -> Result<()> {
    let mut last = None;
    while let Some(heartbeat) = records.heartbeat(id)?
        && last != Some(heartbeat)
    {
        last = Some(heartbeat);
        lease.sleep(Duration::from_secs(heartbeat.seconds));
        // In overtime, the waiting passes to the message's next holder.
        if !lease.is_held() || lease.is_in_overtime() {
            return Err(Error::CANCELLED);
        }
    }
    Ok(())
}
