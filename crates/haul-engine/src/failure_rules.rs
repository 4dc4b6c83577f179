//! Which failures are accepted, and how many others stop a run.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use haul_core::cause::{Cause, CauseKind};
use parking_lot::Mutex;

use crate::error::Error;
use crate::intake::row_set::RowSet;
use crate::item_id::ItemId;
use crate::mailbox::Mailbox;

/// What a run makes of its failures. Clones share one count, so that the jobs of one run stop together.
#[derive(Clone, Debug, Default)]
pub struct FailureRules {
    accepted: Arc<[CauseKind]>,
    limit: Option<u64>,
    counted: Arc<AtomicU64>,
}

impl FailureRules {
    /// Rules that accept these kinds of failure, and stop a run after `limit` others.
    pub fn new(accepted: Vec<CauseKind>, limit: Option<u64>) -> Self {
        Self { accepted: accepted.into(), limit, counted: Arc::default() }
    }

    /// Whether a failure is accepted. An item that has failed so is asked for again only in an update.
    pub fn accepts(&self, cause: &Cause) -> bool {
        self.accepted.contains(&cause.kind())
    }

    /// Counts a failure unless it is accepted, and returns the error that stops the run once there are too many.
    ///
    /// It is for new failures only. If those of earlier runs or of bad rows counted, no run could get past them.
    pub fn count(&self, cause: &Cause) -> Result<(), Error> {
        let Some(limit) = self.limit.filter(|_| !self.accepts(cause)) else { return Ok(()) };
        let counted = self.counted.fetch_add(1, SeqCst) + 1;
        if counted < limit { Ok(()) } else { Err(Error::TooManyFailures(limit)) }
    }
}

/// Counts the new failures of one job, each item's once.
pub(crate) struct FailureCounter {
    pub(crate) rules: FailureRules,
    /// The indexes of the items that have been counted, or are not to be.
    passed: Mutex<RowSet>,
    mailbox: Arc<Mailbox>,
}

impl FailureCounter {
    pub(crate) fn new(rules: FailureRules, mailbox: Arc<Mailbox>) -> Self {
        Self { rules, passed: Mutex::default(), mailbox }
    }

    /// Keeps a failure of this item from counting.
    pub(crate) fn exempt(&self, id: ItemId) {
        if self.rules.limit.is_some() {
            self.passed.lock().insert(id.index() as i64);
        }
    }

    /// Counts an item's failure, and stops the job at the limit.
    pub(crate) fn handle_failure(&self, id: ItemId, cause: &Cause) {
        if self.rules.limit.is_none() {
            return;
        }
        let index = id.index() as i64;
        let mut passed = self.passed.lock();
        if passed.contains(index) {
            return;
        }
        passed.insert(index);
        if let Err(error) = self.rules.count(cause) {
            self.mailbox.stop(error);
        }
    }
}
