//! What can go wrong with a run, and the moments at which it can.

use std::time::Duration;

use crate::random::Random;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Kill,
    PowerCut,
    /// The disk has no room for this long, or until the runs have ended.
    FullDisk(Duration),
    Cancel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DiskCall {
    Read,
    Create,
    Write,
    Sync,
    /// The rename of an unfinished file.
    Rename,
    /// The rename of a file that has a final name.
    Move,
    Remove,
    RemoveJournal,
    /// The removal of a file that has a final name.
    Prune,
}

/// A kind of moment that a run passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Moment {
    Before(DiskCall),
    After(DiskCall),
    /// The program has been told of an item's ending.
    Ending,
    /// The run has lasted this long.
    Elapsed(Duration),
}

/// A fault that strikes when its run passes a moment.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Trap {
    pub(crate) fault: Fault,
    pub(crate) moment: Moment,
    /// How often the run passes that moment unharmed.
    skip: usize,
    /// If set, the fault waits from that moment until this one.
    then: Option<Moment>,
}

impl Trap {
    /// A trap for a run of about so many `files`. Each kind of disk call gets its share, however rare it is.
    pub(crate) fn anywhere(fault: Fault, files: usize, random: &mut Random) -> Self {
        use DiskCall::{Create, Read, Remove, Rename, Sync, Write};
        if random.chance(30) {
            return Self { fault, moment: Moment::Elapsed(random.millis(40..5000)), skip: 0, then: None };
        }
        let call = random.pick(&[Read, Create, Write, Sync, Sync, Sync, Rename, Rename, Rename, Remove]);
        let moment = random.pick(&[Moment::Before(call), Moment::After(call), Moment::After(call), Moment::Ending]);
        let calls = match moment {
            Moment::Before(Remove) | Moment::After(Remove) => 3,
            Moment::Before(Write | Sync) | Moment::After(Write | Sync) => 3 * files + 8,
            _ => files,
        };
        Self { fault, moment, skip: random.magnitude(1..calls + 2) - 1, then: None }
    }

    /// A trap at a call that matters more than most, and that chance alone would seldom hit.
    pub(crate) fn after(call: DiskCall, fault: Fault, skip: usize) -> Self {
        Self { fault, moment: Moment::After(call), skip, then: None }
    }

    pub(crate) fn then_at(self, moment: Moment) -> Self {
        Self { then: Some(moment), ..self }
    }

    /// Notes that the run has come to `moment`, and returns whether the fault strikes now.
    pub(crate) fn springs_at(&mut self, moment: Moment) -> bool {
        if moment != self.moment {
            return false;
        }
        if self.skip > 0 {
            self.skip -= 1;
        } else if let Some(next) = self.then.take() {
            self.moment = next;
        } else {
            return true;
        }
        false
    }
}
