//! Checksums, as people write them.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};

use crate::text::excerpt;

/// A hash function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Algorithm {
    /// SHA-256.
    Sha256,
    /// SHA-512.
    Sha512,
    /// SHA-384.
    Sha384,
    /// SHA-224.
    Sha224,
    /// SHA-1.
    Sha1,
    /// MD5.
    Md5,
    /// BLAKE3, 32 bytes long.
    Blake3,
    /// CRC-32, as in gzip.
    Crc32,
    /// CRC-32C, as Google Cloud Storage offers it.
    Crc32c,
    /// CRC-64/NVME, as S3 offers it.
    Crc64Nvme,
}

struct AlgorithmSpec {
    algorithm: Algorithm,
    /// As in `sha256:HEX`.
    key: &'static str,
    /// Its usual spelling.
    shown: &'static str,
    /// Of its digest, in bytes.
    length: usize,
}

/// Bare hex of fewer bytes than MD5's is more likely an id or a date than a CRC.
const SHORTEST_BARE_DIGEST: usize = 16;

/// In the order of [`Algorithm`]. A bare digest is taken for the first of its length.
const ALGORITHMS: &[AlgorithmSpec] = &[
    AlgorithmSpec { algorithm: Algorithm::Sha256, key: "sha256", shown: "SHA-256", length: 32 },
    AlgorithmSpec { algorithm: Algorithm::Sha512, key: "sha512", shown: "SHA-512", length: 64 },
    AlgorithmSpec { algorithm: Algorithm::Sha384, key: "sha384", shown: "SHA-384", length: 48 },
    AlgorithmSpec { algorithm: Algorithm::Sha224, key: "sha224", shown: "SHA-224", length: 28 },
    AlgorithmSpec { algorithm: Algorithm::Sha1, key: "sha1", shown: "SHA-1", length: 20 },
    AlgorithmSpec { algorithm: Algorithm::Md5, key: "md5", shown: "MD5", length: 16 },
    AlgorithmSpec { algorithm: Algorithm::Blake3, key: "blake3", shown: "BLAKE3", length: 32 },
    AlgorithmSpec { algorithm: Algorithm::Crc32, key: "crc32", shown: "CRC-32", length: 4 },
    AlgorithmSpec { algorithm: Algorithm::Crc32c, key: "crc32c", shown: "CRC-32C", length: 4 },
    AlgorithmSpec { algorithm: Algorithm::Crc64Nvme, key: "crc64nvme", shown: "CRC-64/NVME", length: 8 },
];

impl Algorithm {
    /// Reads a name in any usual spelling: `sha256`, `SHA-256`, `sha256sum`, `b3`.
    pub fn from_name(name: &str) -> Option<Self> {
        let key: String = name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect();
        let endings = ["checksum", "sums", "sum", "hash", "digest", "hex"];
        let key = endings.iter().find_map(|ending| key.strip_suffix(ending)).unwrap_or(&key);
        let key = if key == "b3" { "blake3" } else { key };
        ALGORITHMS.iter().find(|spec| spec.key == key).map(|spec| spec.algorithm)
    }

    fn for_bare_digest(digest: &[u8]) -> Option<Self> {
        let fits = |spec: &&AlgorithmSpec| spec.length >= SHORTEST_BARE_DIGEST && spec.length == digest.len();
        ALGORITHMS.iter().find(fits).map(|spec| spec.algorithm)
    }

    fn spec(self) -> &'static AlgorithmSpec {
        &ALGORITHMS[self as usize]
    }
}

impl fmt::Display for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.spec().shown)
    }
}

/// What a file must hash to. It is written and read as `sha256:HEX`.
#[derive(Clone, PartialEq, Eq)]
pub struct Checksum {
    algorithm: Algorithm,
    digest: Box<[u8]>,
}

/// Text that is not a checksum.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ChecksumError(String);

impl Checksum {
    /// A checksum from a raw digest, if that has the algorithm's length.
    pub fn new(algorithm: Algorithm, digest: &[u8]) -> Option<Self> {
        (digest.len() == algorithm.spec().length).then(|| Self { algorithm, digest: digest.into() })
    }

    /// Reads `sha256:DIGEST`, `sha-256=DIGEST`, `sha256-DIGEST` or a bare digest, in hex or base64. A bare digest is of
    /// the `assumed` algorithm, or else of the usual one for its length.
    pub fn parse(text: &str, assumed: Option<Algorithm>) -> Result<Self, ChecksumError> {
        let bad = |why: String| ChecksumError(format!("`{}` is not a checksum: {why}", excerpt(text)));
        let mut algorithm = assumed;
        let mut digits = text.trim();
        // An `=` at the end is base64's padding.
        if let Some(at) = digits.trim_end_matches('=').find([':', '=']) {
            let unknown = || bad("haul knows sha256, sha512, sha384, sha224, sha1, md5 and blake3".into());
            algorithm = Some(Algorithm::from_name(&digits[..at]).ok_or_else(unknown)?);
            digits = digits[at + 1..].trim();
        } else if let Some((name, rest)) = digits.split_once('-')
            && let Some(named) = Algorithm::from_name(name)
        {
            // As in Subresource Integrity, and so in npm's lists.
            algorithm = Some(named);
            digits = rest;
        }
        // Without an algorithm, only its padding tells base64 from any other word.
        let digest = decode_digest(digits).filter(|_| algorithm.is_some() || is_hex(digits) || digits.ends_with('='));
        let Some(algorithm) = algorithm.or_else(|| Algorithm::for_bare_digest(digest.as_deref()?)) else {
            return Err(bad("write it as sha256: and 64 hex digits".into()));
        };
        let checksum = digest.and_then(|digest| Self::new(algorithm, &digest));
        checksum.ok_or_else(|| bad(format!("{algorithm} takes {} hex digits", algorithm.spec().length * 2)))
    }

    /// The hash function.
    pub fn algorithm(&self) -> Algorithm {
        self.algorithm
    }

    /// The digest's bytes.
    pub fn digest(&self) -> &[u8] {
        &self.digest
    }

    /// The digest in lower-case hex.
    pub fn hex(&self) -> String {
        hex::encode(&self.digest)
    }
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Hex is never read as base64, although it could be: a cut digest would then pass for a whole one.
fn decode_digest(text: &str) -> Option<Vec<u8>> {
    if is_hex(text) {
        return hex::decode(text).ok();
    }
    let unpadded = text.trim_end_matches('=');
    STANDARD_NO_PAD.decode(unpadded).or_else(|_| URL_SAFE_NO_PAD.decode(unpadded)).ok()
}

impl FromStr for Checksum {
    type Err = ChecksumError;

    fn from_str(text: &str) -> Result<Self, ChecksumError> {
        Self::parse(text, None)
    }
}

impl fmt::Display for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.algorithm.spec().key, self.hex())
    }
}

impl fmt::Debug for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_algorithm_reads_back() {
        for &AlgorithmSpec { algorithm, shown, length, .. } in ALGORITHMS {
            let checksum = Checksum::new(algorithm, &vec![0xab; length]).unwrap();
            assert_eq!(checksum.to_string().parse(), Ok(checksum));
            assert_eq!(Algorithm::from_name(shown), Some(algorithm));
        }
    }

    #[test]
    fn usual_spellings_agree() {
        let digits = "Ab".repeat(32);
        for text in [format!("sha256:{digits}"), format!("SHA-256={digits}"), format!(" {digits} ")] {
            assert_eq!(text.parse::<Checksum>().unwrap().to_string(), format!("sha256:{}", "ab".repeat(32)));
        }
        assert_eq!(Checksum::parse(&digits, Some(Algorithm::Blake3)).unwrap().algorithm(), Algorithm::Blake3);
    }

    #[test]
    fn base64_is_read_where_it_cannot_be_anything_else() {
        let md5 = format!("md5:{}", "fb".repeat(16));
        let padded = "+/v7+/v7+/v7+/v7+/v7+w==";
        for text in [padded, &format!("MD5={padded}"), &format!("md5-{padded}"), "md5:-_v7-_v7-_v7-_v7-_v7-w"] {
            assert_eq!(text.parse::<Checksum>().unwrap().to_string(), md5);
        }
        assert!("-_v7-_v7-_v7-_v7-_v7-w".parse::<Checksum>().is_err());
        assert!(Checksum::parse(&"ab".repeat(32), Some(Algorithm::Sha384)).is_err());
    }

    #[test]
    fn a_cut_digest_is_refused_with_the_right_length() {
        assert!("sha256:abcd".parse::<Checksum>().unwrap_err().to_string().contains("64 hex digits"));
        assert!("12345678".parse::<Checksum>().is_err());
    }
}
