//! The flags that may help with a failure. They are no part of its cause, which programs and web pages show too.

use haul_core::address::{Address, Scheme};
use haul_engine::{Cause, CauseKind};

pub(crate) const FOLDER_HINT: &str = "to download the files in a folder, add -r";
const NO_PATTERNS: &str = "a * in a URL is no pattern; give the folder's URL, with -r and --include '*.txt'";
const NOT_FOR_FILES: &str = "-r takes the URL of a folder; for a file, leave it out";
const SFTP_HOME: &str = "an SFTP path starts at the server's root, and sftp://HOST/~/PATH at the login's folder";
const KEEP_PACKED: &str = "with -H 'Accept-Encoding: gzip', a compressed reply is saved as it comes";
const USE_FTP_TLS: &str = "the server wants TLS, which --ftp-tls turns on";
const NO_SIGNATURE: &str =
    "AWS_PROFILE chooses other credentials, and --no-sign-request reads a public bucket without any";

/// The words of the limits on a picture, which no flag raises.
const PICTURE_LIMITS: [&str; 2] = [", over the limit of", "the picture "];

/// Hints for causes that their kind does not tell apart, each after the words by which its cause is known.
const BY_WORDS: &[(&str, &str)] = &[
    // A proxy's refusal has a status too, but is not about the site.
    ("the proxy", "--proxy sets the proxy, and --proxy '' uses none"),
    ("wants a client certificate", "--cert and --key give a client certificate"),
    ("the server's certificate", "--insecure skips the check, but then anyone on the way can read and change all"),
    ("no object with this key", "if the URL is a prefix, -r fetches the objects below it"),
    ("must be restored", "`aws s3api restore-object` restores an archived object, which can take hours"),
    ("the request was not signed", "a private bucket needs AWS credentials: set AWS_PROFILE, or run `aws configure`"),
    ("the AWS credentials may not", NO_SIGNATURE),
    ("the access key is not known", NO_SIGNATURE),
    ("the secret key is wrong", NO_SIGNATURE),
    ("the credentials have expired", NO_SIGNATURE),
    ("AWS profile", NO_SIGNATURE),
    ("HTTP/2 error", "--http1.1 avoids HTTP/2"),
    ("must use encryption", USE_FTP_TLS),
    ("TLS required", USE_FTP_TLS),
    ("Policy requires SSL", USE_FTP_TLS),
    ("close_notify", "--checksum or a list's column gives a file's checksum"),
    (", the server says ", "if a CDN has changed the file and not its digest, --no-server-digest saves it"),
    ("is a folder", FOLDER_HINT),
    ("robots.txt cannot be read", "--no-robots goes on without robots.txt"),
    ("cannot be unpacked", KEEP_PACKED),
    ("the reply unpacks to", KEEP_PACKED),
];

pub(crate) fn hint(cause: &Cause) -> Option<&'static str> {
    match cause.kind() {
        // The flags for these are about files.
        CauseKind::WrongContent | CauseKind::TooLarge if cause.to_string().starts_with(haul_walk::CANNOT_LIST) => {
            return None;
        }
        // These causes quote a page, a row or a program, which may have any words.
        CauseKind::WrongContent => return Some("--allow-html saves whatever comes in place of a file"),
        CauseKind::Command => {
            return Some("the next run with --exec tries a failed command again, on the file that is there");
        }
        CauseKind::BadRow | CauseKind::BadName | CauseKind::NotImage | CauseKind::OptedOut => return None,
        CauseKind::Filtered => return Some("--accept-failure filtered makes these warnings, and spares their retries"),
        CauseKind::TooLarge if PICTURE_LIMITS.iter().any(|words| cause.to_string().contains(words)) => return None,
        _ => {}
    }
    let text = cause.to_string();
    if let Some((_, hint)) = BY_WORDS.iter().find(|(words, _)| text.contains(words)) {
        return Some(hint);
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
        CauseKind::Login => "--user, --netrc or the URL gives a login, and for SFTP --ssh-key or an agent gives a key",
        CauseKind::Busy => "the server has too many connections. Try again later, or with a lower --per-host",
        CauseKind::HostKey => "--known-hosts names another file of host keys",
        CauseKind::Silent => "--timeout sets how long a server may be silent, as in --timeout 5m",
        CauseKind::Broken => "for connections that keep breaking, raise --retries, or try --per-host 1 or --http1.1",
        CauseKind::TooLarge => "--max-size sets the limit on a file's size, up to what the destination allows",
        _ => return None,
    })
}

/// A hint for a URL from the command line that names nothing on its server, going by how it is written.
pub(super) fn hint_for_typed_url(url: &str, cause: &Cause) -> Option<&'static str> {
    let text = cause.to_string();
    let is_listing = text.starts_with(haul_walk::CANNOT_LIST);
    if is_listing && text.contains("the server sends a file") {
        return Some(NOT_FOR_FILES);
    }
    if !matches!(cause.kind(), CauseKind::NotFound | CauseKind::Status(404)) || text.contains("is a folder") {
        return None;
    }
    let address = Address::parse(url.trim_end_matches('/')).ok()?;
    let path = address.url().path();
    if path.contains('*') {
        Some(NO_PATTERNS)
    } else if is_listing && address.file_name().is_some() && !address.scheme().is_http() {
        Some(NOT_FOR_FILES)
    } else if address.scheme() == Scheme::Sftp && address.path_below_home() == path {
        Some(SFTP_HOME)
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_that_names_nothing_gets_a_hint_by_how_it_is_written() {
        let no_file = Cause::new(CauseKind::NotFound, "No such file");
        let no_folder = Cause::new(CauseKind::NotFound, format!("{}: No such file", haul_walk::CANNOT_LIST));
        let cases = [
            ("ftp://a/pub/*.nc", &no_file, Some(NO_PATTERNS)),
            ("s3://a/pub/*.nc/", &no_folder, Some(NO_PATTERNS)),
            ("ftp://a/pub/b.nc/", &no_folder, Some(NOT_FOR_FILES)),
            ("sftp://***@a/data/b.nc", &no_file, Some(SFTP_HOME)),
            ("sftp://***@a/~/b.nc", &no_file, None),
            ("ftp://a/pub/b.nc", &no_file, None),
            ("ftp://a/pub/", &no_folder, None),
            ("ftp://a/*.nc", &Cause::new(CauseKind::Login, "refused"), None),
        ];
        for (url, cause, expected) in cases {
            assert_eq!(hint_for_typed_url(url, cause), expected, "{url}");
        }
    }
}
