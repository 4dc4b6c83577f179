//! Addresses within this site, as a path and perhaps a query.

use axum::http::Uri;
use url::form_urlencoded;

/// nginx's default limit for a request's first line.
const MAX_ADDRESS_BYTES: usize = 8192;

/// Whether a browser that is sent to `address` stays on this site. Browsers read `\` as `/`, and skip tabs and line
/// breaks (the URL Standard, section 4.4).
pub(super) fn is_local(address: &str) -> bool {
    address.len() <= MAX_ADDRESS_BYTES
        && address.bytes().all(|byte| byte.is_ascii_graphic())
        && address.strip_prefix('/').is_some_and(|rest| !rest.starts_with(['/', '\\']))
}

/// Whether the path is one of those that answer programs, and not a page's.
pub(super) fn is_for_programs(path: &str) -> bool {
    path.starts_with("/api/") || path == "/healthz" || path == "/metrics"
}

pub(super) fn of(uri: &Uri) -> &str {
    uri.path_and_query().map_or("/", |address| address.as_str())
}

/// The value of a parameter in the query.
pub(super) fn parameter(uri: &Uri, name: &str) -> Option<String> {
    let mut pairs = form_urlencoded::parse(uri.query()?.as_bytes());
    pairs.find(|(found, _)| found == name).map(|(_, value)| value.into_owned())
}

pub(super) fn with_parameter(address: &str, name: &str, value: &str) -> String {
    let separator = if address.contains('?') { '&' } else { '?' };
    let value = String::from_iter(form_urlencoded::byte_serialize(value.as_bytes()));
    format!("{address}{separator}{name}={value}")
}

pub(super) fn without_parameter(uri: &Uri, name: &str) -> String {
    let pairs = uri.query().into_iter().flat_map(|query| query.split('&'));
    let others = Vec::from_iter(pairs.filter(|pair| pair.split('=').next() != Some(name)));
    if others.is_empty() { uri.path().into() } else { format!("{}?{}", uri.path(), others.join("&")) }
}

/// Where to look for the page of a form whose own address has none. It is one segment up, but for two forms.
pub(super) fn above_form(path: &str) -> &str {
    match path {
        "/downloads" => "/?files",
        "/sign-out" => "/account",
        _ => path.rsplit_once('/').map(|(parent, _)| parent).filter(|parent| is_local(parent)).unwrap_or("/"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_paths_of_this_site_are_local() {
        for local in ["/", "/jobs?cursor=1", "/library?q=https://a.test//b"] {
            assert!(is_local(local), "{local}");
        }
        for other in ["", "jobs", "//a.test", "/\\a.test", "/\t/a.test", "https://a.test/", "/\r\nset-cookie: a=b"] {
            assert!(!is_local(other), "{other:?}");
        }
    }
}
