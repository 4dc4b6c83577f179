//! The downloads by their ids, and the ordered lists that each one's status puts it in.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use haul_core::text::excerpt;

use crate::download::{Download, Rank, Stage, Status};
use crate::error::{Refusal, refuse};
use crate::gid::{Gid, Key};

/// The room between the ranks of downloads that are added at either end. It can be halved twenty times.
const RANK_GAP: Rank = 1 << 20;
/// When there is no room between two ranks, enough neighbours are spread out to leave at least this much.
const LEAST_SPREAD: Rank = 1 << 10;

pub(crate) type List = BTreeMap<Rank, Gid>;

#[derive(Default)]
pub(crate) struct Downloads {
    /// Boxed, since the nodes of a tree are a third empty.
    by_gid: BTreeMap<Gid, Box<Download>>,
    pub(crate) active: List,
    /// The waiting and the paused ones.
    pub(crate) queued: List,
    pub(crate) stopped: List,
    /// The waiting ones that the engine does not have.
    pub(super) startable: List,
    /// The waiting ones that it has, since active ones only wait for their sync.
    pub(super) started_early: List,
    /// The ones that use the network, or are about to.
    pub(super) fetching: HashSet<Gid>,
    /// What the store has yet to be told.
    pub(super) changed: BTreeSet<Gid>,
    pub(super) deleted_rows: Vec<i64>,
    last_row: i64,
}

/// The rank after all others of a list.
pub(super) fn rank_at_end(list: &List) -> Rank {
    list.last_key_value().map_or(0, |(last, _)| last + RANK_GAP)
}

impl Downloads {
    pub(crate) fn len(&self) -> usize {
        self.by_gid.len()
    }

    pub(crate) fn contains(&self, gid: Gid) -> bool {
        self.by_gid.contains_key(&gid)
    }

    /// A download that is known to be there.
    pub(crate) fn get(&self, gid: Gid) -> &Download {
        &self.by_gid[&gid]
    }

    pub(super) fn with_key(&self, key: Key) -> Option<&Download> {
        self.by_gid.get(&key.gid).map(Box::as_ref).filter(|download| download.key == key)
    }

    /// The one download whose id begins with these digits.
    pub(crate) fn find(&self, digits: &str) -> Result<&Download, Refusal> {
        let mut matches = self.by_gid.range(Gid::with_prefix(digits)?);
        match (matches.next(), matches.next()) {
            (Some((_, download)), None) => Ok(download),
            (None, _) => refuse(format!("GID {} is not found", excerpt(digits))),
            _ => refuse(format!("GID {} is not unique", excerpt(digits))),
        }
    }

    fn lists_of(&mut self, download: &Download) -> impl Iterator<Item = &mut List> {
        let is_running = matches!(download.stage(), Some(Stage::Fetching | Stage::Fetched));
        let (list, sublist) = match download.status {
            Status::Active => (&mut self.active, None),
            Status::Waiting if is_running => (&mut self.queued, Some(&mut self.started_early)),
            Status::Waiting => (&mut self.queued, Some(&mut self.startable)),
            Status::Paused => (&mut self.queued, None),
            Status::Complete | Status::Error | Status::Removed => (&mut self.stopped, None),
        };
        std::iter::once(list).chain(sublist)
    }

    fn put_in(&mut self, download: Box<Download>) {
        let gid = download.gid();
        for list in self.lists_of(&download) {
            let displaced = list.insert(download.rank, gid);
            debug_assert_eq!(displaced, None);
        }
        let is_fetching = match download.stage() {
            Some(Stage::Fetching) => true,
            Some(Stage::Fetched) => false,
            Some(Stage::Cancelled) | None => download.status == Status::Active,
        };
        if is_fetching {
            self.fetching.insert(gid);
        }
        self.by_gid.insert(gid, download);
    }

    fn take_out(&mut self, gid: Gid) -> Box<Download> {
        let download = self.by_gid.remove(&gid).expect("the download is there");
        for list in self.lists_of(&download) {
            list.remove(&download.rank);
        }
        self.fetching.remove(&gid);
        download
    }

    /// Takes a download that the store has.
    pub(super) fn load(&mut self, download: Download) {
        self.last_row = self.last_row.max(download.row);
        self.put_in(Box::new(download));
    }

    /// Adds a download at `position` in the queue, or at its end.
    pub(super) fn add(&mut self, mut download: Download, position: Option<usize>) {
        download.row = self.last_row + 1;
        download.rank = self.rank_for(position.unwrap_or(usize::MAX));
        self.changed.insert(download.gid());
        self.load(download);
    }

    pub(super) fn mark_all_changed(&mut self) {
        self.changed.extend(self.by_gid.keys());
    }

    /// Changes only what the store does not keep.
    pub(super) fn change_run<T>(&mut self, gid: Gid, change: impl FnOnce(&mut Download) -> T) -> T {
        let mut download = self.take_out(gid);
        let result = change(&mut download);
        self.put_in(download);
        result
    }

    /// If the download comes into another list, `change` must give it a rank that is free there.
    pub(super) fn change<T>(&mut self, gid: Gid, change: impl FnOnce(&mut Download) -> T) -> T {
        self.changed.insert(gid);
        self.change_run(gid, change)
    }

    pub(super) fn delete(&mut self, gid: Gid) -> Box<Download> {
        let download = self.take_out(gid);
        self.changed.remove(&gid);
        self.deleted_rows.push(download.row);
        download
    }

    pub(super) fn position_in_queue(&self, download: &Download) -> usize {
        self.queued.range(..download.rank).count()
    }

    /// Puts a download at `position` in the queue, with a status that belongs there.
    pub(super) fn move_in_queue(&mut self, gid: Gid, position: usize, status: Status) {
        let mut download = self.take_out(gid);
        download.status = status;
        download.rank = self.rank_for(position);
        self.changed.insert(gid);
        self.put_in(download);
    }

    /// A free rank that puts a download at `position` in the queue.
    fn rank_for(&mut self, position: usize) -> Rank {
        if position >= self.queued.len() {
            return rank_at_end(&self.queued);
        }
        loop {
            let next = *self.queued.keys().nth(position).expect("the position is within the queue");
            match self.queued.range(..next).next_back() {
                None => return next - RANK_GAP,
                Some((&previous, _)) if next - previous > 1 => return previous.midpoint(next),
                Some((&previous, _)) => self.spread_after(previous),
            }
        }
    }

    /// Moves the downloads that follow the rank `start` apart.
    fn spread_after(&mut self, start: Rank) {
        let mut crowded = Vec::new();
        let mut gap = RANK_GAP;
        for (&rank, &gid) in self.queued.range(start + 1..) {
            let room = (rank - start) / (crowded.len() as Rank + 1);
            if room >= LEAST_SPREAD {
                gap = room;
                break;
            }
            crowded.push(gid);
        }
        let moved = Vec::from_iter(crowded.into_iter().map(|gid| self.take_out(gid)));
        for (mut download, steps) in moved.into_iter().zip(1..) {
            download.rank = start + steps * gap;
            self.changed.insert(download.gid());
            self.put_in(download);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::Options;

    #[test]
    fn the_queue_keeps_the_order_of_a_plain_list() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut downloads = Downloads::default();
        let mut model: Vec<Gid> = Vec::new();
        for step in 0..3000 {
            // Most go to a few places, where they use up the room between the ranks.
            let position = if step % 4 == 0 { random.usize(..=model.len()) } else { random.usize(1..4) };
            if step % 3 == 2 {
                let gid = model.remove(random.usize(..model.len()));
                downloads.move_in_queue(gid, position, Status::Waiting);
                model.insert(position.min(model.len()), gid);
            } else {
                let download = Download::new(Vec::new(), Options::default());
                model.insert(position.min(model.len()), download.gid());
                downloads.add(download, Some(position));
            }
        }
        assert!(downloads.queued.values().eq(&model));
        assert_eq!(downloads.startable, downloads.queued);
    }
}
