//! A request as it goes on the wire.

use haul_core::cause::{Cause, CauseKind};
use http::header::{HOST, HeaderName, PROXY_AUTHORIZATION};

use crate::connect::ForwardProxy;
use crate::http::request::HttpRequest;

/// Adds `request` to `wire`. One with a body must have its `Content-Length`.
pub(super) fn encode(request: &HttpRequest<'_>, proxy: Option<&ForwardProxy>, wire: &mut Vec<u8>) -> Result<(), Cause> {
    let HttpRequest { method, address, headers, body, .. } = request;
    if !address.target().bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Cause::new(CauseKind::BadRow, "the URL cannot be sent: it has a space or a control character"));
    }
    let origin = if proxy.is_some() { address.host().as_str() } else { "" };
    for part in [method.as_str(), " ", origin, address.target(), " HTTP/1.1\r\n"] {
        wire.extend_from_slice(part.as_bytes());
    }

    let host = headers.get(HOST).map_or(address.host().authority().as_bytes(), |given| given.as_bytes());
    add_header(wire, &HOST, host);
    let proxy_login = proxy.and_then(|proxy| proxy.authorization.as_ref());
    for (name, value) in headers {
        let is_replaced = name == HOST || (name == PROXY_AUTHORIZATION && proxy_login.is_some());
        if !is_replaced {
            add_header(wire, name, value.as_bytes());
        }
    }
    if let Some(login) = proxy_login {
        add_header(wire, &PROXY_AUTHORIZATION, login.as_bytes());
    }
    wire.extend_from_slice(b"\r\n");
    wire.extend_from_slice(body);
    Ok(())
}

/// Each word of the name gets a capital, since some servers know a header in no other spelling.
fn add_header(wire: &mut Vec<u8>, name: &HeaderName, value: &[u8]) {
    let start = wire.len();
    wire.extend_from_slice(name.as_ref());
    for word in wire[start..].split_mut(|&byte| byte == b'-') {
        if let Some(first) = word.first_mut() {
            first.make_ascii_uppercase();
        }
    }
    wire.extend_from_slice(b": ");
    wire.extend_from_slice(value);
    wire.extend_from_slice(b"\r\n");
}
