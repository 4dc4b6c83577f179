//! What a store's refusal means, by its status and by S3's error code.

use haul_aws::{Keys, is_region, xml};
use haul_core::cause::{Cause, CauseKind};
use haul_core::headers::text;
use haul_core::text::excerpt;
use http::response::Parts;
use http::{HeaderMap, StatusCode};

/// A reply that holds neither an object nor a listing.
pub(super) struct Refusal {
    pub(super) head: Parts,
    /// Empty if the reply is not S3's.
    code: String,
    body: Vec<u8>,
}

/// The region that a reply says its bucket is in.
pub(super) fn bucket_region(headers: &HeaderMap) -> Option<String> {
    text(headers, "x-amz-bucket-region").filter(|region| is_region(region)).map(Into::into)
}

impl Refusal {
    pub(super) fn new(head: Parts, body: Vec<u8>) -> Self {
        Self { head, code: xml::find(&body, "Error", "Code").unwrap_or_default(), body }
    }

    /// The region in which to ask instead, if the reply names one.
    pub(super) fn right_region(&self) -> Option<String> {
        if !self.head.status.is_redirection() && self.head.status != StatusCode::BAD_REQUEST {
            return None;
        }
        let in_body = || xml::find(&self.body, "Error", "Region").filter(|region| is_region(region));
        bucket_region(&self.head.headers).or_else(in_body)
    }

    /// Whether the bucket is in another region, which the reply may not name.
    pub(super) fn is_about_region(&self) -> bool {
        matches!(self.code.as_str(), "PermanentRedirect" | "IllegalLocationConstraintException")
    }

    pub(super) fn is_about_expiry(&self) -> bool {
        matches!(self.code.as_str(), "ExpiredToken" | "TokenRefreshRequired")
    }

    /// Whether a signature may help. S3 answers 400 to an unsigned request for an object that is encrypted with KMS.
    pub(super) fn may_want_signature(&self) -> bool {
        matches!(self.head.status, StatusCode::FORBIDDEN | StatusCode::UNAUTHORIZED | StatusCode::BAD_REQUEST)
    }

    /// `keys` are those that the request was signed with.
    pub(super) fn cause(&self, keys: Option<&Keys>) -> Cause {
        let status = CauseKind::Status(self.head.status.as_u16());
        if self.code.is_empty() {
            return status.into();
        }
        let mut message = format!("{status}, {}", excerpt(&self.code));
        if let Some(why) = self.explanation(keys) {
            message = format!("{message}: {why}");
        }
        // S3 gives this timeout the status 400, which would not be retried.
        let kind = if self.code == "RequestTimeout" { CauseKind::Status(408) } else { status };
        Cause::new(kind, message)
    }

    fn explanation(&self, keys: Option<&Keys>) -> Option<String> {
        let why = match self.code.as_str() {
            "NoSuchKey" => "the bucket has no object with this key",
            "NoSuchBucket" => "there is no such bucket",
            "AccessDenied" if keys.is_some() => "the AWS credentials may not read this, or it is not there",
            "AccessDenied" => "this is not public, or not there, and the request was not signed",
            "InvalidAccessKeyId" => "the access key is not known there",
            "SignatureDoesNotMatch" => "the secret key is wrong",
            "InvalidToken" => "the session token is wrong",
            "InvalidObjectState" => "the object is archived, as in Glacier, and must be restored to be read",
            "RequestTimeTooSkewed" => "this machine's clock is too far from the store's",
            "SlowDown" => "the bucket is at its rate limit",
            _ if self.is_about_expiry() => "the credentials have expired",
            _ if self.is_about_region() => "the bucket is in another region, or at another endpoint",
            _ => {
                // A store's own words can repeat the request, with its session token.
                let token = keys.and_then(|keys| keys.token.as_deref());
                let message = xml::find(&self.body, "Error", "Message")?;
                return Some(excerpt(&token.map_or(message.clone(), |token| message.replace(token, "***"))));
            }
        };
        Some(why.into())
    }
}
