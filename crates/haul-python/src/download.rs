//! A running `haul.download`.

use std::task::Poll;

use haul::embed::{self, RowSender};
use pyo3::exceptions::PyBaseException;
use pyo3::prelude::*;

use crate::bell::Bell;
use crate::convert::{FailureArguments, exception, failure_arguments, share_and_text};
use crate::request::Request;
use crate::run::Run;

/// What a download has come to, as a dict.
#[derive(IntoPyObject)]
struct End {
    done: u64,
    kept: u64,
    repeated: u64,
    pruned: u64,
    bytes: u64,
    failed: Vec<FailureArguments>,
    warnings: Vec<String>,
    summary: Vec<String>,
    error: Option<Py<PyBaseException>>,
}

/// A download that is running.
#[pyclass(frozen, module = "haul._native")]
pub(crate) struct Download(Run<embed::Download>);

#[pymethods]
impl Download {
    #[new]
    fn new(request: &Request, bell: &Bell) -> PyResult<Self> {
        Ok(Self(Run::new(embed::Download::start(request.take()?, bell.waker()).map_err(exception)?)))
    }

    fn wants_rows(&self) -> PyResult<bool> {
        self.0.with(|running| running.rows.as_ref().is_some_and(RowSender::has_room))
    }

    fn send_rows(&self, rows: Vec<String>) -> PyResult<()> {
        self.0.with(|running| running.send(rows))
    }

    fn end_rows(&self, is_whole: bool) -> PyResult<()> {
        self.0.with(|running| running.end_rows(is_whole))
    }

    fn progress(&self) -> PyResult<Option<(f64, String)>> {
        self.0.with(|running| running.work.progress().map(share_and_text))
    }

    /// Has the run stop, and returns whether its end is worth waiting for.
    fn cancel(&self) -> PyResult<bool> {
        self.0.with(|running| {
            let has_started = running.work.cancel();
            running.end_rows(false);
            has_started
        })
    }

    fn poll(&self, py: Python<'_>) -> PyResult<Option<End>> {
        let Poll::Ready(result) = self.0.with(|running| running.work.poll())? else { return Ok(None) };
        Ok(Some(End {
            done: result.progress.done,
            kept: result.progress.kept,
            repeated: result.progress.repeated,
            pruned: result.progress.pruned,
            bytes: result.progress.bytes,
            failed: result.failures.into_iter().map(failure_arguments).collect(),
            warnings: result.warnings,
            summary: result.summary,
            error: result.error.map(|error| exception(error).into_value(py)),
        }))
    }
}
