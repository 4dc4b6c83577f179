//! The thread that makes things durable, in groups: sync, rename, sync the names, and only then tell the ledger.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use haul_core::cause::{Cause, CauseKind};
use haul_core::version::Version;

use super::folder::{Folder, Parts, Refusal};
use super::hash::sums;
use super::part::Part;
use crate::Error;
use crate::task::{Checkpoint, ItemId, Note, Occupant, Settlement, Stamp, Target};

/// A crash loses at most this much finished work, plus the time that a sync takes.
const GROUP_TIME: Duration = Duration::from_millis(100);
pub(crate) const LARGEST_GROUP: usize = 16_384;
/// Up to this many files are synced one by one. For more, syncing the whole file system is far cheaper.
const FEW: usize = 16;

pub(crate) enum Commit {
    File(ItemId, Box<Finished>),
    Checkpoint(ItemId, Arc<Part>, Box<Checkpoint>),
    /// An ending that needs nothing from the disk.
    Settle(ItemId, Box<Settlement>),
}

/// A part that is whole and checked.
pub(crate) struct Finished {
    pub(crate) part: Arc<Part>,
    pub(crate) target: Target,
    pub(crate) overwrite: bool,
    pub(crate) stamp: Stamp,
    pub(crate) crc: u32,
    pub(crate) version: Version,
}

pub(crate) struct Committer {
    pub(crate) folder: Arc<Folder>,
    pub(crate) parts: Arc<Parts>,
    pub(crate) sync: bool,
    /// Tasks that have been handed out and have not arrived here.
    pub(crate) under_way: Arc<AtomicU64>,
    pub(crate) stop: Arc<AtomicBool>,
    pub(crate) notes: Sender<Note>,
}

pub(crate) fn name_in_use() -> Cause {
    Cause::new(CauseKind::Exists, "a different file already has this name; use --overwrite to replace it")
}

impl Committer {
    /// Works until all senders are gone.
    pub(crate) fn run(self, inbox: Receiver<Commit>) {
        while let Ok(first) = inbox.recv() {
            let (began, mut group) = (Instant::now(), Vec::new());
            let mut next = Some(first);
            loop {
                for commit in next.take().into_iter().chain(inbox.try_iter()).take(LARGEST_GROUP) {
                    self.under_way.fetch_sub(u64::from(!matches!(commit, Commit::Checkpoint(..))), SeqCst);
                    group.push(commit);
                }
                let is_all = self.under_way.load(SeqCst) == 0 || self.stop.load(SeqCst);
                if is_all
                    || !self.sync && began.elapsed() >= GROUP_TIME / 10
                    || began.elapsed() >= GROUP_TIME
                    || group.len() >= LARGEST_GROUP
                {
                    break;
                }
                thread::sleep(Duration::from_millis(3));
            }
            if let Err(error) = self.commit(group) {
                self.tell(Note::Stop(error));
            }
        }
        self.tell(Note::Drained);
    }

    fn tell(&self, note: Note) {
        let _ = self.notes.send(note);
    }

    fn commit(&self, group: Vec<Commit>) -> Result<(), Error> {
        let parts = group.iter().filter_map(|commit| match commit {
            Commit::File(_, file) => Some(&file.part),
            Commit::Checkpoint(_, part, _) => Some(part),
            Commit::Settle(..) => None,
        });
        self.sync_each(&parts.collect::<Vec<_>>(), |part| part.sync())?;

        let (mut settled, mut fault) = (Vec::with_capacity(group.len()), Ok(()));
        for commit in group {
            match commit {
                Commit::Checkpoint(id, _, checkpoint) => self.tell(Note::Checkpoint(id, checkpoint)),
                Commit::Settle(id, settlement) => settled.push((id, *settlement)),
                Commit::File(id, file) => match file.name(&self.folder, &self.parts) {
                    Ok(settlement) => settled.push((id, settlement)),
                    Err(error) => fault = Err(error),
                },
            }
        }

        let mut folders = BTreeSet::new();
        for (_, settlement) in &settled {
            if let (Settlement::Saved { name, .. }, true) = (settlement, self.sync) {
                let name = name.as_str();
                folders.extend(name.match_indices('/').map(|(at, _)| &name[..at]).chain([""]));
            }
        }
        self.sync_each(&Vec::from_iter(folders), |folder| self.folder.sync_entries(folder))?;
        self.tell(Note::Settled(settled));
        fault
    }

    fn sync_each<T>(&self, things: &[T], sync_one: impl Fn(&T) -> io::Result<()>) -> Result<(), Error> {
        let sync = || match !self.sync || things.len() > FEW && self.folder.sync_everything()? {
            true => Ok(()),
            false => things.iter().try_for_each(sync_one),
        };
        sync().map_err(Error::disk("sync", self.folder.path()))
    }
}

impl Finished {
    /// Gives the part its final name. It must have been synced, if it is ever to be.
    pub(crate) fn name(self, folder: &Folder, parts: &Parts) -> Result<Settlement, Error> {
        let Finished { part, target: Target { name, occupant }, overwrite, stamp, crc, version } = self;
        // The user may have edited haul's file while its successor was on the way.
        let replace = overwrite
            || matches!(occupant, Occupant::Ours(old) if folder.occupant(name.as_str(), Some(old)) == occupant);
        let settlement = match folder.adopt(parts, part.name(), &name, replace) {
            Ok(()) => return Ok(Settlement::Saved { name, stamp, crc, version }),
            Err(Refusal::Fault(error)) => return Err(error),
            Err(Refusal::Item(cause)) => Settlement::Failed(cause),
            // The file appeared meanwhile, or its length could not be compared beforehand. Now its bytes can.
            Err(Refusal::Taken) => {
                let is_same = |there: File| sums(&there, &[], &AtomicBool::new(false)).is_ok_and(|sums| sums.0 == crc);
                match folder.occupant(name.as_str(), None) {
                    occupant @ Occupant::Foreign(there)
                        if there.size == stamp.size && folder.read(name.as_str()).is_ok_and(is_same) =>
                    {
                        Settlement::Kept { target: Target { name, occupant }, crc: Some(crc), version: Some(version) }
                    }
                    _ => Settlement::Failed(name_in_use()),
                }
            }
        };
        part.discard();
        Ok(settlement)
    }
}
