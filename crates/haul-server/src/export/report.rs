//! A job's rows as CSV, which can be corrected and uploaded again as a list.

use std::io::Write;

use haul_books::{Isbn, Reading};

use super::batches::each_row;
use super::sheet::sheet;
use crate::app::App;
use crate::error::Result;
use crate::store::jobs::{JobKind, StoredJob};
use crate::store::rows::{JobRow, RowState};

// Scripts rely on the order of the columns, so a new one goes at the end.
/// Those of [`Reading::HEADINGS`] follow.
const IMPORT_HEADINGS: [&str; 8] = ["isbn", "title", "result", "cause", "line", "shelf", "rating", "isbn_text"];
/// The list's own follow.
const DOWNLOAD_HEADINGS: [&str; 7] = ["name", "url", "checksum", "bytes", "result", "cause", "line"];
/// A report has no more than this many of a list's own columns, since each JSON line can add some. Chosen, not measured.
const MAX_LIST_COLUMNS: usize = 256;

fn cell(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn result_cells(row: &JobRow) -> [String; 3] {
    [row.state.name().into(), cell(row.cause.as_ref()), row.line.to_string()]
}

/// Writes the rows of one state, or all.
pub(crate) fn write(app: &App, job: &StoredJob, state: Option<RowState>, output: impl Write) -> Result<()> {
    match job.kind {
        JobKind::Import => write_import(app, job, state, output),
        JobKind::Download => write_download(app, job, state, output),
    }
}

fn write_import(app: &App, job: &StoredJob, state: Option<RowState>, output: impl Write) -> Result<()> {
    let mut sheet = sheet(output)?;
    sheet.write(IMPORT_HEADINGS.into_iter().chain(Reading::HEADINGS))?;
    each_row(app, job, state, |row| {
        let isbn = row.isbn13.as_ref().and_then(|isbn| isbn.parse::<Isbn>().ok());
        let mut cells = vec![row.isbn13.as_ref().unwrap_or(&row.value).clone(), cell(row.title.as_ref())];
        cells.extend(result_cells(&row));
        cells.extend([cell(row.reading.shelf.as_ref()), cell(row.reading.stars()), cell(isbn.map(Isbn::as_text))]);
        cells.extend(row.reading.cells());
        Ok(sheet.write(cells)?)
    })?;
    Ok(sheet.flush()?)
}

/// The headings of the list's own columns, in the order in which they first appear.
fn list_headings(app: &App, job: &StoredJob, state: Option<RowState>) -> Result<Vec<String>> {
    let mut headings = Vec::new();
    each_row(app, job, state, |row| {
        for (heading, _) in row.entry.into_iter().flat_map(|entry| entry.columns) {
            if headings.len() < MAX_LIST_COLUMNS && !headings.contains(&heading) {
                headings.push(heading);
            }
        }
        Ok(())
    })?;
    Ok(headings)
}

fn write_download(app: &App, job: &StoredJob, state: Option<RowState>, output: impl Write) -> Result<()> {
    let mut sheet = sheet(output)?;
    let list_headings = list_headings(app, job, state)?;
    let without_clash = |heading: &String| {
        if DOWNLOAD_HEADINGS.contains(&&*heading.to_lowercase()) { format!("list_{heading}") } else { heading.clone() }
    };
    sheet.write(DOWNLOAD_HEADINGS.map(String::from).into_iter().chain(list_headings.iter().map(without_clash)))?;
    each_row(app, job, state, |row| {
        let result = result_cells(&row);
        let entry = row.entry.unwrap_or_default();
        let list_cell =
            |heading: &String| cell(entry.columns.iter().find(|column| column.0 == *heading).map(|column| &column.1));
        let mut cells = vec![entry.name.clone(), row.value, cell(row.checksum), cell(row.bytes)];
        cells.extend(result);
        cells.extend(list_headings.iter().map(list_cell));
        Ok(sheet.write(cells)?)
    })?;
    Ok(sheet.flush()?)
}
