//! URLs without their secrets.

use super::query::{is_any, is_secret, may_be_grant};
use super::scheme::Scheme;

/// Hides the login and any signature or token in text that was meant as a URL, valid or not.
pub fn redact(url: &str) -> String {
    let is_secret_key = |key: &str| is_secret(key) || key.eq_ignore_ascii_case("key");
    redact_where(url, |pair| pair.split_once('=').is_some_and(|(key, _)| is_secret_key(key)))
}

/// Hides the login, and the values that their keys show to be signatures, tokens or passwords of any scheme. The rest
/// stays, so that a report still tells its files apart.
pub fn redact_for_report(url: &str) -> String {
    const KEYS: &[&str] =
        &["auth", "authorization", "pass", "passwd", "pwd", "sid", "ticket", "hdnts", "hdnea", "sign"];
    const ENDINGS: &[&str] = &[
        "sig",
        "signature",
        "token",
        "secret",
        "password",
        "key",
        "keyid",
        "accessid",
        "session",
        "sessionid",
        "sessid",
    ];
    let is_secret_key = |key: &str| {
        let letters = key.to_ascii_lowercase().replace(['-', '_'], "");
        is_secret(key) || is_any(key, KEYS) || ENDINGS.iter().any(|ending| letters.ends_with(ending))
    };
    redact_where(url, |pair| pair.split_once('=').is_some_and(|(key, _)| is_secret_key(key)))
}

/// Hides what [`redact_for_report`] does in each URL of a list's cell, or all of it if its heading names a secret.
pub fn redact_cell(heading: &str, cell: &str) -> String {
    const DELIMITERS: [char; 8] = [' ', '\t', '\r', '\n', '"', '<', '>', '|'];
    if is_secret(heading) && !cell.is_empty() {
        return "***".into();
    }
    let mut redacted = String::new();
    for piece in cell.split_inclusive(DELIMITERS) {
        let word = piece.trim_end_matches(DELIMITERS);
        let Some((scheme, rest)) = word.split_once("://") else {
            redacted += piece;
            continue;
        };
        redacted += scheme;
        // Several URLs may be joined by a character that URLs can hold too, and one may be in the query of another.
        for url in redact_for_report(rest).split("://") {
            redacted += "://";
            redacted += &redact_for_report(url);
        }
        redacted += &piece[word.len()..];
    }
    redacted
}

/// Hides more than [`redact`]: every value of the query that could be a secret of a scheme that haul does not know.
/// Logs get pasted into bug reports, and nobody needs to fetch a URL from one.
pub fn redact_for_log(url: &str) -> String {
    /// Random tokens have at least 64 bits, which is this many letters of base64.
    const SHORTEST_TOKEN: usize = 11;
    const WORDS: &[&str] = &["key", "pass", "pwd", "secret", "session", "sid", "cred", "code", "ticket"];
    redact_where(url, |pair| {
        let (key, value) = pair.split_once('=').unwrap_or(("", pair));
        let key = key.to_ascii_lowercase();
        value.len() >= SHORTEST_TOKEN || may_be_grant(&key) || WORDS.iter().any(|word| key.contains(word))
    })
}

fn redact_where(url: &str, is_hidden: impl Fn(&str) -> bool) -> String {
    // A key may hold a question mark, and has no query. Only a mistaken URL of a bucket has a login.
    if Scheme::of(url) == Some(Scheme::S3) {
        return redact_login(url);
    }
    let Some((front, query)) = url.split_once('?') else { return redact_login(url) };
    let redact_pair = |pair: &str| match pair.split_once('=') {
        _ if !is_hidden(pair) => pair.to_owned(),
        Some((key, _)) => format!("{key}=***"),
        None => "***".into(),
    };
    let pairs: Vec<String> = query.split('&').map(redact_pair).collect();
    format!("{}?{}", redact_login(front), pairs.join("&"))
}

/// `url` has no query.
fn redact_login(url: &str) -> String {
    let start = url.find("://").map_or(0, |at| at + "://".len());
    let (scheme, rest) = url.split_at(start);
    let authority = rest.split('/').next().unwrap_or_default();
    // What cannot be a host and a port may be the start of a login whose password has a slash.
    let has_bad_port = authority.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err());
    let may_hold_login = if has_bad_port && !authority.contains(['@', ']']) { rest } else { authority };
    match may_hold_login.rfind('@') {
        Some(at) => format!("{scheme}***{}", &rest[at..]),
        None => url.to_owned(),
    }
}
