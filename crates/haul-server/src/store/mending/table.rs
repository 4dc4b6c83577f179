//! The table of a job's failed rows. A row that is tried again stays in it, so that its result shows in its place.

use haul_db::{Result, Tx, params};

use super::drafts::{self, RowDraft};
use super::fields::{FieldTexts, RowField};
use super::matches::{BookMatch, SearchWords};
use super::searches::{self, RowSearch, SearchState};
use crate::store::jobs::{JobKind, StoredJob};
use crate::store::rows::{self, JobRow, RowState};

/// Chosen, not measured. `docs/jobs.md` states it.
const ROWS_PER_PAGE: u64 = 50;
/// A longer text is left out of its field, so that a page of fields fits into the 2 MiB that a form may have.
const MAX_FIELD_BYTES: usize = 8 << 10;
/// The condition on `job_row`, where `$1` is the job and `$2` is [`TablePosition::since`].
const IS_IN_TABLE: &str = "job_id = $1 AND (state = 2 OR (retries > 0 AND (state = 0 OR settled_at >= $2)))";

/// Which page of the table is meant.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TablePosition {
    /// When the user opened the table. Rows that were fixed before are left out.
    pub(crate) since: i64,
    /// The page begins after the row with this number.
    pub(crate) after: u64,
}

/// A row with what its owner has done about it so far.
pub(crate) struct MendingRow {
    kind: JobKind,
    pub(crate) row: JobRow,
    pub(crate) draft: RowDraft,
    pub(crate) search: Option<RowSearch>,
}

/// The rows on all pages of the table.
pub(crate) struct TableCounts {
    pub(crate) failed: u64,
    pub(crate) waiting: u64,
    pub(crate) fixed: u64,
    /// Failed rows whose corrections are not sent yet.
    pub(crate) unsent: u64,
    /// Failed rows whose corrections were refused.
    pub(crate) refused: u64,
    /// Failed rows whose search is waiting.
    pub(crate) searching: u64,
    /// Failed rows that the next search for all would take up.
    pub(crate) searchable: u64,
}

pub(crate) struct TablePage {
    pub(crate) position: TablePosition,
    pub(crate) rows: Vec<MendingRow>,
    pub(crate) counts: TableCounts,
    /// How many rows the pages before it have.
    pub(crate) rows_before: u64,
    /// The [`TablePosition::after`] of the page before.
    pub(crate) previous: Option<u64>,
    /// The same for the next page.
    pub(crate) next: Option<u64>,
    /// The same for a page that begins with a refused row, if this one has none.
    pub(crate) refused_elsewhere: Option<u64>,
}

/// Text as it comes back from a browser's field, which holds no line break or NUL.
fn field_text(text: &str) -> String {
    if text.len() > MAX_FIELD_BYTES { String::new() } else { text.replace(['\r', '\n', '\0'], "") }
}

impl MendingRow {
    fn read(tx: &mut Tx, job: &StoredJob, row: JobRow) -> Result<Self> {
        let is_failed = row.state == RowState::Failed;
        let draft = if is_failed { drafts::get(tx, job.id, row.number)? } else { RowDraft::default() };
        Ok(Self { kind: job.kind, draft, search: searches::get(tx, job.id, row.number)?, row })
    }

    /// None unless the row is failed.
    pub(super) fn failed(tx: &mut Tx, job: &StoredJob, number: u64) -> Result<Option<Self>> {
        let row = rows::get(tx, job.id, number)?.filter(|row| row.state == RowState::Failed);
        row.map(|row| Self::read(tx, job, row)).transpose()
    }

    /// What its fields hold before anything is typed.
    pub(super) fn own_texts(&self) -> FieldTexts {
        let row = &self.row;
        let searched = self.search.as_ref().map(|search| &search.words);
        let others = match self.kind {
            JobKind::Import => [
                (RowField::Title, searched.map(|words| &words.title).or(row.title.as_ref())),
                (RowField::Author, searched.map(|words| &words.author).or(row.reading.authors.first())),
            ],
            JobKind::Download => [
                (RowField::Name, row.name.as_ref().or(row.entry.as_ref().map(|entry| &entry.name))),
                (RowField::Checksum, row.checksum.as_ref()),
            ],
        };
        let fields = others.into_iter().chain([(RowField::Value, Some(&row.value))]);
        fields.map(|(field, text)| (field, text.map(|text| field_text(text)).unwrap_or_default())).collect()
    }

    /// What its fields hold now.
    pub(crate) fn texts(&self) -> FieldTexts {
        let mut texts = self.own_texts();
        texts.extend(self.draft.changes.clone());
        texts
    }

    pub(super) fn search_words(&self) -> SearchWords {
        let texts = self.texts();
        let text = |field| texts.get(&field).map_or("", |text| text.trim()).to_owned();
        SearchWords { title: text(RowField::Title), author: text(RowField::Author) }
    }

    /// The best match with the very title and author, unless the user has chosen or typed something already.
    pub(crate) fn unchosen_exact_match(&self) -> Option<&BookMatch> {
        let RowSearch { words, state: SearchState::Found(matches) } = self.search.as_ref()? else { return None };
        if self.row.state != RowState::Failed || !self.draft.changes.is_empty() {
            return None;
        }
        // A match with the row's own ISBN has failed before.
        matches.iter().find(|book| book.is_exact(words) && Some(&book.isbn13) != self.row.isbn13.as_ref())
    }
}

pub(crate) fn page(tx: &mut Tx, job: &StoredJob, position: TablePosition) -> Result<TablePage> {
    let TablePosition { since, after } = position;
    let sql = format!(
        "SELECT count(*) FILTER (WHERE state = 0), count(*) FILTER (WHERE state = 1), count(*) FILTER (WHERE state = 2),
                count(*) FILTER (WHERE number <= $3) FROM job_row WHERE {IS_IN_TABLE}"
    );
    let (waiting, fixed, failed, rows_before): (u64, u64, u64, u64) = tx.one(&sql, params![job.id, since, after])?;
    let rows_left = waiting + fixed + failed - rows_before;
    if rows_left == 0 && after > 0 {
        return page(tx, job, TablePosition { since, after: 0 });
    }

    let condition = format!("{IS_IN_TABLE} AND number > $3 ORDER BY number LIMIT $4");
    let rows = rows::select(tx, &condition, params![job.id, since, after, ROWS_PER_PAGE])?;
    let rows = rows.into_iter().map(|row| MendingRow::read(tx, job, row)).collect::<Result<Vec<_>>>()?;
    let next = rows.last().map(|last| last.row.number).filter(|_| rows_left > ROWS_PER_PAGE);
    let mut previous = None;
    if rows_before > 0 {
        let sql = format!(
            "SELECT number FROM job_row WHERE {IS_IN_TABLE} AND number <= $3 ORDER BY number DESC LIMIT 1 OFFSET $4"
        );
        previous = Some(tx.first(&sql, params![job.id, since, after, ROWS_PER_PAGE])?.unwrap_or(0));
    }

    let drafts = drafts::of_failed_rows(tx, job.id)?;
    let refused =
        Vec::from_iter(drafts.iter().filter(|(_, draft)| !draft.refusals.is_empty()).map(|(number, _)| number));
    let shows_refusal = rows.iter().any(|row| !row.draft.refusals.is_empty());
    let refused_elsewhere = refused.first().map(|&number| number - 1).filter(|_| !shows_refusal);
    let counts = TableCounts {
        failed,
        waiting,
        fixed,
        unsent: drafts.values().filter(|draft| draft.is_correction() && draft.refusals.is_empty()).count() as u64,
        refused: refused.len() as u64,
        searching: searches::count_waiting(tx, job.id)?,
        searchable: searches::rows_to_search(tx, job.id, after)?.len() as u64,
    };
    Ok(TablePage { position, rows, counts, rows_before, previous, next, refused_elsewhere })
}
