//! An item as it is stored in a chunk and in that chunk's report: one line of JSON.

use haul_core::address::{Address, redact};
use haul_engine::{Cause, CauseKind, Item, Place};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The headers that hold no credentials, and so may be stored.
const HARMLESS: [&str; 5] = ["accept", "accept-language", "cache-control", "referer", "user-agent"];

/// An item whose name has been settled.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// Where it is saved. A bad row may have no name.
    pub name: String,
    /// Where it comes from.
    pub url: String,
    /// What it must hash to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checksum: Option<String>,
    /// Other URLs of it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mirrors: Vec<String>,
    /// Its own request headers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub headers: Vec<(String, String)>,
    /// The list's other columns.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<(String, String)>,
    /// Its list and line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub row: Option<(String, u64)>,
    /// How it ended, if it has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
}

/// How an item ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// Its file is whole, and has this size.
    Done(u64),
    /// It failed.
    Failed {
        /// The code of the cause's kind.
        code: String,
        /// The cause, for people.
        cause: String,
    },
}

impl From<Cause> for Outcome {
    fn from(cause: Cause) -> Self {
        Self::Failed { code: cause.kind().code(), cause: cause.to_string() }
    }
}

impl Outcome {
    /// The size of the file, or why there is none.
    pub fn result(&self) -> std::result::Result<u64, Cause> {
        match self {
            Self::Done(bytes) => Ok(*bytes),
            Self::Failed { code, cause } => {
                Err(Cause::new(CauseKind::from_code(code).unwrap_or(CauseKind::BadRow), &**cause))
            }
        }
    }
}

impl Entry {
    pub(crate) fn new(item: Item, name: String, outcome: Option<Outcome>) -> Self {
        Self {
            name,
            url: item.url,
            checksum: item.checksum.map(|checksum| checksum.to_string()),
            mirrors: item.mirrors,
            headers: item.headers,
            columns: item.columns.into_iter().map(|(heading, cell)| (heading.to_string(), cell)).collect(),
            row: item.place.map(|place| (place.list.to_string(), place.line)),
            outcome,
        }
    }

    /// The entry as an item that a job can take.
    pub fn item(&self) -> Item {
        let mut item = Item::new(&self.url);
        item.name = Some(self.name.clone()).filter(|name| !name.is_empty());
        match self.checksum.as_deref().map(str::parse).transpose() {
            Ok(checksum) => item.checksum = checksum,
            Err(error) => item.problem = Some(format!("{error}")),
        }
        (item.mirrors, item.headers) = (self.mirrors.clone(), self.headers.clone());
        item.columns = self.columns.iter().map(|(heading, cell)| (heading.as_str().into(), cell.clone())).collect();
        item.place = self.row.as_ref().map(|(list, line)| Place::new(list.as_str(), *line));
        item
    }

    pub(crate) fn has_failed(&self) -> bool {
        matches!(self.outcome, Some(Outcome::Failed { .. }))
    }

    /// Takes out logins, also from other columns, and the headers that may be credentials, and returns whether there were any.
    pub(crate) fn strip_credentials(&mut self) -> bool {
        let headers = self.headers.len();
        self.headers.retain(|(name, _)| HARMLESS.iter().any(|harmless| name.eq_ignore_ascii_case(harmless)));
        let mut had_any = self.headers.len() < headers;
        let is_url = |cell: &&mut String| cell.contains("://") && !cell.trim().contains(char::is_whitespace);
        let cells = self.columns.iter_mut().map(|column| &mut column.1).filter(is_url);
        for text in self.mirrors.iter_mut().chain([&mut self.url]).chain(cells).filter(|text| text.contains('@')) {
            match Address::parse(text) {
                Ok(address) if !address.url().authority().contains('@') => continue,
                Ok(address) => *text = format!("{}{}", address.host().as_str(), address.target()),
                Err(_) => *text = redact(text),
            }
            had_any = true;
        }
        had_any
    }

    pub(crate) fn write_line(&self, lines: &mut Vec<u8>) {
        serde_json::to_writer(&mut *lines, self).expect("an entry is text and numbers");
        lines.push(b'\n');
    }

    pub(crate) fn lines(entries: &[Self]) -> Vec<u8> {
        let mut lines = Vec::new();
        entries.iter().for_each(|entry| entry.write_line(&mut lines));
        lines
    }

    pub(crate) fn parse_lines(lines: &[u8], file: &str) -> Result<Vec<Self>> {
        let entries = serde_json::Deserializer::from_slice(lines).into_iter().collect::<serde_json::Result<_>>();
        entries.map_err(|error| Error::Damaged(format!("{file} is damaged at line {}", error.line())))
    }
}
