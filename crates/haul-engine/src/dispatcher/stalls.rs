//! Tells the scheduler which requests have stalled, where dead hosts are expected.

use haul_core::address::Host;

use super::schedule::Dispatcher;

impl Dispatcher {
    pub(super) fn mark_stalled_requests(&self) {
        let queues = self.queues.lock();
        let Some(patience) = queues.scheduler.stalls_after() else { return };
        let requests = Vec::from_iter(queues.in_flight.iter().map(|(_, request)| request.clone()));
        // A transfer's state is locked before the queues, and never after.
        drop(queues);
        let now = self.executor.now();
        let verdicts = Vec::from_iter(
            requests.iter().map(|(permit, transfer)| (*permit, transfer.state.lock().fetch.is_stalled(now, patience))),
        );
        self.note_queued_lookups();
        let mut queues = self.queues.lock();
        for (permit, is_stalled) in verdicts {
            queues.scheduler.set_stalled(permit, is_stalled);
        }
    }

    pub(super) fn note_queued_lookups(&self) {
        let count = self.transport.queued_lookups();
        self.queues.lock().scheduler.set_queued_lookups(count as u32);
    }

    pub(crate) fn is_stalled(&self, host: &Host) -> bool {
        self.queues.lock().scheduler.is_stalled(self.executor.now(), host)
    }
}
