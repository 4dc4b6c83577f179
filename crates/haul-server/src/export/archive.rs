//! A download's finished files as a ZIP.

use std::collections::HashSet;
use std::io::{self, Write};

use haul_datasets::StoredFile;
use time::OffsetDateTime;
use zip::write::{FullFileOptions, SimpleFileOptions};

use super::batches::each_row;
use crate::app::{App, Files};
use crate::error::Result;
use crate::store::jobs::StoredJob;
use crate::store::rows::RowState;

/// The options for a file of a ZIP that was modified at this time, in nanoseconds since 1970.
///
/// A ZIP's own date has no zone and begins in 1980, so it is given in UTC. The extended timestamp has the exact time.
fn dated(modified: i64) -> io::Result<FullFileOptions<'static, 'static>> {
    let at = OffsetDateTime::UNIX_EPOCH + time::Duration::nanoseconds(modified);
    let year = at.year() as u16;
    let date =
        zip::DateTime::from_date_and_time(year, at.month().into(), at.day(), at.hour(), at.minute(), at.second());
    let options = SimpleFileOptions::default().last_modified_time(date.unwrap_or_default());
    let seconds = u32::try_from(at.unix_timestamp()).unwrap_or(0);
    Ok(options.with_extended_timestamp(Some(seconds), None, None)?)
}

/// The files are stored as they are, since most are packed already.
pub(crate) fn write(app: &App, files: &Files, job: &StoredJob, output: impl Write) -> Result<()> {
    let mut zip = zip::ZipWriter::new_stream(output);
    let mut added = HashSet::new();
    let stored = files.of(job.id);
    each_row(app, job, Some(RowState::Done), |row| {
        let Some(name) = row.name.filter(|name| added.insert(name.clone())) else { return Ok(()) };
        let StoredFile { size, modified, reader: mut file } =
            stored.read(&name)?.ok_or_else(|| io::Error::other(format!("a file of job {} is gone", job.id)))?;
        let options =
            dated(modified)?.compression_method(zip::CompressionMethod::Stored).large_file(size >= u32::MAX.into());
        zip.start_file(&name, options).map_err(io::Error::from)?;
        Ok(io::copy(&mut file, &mut zip).map(drop)?)
    })?;
    Ok(zip.finish().map_err(io::Error::from)?.flush()?)
}
