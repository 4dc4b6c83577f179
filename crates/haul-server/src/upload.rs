//! Reads an uploaded list into rows, or says why it is refused.

use haul_books::BookRow;
use haul_datasets::{NameTable, NamedRow, NamingPolicy};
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

fn book_row(row: BookRow) -> NewRow {
    let BookRow { line, isbn, written, title, reading } = row;
    NewRow {
        line,
        written,
        isbn: isbn.as_ref().ok().copied(),
        cause: isbn.err(),
        title,
        shelf: reading.shelf,
        rating: reading.rating,
        ..NewRow::default()
    }
}

/// A row that repeats an earlier one stays a row of the job, and shares that one's file by its name.
fn download_row(named: NamedRow) -> NewRow {
    let (NamedRow::New(mut item, _)
    | NamedRow::Repeated(mut item)
    | NamedRow::Known(mut item)
    | NamedRow::Rejected(mut item)) = named;
    let cause = item.cause().map(|cause| without_flags(&cause.to_string()));
    // The database has columns for the result and the line, and the server never looks an item up by its source.
    item.result = None;
    item.source_key = None;
    item.is_derived = false;
    let line = item.row.take().map_or(0, |(_, line)| line);
    NewRow {
        line,
        written: item.url.clone(),
        name: if cause.is_none() { Some(item.name.clone()) } else { None },
        cause,
        entry: serde_json::to_string(&item).ok(),
        ..NewRow::default()
    }
}

pub(crate) fn read(kind: JobKind, source: &ListSource, input: Input, options: &Options) -> Result<Vec<NewRow>> {
    match kind {
        JobKind::Import => {
            let rows = haul_books::read_book_rows(source, input).map_err(unreadable)?;
            gather(&source.label, rows.map(|row| row.map(book_row).map_err(unreadable)))
        }
        JobKind::Download => {
            let items = haul_lists::read_items(source, input, options).map_err(unreadable)?;
            let mut names = NameTable::new(NamingPolicy::default());
            gather(&source.label, items.map(|item| Ok(download_row(names.add(item.map_err(unreadable)?)?))))
        }
    }
}
