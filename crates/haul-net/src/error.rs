//! Settings that cannot be used, and how the errors of libraries are worded for people.

use std::error::Error;

use haul_core::cause::{Cause, CauseKind};
use haul_core::request::RequestError;

/// A setting cannot be used. The message never repeats a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SettingError(pub(crate) String);

/// The innermost error, which says the most: "connection reset by peer", and not "error reading a body".
pub(crate) fn root_cause(mut error: &(dyn Error + 'static)) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    let mut message = error.to_string();
    for noise in [" (os error", ": https://docs.rs"] {
        if let Some(at) = message.find(noise) {
            message.truncate(at);
        }
    }
    // It goes into the middle of a sentence. An acronym keeps its capitals.
    let starts_with_word = message.chars().nth(1).is_some_and(char::is_lowercase);
    if starts_with_word && let Some(first) = message.get_mut(..1) {
        first.make_ascii_lowercase();
    }
    message
}

pub(crate) fn broken(error: &(dyn Error + 'static)) -> RequestError {
    // In TLS 1.3 the server judges a client's certificate only after the client has finished the handshake.
    let cause = client_certificate_refusal(error)
        .unwrap_or_else(|| Cause::new(CauseKind::Broken, format!("the connection broke: {}", root_cause(error))));
    cause.into()
}

/// The cause, if `error` is a TLS alert about the client's certificate (RFC 8446, section 6.2).
pub(crate) fn client_certificate_refusal(error: &(dyn Error + 'static)) -> Option<Cause> {
    use rustls::AlertDescription::{
        BadCertificate, CertificateExpired, CertificateRequired, CertificateRevoked, CertificateUnknown, UnknownCA,
        UnsupportedCertificate,
    };
    const REFUSALS: [rustls::AlertDescription; 6] =
        [BadCertificate, CertificateExpired, CertificateRevoked, CertificateUnknown, UnknownCA, UnsupportedCertificate];
    // h2 passes on only the text of a connection's error.
    let text = root_cause(error);
    let is_received = |alert| text == rustls::Error::AlertReceived(alert).to_string();
    let message = if is_received(CertificateRequired) {
        "the server wants a client certificate".to_owned()
    } else {
        let alert = REFUSALS.into_iter().find(|&alert| is_received(alert))?;
        format!("the server wants a client certificate that it trusts ({alert:?})")
    };
    Some(Cause::new(CauseKind::Certificate, message))
}

pub(crate) fn unsendable(error: impl Error) -> RequestError {
    Cause::new(CauseKind::BadRow, format!("the URL cannot be sent: {error}")).into()
}
