//! Whether a user has asked for compressed bodies.

use haul_core::address::Address;
use http::header::ACCEPT_ENCODING;

use super::item::ItemAccess;
use super::job::JobAccess;

impl JobAccess {
    /// Whether the item, the job or the site of the `listed` URL has an `Accept-Encoding` that allows compression.
    pub fn asks_for_coding(&self, item: &ItemAccess, listed: &Address) -> bool {
        let of_item = item.headers().iter().find(|(name, _)| name == ACCEPT_ENCODING).map(|(_, value)| value);
        let accepted = of_item
            .or_else(|| self.headers.get(ACCEPT_ENCODING))
            .or_else(|| self.site_headers(listed.host())?.get(ACCEPT_ENCODING));
        accepted.is_some_and(|codings| !codings.is_empty() && !codings.as_bytes().eq_ignore_ascii_case(b"identity"))
    }
}
