//! The flags that may help with a failure. They are no part of its cause, which programs and web pages show too.

use haul_engine::{Cause, CauseKind};

pub(crate) const FOLDER_HINT: &str = "to download the files in a folder, add -r";
const KEEP_PACKED: &str = "with -H 'Accept-Encoding: gzip', a compressed reply is saved as it comes";
const USE_FTP_TLS: &str = "the server wants TLS, which --ftp-tls turns on";
const NO_SIGNATURE: &str =
    "AWS_PROFILE chooses other credentials, and --no-sign-request reads a public bucket without any";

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
        CauseKind::BadRow | CauseKind::BadName => return None,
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
