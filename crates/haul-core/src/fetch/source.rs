//! One URL of an item, and where its redirects have led.

use std::time::Instant;

use super::options::FetchOptions;
use crate::address::Address;
use crate::cause::{Cause, CauseKind};
use crate::retry::{Attempts, RangeSupport};

/// The limit that browsers have.
const MAX_REDIRECTS: u32 = 20;

/// Whether a request names a range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RequestForm {
    Plain,
    Ranged,
}

/// Where a source's redirects have led. All ranges go there, until it expires.
#[derive(Debug)]
pub(super) struct RedirectTarget {
    pub(super) address: Address,
    redirects: u32,
    pub(super) since: Instant,
    /// Whether the last redirect answered a request for a range.
    is_for_range: bool,
}

/// An item's URL or one of its mirrors.
#[derive(Debug)]
pub(super) struct FetchSource {
    pub(super) listed: Address,
    pub(super) target: Option<Box<RedirectTarget>>,
    /// Counts the changes of `target`, so that a reply from an earlier one can be told apart.
    pub(super) target_serial: u32,
    /// Whether the current URL has delivered the file, so that several requests may go to it at once.
    pub(super) has_delivered: bool,
    pub(super) attempts: Attempts,
    pub(super) not_before: Option<Instant>,
    /// Whether a request for one more connection to it is queued.
    pub(super) has_extra_queued: bool,
    pub(super) ranges: RangeSupport,
    /// Why it is no longer used.
    pub(super) dropped: Option<Cause>,
}

impl FetchSource {
    pub(super) fn new(listed: Address, options: &FetchOptions) -> Self {
        Self {
            listed,
            target: None,
            target_serial: 0,
            has_delivered: false,
            attempts: Attempts::new(options.retries).counting_every_failure(options.counts_every_failure),
            not_before: None,
            has_extra_queued: false,
            ranges: RangeSupport::default(),
            dropped: None,
        }
    }

    /// Where the next request goes.
    pub(super) fn address(&self) -> &Address {
        self.target.as_ref().map_or(&self.listed, |target| &target.address)
    }

    /// Whether the next request goes to the server that the listed URL names, and so may carry its credentials.
    pub(super) fn is_at_listed_server(&self) -> bool {
        let address = self.address();
        address.host() == self.listed.host() || address.is_upgrade_of(&self.listed)
    }

    pub(super) fn is_usable(&self) -> bool {
        self.dropped.is_none()
    }

    pub(super) fn serves_ranges(&self) -> bool {
        !matches!(self.ranges, RangeSupport::Ignored | RangeSupport::Refused)
    }

    /// Notes that it has answered a range with something that cannot be joined with the bytes held.
    pub(super) fn handle_ignored_range(&mut self) {
        if self.serves_ranges() {
            self.ranges = RangeSupport::Ignored;
        }
    }

    pub(super) fn is_redirected_for_range(&self) -> bool {
        self.target.as_ref().is_some_and(|target| target.is_for_range)
    }

    /// Whether it was dropped for having another version of the file.
    pub(super) fn has_other_version(&self) -> bool {
        self.dropped.as_ref().is_some_and(|cause| cause.kind() == CauseKind::Changed)
    }

    pub(super) fn follow(&mut self, now: Instant, address: Address, form: RequestForm) -> Result<(), Cause> {
        let redirects = self.target.as_ref().map_or(1, |target| target.redirects + 1);
        if redirects > MAX_REDIRECTS {
            return Err(Cause::new(CauseKind::BadReply, format!("more than {MAX_REDIRECTS} redirects")));
        }
        tracing::debug!(url = %self.address(), to = %address, "following a redirect");
        let target = RedirectTarget { address, redirects, since: now, is_for_range: form == RequestForm::Ranged };
        self.set_target(Some(Box::new(target)));
        Ok(())
    }

    /// Sends the next request to the listed URL again.
    pub(super) fn renew_target(&mut self) {
        tracing::debug!(url = %self.listed, "asking the listed URL for a new redirect");
        self.set_target(None);
    }

    fn set_target(&mut self, target: Option<Box<RedirectTarget>>) {
        self.target = target;
        self.target_serial += 1;
        self.has_delivered = false;
    }
}
