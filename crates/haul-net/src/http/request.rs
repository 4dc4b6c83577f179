//! The headers of a request, and which of them may leave the origin that they were meant for.

use bytes::Bytes;
use haul_core::address::Address;
use haul_core::request::{ConnectionUse, FetchRequest, RequestedRange};
use haul_core::version::Version;
use http::Method;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;

use crate::access::{ItemAccess, JobAccess, Session, basic_auth, cookie_pairs, is_harmless};

const USER_AGENT: &str = concat!("haul/", env!("CARGO_PKG_VERSION"));
const WANT_DIGEST: HeaderName = HeaderName::from_static("want-repr-digest");
const S3_CHECKSUM_MODE: HeaderName = HeaderName::from_static("x-amz-checksum-mode");
/// Room for haul's own seven headers and a few of the user's.
const USUAL_HEADERS: usize = 10;

/// A request that is ready for either version of HTTP.
pub(super) struct HttpRequest<'a> {
    pub(super) method: Method,
    pub(super) address: &'a Address,
    pub(super) headers: HeaderMap,
    pub(super) body: Bytes,
    pub(super) connection: ConnectionUse,
}

impl<'a> HttpRequest<'a> {
    /// The GET for `request`. The item's own headers win over the job's, and those over the site's.
    pub(super) fn for_fetch(
        request: &'a FetchRequest,
        job: &JobAccess,
        item: &ItemAccess,
        session: Option<&Session>,
    ) -> Self {
        let mut headers = HeaderMap::with_capacity(USUAL_HEADERS);
        let may_send = |name: &HeaderName| request.listed.is_some() || is_harmless(name);
        headers.extend(item.headers().iter().filter(|(name, _)| may_send(name)).cloned());
        add_missing(&mut headers, &job.headers, may_send);
        add_credentials(&mut headers, request, job);
        add_cookies(&mut headers, &request.address, job, item, session);
        add_own_headers(&mut headers, request);
        Self {
            method: Method::GET,
            address: &request.address,
            headers,
            body: Bytes::new(),
            connection: request.connection,
        }
    }
}

/// The headers of a GET for a protocol on top of HTTP that has its own way to sign in. Of the user's headers, it has
/// those that it `may_send`.
pub(crate) fn headers_without_logins(
    request: &FetchRequest,
    job: &JobAccess,
    item: &ItemAccess,
    may_send: impl Fn(&HeaderName) -> bool,
) -> HeaderMap {
    let mut headers = HeaderMap::with_capacity(USUAL_HEADERS);
    headers.extend(item.headers().iter().filter(|(name, _)| may_send(name)).cloned());
    add_missing(&mut headers, &job.headers, &may_send);
    if let Some(site_headers) = job.site_headers(request.address.host()) {
        add_missing(&mut headers, site_headers, &may_send);
    }
    add_own_headers(&mut headers, request);
    headers
}

/// Adds haul's defaults, and the headers that say which bytes `request` wants.
fn add_own_headers(headers: &mut HeaderMap, request: &FetchRequest) {
    add_default(headers, header::USER_AGENT, USER_AGENT);
    add_default(headers, header::ACCEPT, "*/*");
    // Offsets count encoded bytes, and a file is saved as it was published.
    add_default(headers, header::ACCEPT_ENCODING, "identity");
    if request.wants_checksum && request.range.is_none_or(|range| range.start == 0) {
        ask_for_checksum(headers, &request.address);
    }
    if let Some(range) = request.range {
        add_range(headers, range);
    }
    if let Some(saved) = &request.saved_version {
        add_condition(headers, saved);
    }
}

/// Adds those of `more` that may be sent and that `headers` has no value for.
fn add_missing(headers: &mut HeaderMap, more: &HeaderMap, may_send: impl Fn(&HeaderName) -> bool) {
    for name in more.keys() {
        if may_send(name) && !headers.contains_key(name) {
            for value in more.get_all(name) {
                headers.append(name, value.clone());
            }
        }
    }
}

fn add_default(headers: &mut HeaderMap, name: HeaderName, value: &'static str) {
    headers.entry(name).or_insert(HeaderValue::from_static(value));
}

fn set(headers: &mut HeaderMap, name: HeaderName, value: String) {
    if let Ok(value) = HeaderValue::try_from(value) {
        headers.insert(name, value);
    }
}

/// Adds the site's headers and a login: the one in the URL, or else the site's, or else the one in `.netrc`.
fn add_credentials(headers: &mut HeaderMap, request: &FetchRequest, job: &JobAccess) {
    let address = &request.address;
    let mut login = login_in_url(address).or_else(|| login_in_url(request.listed.as_ref()?));
    // What is stored for a host goes to it after a redirect too, but never in the clear if the list said https.
    if request.has_cleartext_source || address.is_encrypted() {
        if let Some(site_headers) = job.site_headers(address.host()) {
            add_missing(headers, site_headers, |name| login.is_none() || name != header::AUTHORIZATION);
        }
        login = login.or_else(|| login_in_netrc(request, job));
    }
    if let Some(login) = login {
        headers.entry(header::AUTHORIZATION).or_insert(login);
    }
}

pub(super) fn login_in_url(address: &Address) -> Option<HeaderValue> {
    if !address.has_login() {
        return None;
    }
    let url = address.url();
    let user: Vec<u8> = percent_decode_str(url.username()).collect();
    let password: Vec<u8> = percent_decode_str(url.password().unwrap_or_default()).collect();
    Some(basic_auth(&user, &password))
}

fn login_in_netrc(request: &FetchRequest, job: &JobAccess) -> Option<HeaderValue> {
    let mut login = job.netrc.login(request.address.url().host_str()?);
    // The default login goes only to listed hosts, so that no redirect can collect it.
    if login.is_none() && request.listed.is_some() {
        login = job.netrc.default_login();
    }
    let (user, password) = login?;
    Some(basic_auth(user.as_bytes(), password.as_bytes()))
}

/// A request has one Cookie header (RFC 6265, section 5.4).
fn add_cookies(
    headers: &mut HeaderMap,
    address: &Address,
    job: &JobAccess,
    item: &ItemAccess,
    session: Option<&Session>,
) {
    let trail = item.trail();
    let freshest_first =
        [trail.as_ref().map(|trail| &trail.cookies), session.map(|session| &session.cookies), job.cookies.as_ref()];
    let mut pairs = cookie_pairs(freshest_first.into_iter().flatten(), address.url());
    if pairs.is_empty() {
        return;
    }
    let given = headers.get_all(header::COOKIE).iter().filter_map(|given| given.to_str().ok());
    pairs.extend(given.map(str::to_owned));
    set(headers, header::COOKIE, pairs.join("; "));
}

fn ask_for_checksum(headers: &mut HeaderMap, address: &Address) {
    add_default(headers, WANT_DIGEST, "sha-256=10");
    // S3 refuses an x-amz header that a signature does not cover.
    if !address.is_signed() && !headers.contains_key(header::AUTHORIZATION) {
        add_default(headers, S3_CHECKSUM_MODE, "ENABLED");
    }
}

fn add_range(headers: &mut HeaderMap, range: RequestedRange) {
    match range {
        RequestedRange { start, end: None } => set(headers, header::RANGE, format!("bytes={start}-")),
        RequestedRange { start, end: Some(end) } => set(headers, header::RANGE, format!("bytes={start}-{}", end - 1)),
    }
}

fn add_condition(headers: &mut HeaderMap, saved: &Version) {
    if let Some(etag) = saved.reliable_etag() {
        set(headers, header::IF_NONE_MATCH, etag.into());
    } else if let Some(modified) = saved.reliable_date() {
        set(headers, header::IF_MODIFIED_SINCE, httpdate::fmt_http_date(modified));
    }
}
