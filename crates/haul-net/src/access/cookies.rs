//! Cookies from a `cookies.txt` file, and which cookies a request carries.

use std::cmp::Reverse;
use std::time::SystemTime;

use cookie_store::{Cookie, CookieStore};
use url::Url;

/// Domain, subdomains, path, secure, expiry, name and value.
const FIELDS: usize = 7;

/// Reads the Netscape format that curl, wget and browsers' add-ons write. The error never repeats a line.
pub(super) fn parse_cookies(text: &str, now: SystemTime) -> Result<CookieStore, String> {
    let now = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs_f64();
    let mut store = CookieStore::default();
    for (line, number) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
        let line = line.trim_start();
        let line = line.strip_prefix("#HttpOnly_").unwrap_or(line);
        if line.trim().is_empty() || line.starts_with('#') {
            continue;
        }
        // An editor may have turned the tabs into spaces.
        let fields: Vec<&str> =
            if line.contains('\t') { line.splitn(FIELDS, '\t').collect() } else { line.split_whitespace().collect() };
        let malformed =
            || format!("line {number} is not in the Netscape format, which has seven fields with tabs between them");
        let [domain, has_subdomains, path, is_secure, expiry, name, value @ ..] = &fields[..] else {
            return Err(malformed());
        };
        let expiry: f64 = if expiry.is_empty() { 0.0 } else { expiry.parse().map_err(|_| malformed())? };
        // A cookie for the session has the expiry 0.
        if expiry > 0.0 && expiry < now {
            continue;
        }
        let Ok(url) = Url::parse(&format!("https://{}/", domain.trim_start_matches('.'))) else { continue };
        let mut cookie = format!("{name}={}; Path={path}", value.join(" "));
        if has_subdomains.eq_ignore_ascii_case("true") {
            cookie += &format!("; Domain={}", url.host_str().unwrap_or_default());
        }
        if is_secure.eq_ignore_ascii_case("true") {
            cookie += "; Secure";
        }
        // A cookie that a browser would refuse is not kept either.
        let _ = store.parse(&cookie, &url);
    }
    Ok(store)
}

/// The `name=value` pairs for `url`, those with longer paths first (RFC 6265, section 5.4). A cookie hides those of its
/// name in later stores.
pub(crate) fn cookie_pairs<'a>(stores: impl Iterator<Item = &'a CookieStore>, url: &Url) -> Vec<String> {
    let mut cookies: Vec<&Cookie<'_>> = Vec::new();
    for store in stores {
        let mut matching = store.matches(url);
        matching.retain(|cookie| !cookies.iter().any(|earlier| earlier.name() == cookie.name()));
        cookies.extend(matching);
    }
    cookies.sort_by_key(|cookie| Reverse(cookie.path.len()));
    cookies.iter().map(|cookie| format!("{}={}", cookie.name(), cookie.value())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn longer_paths_come_first_and_a_fresher_store_hides_a_name() {
        let store = |cookies: &[(&str, &str, &str)]| {
            let line =
                |(path, name, value): &(&str, &str, &str)| format!("a.test FALSE {path} FALSE 0 {name} {value}\n");
            parse_cookies(&String::from_iter(cookies.iter().map(line)), SystemTime::now()).unwrap()
        };
        let file =
            store(&[("/", "z", "1"), ("/", "id", "wide"), ("/", "a", "2"), ("/d/e", "id", "own"), ("/d", "m", "old")]);
        let fresh = store(&[("/d", "m", "new")]);
        let pairs = cookie_pairs([&fresh, &file].into_iter(), &"http://a.test/d/e/f".parse().unwrap());
        assert_eq!(pairs, ["id=own", "m=new", "z=1", "id=wide", "a=2"]);
    }

    #[test]
    fn a_cookie_goes_where_its_line_says() {
        let text = "# Netscape HTTP Cookie File\n.a.test\tTRUE\t/\tFALSE\t0\twide\t1\n#HttpOnly_a.test\tFALSE\t/in\tTRUE\t\town\t2\r\n\
                    a.test\tFALSE\t/\tFALSE\t5\told\t3\na.test FALSE / FALSE 99999999999 empty\n";
        let store = parse_cookies(text, SystemTime::now()).unwrap();
        let names = |url: &str| {
            let mut names: Vec<String> =
                store.get_request_values(&url.parse().unwrap()).map(|(name, _)| name.into()).collect();
            names.sort();
            names
        };
        assert_eq!(names("https://a.test/in/f"), ["empty", "own", "wide"]);
        assert_eq!(names("http://a.test/in/f"), ["empty", "wide"]);
        assert_eq!(names("https://cdn.a.test/in/f"), ["wide"]);
        assert!(names("https://b.test/").is_empty());
        assert!(parse_cookies("session=secret", SystemTime::now()).is_err_and(|why| !why.contains("secret")));
    }
}
