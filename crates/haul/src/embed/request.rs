//! What a program asks for: a source of items, and keywords.

use std::path::PathBuf;

use anyhow::anyhow;
use haul_core::address::Address;

use super::error::Error;
use super::keywords::{self, Function, KeywordValue};
use crate::flags::GetFlags;

/// Where a request's items come from, beside any lists that the keyword `input` names.
pub enum Source {
    /// A URL as on the command line, or else a list's path.
    Text(String),
    /// A list's path.
    Path(PathBuf),
    /// Rows, which come through a [`RowSender`](super::RowSender).
    Rows,
    /// Nowhere.
    None,
}

/// A source and keywords that have been checked. It has started nothing yet.
pub struct Request {
    pub(super) flags: GetFlags,
    pub(super) has_rows: bool,
}

impl Request {
    /// Reads `keywords` as the command line reads their flags.
    pub fn new(function: Function, source: Source, keywords: Vec<(String, KeywordValue)>) -> Result<Self, Error> {
        let mut flags = keywords::parse(function, keywords)?;
        let has_rows = matches!(source, Source::Rows);
        match source {
            Source::Text(text) if text.contains("://") || Address::parse(&text).is_ok() => flags.urls.push(text),
            Source::Text(path) => flags.lists.insert(0, path.into()),
            Source::Path(path) => flags.lists.insert(0, path),
            Source::Rows if flags.tree.recursive => {
                return Err(anyhow!("--recursive starts from one URL, given as a string").into());
            }
            Source::Rows if !flags.lists.is_empty() => {
                return Err(anyhow!("give either rows or --input, and not both").into());
            }
            Source::Rows | Source::None => {}
        }
        Ok(Self { flags, has_rows })
    }
}
