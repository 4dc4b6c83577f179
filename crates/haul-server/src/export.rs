//! Libraries, reports and archives, written as streams.

use std::collections::HashSet;
use std::io::{self, Write};

use haul_lists::spreadsheet::{CsvTarget, CsvWriter};
use serde::Serialize;
use utoipa::ToSchema;
use zip::write::SimpleFileOptions;

use crate::app::{App, Files};
use crate::error::Result;
use crate::store::jobs::{JobKind, StoredJob};
use crate::store::library::{Selection, Shelved};
use crate::store::rows::{self, JobRow, RowState};

/// Each page is read in a transaction of its own, so that a slow reader holds none open.
const PAGE: u64 = 1000;

/// A book in a library.
#[derive(Clone, Debug, Default, Serialize, ToSchema)]
#[schema(as = Book)]
pub struct BookLine {
    /// Its ISBN-13.
    pub isbn13: String,
    /// Its ISBN-10. One that begins with 979 has none.
    pub isbn10: Option<String>,
    /// Its title.
    pub title: Option<String>,
    /// Its subtitle.
    pub subtitle: Option<String>,
    /// Its authors.
    pub authors: Vec<String>,
    /// Its publisher.
    pub publisher: Option<String>,
    /// When it came out, as free text.
    pub published: Option<String>,
    /// How many pages it has.
    pub pages: Option<u64>,
    /// The shelf that the list gave it.
    pub shelf: Option<String>,
    /// The rating that the list gave it, up to 5.
    pub rating: Option<f64>,
    /// Where its cover is.
    pub cover: Option<String>,
}

impl From<Shelved> for BookLine {
    fn from(Shelved { isbn, book, shelf, rating, has_cover, .. }: Shelved) -> Self {
        Self {
            isbn13: isbn.to_string(),
            isbn10: isbn.isbn10(),
            title: book.title,
            subtitle: book.subtitle,
            authors: book.authors,
            publisher: book.publisher,
            published: book.published,
            pages: book.pages,
            shelf,
            rating: rating.map(|hundredths| hundredths as f64 / 100.0),
            cover: has_cover.then(|| format!("/api/v1/books/{isbn}/cover")),
        }
    }
}

fn cell(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

impl BookLine {
    /// The headings of its CSV.
    pub const HEADINGS: [&str; 10] =
        ["isbn13", "isbn10", "title", "subtitle", "authors", "publisher", "published", "pages", "shelf", "rating"];

    /// Its cells under those headings.
    pub fn cells(self) -> [String; 10] {
        let Self { isbn13, isbn10, title, subtitle, authors, publisher, published, pages, shelf, rating, .. } = self;
        [
            isbn13,
            cell(isbn10),
            cell(title),
            cell(subtitle),
            authors.join("; "),
            cell(publisher),
            cell(published),
            cell(pages),
            cell(shelf),
            cell(rating),
        ]
    }
}

/// Without a byte-order mark, Excel takes UTF-8 for its own code page.
fn sheet<W: Write>(mut output: W) -> io::Result<CsvWriter<W>> {
    output.write_all("\u{feff}".as_bytes()).map(|()| CsvWriter::new(output, CsvTarget::File))
}

pub(crate) fn library(app: &App, selection: &Selection, output: impl Write) -> Result<()> {
    let (mut sheet, mut before) = (sheet(output)?, u64::MAX);
    sheet.write(BookLine::HEADINGS)?;
    while let books @ [.., last] = &app.database.read(|tx| selection.page(tx, before, 0, PAGE))?[..] {
        before = last.place;
        books.iter().try_for_each(|book| sheet.write(BookLine::from(book.clone()).cells()))?;
    }
    Ok(sheet.flush()?)
}

pub(crate) fn each_row(
    app: &App,
    job: &StoredJob,
    state: Option<RowState>,
    mut each: impl FnMut(JobRow) -> Result<()>,
) -> Result<()> {
    let mut after = 0;
    loop {
        let page = app.database.read(|tx| rows::page(tx, job.id, state, after, PAGE))?;
        let Some(last) = page.last() else { return Ok(()) };
        after = last.number;
        page.into_iter().try_for_each(&mut each)?;
    }
}

/// A job's rows, as a list that can be uploaded again.
pub(crate) fn report(app: &App, job: &StoredJob, state: Option<RowState>, output: impl Write) -> Result<()> {
    let (mut sheet, mut others) = (sheet(output)?, Vec::<String>::new());
    let own = match job.kind {
        JobKind::Import => &["isbn", "title", "result", "cause", "line"][..],
        JobKind::Download => &["name", "url", "checksum", "bytes", "result", "cause", "line"],
    };
    each_row(app, job, state, |row| {
        for (heading, _) in row.entry.into_iter().flat_map(|entry| entry.columns) {
            if others.len() < 256 && !others.contains(&heading) {
                others.push(heading);
            }
        }
        Ok(())
    })?;
    let apart = |heading: &String| {
        if own.contains(&&*heading.to_lowercase()) { format!("list_{heading}") } else { heading.clone() }
    };
    sheet.write(own.iter().map(ToString::to_string).chain(others.iter().map(apart)))?;
    each_row(app, job, state, |row| {
        let entry = row.entry.unwrap_or_default();
        let first = match job.kind {
            JobKind::Import => vec![row.isbn13.unwrap_or(row.value), cell(row.title)],
            JobKind::Download => vec![entry.name, row.value, cell(entry.checksum), cell(row.bytes)],
        };
        let ending = [["waiting", "done", "failed"][row.state as usize].into(), cell(row.cause), row.line.to_string()];
        let other =
            |heading: &String| cell(entry.columns.iter().find(|column| column.0 == *heading).map(|column| &column.1));
        Ok(sheet.write(first.into_iter().chain(ending).chain(others.iter().map(other)))?)
    })?;
    Ok(sheet.flush()?)
}

/// A job's finished files as a ZIP. They are stored as they are, since most are packed already.
pub(crate) fn archive(app: &App, files: &Files, job: &StoredJob, output: impl Write) -> Result<()> {
    let (mut zip, mut added, stored) = (zip::ZipWriter::new_stream(output), HashSet::new(), files.of(job.id));
    each_row(app, job, Some(RowState::Done), |row| {
        let Some(name) = row.name.filter(|name| added.insert(name.clone())) else { return Ok(()) };
        let (size, mut file) =
            stored.read(&name)?.ok_or_else(|| io::Error::other(format!("a file of job {} is gone", job.id)))?;
        let options = SimpleFileOptions::default()
            .compression_method(zip::CompressionMethod::Stored)
            .large_file(size >= u32::MAX.into());
        zip.start_file(&name, options).map_err(io::Error::from)?;
        Ok(io::copy(&mut file, &mut zip).map(drop)?)
    })?;
    Ok(zip.finish().map_err(io::Error::from)?.flush()?)
}
