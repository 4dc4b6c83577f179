//! One module for each format, and the choice between them.

mod delimited;
mod dialect;
mod json;
mod lines;
mod metalink;
mod parquet;
mod xlsx;

use std::str::FromStr;
use std::sync::Arc;

use haul_core::item::Item;

use crate::bytes::Bytes;
use crate::error::{Problem, Result};
use crate::table::{Rows, SAMPLE_ROWS, Sought, Table};
use crate::text::Text;
use crate::{Encoding, Input};

/// A list's format. Without one, the content decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// One URL or value a line.
    Plain,
    /// Cells with any usual separator.
    Csv,
    /// Cells with tabs between them.
    Tsv,
    /// JSON or JSON Lines.
    Json,
    /// An Excel workbook.
    Xlsx,
    /// Apache Parquet.
    Parquet,
    /// aria2's input file.
    Aria2,
    /// Metalink (RFC 5854).
    Metalink,
}

impl FromStr for Format {
    type Err = &'static str;

    fn from_str(name: &str) -> std::result::Result<Self, &'static str> {
        Ok(match name.to_ascii_lowercase().as_str() {
            "plain" | "text" | "txt" => Self::Plain,
            "csv" => Self::Csv,
            "tsv" => Self::Tsv,
            "json" | "jsonl" | "ndjson" => Self::Json,
            "xlsx" => Self::Xlsx,
            "parquet" => Self::Parquet,
            "aria2" => Self::Aria2,
            "metalink" | "meta4" => Self::Metalink,
            _ => return Err("use plain, csv, tsv, json, jsonl, xlsx, parquet, aria2 or metalink"),
        })
    }
}

/// What is known of a list before it is opened.
#[derive(Clone)]
pub struct Source {
    /// What it is called in messages. Its extension is a hint at the format.
    pub label: Arc<str>,
    /// Its format, if the user has said.
    pub format: Option<Format>,
    /// Its encoding, if it is text.
    pub encoding: Encoding,
    /// Takes things that a person should know, but that fail nothing.
    pub warn: Arc<dyn Fn(String) + Send + Sync>,
}

impl Source {
    /// A list of which only the name is known, and whose warnings go nowhere.
    pub fn new(label: &str) -> Self {
        Self { label: label.into(), format: None, encoding: Encoding::default(), warn: Arc::new(drop) }
    }

    fn hint(&self) -> Option<Format> {
        let name = self.label.split('?').next()?.to_ascii_lowercase();
        name.trim_end_matches(".gz").trim_end_matches(".zst").rsplit_once('.')?.1.parse().ok()
    }
}

pub(crate) enum Opened {
    Table(Table),
    /// The formats that are made for downloads need no columns to be found.
    Items(Box<dyn Iterator<Item = Result<Item>> + Send>),
}

/// Opens a list. aria2's format is looked for only if `seeks_urls`.
pub(crate) fn open(source: &Source, input: Input, sought: &Arc<dyn Sought>, seeks_urls: bool) -> Result<Opened> {
    let bytes = Bytes::open(input)?;
    let table = |rows: Rows, count| Table::new(&source.label, rows, count, &**sought).map(Opened::Table);
    let unpack_first =
        |kind: &str| Err(Problem::new(format!("it is packed with {kind}; unpack it first, or use gzip or zstd")));
    match (&bytes.start[..], source.format) {
        ([], _) => return Err(Problem::new("it is empty")),
        (b"PK\x03\x04", None) | (_, Some(Format::Xlsx)) => {
            return xlsx::open(source, bytes.into_file()?, sought).map(Opened::Table);
        }
        (b"PAR1", None) | (_, Some(Format::Parquet)) => return table(parquet::rows(bytes.into_file()?)?, 256),
        (b"\xd0\xcf\x11\xe0", _) => {
            return Err(Problem::new("it is an old or password-protected Excel file; save it as .xlsx or CSV"));
        }
        (b"\xfd7zX", _) => return unpack_first("xz"),
        ([b'B', b'Z', b'h', b'1'..=b'9'], _) => return unpack_first("bzip2"),
        (b"ARRO", _) if source.label.ends_with(".feather") || source.label.ends_with(".arrow") => {
            return Err(Problem::new("it is an Arrow file; save it as Parquet"));
        }
        (b"%PDF", _) => return Err(Problem::new("it is a PDF, not a list")),
        _ => {}
    }
    let mut text = Text::decode(bytes, source.encoding)?;
    let opening = text.opening();
    let format = source.format.or(match opening {
        _ if json::opens(opening) => Some(Format::Json),
        [b'<', b'?' | b'!', ..] => Some(Format::Metalink),
        [b'<', rest @ ..] if !rest.starts_with(b"http") => Some(Format::Metalink),
        _ => None,
    });
    match format {
        Some(Format::Json) => {
            let count = if text.may_stall() { 1 } else { 256 };
            table(json::rows(text, sought.clone())?, count)
        }
        Some(Format::Metalink) => metalink::open(source, text).map(Opened::Items),
        _ => {
            let (dialect, sampled) = dialect::choose(source, &mut text, &**sought, seeks_urls)?;
            match dialect {
                None => lines::open(source, text, &**sought).map(Opened::Items),
                Some(dialect) => table(delimited::rows(text, dialect), sampled.clamp(1, SAMPLE_ROWS)),
            }
        }
    }
}
