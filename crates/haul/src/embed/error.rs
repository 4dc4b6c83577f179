//! What stops a program's run, and what fails one of its items.

use haul_engine::Cause;

use super::keywords::{Refusal, with_keywords};
use crate::exit::{self, ExitStatus};

/// What has stopped a run, or kept it from starting.
pub struct Error {
    /// Whose fault it is.
    pub kind: ErrorKind,
    /// The cause, in which flags are named as keywords.
    pub message: String,
}

/// What sort of [`Error`] it is. The last three follow the command's exit statuses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// A keyword is unknown, or has a value of the wrong type.
    Signature,
    /// A setting or a list cannot be used.
    BadInput,
    /// A disk, a bucket or the system has failed.
    LocalFault,
    /// Failed items or a cancellation have ended the run early, or kept it from pruning.
    Stopped,
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        let kind = match ExitStatus::of(&error) {
            ExitStatus::BadInput => ErrorKind::BadInput,
            // `Done` stands for an output pipe that was closed.
            ExitStatus::LocalFault | ExitStatus::Done => ErrorKind::LocalFault,
            ExitStatus::ItemsFailed | ExitStatus::Interrupted => ErrorKind::Stopped,
        };
        Self { kind, message: with_keywords(&exit::message(&error)) }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Signature(message) => Self { kind: ErrorKind::Signature, message },
            Refusal::Value(message) => Self { kind: ErrorKind::BadInput, message },
        }
    }
}

impl Error {
    /// The error of a run whose thread has ended without a result.
    pub(super) fn panicked() -> Self {
        Self { kind: ErrorKind::LocalFault, message: "haul has met a bug, which standard error describes".into() }
    }
}

/// An item that failed.
pub struct Failure {
    /// Its position in the input, counted from 0. A file that a walk has found has none.
    pub index: Option<u64>,
    /// Its URL, without its secrets.
    pub url: String,
    /// The name that it was given, if any.
    pub name: Option<String>,
    /// Why it failed.
    pub cause: Cause,
}
