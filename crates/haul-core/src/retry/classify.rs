//! What kind of failure a cause is.

use std::time::Duration;

use crate::cause::{Cause, CauseKind};
use crate::feedback::{HostView, RetryAfterUse};
use crate::headers::Quota;
use crate::request::RequestError;

/// A wait up to this long is kept to while it is not known whether the host means it, since that costs little.
const LONGEST_DOUBTFUL_WAIT: Duration = Duration::from_secs(10);

/// What a failure says about trying again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ErrorClass {
    /// The same request would fail in the same way.
    Permanent,
    /// The host has too many requests.
    Overload,
    /// The same request may work later.
    Transient,
}

pub(super) fn classify(error: &RequestError) -> ErrorClass {
    match error.cause.kind() {
        kind if is_overload(kind) => ErrorClass::Overload,
        // GitHub refuses a spent quota with 403 and says when to come back.
        kind if is_forbidden(kind) && error.wait.is_some() => ErrorClass::Overload,
        // Not Implemented, HTTP Version Not Supported, and a network that wants a login.
        CauseKind::Status(501 | 505 | 511) => ErrorClass::Permanent,
        // Request Timeout, Too Early, and the other server errors.
        CauseKind::Status(408 | 425 | 500..600) | CauseKind::ServerFault => ErrorClass::Transient,
        CauseKind::Broken | CauseKind::Silent | CauseKind::BadReply | CauseKind::Changed => ErrorClass::Transient,
        _ => ErrorClass::Permanent,
    }
}

/// The wait that a refusal asks for, unless that is only what the host's rate limiter puts on every reply.
pub(crate) fn meant_wait(error: &RequestError, host: HostView) -> Option<Duration> {
    if is_overload(error.cause.kind()) || error.quota == Quota::Spent {
        return error.wait;
    }
    let is_meant = match host.retry_after {
        // GitHub has a second limit, which it enforces with 403 while the stated quota is not spent.
        Some(RetryAfterUse::WhenMeant) => true,
        Some(RetryAfterUse::Always) => false,
        None => error.quota != Quota::Spare || error.wait.is_some_and(|wait| wait <= LONGEST_DOUBTFUL_WAIT),
    };
    if is_meant { error.wait } else { None }
}

/// Whether this is how hosts turn away requests that they have no room for.
pub(crate) fn is_overload(kind: CauseKind) -> bool {
    matches!(kind, CauseKind::Status(429 | 503) | CauseKind::Busy | CauseKind::Unreachable)
}

/// Whether the server answered with a refusal, as opposed to not answering. A page in place of the file is one.
pub(crate) fn is_refusal(kind: CauseKind) -> bool {
    use CauseKind::{Busy, Denied, NotFound, NotImage, OptedOut, ServerFault, Status, WrongContent};
    matches!(kind, Status(_) | NotFound | Denied | Busy | ServerFault | WrongContent | NotImage | OptedOut)
}

/// Whether the server reports a fault of its own and no more, which one broken file is enough to cause.
pub(crate) fn is_internal_error(kind: CauseKind) -> bool {
    matches!(kind, CauseKind::Status(500) | CauseKind::ServerFault)
}

/// Whether a host that fails some items in this way may still serve others.
pub(crate) fn may_be_item_specific(kind: CauseKind) -> bool {
    matches!(kind, CauseKind::Status(500..) | CauseKind::ServerFault | CauseKind::Broken | CauseKind::BadReply)
}

/// Whether a request may have failed in this way for naming a range. The server must have seen it, and have given no
/// other reason.
pub(crate) fn may_be_about_range(error: &RequestError) -> bool {
    let kind = error.cause.kind();
    let is_from_server =
        is_refusal(kind) || matches!(kind, CauseKind::Broken | CauseKind::Silent | CauseKind::BadReply);
    let is_stated_limit = is_rate_limit(kind) && error.wait.is_some();
    // A server that has no room for a connection says so before it hears of a range.
    is_from_server && !error.unprocessed && !is_stated_limit && kind != CauseKind::Busy
}

/// Whether the server has answered in a way that no overload or outage explains.
pub(super) fn is_lasting_refusal(error: &RequestError) -> bool {
    let kind = error.cause.kind();
    let is_permanent = is_refusal(kind) && classify(error) == ErrorClass::Permanent;
    (is_permanent && !is_forbidden(kind)) || kind == CauseKind::BadReply
}

/// Whether this is how servers that send only parts, such as those for video, answer a request without a range.
pub(super) fn may_demand_range(kind: CauseKind) -> bool {
    matches!(kind, CauseKind::Status(400 | 416))
}

pub(super) fn is_forbidden(kind: CauseKind) -> bool {
    kind == CauseKind::Status(403)
}

pub(super) fn is_not_found(kind: CauseKind) -> bool {
    matches!(kind, CauseKind::Status(404) | CauseKind::NotFound)
}

pub(crate) fn is_rate_limit(kind: CauseKind) -> bool {
    kind == CauseKind::Status(429)
}

/// Why the items of a host fail when it asks for a pause that is too long to wait out.
pub(crate) fn excessive_pause(wait: Duration) -> Cause {
    Cause::new(CauseKind::Status(429), format!("the host asks for a pause of {} minutes", wait.as_secs() / 60))
}
