//! A message that is shown once, on the page that a form leads to. It gets there in a cookie.

use std::convert::Infallible;

use axum::http::{HeaderMap, HeaderValue};
use axum::response::{IntoResponseParts, ResponseParts};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use cookie::time::Duration;
use serde::{Deserialize, Serialize};

use crate::web::cookies;
use crate::web::site::WebApp;

const COOKIE: &str = "haul_notice";
/// The cookie has only to outlast a redirect. Chosen, not measured.
const LIFETIME: Duration = Duration::minutes(1);
/// Keeps the cookie within the 4,096 bytes that browsers take (RFC 6265, section 6.1).
const MAX_TEXT_BYTES: usize = 1400;

/// A handler returns it together with its redirect.
#[derive(Clone, Deserialize, Serialize)]
pub(in crate::web) struct Notice {
    pub(in crate::web) text: String,
    /// Something to copy, which cannot be shown again.
    pub(in crate::web) secret: Option<String>,
}

impl Notice {
    pub(in crate::web) fn new(text: impl Into<String>) -> Self {
        let mut text = text.into();
        text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
        Self { text, secret: None }
    }

    pub(in crate::web) fn with_secret(self, secret: String) -> Self {
        Self { secret: Some(secret), ..self }
    }

    pub(super) fn to_cookie(&self, site: &WebApp, request: &HeaderMap) -> HeaderValue {
        let json = serde_json::to_vec(self).unwrap_or_default();
        cookies::set(site, request, COOKIE, &URL_SAFE_NO_PAD.encode(json), LIFETIME)
    }

    pub(super) fn from_cookie(request: &HeaderMap) -> Option<Self> {
        serde_json::from_slice(&URL_SAFE_NO_PAD.decode(cookies::get(request, COOKIE)?).ok()?).ok()
    }

    pub(super) fn remove_cookie(site: &WebApp, request: &HeaderMap) -> HeaderValue {
        cookies::remove(site, request, COOKIE)
    }
}

impl IntoResponseParts for Notice {
    type Error = Infallible;

    fn into_response_parts(self, mut parts: ResponseParts) -> Result<ResponseParts, Infallible> {
        parts.extensions_mut().insert(self);
        Ok(parts)
    }
}
