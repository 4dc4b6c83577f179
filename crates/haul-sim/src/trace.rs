//! The record of one simulation: what happened, which situations it reached, and the first promise that broke.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::clock::Clock;

/// A story ends with this many lines of detail, which is about a screen.
const LAST_DETAILS: usize = 40;

macro_rules! situations {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// Something that the seeds must reach for the simulation to be worth running.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Situation {
            $($(#[$doc])* $name,)*
        }

        impl Situation {
            /// Every situation.
            pub const ALL: &[Self] = &[$(Self::$name,)*];
        }
    };
}

situations! {
    /// A run was killed.
    Kill,
    /// The power was cut under a run.
    PowerCut,
    /// A power cut took back a change to a file or a folder.
    LostChange,
    /// A power cut took back commits of the ledger.
    LostCommit,
    /// A checkpoint survived a power cut.
    SurvivingCheckpoint,
    /// A full disk stopped a run.
    FullDisk,
    /// A run ended as cancelled.
    Cancel,
    /// Two runs had requests open at once.
    TwoRuns,
    /// An item was paused and resumed.
    Pause,
    /// A batch was large enough to be synced in one call.
    LargeBatch,
    /// A host answered 404, 429, 500 or 503 for a file that it has.
    Refusal,
    /// A connection could not be made.
    Unreachable,
    /// A connection broke in a body.
    Break,
    /// A host fell silent.
    Silence,
    /// A body ended before its length.
    ShortBody,
    /// A body held other bytes than the file's.
    WrongBytes,
    /// A request for a range got the whole file.
    IgnoredRange,
    /// A host that refuses every range was asked for one.
    RefusedRange,
    /// A request was redirected.
    Redirect,
    /// A mirror served a file.
    Mirror,
    /// A request for an unchanged file got 304.
    NotModified,
    /// A file changed between two of its ranges, and kept its length.
    ChangeInTransfer,
    /// A file changed between two runs.
    ChangeBetweenRuns,
    /// A file came over several connections at once.
    Split,
    /// A run went on from bytes that an earlier one had left.
    Resume,
    /// An item got a suffix since its server suggested a name that another item has.
    ContestedName,
    /// A row failed since a foreign file has its name.
    ForeignFile,
    /// Two files changed places, so that the earlier row has the name that its server suggests.
    Move,
    /// A file's command failed.
    FailedCommand,
    /// A command was run again, since its run had died under it.
    BrokenOffCommand,
    /// A command took its file out of the folder.
    TakenAway,
    /// A file was pruned.
    Prune,
    /// The user edited a file whose row then left the list.
    EditedFile,
    /// A run died between removing a file and forgetting it.
    CrashInPruning,
    /// A list went into several shards.
    Shards,
}

/// A promise that did not hold.
#[derive(Clone, Debug)]
pub struct Violation {
    /// The promise, in a few words that are the same for every seed.
    pub promise: &'static str,
    /// What was found.
    pub found: String,
}

impl Violation {
    pub(crate) fn new(promise: &'static str, found: impl Into<String>) -> Self {
        Self { promise, found: found.into() }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "expected that {}, but {}", self.promise, self.found)
    }
}

/// Returns a [`Violation`] of a promise unless a condition holds.
macro_rules! require {
    ($condition:expr, $promise:expr, $($found:tt)*) => {
        if !$condition {
            return Err($crate::trace::Violation::new($promise, format!($($found)*)));
        }
    };
}
pub(crate) use require;

struct TraceLine {
    text: String,
    is_detail: bool,
}

/// What one simulation did.
#[derive(Default)]
pub struct Report {
    lines: Vec<TraceLine>,
    /// The situations that it reached.
    pub reached: BTreeSet<Situation>,
    /// The first promise that broke. The simulation stopped there.
    pub violation: Option<Violation>,
}

impl Report {
    /// Every request, event and change to the disk, with its time.
    pub fn trace(&self) -> Vec<&str> {
        self.lines.iter().map(|line| line.text.as_str()).collect()
    }

    /// The runs and their faults, and then the last lines of the trace.
    pub fn story(&self) -> Vec<&str> {
        let (earlier, last) = self.lines.split_at(self.lines.len().saturating_sub(LAST_DETAILS));
        earlier.iter().filter(|line| !line.is_detail).chain(last).map(|line| line.text.as_str()).collect()
    }
}

/// Writes the [`Report`].
pub(crate) struct Trace {
    clock: Arc<Clock>,
    report: Mutex<Report>,
}

impl Trace {
    pub(crate) fn new(clock: Arc<Clock>) -> Arc<Self> {
        Arc::new(Self { clock, report: Mutex::default() })
    }

    /// Adds a line that is always part of the story.
    pub(crate) fn headline(&self, text: fmt::Arguments<'_>) {
        let text = format!("{:>7} ms  {text}", self.clock.elapsed().as_millis());
        self.report.lock().lines.push(TraceLine { text, is_detail: false });
    }

    pub(crate) fn detail(&self, text: fmt::Arguments<'_>) {
        let text = format!("{:>7} ms      {text}", self.clock.elapsed().as_millis());
        self.report.lock().lines.push(TraceLine { text, is_detail: true });
    }

    pub(crate) fn reach(&self, situation: Situation) {
        self.report.lock().reached.insert(situation);
    }

    pub(crate) fn has_reached(&self, situation: Situation) -> bool {
        self.report.lock().reached.contains(&situation)
    }

    /// Notes the result of a check that has no caller to return it to, such as one inside a disk call.
    pub(crate) fn check(&self, result: Result<(), Violation>) {
        if let Err(violation) = result {
            self.report.lock().violation.get_or_insert(violation);
        }
    }

    /// The first failure that was given to [`check`](Self::check).
    pub(crate) fn result(&self) -> Result<(), Violation> {
        self.report.lock().violation.clone().map_or(Ok(()), Err)
    }

    pub(crate) fn take_report(&self) -> Report {
        std::mem::take(&mut self.report.lock())
    }
}
