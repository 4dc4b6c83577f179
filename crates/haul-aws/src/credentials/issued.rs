//! Keys as their source hands them out.

use std::sync::Arc;
use std::time::SystemTime;

use object_store::aws::AwsCredential;
use serde_json::Value;

/// Keys, and when they expire.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Issued {
    pub(super) keys: Arc<AwsCredential>,
    pub(super) expires_at: Option<SystemTime>,
}

impl Issued {
    /// Keys that are not said to expire.
    pub(super) fn lasting(key_id: &str, secret_key: &str, token: Option<&str>) -> Result<Self, &'static str> {
        let token = token.map(str::trim).filter(|token| !token.is_empty());
        let keys =
            AwsCredential { key_id: key_id.trim().into(), secret_key: secret_key.into(), token: token.map(Into::into) };
        // These two go into headers, and the signer panics at what no header can hold.
        if keys.key_id.contains(char::is_control) || token.is_some_and(|token| token.contains(char::is_control)) {
            return Err("the access key or the session token has a line break or another control character");
        }
        Ok(Self { keys: Arc::new(keys), expires_at: None })
    }

    /// Reads the fields that STS, the metadata services and a `credential_process` have in common.
    pub(super) fn from_fields(field: impl Fn(&str) -> Option<String>) -> Result<Self, &'static str> {
        let key_id = field("AccessKeyId").ok_or("the answer has no AccessKeyId")?;
        let secret_key = field("SecretAccessKey").ok_or("the answer has no SecretAccessKey")?;
        let token = field("SessionToken").or_else(|| field("Token"));
        let expires_at = field("Expiration").map(|text| chrono::DateTime::parse_from_rfc3339(&text)).transpose();
        let expires_at = expires_at.map_err(|_| "the answer's Expiration is not like 2030-01-31T12:00:00Z")?;
        Ok(Self { expires_at: expires_at.map(Into::into), ..Self::lasting(&key_id, &secret_key, token.as_deref())? })
    }

    pub(super) fn from_json(bytes: &[u8]) -> Result<Self, &'static str> {
        let json: Value = serde_json::from_slice(bytes).map_err(|_| "the answer is not JSON")?;
        Self::from_fields(|name| json[name].as_str().map(Into::into))
    }
}
