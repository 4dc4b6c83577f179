//! Reads an uploaded list into rows, or says why it is refused.

use haul_fleet::{Named, Names};
use haul_lists::{Input, ListSource, Options};

use crate::error::{Error, Result};
use crate::store::jobs::{JobKind, NewRow};

pub(crate) const LARGEST_UPLOAD: u64 = haul_books::list_limits::MAX_BYTES;

fn gather(label: &str, rows: impl Iterator<Item = Result<NewRow>>) -> Result<Vec<NewRow>> {
    haul_books::list_limits::collect(label, rows, Error::Refused)
}

/// The readers' advice names the command's flags, which are options of the form here.
pub(crate) fn without_flags(message: &str) -> String {
    let options = [("url-column", "URL column"), ("name-column", "Name column"), ("encoding", "Encoding")];
    options.iter().fold(message.into(), |message, (flag, option)| {
        message.replace(&format!("--{flag}"), &format!("the option “{option}”"))
    })
}

fn unreadable(error: haul_lists::Error) -> Error {
    Error::Refused(error.to_string())
}

pub(crate) fn read(kind: JobKind, source: &ListSource, input: Input, options: &Options) -> Result<Vec<NewRow>> {
    match kind {
        JobKind::Import => {
            let row = |haul_books::BookRow { line, isbn, written, title, shelf, rating }| NewRow {
                line,
                written,
                isbn: isbn.as_ref().ok().copied(),
                cause: isbn.err(),
                title,
                shelf,
                rating,
                ..NewRow::default()
            };
            let entries = haul_books::read_book_rows(source, input).map_err(unreadable)?;
            gather(&source.label, entries.map(|entry| entry.map(row).map_err(unreadable)))
        }
        JobKind::Download => {
            let (items, mut names) =
                (haul_lists::read_items(source, input, options).map_err(unreadable)?, Names::new(false)?);
            let row = |item: std::result::Result<_, _>| {
                let (Named::New(mut entry) | Named::Repeated(mut entry) | Named::Bad(mut entry)) =
                    names.admit(item.map_err(unreadable)?)?;
                let cause = entry
                    .outcome
                    .take()
                    .and_then(|outcome| outcome.result().err())
                    .map(|cause| without_flags(&cause.to_string()));
                Ok(NewRow {
                    line: entry.row.take().map_or(0, |(_, line)| line),
                    written: entry.url.clone(),
                    name: cause.is_none().then(|| entry.name.clone()),
                    cause,
                    entry: serde_json::to_string(&entry).ok(),
                    ..NewRow::default()
                })
            };
            gather(&source.label, items.map(row))
        }
    }
}
