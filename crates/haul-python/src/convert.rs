//! haul's errors and failures as the exceptions of `python/haul/_errors.py`.

use haul::embed::{Error, ErrorKind, Failure, ProgressLine};
use pyo3::import_exception;
use pyo3::prelude::*;

import_exception!(haul._errors, ArgumentError);
import_exception!(haul._errors, LocalError);
import_exception!(haul._errors, StoppedError);
import_exception!(haul._errors, UsageError);

pub(crate) fn exception(Error { kind, message }: Error) -> PyErr {
    match kind {
        ErrorKind::Signature => ArgumentError::new_err(message),
        ErrorKind::BadInput => UsageError::new_err(message),
        ErrorKind::LocalFault => LocalError::new_err(message),
        ErrorKind::Stopped => StoppedError::new_err(message),
    }
}

/// The arguments of `haul.Failure`: its index, URL, name, cause code and cause.
pub(crate) type FailureArguments = (Option<u64>, String, Option<String>, String, String);

pub(crate) fn failure_arguments(Failure { index, url, name, cause }: Failure) -> FailureArguments {
    (index, url, name, cause.kind().code(), cause.to_string())
}

pub(crate) fn share_and_text(line: ProgressLine) -> (f64, String) {
    (line.share, line.text)
}
