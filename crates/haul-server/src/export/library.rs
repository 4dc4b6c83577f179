//! A library, or a part of it, as CSV.

use std::io::Write;

use haul_books::ExportedBook;

use super::batches::BATCH_ROWS;
use super::sheet::sheet;
use crate::app::App;
use crate::error::Result;
use crate::store::library::{LibraryFilter, Order};

pub(crate) fn write(app: &App, filter: &LibraryFilter, order: Order, output: impl Write) -> Result<()> {
    let mut sheet = sheet(output)?;
    sheet.write(ExportedBook::HEADINGS)?;
    let mut after = None;
    loop {
        let batch = app.database.read(|tx| filter.batch(tx, order, after.as_ref(), BATCH_ROWS))?;
        batch.books.into_iter().try_for_each(|book| sheet.write(ExportedBook::from(book).cells()))?;
        after = batch.next;
        if after.is_none() {
            return Ok(sheet.flush()?);
        }
    }
}
