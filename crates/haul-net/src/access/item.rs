//! What one item adds to its requests.

use std::sync::{Arc, OnceLock};

use haul_core::address::Address;
use haul_core::request::{FetchRequest, ReplyKind};
use http::header::SET_COOKIE;
use http::{HeaderMap, HeaderName, HeaderValue};
use parking_lot::{Mutex, MutexGuard};

use super::headers::{is_harmless, parse_header};
use super::job::JobAccess;
use super::session::{Departure, RedirectTrail, Session};

/// An item's own headers, and the cookies that its redirects have set. Use one for all of the item's requests.
#[derive(Default)]
pub struct ItemAccess {
    headers: Vec<(HeaderName, HeaderValue)>,
    /// Made by the first cookie or change of host, so that other items neither allocate nor lock.
    trail: OnceLock<Box<Mutex<RedirectTrail>>>,
}

impl ItemAccess {
    /// Takes an item's headers as names and values. One that fails [`check_header`](crate::check_header) is left out.
    pub fn new(headers: &[(String, String)]) -> Self {
        let headers = headers.iter().filter_map(|(name, value)| parse_header(name, value).ok()).collect();
        Self { headers, trail: OnceLock::new() }
    }

    pub(crate) fn headers(&self) -> &[(HeaderName, HeaderValue)] {
        &self.headers
    }

    pub(crate) fn trail(&self) -> Option<MutexGuard<'_, RedirectTrail>> {
        self.trail.get().map(|trail| trail.lock())
    }

    fn trail_or_new(&self) -> MutexGuard<'_, RedirectTrail> {
        self.trail.get_or_init(Box::default).lock()
    }

    /// An item with credentials of its own may be another user's, so it neither uses a session nor starts one.
    fn has_own_credentials(&self, request: &FetchRequest) -> bool {
        self.headers.iter().any(|(name, _)| !is_harmless(name))
            || request.listed.as_ref().is_some_and(Address::has_login)
            || self.trail().is_some_and(|trail| trail.has_own_login)
    }

    fn may_use_session(&self, request: &FetchRequest) -> bool {
        !self.has_own_credentials(request) && !self.trail().is_some_and(|trail| trail.is_out_of_session)
    }

    /// The session whose cookies go with `request`.
    pub(crate) fn session(&self, request: &FetchRequest, job: &JobAccess) -> Option<Arc<Session>> {
        job.sessions.get(request.address.host()).filter(|_| self.may_use_session(request))
    }

    /// Has the item sign in by itself from now on.
    pub(crate) fn leave_session(&self) {
        self.trail_or_new().is_out_of_session = true;
    }

    /// Where to go in place of `request`, if that is for a login host at which another item has signed in meanwhile.
    pub(crate) fn way_back(&self, request: &FetchRequest, job: &JobAccess) -> Option<Address> {
        let departure = self.trail()?.departure.take()?;
        let session = job.sessions.get(&departure.from)?;
        let is_for_login_host = *request.address.host() == departure.to && departure.to == session.login_host;
        let was_tried = departure.session.is_some_and(|sent| Arc::ptr_eq(&sent, &session));
        if !is_for_login_host || was_tried || !self.may_use_session(request) {
            return None;
        }
        let has_turned_back = std::mem::replace(&mut self.trail()?.has_turned_back, true);
        if has_turned_back { None } else { Some(departure.start) }
    }

    /// Keeps the cookies of a reply from `address` for this item.
    pub(crate) fn keep_cookies(&self, reply: &HeaderMap, address: &Address) {
        for cookie in reply.get_all(SET_COOKIE).iter().filter_map(|cookie| str::from_utf8(cookie.as_bytes()).ok()) {
            // A cookie that a browser would refuse is not kept either.
            let _ = self.trail_or_new().cookies.parse(cookie, address.url());
        }
    }

    /// Learns from the reply to `request`, which had the cookies of `session`.
    pub(crate) fn handle_reply(
        &self,
        request: &FetchRequest,
        reply: &HeaderMap,
        kind: &ReplyKind,
        job: &JobAccess,
        session: Option<Arc<Session>>,
    ) {
        let host = request.address.host();
        let target = match kind {
            ReplyKind::Redirect { target: Ok(target), .. } => Some(target),
            _ => None,
        };
        let round_trip = self.trail().and_then(|mut trail| trail.round_trip.take_if(|trip| trip.host == *host));
        if target.is_some() || round_trip.is_some() {
            self.keep_cookies(reply, &request.address);
        }
        if let Some(round_trip) = round_trip
            && !matches!(kind, ReplyKind::Refused(_))
            && !self.has_own_credentials(request)
        {
            let mut trail = self.trail_or_new();
            if trail.cookies.iter_unexpired().any(|cookie| cookie.domain.matches(request.address.url())) {
                let won = Session { cookies: trail.cookies.clone(), login_host: round_trip.login_host.clone() };
                job.sessions.insert(host, Arc::new(won));
            }
            // The cookie that counts may be set a few redirects later.
            if target.is_some_and(|target| target.host() == host) {
                trail.round_trip = Some(round_trip);
            }
        }
        if let Some(target) = target.filter(|target| target.host() != host) {
            let start = request.listed.as_ref().unwrap_or(&request.address).clone();
            let mut trail = self.trail_or_new();
            trail.has_own_login |= start.has_login();
            trail.handle_move(Departure { from: host.clone(), to: target.host().clone(), start, session });
        }
    }
}
