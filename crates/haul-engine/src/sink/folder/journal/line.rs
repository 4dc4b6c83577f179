//! The journal's format: a line of JSON for each file.

use std::borrow::Cow;

use haul_core::checksum::Checksum;
use haul_core::version::Version;
use serde::{Deserialize, Serialize};

use crate::platform::disk::Stamp;
use crate::sink::file::{Receipt, Source, Validators};

/// How a journal's name ends. The number is the version of the format.
pub(super) const EXTENSION: &str = ".journal-1";

#[derive(Serialize, Deserialize)]
pub(super) struct JournalLine<'a> {
    pub(super) name: Cow<'a, str>,
    /// The hash of the URL.
    pub(super) source: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) checksum: Option<String>,
    /// Whether the list gave no name.
    #[serde(rename = "derived", default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_derived: bool,
    size: u64,
    modified: i64,
    pub(super) crc32: Option<u32>,
    version: Option<Cow<'a, Version>>,
    /// The key of the hook that the file is to go through.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) hook: Option<Cow<'a, str>>,
}

impl<'a> JournalLine<'a> {
    pub(super) fn new(name: &'a str, source: &Source, receipt: &'a Receipt, hook: Option<&'a str>) -> Self {
        Self {
            name: name.into(),
            source: source.url_hash(),
            checksum: source.checksum.as_ref().map(Checksum::to_string),
            is_derived: source.is_derived,
            size: receipt.stamp.size,
            modified: receipt.stamp.modified,
            crc32: receipt.crc32,
            version: receipt.validators.as_ref().map(|validators| Cow::Borrowed(&validators.0)),
            hook: hook.map(Cow::Borrowed),
        }
    }

    /// A line that a crash has torn reads as none. Its file was never renamed.
    pub(super) fn parse(line: &[u8]) -> Option<Self> {
        serde_json::from_slice(line).ok()
    }

    pub(super) fn append_to(&self, buffer: &mut Vec<u8>) {
        serde_json::to_writer(&mut *buffer, self).expect("a line is text and numbers");
        buffer.push(b'\n');
    }

    pub(super) fn stamp(&self) -> Stamp {
        Stamp::new(self.size, self.modified)
    }

    pub(super) fn into_receipt(self) -> Receipt {
        let stamp = self.stamp();
        Receipt { stamp, crc32: self.crc32, validators: self.version.map(|version| Validators(version.into_owned())) }
    }
}
