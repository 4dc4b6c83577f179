//! Reads cookies, and sets them with the attributes that all of them have.

use axum::http::{HeaderMap, HeaderValue, header};
use cookie::time::Duration;
use cookie::{Cookie, SameSite};

use super::site::WebApp;

pub(super) fn get(headers: &HeaderMap, name: &str) -> Option<String> {
    let lines = headers.get_all(header::COOKIE).iter();
    let cookies = lines.flat_map(|line| Cookie::split_parse(String::from_utf8_lossy(line.as_bytes())));
    cookies.flatten().find(|cookie| cookie.name() == name).map(|cookie| cookie.value().into())
}

/// The `Set-Cookie` header for a reply to `request`. The value is in URL-safe Base64, and a life of zero removes it.
pub(super) fn set(site: &WebApp, request: &HeaderMap, name: &str, value: &str, life: Duration) -> HeaderValue {
    let is_secure =
        site.url.starts_with("https:") || request.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https");
    let cookie = Cookie::build((name, value)).path("/").http_only(true).same_site(SameSite::Lax);
    cookie.secure(is_secure).max_age(life).to_string().try_into().expect("Base64 is fit for a header")
}

pub(super) fn remove(site: &WebApp, request: &HeaderMap, name: &str) -> HeaderValue {
    set(site, request, name, "", Duration::ZERO)
}
