//! Goes on after somebody has deleted a folder that the daemon is using, as when they clear out their downloads.

use super::state::{Phase, Queue};
use crate::folders;

impl Queue {
    /// Makes again what has been deleted. The queue is whole in memory, but unfinished files start over.
    pub(crate) fn recover_from_deletion(&mut self) {
        if self.phase == Phase::Working && (self.store.is_deleted() || self.jobs.has_lost_folder()) {
            (self.warn)("the daemon's records or unfinished files were deleted; it is making them again".into());
            self.end_jobs();
            let created = self.folders.allowed().iter().try_for_each(|folder| folders::create(folder).map(drop));
            if let Err(error) = created.and_then(|()| self.restore_store()) {
                (self.warn)(error.to_string());
            }
        }
    }

    fn end_jobs(&mut self) {
        self.phase = Phase::Reopening;
        for gid in Vec::from_iter(self.runs.values().map(|key| key.gid)) {
            if self.downloads.contains(gid) {
                self.cancel_run(gid);
            }
        }
        self.jobs.stop_all();
    }
}
