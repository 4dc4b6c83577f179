//! Digests of the whole file that servers offer.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{CONTENT_ENCODING, ETAG, SERVER, WARNING};
use http::{HeaderMap, HeaderValue};

use super::value::{members, text};
use crate::checksum::{Algorithm, Checksum};

/// How much of a file a reply's body is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BodyExtent {
    /// All of it, so a digest of the body is one of the file.
    WholeFile,
    /// A range of it.
    PartOfFile,
}

/// The best digest of the whole file in a reply's headers.
pub fn offered_checksum(headers: &HeaderMap, status: u16, extent: BodyExtent) -> Option<Checksum> {
    let is_whole = extent == BodyExtent::WholeFile;
    let mut offers = Vec::new();
    // One pass over the names, since nearly every reply has none of these.
    for (name, value) in headers {
        let listed = || members(headers, name).filter_map(named_digest);
        match name.as_str() {
            "repr-digest" | "digest" => offers.extend(listed()),
            "content-digest" if is_whole => offers.extend(listed()),
            "content-md5" if status == 200 => offers.extend(bare_digest(Algorithm::Md5, value)),
            "x-goog-hash" if !was_unpacked(headers) => offers.extend(listed()),
            // With a range, S3 gives the checksum of one uploaded part.
            name if is_whole => offers.extend(s3_checksum(headers, name, value)),
            _ => {}
        }
    }
    // The algorithms are declared in the order of preference.
    let best = offers.into_iter().min_by_key(|offer| offer.algorithm() as usize);
    best.or_else(|| s3_etag(headers)).filter(|_| !was_transformed(headers))
}

/// Whether a CDN says that it has recompressed or minified the file. It passes on the digests of the original.
fn was_transformed(headers: &HeaderMap) -> bool {
    // 214 is Transformation Applied (RFC 7234, section 5.5.6).
    let has_warning = members(headers, WARNING).any(|warning| warning.starts_with("214 "));
    has_warning || headers.contains_key("cf-polished") || headers.contains_key("fastly-io-info")
}

/// Reads `algorithm=base64`.
fn named_digest(member: &str) -> Option<Checksum> {
    let (name, value) = member.split_once('=')?;
    // RFC 3230 and 9530 call SHA-1 `sha`.
    let algorithm = if name.trim().eq_ignore_ascii_case("sha") { Algorithm::Sha1 } else { Algorithm::from_name(name)? };
    decode(algorithm, value)
}

fn bare_digest(algorithm: Algorithm, value: &HeaderValue) -> Option<Checksum> {
    decode(algorithm, value.to_str().ok()?)
}

fn s3_checksum(headers: &HeaderMap, name: &str, value: &HeaderValue) -> Option<Checksum> {
    let algorithm = Algorithm::from_name(name.strip_prefix("x-amz-checksum-")?)?;
    // A composite checksum is made from the hashes of the uploaded parts.
    if text(headers, "x-amz-checksum-type") == Some("COMPOSITE") {
        return None;
    }
    bare_digest(algorithm, value)
}

/// Reads base64, bare or between the colons of a structured field.
fn decode(algorithm: Algorithm, value: &str) -> Option<Checksum> {
    let value = value.split(';').next()?.trim().trim_matches(':');
    Checksum::new(algorithm, &STANDARD.decode(value).ok()?)
}

/// Google Cloud Storage unpacks objects that are stored as gzip, but hashes them as stored.
fn was_unpacked(headers: &HeaderMap) -> bool {
    text(headers, "x-goog-stored-content-encoding") == Some("gzip") && text(headers, CONTENT_ENCODING) != Some("gzip")
}

/// S3's ETag is an MD5 only for single-part uploads that are plain or under S3's own keys, outside directory buckets.
fn s3_etag(headers: &HeaderMap) -> Option<Checksum> {
    let is_md5 = text(headers, SERVER) == Some("AmazonS3")
        && matches!(text(headers, "x-amz-server-side-encryption"), None | Some("AES256"))
        && !headers.contains_key("x-amz-server-side-encryption-customer-algorithm")
        && text(headers, "x-amz-storage-class") != Some("EXPRESS_ONEZONE");
    if !is_md5 {
        return None;
    }
    let digits = text(headers, ETAG)?.strip_prefix('"')?.strip_suffix('"')?;
    Checksum::new(Algorithm::Md5, &hex::decode(digits).ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::headers::tests::headers;

    // Digests of the empty file.
    const SHA256: &str = "47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=";
    const MD5: &str = "1B2M2Y8AsgTpgAmY7PhCfg==";
    const ETAG: &str = "etag: \"d41d8cd98f00b204e9800998ecf8427e\"";

    fn offered(lines: &[&str], status: u16) -> Option<Algorithm> {
        let extent = if status == 200 { BodyExtent::WholeFile } else { BodyExtent::PartOfFile };
        offered_checksum(&headers(lines), status, extent).map(|checksum| checksum.algorithm())
    }

    #[test]
    fn digests_of_the_whole_file_count_on_a_range() {
        assert_eq!(offered(&[&format!("repr-digest: md5=:{MD5}:, sha-256=:{SHA256}:")], 206), Some(Algorithm::Sha256));
        assert_eq!(offered(&[&format!("digest: SHA-256={SHA256}")], 206), Some(Algorithm::Sha256));
        assert_eq!(offered(&["x-goog-hash: crc32c=AAAAAA=="], 206), Some(Algorithm::Crc32c));
        assert_eq!(offered(&["server: AmazonS3", ETAG], 206), Some(Algorithm::Md5));
    }

    #[test]
    fn digests_of_a_body_count_only_when_it_is_the_whole_file() {
        let lines = [
            format!("content-digest: sha-256=:{SHA256}:"),
            format!("content-md5: {MD5}"),
            format!("x-amz-checksum-sha256: {SHA256}"),
        ];
        for line in &lines {
            assert!(offered(&[line], 200).is_some() && offered(&[line], 206).is_none(), "{line}");
        }
    }

    #[test]
    fn digests_of_something_else_are_left_alone() {
        assert_eq!(
            offered(&[&format!("x-amz-checksum-sha256: {SHA256}"), "x-amz-checksum-type: COMPOSITE"], 200),
            None
        );
        assert_eq!(offered(&[&format!("x-goog-hash: md5={MD5}"), "x-goog-stored-content-encoding: gzip"], 200), None);
        assert_eq!(offered(&["server: AmazonS3", ETAG, "x-amz-server-side-encryption: aws:kms"], 200), None);
        assert_eq!(offered(&["server: AmazonS3", "etag: \"d41d8cd98f00b204e9800998ecf8427e-2\""], 200), None);
        for mark in ["cf-polished: origSize=9", "fastly-io-info: ifsz=9", "warning: 214 cdn \"Transformed\""] {
            assert_eq!(offered(&[&format!("x-goog-hash: md5={MD5}"), mark], 200), None, "{mark}");
        }
        assert_eq!(offered(&["server: nginx", ETAG], 200), None);
        assert_eq!(offered(&["repr-digest: sha-256=:c2hvcnQ=:"], 200), None);
    }
}
