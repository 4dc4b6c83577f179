//! What clients do to downloads that are there: pausing, removing, moving, and changing URIs and options.

use std::time::Instant;

use haul_core::address::Address;

use super::adding::MOST_URIS;
use super::state::{Notice, Queue};
use crate::download::{Download, Status};
use crate::error::{Refusal, refuse};
use crate::gid::Gid;
use crate::options::Changes;
use crate::plan::run_settings;

/// What a new position is counted from.
#[derive(Clone, Copy)]
pub(crate) enum Whence {
    Start,
    Current,
    End,
}

impl Queue {
    pub(crate) fn pause(&mut self, gid: Gid) -> Result<(), Refusal> {
        match self.downloads.get(gid).status {
            Status::Active => {
                self.downloads.move_in_queue(gid, 0, Status::Paused);
                self.notify(Notice::Pause, gid);
            }
            Status::Waiting => self.downloads.change(gid, |download| download.status = Status::Paused),
            _ => return refuse(format!("GID#{gid} cannot be paused now")),
        }
        self.cancel_run(gid);
        Ok(())
    }

    pub(crate) fn unpause(&mut self, gid: Gid) -> Result<(), Refusal> {
        if self.downloads.get(gid).status != Status::Paused {
            return refuse(format!("GID#{gid} cannot be unpaused now"));
        }
        self.downloads.change(gid, |download| download.status = Status::Waiting);
        Ok(())
    }

    pub(crate) fn pause_all(&mut self) {
        // Each active one goes to the front, so the last goes first.
        let gids = Vec::from_iter(self.downloads.queued.values().chain(self.downloads.active.values().rev()).copied());
        for gid in gids {
            // Those that are paused already are refused.
            let _ = self.pause(gid);
        }
    }

    pub(crate) fn unpause_all(&mut self) {
        for gid in Vec::from_iter(self.downloads.queued.values().copied()) {
            // Those that are waiting already are refused.
            let _ = self.unpause(gid);
        }
    }

    /// As in aria2, only an active download leaves a result.
    pub(crate) fn remove(&mut self, gid: Gid) -> Result<(), Refusal> {
        let status = self.downloads.get(gid).status;
        if status.is_stopped() {
            return refuse(format!("Active Download not found for GID#{gid}"));
        }
        let download = self.downloads.get(gid);
        if let Some(run) = &download.run {
            run.keyed.withdraw();
        }
        // The next call may add a download with the same name, long before this run has ended.
        self.jobs.release_name(&download.key.to_string());
        self.cancel_run(gid);
        if status == Status::Active {
            self.stop_download(gid, Status::Removed);
        } else {
            self.delete(gid);
        }
        Ok(())
    }

    pub(crate) fn remove_result(&mut self, gid: Gid) -> Result<(), Refusal> {
        if !self.downloads.get(gid).status.is_stopped() {
            return refuse(format!("Could not remove download result of GID#{gid}"));
        }
        self.delete(gid);
        Ok(())
    }

    pub(crate) fn purge_results(&mut self) {
        self.keep_results(0);
    }

    /// Returns the position that the download has got.
    pub(crate) fn change_position(&mut self, gid: Gid, offset: i64, whence: Whence) -> Result<usize, Refusal> {
        let download = self.downloads.get(gid);
        if !download.status.is_queued() {
            return refuse(format!("GID#{gid} not found in the waiting queue."));
        }
        let last = self.downloads.queued.len() - 1;
        let base = match whence {
            Whence::Start => 0,
            Whence::Current => self.downloads.position_in_queue(download),
            Whence::End => last,
        };
        let position = (base as i64).saturating_add(offset).clamp(0, last as i64) as usize;
        self.downloads.move_in_queue(gid, position, download.status);
        Ok(position)
    }

    /// Returns how many URIs were deleted, and how many added.
    pub(crate) fn change_uris(
        &mut self,
        gid: Gid,
        deleted: &[String],
        added: Vec<String>,
        position: Option<usize>,
    ) -> Result<[usize; 2], Refusal> {
        let download = self.downloads.get(gid);
        if download.status.is_stopped() {
            return refuse(format!("Cannot remove URIs from GID#{gid}"));
        }
        let mut uris = download.uris.clone();
        for unwanted in deleted {
            if let Some(index) = uris.iter().position(|uri| uri == unwanted) {
                uris.remove(index);
            }
        }
        let kept = uris.len();
        let position = position.map_or(kept, |position| position.min(kept));
        uris.splice(position..position, added.into_iter().filter(|uri| Address::parse(uri).is_ok()));
        if uris.len() > MOST_URIS {
            return refuse(format!("GID#{gid} would have too many URIs"));
        }
        let counts = [download.uris.len() - kept, uris.len() - kept];
        self.reconfigure(gid, Download::new(uris, download.options.clone()))?;
        Ok(counts)
    }

    pub(crate) fn change_options(&mut self, gid: Gid, mut changes: Changes) -> Result<(), Refusal> {
        let download = self.downloads.get(gid);
        if download.status.is_stopped() {
            return refuse(format!("Cannot change option for GID#{gid}"));
        }
        // These two hold only for adding.
        changes.take("gid");
        changes.take("pause");
        let mut options = download.options.clone();
        options.apply(&changes);
        self.reconfigure(gid, Download::new(download.uris.clone(), options))
    }

    /// Gives a download the URIs and options of `wanted`. A run that they matter to starts again, from its bytes so far.
    fn reconfigure(&mut self, gid: Gid, mut wanted: Download) -> Result<(), Refusal> {
        self.settle_options(&mut wanted)?;
        let usual = self.folders.usual();
        let must_restart = self.downloads.change(gid, |download| {
            let before = run_settings(download, usual);
            let is_moved = ["dir", "out"].iter().any(|name| download.options.get(name) != wanted.options.get(name));
            if let Some(file) = download.file.as_mut().filter(|_| is_moved) {
                file.path.clear();
            }
            download.uris = wanted.uris;
            download.options = wanted.options;
            if let Some(run) = &download.run {
                run.keyed.bandwidth.set_limit(Instant::now(), download.options.number("max-download-limit"));
            }
            // A client may delete the last URI before it adds another.
            run_settings(download, usual) != before && !download.uris.is_empty()
        });
        if must_restart {
            self.cancel_run(gid);
        }
        Ok(())
    }

    pub(crate) fn change_global_options(&mut self, changes: &Changes) -> Result<(), Refusal> {
        let mut global = self.global.clone();
        global.apply(changes);
        self.folders.settle(&mut global)?;
        self.global = global;
        self.pending.has_global_change = true;
        self.apply_overall_limit();
        Ok(())
    }
}
