//! Which headers a user may set, and which of them count as secret.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{self, HeaderName, HeaderValue};

use crate::error::SettingError;

/// Headers that say nothing secret, and so follow a redirect to another origin.
const HARMLESS: [HeaderName; 5] =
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

pub(crate) fn is_harmless(name: &HeaderName) -> bool {
    HARMLESS.contains(name)
}

/// Checks that a header from a user or a list can be sent.
pub fn check_header(name: &str, value: &str) -> Result<(), SettingError> {
    parse_header(name, value).map(drop)
}

/// Any value but a harmless header's is marked as sensitive, which keeps it out of the log.
pub(crate) fn parse_header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), SettingError> {
    let Ok(name) = HeaderName::try_from(name.trim()) else {
        return Err(SettingError("a header's name may hold only letters, digits and dashes".into()));
    };
    if RESERVED.contains(&name) {
        return Err(SettingError(format!("haul sets the {name} header itself")));
    }
    let Ok(mut value) = HeaderValue::from_bytes(value.trim().as_bytes()) else {
        return Err(SettingError(format!("the {name} header holds a control character")));
    };
    value.set_sensitive(!is_harmless(&name));
    Ok((name, value))
}

/// Basic credentials (RFC 7617).
pub(crate) fn basic_auth(user: &[u8], password: &[u8]) -> HeaderValue {
    let login = STANDARD.encode([user, password].join(&b':'));
    let mut value = HeaderValue::try_from(format!("Basic {login}")).expect("base64 is valid in a header");
    value.set_sensitive(true);
    value
}
