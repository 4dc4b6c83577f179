//! Reads an uploaded list into rows, or says why it is refused.

use std::fs::File;
use std::io::Cursor;

use haul_books::BookRow;
use haul_datasets::{NameTable, NamedRow, NamingPolicy};
use haul_lists::{Input, ListSource, Options};
use haul_os::file::FileExt;

use crate::error::{Error, Result};
use crate::list_advice::without_flags;
use crate::store::jobs::{JobKind, NewRow};

pub(crate) const LARGEST_UPLOAD: u64 = haul_books::list_limits::MAX_BYTES;
/// The rows by which the kind of a refused list is told. The readers look for a first value in as many.
const TELLING_ROWS: usize = 1000;

fn gather(label: &str, rows: impl Iterator<Item = Result<NewRow>>) -> Result<Vec<NewRow>> {
    haul_books::list_limits::collect(label, rows, Error::Refused)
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
        cause: isbn.err().map(|cause| without_flags(&cause)),
        title,
        reading: Some(Box::new(reading)),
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

/// Whether a list could be one of this kind, by its first rows.
pub(crate) fn starts_with_usable_rows(kind: JobKind, label: &str, file: &File) -> bool {
    // The thread of an earlier reader may still be moving the file's position, so this reads a copy.
    let mut bytes = vec![0; file.metadata().map_or(0, |metadata| metadata.len() as usize)];
    if file.read_exact_at(&mut bytes, 0).is_err() {
        return false;
    }
    let input = Input::Stream(Box::new(Cursor::new(bytes)));
    let source = ListSource::new(label);
    match kind {
        JobKind::Import => haul_books::read_book_rows(&source, input)
            .is_ok_and(|rows| rows.take(TELLING_ROWS).flatten().any(|row| row.isbn.is_ok())),
        JobKind::Download => haul_lists::read_items(&source, input, &Options::default())
            .is_ok_and(|items| items.take(TELLING_ROWS).flatten().any(|item| item.problem.is_none())),
    }
}
