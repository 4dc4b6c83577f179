//! The arguments of `haul.download` and `haul.fetch`, checked before anything starts.

use std::ffi::OsString;
use std::path::PathBuf;

use haul::embed::{self, Function, KeywordKind, KeywordValue, Source};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::convert::{UsageError, exception};

#[derive(FromPyObject)]
enum GivenValue {
    Switch(bool),
    Values(Vec<OsString>),
}

impl From<GivenValue> for KeywordValue {
    fn from(value: GivenValue) -> Self {
        match value {
            GivenValue::Switch(is_on) => Self::Switch(is_on),
            GivenValue::Values(values) => Self::Values(values),
        }
    }
}

/// `True` stands for rows, and `False` for no source.
#[derive(FromPyObject)]
enum GivenSource {
    HasRows(bool),
    Text(String),
    Path(PathBuf),
}

impl From<GivenSource> for Source {
    fn from(source: GivenSource) -> Self {
        match source {
            GivenSource::HasRows(true) => Self::Rows,
            GivenSource::HasRows(false) => Self::None,
            GivenSource::Text(text) => Self::Text(text),
            GivenSource::Path(path) => Self::Path(path),
        }
    }
}

fn function(name: &str) -> Function {
    if name == "fetch" { Function::Fetch } else { Function::Download }
}

/// A source and keywords that have been checked. It can be started once.
#[pyclass(frozen, module = "haul._native")]
pub(crate) struct Request(Mutex<Option<embed::Request>>);

impl Request {
    pub(crate) fn take(&self) -> PyResult<embed::Request> {
        self.0.lock().take().ok_or_else(|| UsageError::new_err("this has been started already"))
    }
}

#[pymethods]
impl Request {
    #[new]
    fn new(function_name: &str, source: GivenSource, keywords: Vec<(String, GivenValue)>) -> PyResult<Self> {
        let keywords = keywords.into_iter().map(|(name, value)| (name, value.into())).collect();
        let request = embed::Request::new(function(function_name), source.into(), keywords).map_err(exception)?;
        Ok(Self(Mutex::new(Some(request))))
    }
}

/// The keywords of a function, each with what it takes.
#[pyfunction]
pub(crate) fn keywords(function_name: &str) -> Vec<(String, &'static str)> {
    let kind_name = |kind| match kind {
        KeywordKind::Switch => "switch",
        KeywordKind::Value => "value",
        KeywordKind::Values => "values",
    };
    embed::keywords(function(function_name))
        .into_iter()
        .map(|keyword| (keyword.name, kind_name(keyword.kind)))
        .collect()
}
