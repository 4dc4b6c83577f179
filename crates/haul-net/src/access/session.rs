//! The cookies that an item's redirects set, and which of them serve the job's other items.
//!
//! Most such cookies stay with their item, since they may say which file to send. They are shared only if the redirects
//! leave a host and come back to it, as they do through a login host.

use std::sync::Arc;

use cookie_store::CookieStore;
use haul_core::address::{Address, Host};

/// The cookies with which one item came back to a host from its login host.
pub(crate) struct Session {
    pub(crate) cookies: CookieStore,
    pub(super) login_host: Host,
}

/// Where one item's redirects have led, and the cookies that they have set.
#[derive(Default)]
pub(crate) struct RedirectTrail {
    pub(crate) cookies: CookieStore,
    /// The hosts from the listed one to the current one.
    hosts: Vec<Host>,
    /// The last redirect, if it led to a new host and has not been followed yet.
    pub(super) departure: Option<Departure>,
    /// Set from the return to a host until that host has answered for good.
    pub(super) round_trip: Option<RoundTrip>,
    /// Whether the item has been sent back to use a session, which is tried once.
    pub(super) has_turned_back: bool,
    /// Whether the item signs in by itself, and sends no session's cookies.
    pub(super) is_out_of_session: bool,
    /// Whether the listed URL has a login, so that its cookies may be another user's than the job's.
    pub(super) has_own_login: bool,
}

/// A redirect to a host that the item has not been to.
pub(super) struct Departure {
    pub(super) from: Host,
    pub(super) to: Host,
    /// The URL at which the item can try again.
    pub(super) start: Address,
    /// The session whose cookies the redirected request had.
    pub(super) session: Option<Arc<Session>>,
}

/// Redirects that left `host` for `login_host`, and came back.
pub(super) struct RoundTrip {
    pub(super) host: Host,
    pub(super) login_host: Host,
}

impl RedirectTrail {
    /// Notes a redirect from one host to another.
    pub(super) fn handle_move(&mut self, departure: Departure) {
        // The item may have started again from an earlier host, or from a mirror.
        let before = self.hosts.iter().position(|host| *host == departure.from).unwrap_or(0);
        self.hosts.truncate(before);
        self.hosts.push(departure.from.clone());

        let Some(visited) = self.hosts.iter().position(|host| *host == departure.to) else {
            self.hosts.push(departure.to.clone());
            self.departure = Some(departure);
            return;
        };
        self.round_trip = Some(RoundTrip { host: departure.to, login_host: self.hosts[visited + 1].clone() });
        self.hosts.truncate(visited + 1);
        // A server may keep the URL to return to in the session, so two logins at once must not share one.
        self.is_out_of_session = true;
    }
}
