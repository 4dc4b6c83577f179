//! The headers of a request, and which of them may leave the origin that they were meant for.

use cookie_store::CookieStore;
use haul_core::address::Address;
use haul_core::fetch::Request;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;

use crate::Site;
use crate::credentials::Netrc;
use crate::net::basic;

/// Headers that say nothing secret, and so follow a redirect to another origin.
const TRAVELLING: [HeaderName; 5] =
    [header::ACCEPT, header::ACCEPT_LANGUAGE, header::CACHE_CONTROL, header::REFERER, header::USER_AGENT];
/// Headers that haul's checks depend on.
const RESERVED: [HeaderName; 6] = [
    header::RANGE,
    header::IF_RANGE,
    header::CONNECTION,
    header::CONTENT_LENGTH,
    header::TRANSFER_ENCODING,
    header::UPGRADE,
];
const WANT_DIGEST: HeaderName = HeaderName::from_static("want-repr-digest");
const S3_CHECKSUM_MODE: HeaderName = HeaderName::from_static("x-amz-checksum-mode");

/// How a job asks.
pub(crate) struct Asking {
    /// For the listed hosts.
    headers: HeaderMap,
    sites: Vec<(Site, HeaderMap)>,
    pub(crate) netrc: Netrc,
    pub(crate) cookies: Option<CookieStore>,
}

/// What an item adds to its requests.
pub(super) struct Own<'a> {
    pub(super) headers: &'a [(String, String)],
    /// The cookies that were set on its way.
    pub(super) jar: Option<&'a CookieStore>,
    pub(super) has_checksum: bool,
    /// Whether any of its listed URLs is a plain `http` one.
    pub(super) is_plain: bool,
}

fn header_map(headers: &[(String, String)], login: Option<&(String, String)>) -> Result<HeaderMap, String> {
    let mut map: HeaderMap =
        headers.iter().map(|(name, value)| Asking::check_header(name, value)).collect::<Result<_, _>>()?;
    if let Some((user, password)) = login {
        map.entry(header::AUTHORIZATION).or_insert(basic(user.as_bytes(), password.as_bytes()));
    }
    Ok(map)
}

/// Adds those of `more` that `may_go` and that `headers` has no value for.
fn add_missing(headers: &mut HeaderMap, more: &HeaderMap, may_go: impl Fn(&HeaderName) -> bool) {
    for name in more.keys().filter(|name| may_go(name)) {
        if !headers.contains_key(name) {
            headers.extend(more.get_all(name).iter().map(|value| (name.clone(), value.clone())));
        }
    }
}

impl Asking {
    /// The error never repeats a value, which may be a secret.
    pub(crate) fn new(
        headers: &[(String, String)],
        login: Option<&(String, String)>,
        sites: &[Site],
    ) -> Result<Self, String> {
        let sites = sites.iter().map(|site| Ok((site.clone(), header_map(&site.headers, site.login.as_ref())?)));
        Ok(Self {
            headers: header_map(headers, login)?,
            sites: sites.collect::<Result<_, String>>()?,
            netrc: Netrc::default(),
            cookies: None,
        })
    }

    pub(crate) fn check_header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), String> {
        let name = HeaderName::try_from(name.trim())
            .map_err(|_| "a header's name may hold only letters, digits and dashes")?;
        if RESERVED.contains(&name) {
            return Err(format!("haul sets the {name} header itself"));
        }
        let mut value =
            HeaderValue::try_from(value.trim()).map_err(|_| format!("the {name} header holds a control character"))?;
        value.set_sensitive(!TRAVELLING.contains(&name));
        Ok((name, value))
    }

    /// The headers for `request`. The item's own come before the job's, and those before the site's.
    pub(super) fn headers(&self, request: &Request, own: Own<'_>) -> HeaderMap {
        let (address, mut headers) = (&request.address, HeaderMap::with_capacity(10));
        let may_go = |name: &HeaderName| request.home.is_some() || TRAVELLING.contains(name);
        headers.extend(
            own.headers
                .iter()
                .filter_map(|(name, value)| Self::check_header(name, value).ok())
                .filter(|own| may_go(&own.0)),
        );
        add_missing(&mut headers, &self.headers, may_go);
        let mut login = login(address).or_else(|| login(request.home.as_ref()?));
        // What is kept for a host goes to it after a redirect too, but never in the clear if the list said https.
        if own.is_plain || address.url().scheme() == "https" {
            let site = self
                .sites
                .iter()
                .filter_map(|(site, headers)| Some((site.fit(address.host())?, headers)))
                .max_by_key(|site| site.0);
            if let Some((_, site)) = site {
                add_missing(&mut headers, site, |name| login.is_none() || name != header::AUTHORIZATION);
            }
            let kept = || self.netrc.login(address.url().host_str()?, request.home.is_some());
            login = login.or_else(|| kept().map(|(user, password)| basic(user.as_bytes(), password.as_bytes())));
        }
        if let Some(login) = login {
            headers.entry(header::AUTHORIZATION).or_insert(login);
        }
        add_cookies(
            &mut headers,
            own.jar.into_iter().chain(&self.cookies).flat_map(|jar| jar.get_request_values(address.url())),
        );

        // S3 refuses an x-amz header that a signature does not cover.
        let is_unsigned = !address.is_signed() && !headers.contains_key(header::AUTHORIZATION);
        let mut default = |name, value| _ = headers.entry(name).or_insert(HeaderValue::from_static(value));
        default(header::USER_AGENT, concat!("haul/", env!("CARGO_PKG_VERSION")));
        default(header::ACCEPT, "*/*");
        // Offsets count encoded bytes, and a file is saved as it was published.
        default(header::ACCEPT_ENCODING, "identity");
        if !own.has_checksum && request.range.is_none_or(|range| range.0 == 0) {
            default(WANT_DIGEST, "sha-256=10");
            if is_unsigned {
                default(S3_CHECKSUM_MODE, "ENABLED");
            }
        }

        match request.range {
            Some((0, None)) => drop(headers.insert(header::RANGE, HeaderValue::from_static("bytes=0-"))),
            Some((first, None)) => set(&mut headers, header::RANGE, format!("bytes={first}-")),
            Some((first, Some(last))) => set(&mut headers, header::RANGE, format!("bytes={first}-{last}")),
            None => {}
        }
        if let Some(have) = &request.unless {
            match (&have.etag, have.modified_at()) {
                (Some(etag), _) => set(&mut headers, header::IF_NONE_MATCH, etag.clone()),
                (None, Some(at)) if !have.just_modified => {
                    set(&mut headers, header::IF_MODIFIED_SINCE, httpdate::fmt_http_date(at))
                }
                _ => {}
            }
        }
        headers
    }
}

fn set(headers: &mut HeaderMap, name: HeaderName, value: String) {
    if let Ok(value) = HeaderValue::try_from(value) {
        headers.insert(name, value);
    }
}

/// The Basic credentials that are written in a URL.
fn login(address: &Address) -> Option<HeaderValue> {
    let url = address.url();
    let decoded = |part| Vec::from_iter(percent_decode_str(part));
    (!url.username().is_empty() || url.password().is_some())
        .then(|| basic(&decoded(url.username()), &decoded(url.password().unwrap_or_default())))
}

/// A request has one Cookie header (RFC 6265, section 5.4). Of two cookies with one name, the first is the fresher.
fn add_cookies<'a>(headers: &mut HeaderMap, cookies: impl Iterator<Item = (&'a str, &'a str)>) {
    let mut names = Vec::new();
    let is_new = |(name, _): &(&'a str, &str)| (!names.contains(name)).then(|| names.push(*name)).is_some();
    let mut pairs: Vec<String> = cookies.filter(is_new).map(|(name, value)| format!("{name}={value}")).collect();
    if !pairs.is_empty() {
        pairs.extend(headers.get_all(header::COOKIE).iter().filter_map(|given| given.to_str().ok()).map(str::to_owned));
        set(headers, header::COOKIE, pairs.join("; "));
    }
}

/// Keeps the cookies that a redirect sets, for the rest of its item's way.
pub(super) fn keep_cookies(jar: &mut Option<Box<CookieStore>>, from: &Address, headers: &HeaderMap) {
    for cookie in headers.get_all(header::SET_COOKIE).iter().filter_map(|cookie| cookie.to_str().ok()) {
        // A cookie that a browser would refuse is not kept either.
        let _ = jar.get_or_insert_default().parse(cookie, from.url());
    }
}
