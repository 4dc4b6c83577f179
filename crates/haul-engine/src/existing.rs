//! What to do about a file that is already under an item's name.

use haul_core::cause::{Cause, CauseKind};
use haul_core::version::Version;

use crate::ledger::{ItemState, LedgerItem};
use crate::platform::disk::Stamp;
use crate::sink::file::{Existing, Replace, Source};
use crate::sink::interface::{Sink, SinkError, name_in_use};

/// What a job does about items that are done.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Nothing, while their files are there.
    #[default]
    Fetch,
    /// It asks whether they have changed.
    Update,
    /// It fetches them again. Its rows are the ledger's own, and no list.
    Repair,
    /// It fetches them again, without a look at what is there.
    Refetch,
}

/// The settings that decide.
#[derive(Clone, Copy)]
pub(crate) struct ExistingPolicy {
    pub(crate) purpose: Purpose,
    pub(crate) overwrite: bool,
    /// Whether a finished item needs no file.
    pub(crate) archive: bool,
    /// See [`SinkOptions::trusts_length`](crate::sink::SinkOptions::trusts_length).
    pub(crate) trusts_length: bool,
    /// Whether files go through a step, so that neither a length nor a checksum tells what a saved one is like.
    pub(crate) has_step: bool,
}

/// What is known about an item when its name is looked at. Any checksum has been compared with the file already.
pub(crate) struct Evidence<'a> {
    pub(crate) has_checksum: bool,
    /// Whether the ledger knows which version the file is, so that the server has been asked about exactly that.
    pub(crate) knows_version: bool,
    /// The server's version, once a reply has shown it.
    pub(crate) served: Option<&'a Version>,
}

pub(crate) enum ExistingAction {
    Fetch,
    Keep,
    Fail(Cause),
}

/// What is under `name`, given the stamp of the file that the ledger says haul saved there.
pub(crate) fn inspect(
    sink: &dyn Sink,
    name: &str,
    source: &Source,
    recorded: Option<Stamp>,
) -> Result<Existing, SinkError> {
    if recorded.is_some() {
        match sink.inspect(name, None)? {
            Existing::Foreign(stamp) if recorded == Some(stamp) => return Ok(Existing::Replaceable(stamp)),
            Existing::Foreign(_) => {}
            other => return Ok(other),
        }
    }
    sink.inspect(name, Some(source))
}

impl ExistingPolicy {
    /// Whether an item's record still counts if its file is gone. A file that has not been through its hook is needed.
    pub(crate) fn may_be_taken_away(self, item: &LedgerItem) -> bool {
        self.archive && item.hook_due.is_none() && (item.state == ItemState::Done || item.is_archived)
    }

    /// Whether a done item may be taken before its file is looked at. With `archive` it may not: taking it sets the mark
    /// by which a file that a dead run has renamed is told from one that was taken away.
    pub(crate) fn takes_items_unseen(self) -> bool {
        self.purpose == Purpose::Update && !self.archive
    }

    /// Whether a saved file is as large as its list says, as far as that can be told.
    pub(crate) fn has_listed_size(self, item: &LedgerItem, listed_size: Option<u64>) -> bool {
        let Some(listed) = listed_size else { return true };
        if self.has_step {
            return item.version().and_then(|version| version.length).is_none_or(|length| length == listed);
        }
        item.size == Some(listed)
    }

    pub(crate) fn decide(self, existing: &Existing, evidence: &Evidence<'_>) -> ExistingAction {
        match existing {
            Existing::Nothing | Existing::Replaceable(_) => ExistingAction::Fetch,
            Existing::NotAFile if self.overwrite => ExistingAction::Fetch,
            Existing::NotAFile => ExistingAction::Fail(Cause::new(CauseKind::Exists, "a folder or link has this name")),
            Existing::Own(receipt) => self.decide_own(receipt.validators.as_ref().map(|known| &known.0), evidence),
            // The commit compares the two.
            Existing::Foreign(_) | Existing::OtherSource(_) if self.has_step => ExistingAction::Fetch,
            Existing::Foreign(stamp) if self.trusts_length => self.decide_by_length(*stamp, evidence),
            Existing::Foreign(stamp) | Existing::OtherSource(stamp) => self.decide_by_bytes(*stamp, evidence),
        }
    }

    fn decide_own(self, known: Option<&Version>, evidence: &Evidence<'_>) -> ExistingAction {
        let is_same_version = known.zip(evidence.served).is_some_and(|(known, served)| known.is_current(served));
        match self.purpose {
            Purpose::Fetch => ExistingAction::Keep,
            // A checksum says more than the server's word.
            Purpose::Update if evidence.has_checksum || is_same_version => ExistingAction::Keep,
            Purpose::Update | Purpose::Repair | Purpose::Refetch => ExistingAction::Fetch,
        }
    }

    /// A file that haul did not write counts as the item's if it has the right length, and in an update the right date.
    fn decide_by_length(self, stamp: Stamp, evidence: &Evidence<'_>) -> ExistingAction {
        let Some(served) = evidence.served.filter(|served| served.length == Some(stamp.size) && !evidence.has_checksum)
        else {
            return self.decide_by_bytes(stamp, evidence);
        };
        if self.purpose == Purpose::Update && served.has_false_date() {
            return self.decide_by_bytes(stamp, evidence);
        }
        let counts_as_done = match (self.purpose, served.modified) {
            (Purpose::Update, _) if evidence.knows_version => false,
            (Purpose::Update, Some(modified)) => modified as i64 == stamp.modified_seconds(),
            _ => !self.overwrite,
        };
        if counts_as_done {
            ExistingAction::Keep
        } else if self.overwrite {
            ExistingAction::Fetch
        } else {
            ExistingAction::Fail(name_in_use())
        }
    }

    /// Unless the file is known to differ, the item is fetched and the commit compares the two.
    fn decide_by_bytes(self, stamp: Stamp, evidence: &Evidence<'_>) -> ExistingAction {
        let has_other_length =
            evidence.served.and_then(|served| served.length).is_some_and(|length| length != stamp.size);
        if !self.overwrite && (evidence.has_checksum || has_other_length) {
            return ExistingAction::Fail(name_in_use());
        }
        ExistingAction::Fetch
    }

    /// What the commit of a new file may replace.
    pub(crate) fn replace(self, existing: Option<&Existing>) -> Replace {
        match existing {
            _ if self.overwrite => Replace::Always,
            Some(Existing::Own(receipt)) => Replace::IfUnchanged(receipt.stamp),
            Some(Existing::Replaceable(stamp)) => Replace::IfUnchanged(*stamp),
            _ => Replace::Never,
        }
    }
}
