//! One URL of an item, and where its redirects have led.

use std::time::Instant;

use crate::address::Address;
use crate::cause::{Cause, CauseKind};
use crate::retry::Attempts;

/// Browsers stop here too.
const MOST_HOPS: u32 = 20;

/// The target of a source's redirects. All ranges share it, until it expires.
#[derive(Debug)]
pub(super) struct Route {
    pub(super) target: Address,
    hops: u32,
    pub(super) since: Instant,
}

#[derive(Debug)]
pub(super) struct Source {
    pub(super) listed: Address,
    pub(super) route: Option<Box<Route>>,
    /// Counts the changes of `route`, so that a reply from an earlier one can be told apart.
    pub(super) route_serial: u32,
    /// Whether the current URL has delivered the file, so that several requests may go to it at once.
    pub(super) is_settled: bool,
    /// Times that the listed URL was asked again for a fresh target, since the last progress.
    pub(super) renewals: u32,
    pub(super) attempts: Attempts,
    pub(super) not_before: Option<Instant>,
    /// Extra lanes that failed or crawled in a row.
    pub(super) setbacks: u32,
    pub(super) has_spare_ticket: bool,
    /// Whether it answers a range with the whole file.
    pub(super) ignores_ranges: bool,
    /// Whether it can only be asked without a Range header.
    pub(super) refuses_ranges: bool,
    pub(super) dropped: Option<Cause>,
}

impl Source {
    pub(super) fn new(listed: Address) -> Self {
        Self {
            listed,
            route: None,
            route_serial: 0,
            is_settled: false,
            renewals: 0,
            attempts: Attempts::default(),
            not_before: None,
            setbacks: 0,
            has_spare_ticket: false,
            ignores_ranges: false,
            refuses_ranges: false,
            dropped: None,
        }
    }

    /// Where the next request goes.
    pub(super) fn address(&self) -> &Address {
        self.route.as_ref().map_or(&self.listed, |route| &route.target)
    }

    pub(super) fn is_ranged(&self) -> bool {
        !self.ignores_ranges && !self.refuses_ranges
    }

    pub(super) fn follow(&mut self, now: Instant, location: &[u8]) -> Result<(), Cause> {
        let hops = self.route.as_ref().map_or(1, |route| route.hops + 1);
        if hops > MOST_HOPS {
            return Err(Cause::new(CauseKind::BadReply, format!("more than {MOST_HOPS} redirects")));
        }
        let target = self.address().follow(location)?;
        self.reroute(Some(Box::new(Route { target, hops, since: now })));
        Ok(())
    }

    pub(super) fn reroute(&mut self, route: Option<Box<Route>>) {
        self.route = route;
        self.route_serial += 1;
        self.is_settled = false;
    }
}
