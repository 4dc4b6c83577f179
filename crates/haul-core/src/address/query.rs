//! Which keys of a query grant access.

pub(super) fn key_of(pair: &str) -> &str {
    pair.split_once('=').map_or(pair, |(key, _)| key)
}

pub(super) fn is_any(key: &str, names: &[&str]) -> bool {
    names.iter().any(|name| key.eq_ignore_ascii_case(name))
}

/// Query keys whose values grant access.
pub(super) fn is_secret(key: &str) -> bool {
    const KEYS: &[&str] = &[
        "sig",
        "signature",
        "token",
        "access_token",
        "auth_token",
        "private_token",
        "jwt",
        "hmac",
        "apikey",
        "api_key",
        "api-key",
        "password",
        "secret",
        "client_secret",
        "x-amz-signature",
        "x-amz-security-token",
        "x-amz-credential",
        "x-goog-signature",
        "x-goog-credential",
    ];
    is_any(key, KEYS)
}

/// Query keys that belong to a signature: those of S3, Google Cloud Storage, CloudFront and Azure.
pub(super) fn is_grant(key: &str) -> bool {
    const KEYS: &[&str] = &[
        "expires",
        "expiry",
        "exp",
        "policy",
        "key-pair-id",
        "awsaccesskeyid",
        "googleaccessid",
        "se",
        "st",
        "sp",
        "sv",
        "sr",
        "spr",
        "skoid",
        "sktid",
        "skt",
        "ske",
        "sks",
        "skv",
    ];
    let starts = |prefix: &str| key.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix));
    is_secret(key) || is_any(key, KEYS) || starts("x-amz-") || starts("x-goog-")
}

/// Query keys that look as if they belong to a signature of any scheme.
pub(super) fn may_be_grant(key: &str) -> bool {
    const WORDS: &[&str] = &[
        "exp", "sig", "token", "hash", "md5", "auth", "hmac", "time", "until", "valid", "nonce", "verify", "secure",
        "hdn",
    ];
    let lower_case = key.to_ascii_lowercase();
    is_grant(key) || is_any(key, &["e", "st", "ts"]) || WORDS.iter().any(|word| lower_case.contains(word))
}
