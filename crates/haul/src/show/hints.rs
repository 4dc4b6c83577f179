//! The flags that may help with a failure. They are no part of its cause, which programs and web pages show too.

use haul_engine::{Cause, CauseKind};

pub(crate) fn hint(cause: &Cause) -> Option<&'static str> {
    // A proxy's refusal has a status too, but is not about the site.
    if cause.to_string().contains("the proxy") {
        return Some("--proxy sets the proxy, and --proxy '' uses none");
    }
    Some(match cause.kind() {
        CauseKind::Status(401) => {
            "401 asks for a valid login. --user and -H give one to the listed host, and --netrc to any, also after a redirect"
        }
        CauseKind::Status(403) => {
            "403 may mean an expired link, or a site that wants a login (--user, --cookies, -H) or another --user-agent"
        }
        CauseKind::Status(429) => "429 is a rate limit. Try again later, or stay under it with --rate or --per-host",
        CauseKind::Status(503) => {
            "503 may mean too many requests. Try again later, or with a lower --per-host or --rate"
        }
        CauseKind::Silent => "--timeout sets how long a server may be silent, as in --timeout 5m",
        CauseKind::Broken => "for connections that keep breaking, raise --retries, or try --per-host 1 or --http1.1",
        CauseKind::TooLarge => "--max-size sets the limit on a file's size, up to what the destination allows",
        _ => return None,
    })
}
