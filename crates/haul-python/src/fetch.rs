//! A running `haul.fetch`.

use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::task::Poll;

use haul::embed::{self, FetchedItem};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::bell::Bell;
use crate::convert::{FailureArguments, exception, failure_arguments, share_and_text};
use crate::request::Request;
use crate::run::Run;

/// An item as a tuple: its index, URL, name, data, failure, and its columns and picture's facts as JSON.
type ItemFields<'py> = (
    u64,
    String,
    Option<String>,
    Option<Bound<'py, PyBytes>>,
    Option<FailureArguments>,
    Option<String>,
    Option<String>,
);

/// What a poll has found.
#[derive(IntoPyObject)]
#[expect(clippy::large_enum_variant, reason = "it is only ever returned, and nearly always as an item")]
enum Polled<'py> {
    Item(ItemFields<'py>),
    /// No item is ready. This says whether the fetch has ended.
    HasEnded(bool),
}

fn item_fields(py: Python<'_>, item: FetchedItem) -> ItemFields<'_> {
    let columns = item.columns_json();
    let picture = item.picture_json();
    let (data, failure) = match item.data {
        Ok(data) => (Some(PyBytes::new(py, &data)), None),
        Err(failure) => (None, Some(failure_arguments(failure))),
    };
    (item.index, item.row.url, item.row.name, data, failure, columns, picture)
}

/// A fetch that is running.
#[pyclass(frozen, module = "haul._native")]
pub(crate) struct Fetch {
    run: Run<embed::Fetch>,
    rows_sent: AtomicU64,
}

#[pymethods]
impl Fetch {
    #[new]
    fn new(request: &Request, bell: &Bell, is_ordered: bool, read_ahead: NonZeroU64) -> PyResult<Self> {
        let started = embed::Fetch::start(request.take()?, is_ordered, read_ahead, bell.waker()).map_err(exception)?;
        Ok(Self { run: Run::new(started), rows_sent: AtomicU64::new(0) })
    }

    fn wants_rows(&self) -> PyResult<bool> {
        self.run.with(|running| running.rows.is_some() && self.rows_sent.load(SeqCst) < running.work.rows_wanted())
    }

    fn send_rows(&self, rows: Vec<String>) -> PyResult<()> {
        self.rows_sent.fetch_add(rows.len() as u64, SeqCst);
        self.run.with(|running| running.send(rows))
    }

    fn end_rows(&self, is_whole: bool) -> PyResult<()> {
        self.run.with(|running| running.end_rows(is_whole))
    }

    fn progress(&self) -> PyResult<Option<(f64, String)>> {
        self.run.with(|running| running.work.progress().map(share_and_text))
    }

    fn take_warnings(&self) -> PyResult<Vec<String>> {
        self.run.with(|running| running.work.take_warnings())
    }

    fn poll<'py>(&self, py: Python<'py>) -> PyResult<Polled<'py>> {
        Ok(match self.run.with(|running| running.work.poll_next())?.map_err(exception)? {
            Poll::Ready(Some(item)) => Polled::Item(item_fields(py, item)),
            Poll::Ready(None) => Polled::HasEnded(true),
            Poll::Pending => Polled::HasEnded(false),
        })
    }

    /// Cancels the work, and waits until it has stopped.
    fn close(&self, py: Python<'_>) {
        let running = self.run.take();
        py.detach(|| drop(running));
    }
}
