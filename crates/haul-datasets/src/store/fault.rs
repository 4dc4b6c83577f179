//! Decides what a failed request to a bucket means, and whether it is retried.

use haul_core::text::excerpt;
use haul_engine::{Cause, CauseKind};
use http::StatusCode;

use crate::error::Error;

pub(super) const UNKNOWN_STORAGE_CLASS: &str = "the store has no such storage class";
pub(super) const WRONG_REGION: &str = "the bucket is not in AWS_REGION";

/// A failed request.
pub(super) enum BucketFault {
    /// There is no such object, or no such upload.
    Missing,
    /// The request's condition does not hold.
    ConditionFailed,
    /// Another request on the same key has got in the way.
    Conflict(String),
    /// The store does not know the request, or one of its headers.
    NotImplemented(String),
    /// The store is out of reach, failing or at a rate limit.
    Transient(String),
    /// A retry will not help.
    Permanent(Error),
}

/// The text between `start` and `end`.
fn between<'a>(text: &'a str, start: &str, end: char) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}

/// The library gives a reply's status and S3's error code only as text. The code is told and not the message, which
/// can repeat a session token.
pub(super) fn classify(bucket: &str, error: &object_store::Error) -> BucketFault {
    use object_store::Error::{AlreadyExists, NotFound, PermissionDenied, Precondition};

    let cause = haul_aws::root_cause(error);
    let code = between(&cause, "<Code>", '<');
    let status = between(&cause, "status code: ", ' ').and_then(|status| status.parse::<StatusCode>().ok());
    let message = format!("{bucket}: {}", excerpt(code.unwrap_or(&cause)));
    let wrong_setting = |why: &str| BucketFault::Permanent(Error::Setting(format!("{bucket}: {why}")));
    let refused = |kind, why: &str| BucketFault::Permanent(Error::Refused(Cause::new(kind, why)));
    match credentials_error(error) {
        Some(haul_aws::Error::Unavailable(why)) => return BucketFault::Transient(format!("{bucket}: {why}")),
        Some(other) => return wrong_setting(&other.to_string()),
        None => {}
    }
    match (code, error) {
        (Some("NoSuchBucket"), _) => wrong_setting("there is no such bucket"),
        (Some("InvalidAccessKeyId"), _) => wrong_setting("the access key is not known there"),
        (Some("SignatureDoesNotMatch"), _) => wrong_setting("the secret key is wrong"),
        (Some("ExpiredToken"), _) => wrong_setting("the credentials have expired"),
        (Some("InvalidStorageClass"), _) => wrong_setting(UNKNOWN_STORAGE_CLASS),
        (Some("InvalidObjectState"), _) => wrong_setting("an object is archived, and must be restored to be read"),
        (Some("RequestTimeTooSkewed"), _) => wrong_setting("this machine's clock is too far from the store's"),
        // A full bucket may still take an empty object, so it would pass for a refusal of each key.
        (Some(code), _) if code.contains("QuotaExceeded") => wrong_setting("the bucket's quota is used up"),
        (Some("PermanentRedirect" | "AuthorizationHeaderMalformed" | "IllegalLocationConstraintException"), _) => {
            wrong_setting(WRONG_REGION)
        }
        _ if cause.contains("incorrectly configured region") => wrong_setting(WRONG_REGION),
        (Some("AccessDenied"), _) | (_, PermissionDenied { .. }) => wrong_setting("access is denied"),
        (Some("KeyTooLongError" | "InvalidObjectName" | "XMinioInvalidObjectName"), _) => {
            refused(CauseKind::BadName, "the bucket does not take an object of this name")
        }
        (Some("EntityTooLarge"), _) => refused(CauseKind::TooLarge, "the bucket does not take an object this large"),
        // Both are 400s for an upload that the network has held up or cut.
        (Some("RequestTimeout" | "IncompleteBody"), _) => BucketFault::Transient(message),
        // Stores that keep objects as files answer 409 for a name that is a folder, as in `ExistingObjectIsDirectory`.
        (Some(code), AlreadyExists { .. }) if code.contains("Exist") => BucketFault::ConditionFailed,
        _ if status == Some(StatusCode::CONFLICT) => BucketFault::Conflict(message),
        _ if status == Some(StatusCode::NOT_IMPLEMENTED) => BucketFault::NotImplemented(message),
        (_, NotFound { .. }) => BucketFault::Missing,
        (_, AlreadyExists { .. } | Precondition { .. }) => BucketFault::ConditionFailed,
        _ if status.is_some_and(is_final) => BucketFault::Permanent(Error::Service(message)),
        _ => BucketFault::Transient(message),
    }
}

fn credentials_error(error: &object_store::Error) -> Option<&haul_aws::Error> {
    let error: &(dyn std::error::Error + 'static) = error;
    std::iter::successors(Some(error), |error| error.source()).find_map(|error| error.downcast_ref())
}

fn is_final(status: StatusCode) -> bool {
    status.is_client_error() && !matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS)
}
