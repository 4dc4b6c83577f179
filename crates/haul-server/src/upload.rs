//! Reads an uploaded list into rows, or says why it is refused.

use haul_fleet::{Named, Names};
use haul_lists::{Input, ListSource, Options};

use crate::error::{Error, Result};
use crate::store::jobs::{JobKind, NewRow};

pub(crate) const LARGEST_UPLOAD: u64 = 64 << 20;
const MOST_ROWS: usize = 250_000;

/// Collects rows up to the limits. A packed list can be far larger than its file.
fn gather(label: &str, rows: impl Iterator<Item = Result<NewRow>>) -> Result<Vec<NewRow>> {
    let (mut gathered, mut bytes) = (Vec::new(), 0);
    let refused = |why: &str| Err(Error::Refused(format!("{label}: {why}")));
    for row in rows {
        let row = row?;
        bytes += [&row.title, &row.shelf, &row.entry].into_iter().flatten().map(|text| text.len() as u64).sum::<u64>();
        if gathered.len() == MOST_ROWS || bytes > LARGEST_UPLOAD {
            return refused("it is over the limit of 250,000 rows or 64 MiB of text; split it into several lists");
        }
        gathered.push(row);
    }
    match gathered.first().and_then(|first| Some((first.line, first.cause.as_ref()?))) {
        Some((line, cause)) if gathered.iter().all(|row| row.cause.is_some()) => {
            refused(&format!("no row can be used. Line {line}: {cause}"))
        }
        _ if gathered.is_empty() => refused("it has no rows"),
        _ => Ok(gathered),
    }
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
            let row = |haul_books::Entry { line, isbn, written, title, shelf, rating }| NewRow {
                line,
                written,
                isbn: isbn.as_ref().ok().copied(),
                cause: isbn.err(),
                title,
                shelf,
                rating,
                ..NewRow::default()
            };
            let entries = haul_books::read_entries(source, input).map_err(unreadable)?;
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
