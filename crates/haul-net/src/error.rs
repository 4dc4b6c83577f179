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
    Cause::new(CauseKind::Broken, format!("the connection broke: {}", root_cause(error))).into()
}

pub(crate) fn unsendable(error: impl Error) -> RequestError {
    Cause::new(CauseKind::BadRow, format!("the URL cannot be sent: {error}")).into()
}
