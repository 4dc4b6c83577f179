//! What one item adds to its requests.

use std::sync::OnceLock;

use cookie_store::CookieStore;
use http::{HeaderName, HeaderValue};
use parking_lot::{Mutex, MutexGuard};
use url::Url;

use super::headers::parse_header;

/// An item's own headers, and the cookies that its redirects have set. Use one for all of the item's requests.
#[derive(Default)]
pub struct ItemAccess {
    headers: Vec<(HeaderName, HeaderValue)>,
    /// Made by the first cookie, so that other items neither allocate nor lock.
    cookies: OnceLock<Box<Mutex<CookieStore>>>,
}

impl ItemAccess {
    /// Takes an item's headers as names and values. One that fails [`check_header`](crate::check_header) is left out.
    pub fn new(headers: &[(String, String)]) -> Self {
        let headers = headers.iter().filter_map(|(name, value)| parse_header(name, value).ok()).collect();
        Self { headers, cookies: OnceLock::new() }
    }

    pub(crate) fn headers(&self) -> &[(HeaderName, HeaderValue)] {
        &self.headers
    }

    pub(crate) fn cookies(&self) -> Option<MutexGuard<'_, CookieStore>> {
        self.cookies.get().map(|cookies| cookies.lock())
    }

    pub(crate) fn keep_cookie(&self, set_cookie: &str, from: &Url) {
        // A cookie that a browser would refuse is not kept either.
        let _ = self.cookies.get_or_init(Box::default).lock().parse(set_cookie, from);
    }
}
