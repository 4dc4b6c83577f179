//! The one spelling of a URL whose path is a server's own: a file's on FTP and SFTP, and a key in a bucket.

use percent_encoding::{AsciiSet, CONTROLS, PercentEncode, percent_decode_str, percent_encode};
use url::{Host, Url};

use super::scheme::Scheme;

/// What is escaped in one part of a path, beside bytes outside ASCII: the URL Standard's set for paths, and all that
/// would be read as something else. Ledgers store identities that depend on it.
const ESCAPED: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'%')
    .add(b'/')
    .add(b';')
    .add(b'<')
    .add(b'>')
    .add(b'?')
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');
/// The endings with which an FTP URL names a transfer mode (RFC 1738, section 3.2.2). haul changes no file's bytes.
const FTP_TYPES: [&str; 3] = [";type=i", ";type=a", ";type=d"];

/// A raw name as one part of a URL's path.
fn escaped(name: &[u8]) -> PercentEncode<'_> {
    percent_encode(name, ESCAPED)
}

/// Gives an FTP or SFTP URL its one spelling.
pub(super) fn normalize(url: &mut Url, scheme: Scheme) -> Result<(), String> {
    // The URL Standard knows neither `ftps` nor `sftp`, and leaves their hosts and ports as they were written.
    let host = Host::parse(url.host_str().unwrap_or_default()).map_err(|error| format!("not a URL: {error}"))?;
    url.set_host(Some(&host.to_string())).map_err(|error| format!("not a URL: {error}"))?;
    if url.port() == Some(scheme.default_port()) {
        url.set_port(None).map_err(|()| "not a URL: it has no host")?;
    }

    // These protocols have no queries, so a question mark is part of a name.
    let mut written = match url.query() {
        Some(query) => format!("{}?{query}", url.path()),
        None => url.path().to_owned(),
    };
    if scheme.is_ftp()
        && let Some(at) = written.rfind(';')
        && FTP_TYPES.iter().any(|ending| written[at..].eq_ignore_ascii_case(ending))
    {
        written.truncate(at);
    }
    // A line break would end an FTP command, and start another.
    let is_unsendable = |byte: u8| byte == 0 || (scheme.is_ftp() && matches!(byte, b'\r' | b'\n'));
    let sent = [written.as_str(), url.username(), url.password().unwrap_or_default()];
    if sent.into_iter().flat_map(percent_decode_str).any(is_unsendable) {
        return Err(format!("{} cannot send a line break or a zero byte in a name", scheme.name().to_uppercase()));
    }

    let mut path = String::new();
    for part in written.strip_prefix('/').unwrap_or(&written).split('/') {
        path.push('/');
        path.extend(escaped(&Vec::from_iter(percent_decode_str(part))));
    }
    url.set_query(None);
    url.set_path(&path);
    Ok(())
}

/// A URL that stands for one key of a bucket, and for no other.
pub(super) fn object_url(bucket: &str, key: &str) -> Result<Url, String> {
    // Old buckets may have capitals and underscores.
    let is_in_name = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.' | b'_');
    if !bucket.starts_with(|letter: char| letter.is_ascii_alphanumeric()) || !bucket.bytes().all(is_in_name) {
        return Err("not a bucket's name: write s3://BUCKET/KEY, with no login or port".into());
    }
    if key.contains('\0') {
        return Err("a key cannot hold a zero byte".into());
    }
    let mut text = format!("s3://{bucket}");
    for part in key.split('/') {
        text.push('/');
        text.extend(escaped(part.as_bytes()));
        // A URL would resolve these parts, which in a key are names like any other.
        if matches!(part, "." | "..") {
            text.push_str("%00");
        }
    }
    Url::parse(&text).map_err(|error| format!("not a URL: {error}"))
}
