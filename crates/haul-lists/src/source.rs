//! What is known of a list before it is opened.

use std::str::FromStr;
use std::sync::Arc;

use crate::text::Encoding;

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
    /// A shell script of wget or curl commands, which is read and never run.
    Script,
    /// A config file of curl, as for `curl -K`.
    CurlConfig,
}

impl FromStr for Format {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, &'static str> {
        Ok(match name.to_ascii_lowercase().as_str() {
            "plain" | "text" | "txt" => Self::Plain,
            "csv" => Self::Csv,
            "tsv" => Self::Tsv,
            "json" | "jsonl" | "ndjson" => Self::Json,
            "xlsx" => Self::Xlsx,
            "parquet" => Self::Parquet,
            "aria2" => Self::Aria2,
            "metalink" | "meta4" => Self::Metalink,
            "script" | "sh" => Self::Script,
            "curl" => Self::CurlConfig,
            _ => return Err("use plain, csv, tsv, json, jsonl, xlsx, parquet, aria2, metalink, script or curl"),
        })
    }
}

/// Which sheet of a workbook is the list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SheetChoice {
    /// The first visible one that can be used. The user has no way to pick another.
    First,
    /// The same, where the user could have passed `--sheet`.
    NotGiven,
    /// The one with this name or number.
    Given(String),
}

/// What is known of a list before it is opened.
#[derive(Clone)]
pub struct ListSource {
    /// What it is called in messages. Its extension is a hint at the format.
    pub label: Arc<str>,
    /// Its format, if the user has said.
    pub format: Option<Format>,
    /// Its encoding, if it is text.
    pub encoding: Encoding,
    /// Which sheet to read, if it is a workbook.
    pub sheet: SheetChoice,
    /// Takes things that a person should know, but that fail nothing.
    pub warn: Arc<dyn Fn(String) + Send + Sync>,
}

impl ListSource {
    /// A list of which only the name is known, and whose warnings go nowhere.
    pub fn new(label: &str) -> Self {
        Self {
            label: label.into(),
            format: None,
            encoding: Encoding::default(),
            sheet: SheetChoice::First,
            warn: Arc::new(drop),
        }
    }

    /// In lower case, and without that of any compression.
    pub(crate) fn extension(&self) -> Option<String> {
        let name = self.label.split('?').next()?.to_ascii_lowercase();
        Some(name.trim_end_matches(".gz").trim_end_matches(".zst").rsplit_once('.')?.1.to_owned())
    }

    pub(crate) fn format_by_extension(&self) -> Option<Format> {
        self.extension()?.parse().ok()
    }
}
