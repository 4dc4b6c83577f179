//! A user and a password, and the forms in which they are given.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use haul_core::address::Address;
use http::HeaderValue;
use percent_encoding::percent_decode_str;

/// A user, and a password if one was given.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Login {
    pub(crate) user: String,
    pub(crate) password: Option<String>,
}

impl Login {
    pub(super) fn new(user: &str, password: &str) -> Option<Self> {
        if user.is_empty() {
            return None;
        }
        Some(Self { user: user.into(), password: (!password.is_empty()).then(|| password.into()) })
    }

    pub(super) fn in_url(address: &Address) -> Option<Self> {
        let decoded = |part| percent_decode_str(part).decode_utf8_lossy();
        Self::new(&decoded(address.url().username()), &decoded(address.url().password().unwrap_or_default()))
    }

    /// Items, jobs and sites all hold their logins as Basic credentials (RFC 7617).
    pub(super) fn in_header(authorization: &HeaderValue) -> Option<Self> {
        let bytes = STANDARD.decode(authorization.as_bytes().strip_prefix(b"Basic ")?).ok()?;
        let (user, password) = str::from_utf8(&bytes).ok()?.split_once(':')?;
        Self::new(user, password)
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login").field("user", &self.user).finish_non_exhaustive()
    }
}
