//! What the buttons of the table of failed rows do. Each first keeps what has been typed.

use std::ops::RangeInclusive;

use haul_books::{Isbn, Service};
use haul_db::{Result, Tx};

use super::corrections::{Correction, Corrector};
use super::drafts;
use super::fields::{FieldTexts, Refusals, RowField, fingerprint};
use super::searches;
use super::table::{self, MendingRow, TablePosition};
use crate::store::jobs::{self, StoredJob};

const EMPTIED_CHECKSUM: &str = "Enter a checksum, or tick “Download without a checksum”.";
const ISBN_AND_MATCH: &str = "This is not the ISBN of the chosen match. Empty the field, or choose “None of these”.";
const NO_TITLE: &str = "Enter a title to search for.";

/// A row's fields as a form has sent them.
#[derive(Default)]
pub(crate) struct TypedRow {
    pub(crate) number: u64,
    pub(crate) texts: FieldTexts,
    /// The [`fingerprint`] of the texts that the page was drawn with.
    pub(crate) shown: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Command {
    /// Sends the corrections on all pages.
    Send,
    /// Also tries this row again, even if it is unchanged.
    SendAndRetry(u64),
    /// Also tries all the other rows again, but for those whose corrections are refused.
    SendAndRetryAll,
    /// Searches for this row's book.
    Search(u64),
    /// Searches for the books of the rows that have had no search yet.
    SearchAll,
    /// Chooses each exact match on the page, and sends none.
    ChooseExact,
}

/// What became of one row's correction.
pub(crate) struct SentRow {
    pub(crate) number: u64,
    /// The first field that was refused, if any was.
    pub(crate) refused: Option<RowField>,
}

/// Stores what was typed as drafts. A row that was not touched is left alone, as another tab may have changed it.
pub(crate) fn keep(tx: &mut Tx, job: &StoredJob, typed_rows: &[TypedRow]) -> Result<()> {
    for typed in typed_rows.iter().filter(|typed| typed.shown != Some(fingerprint(&typed.texts))) {
        let Some(mut row) = MendingRow::failed(tx, job, typed.number)? else { continue };
        let own = row.own_texts();
        let mut changes = typed.texts.clone();
        changes.retain(|field, text| own.get(field) != Some(text));
        row.draft.replace_changes(changes);
        drafts::put(tx, job.id, typed.number, &row.draft)?;
    }
    Ok(())
}

/// Returns the rows whose corrections it has sent, in order.
pub(crate) fn run(
    tx: &mut Tx,
    services: &[Box<dyn Service>],
    job: &StoredJob,
    position: TablePosition,
    command: Command,
) -> Result<Vec<SentRow>> {
    match command {
        Command::Send | Command::SendAndRetry(_) | Command::SendAndRetryAll => return send(tx, services, job, command),
        Command::Search(number) => search(tx, job, &[number])?,
        Command::SearchAll => {
            let numbers = searches::rows_to_search(tx, job.id, position.after)?;
            search(tx, job, &numbers)?;
        }
        Command::ChooseExact => choose_exact(tx, job, position)?,
    }
    Ok(Vec::new())
}

fn send(tx: &mut Tx, services: &[Box<dyn Service>], job: &StoredJob, command: Command) -> Result<Vec<SentRow>> {
    let mut drafts = drafts::of_failed_rows(tx, job.id)?;
    if let Command::SendAndRetry(number) = command {
        drafts.entry(number).or_default();
    }
    let mut corrector = Corrector::new(job);
    let mut sent = Vec::new();
    let mut to_search = Vec::new();
    for number in drafts.into_keys() {
        let Some(mut row) = MendingRow::failed(tx, job, number)? else { continue };
        row.draft.refusals.clear();
        if row.draft.is_correction() || command == Command::SendAndRetry(number) {
            let verdict = match correction(&row) {
                Ok(correction) => corrector.correct(tx, &row.row, &correction)?,
                Err(refusals) => Err(refusals),
            };
            match verdict {
                Ok(()) => {
                    row.draft.changes.clear();
                    searches::cancel(tx, job.id, number)?;
                }
                Err(refusals) => row.draft.refusals = refusals,
            }
            sent.push(SentRow { number, refused: row.draft.refusals.keys().next().copied() });
        } else if row.draft.has_search_words() {
            // Enter in any field presses the button that sends.
            to_search.push(number);
        }
        drafts::put(tx, job.id, number, &row.draft)?;
    }
    search(tx, job, &to_search)?;

    let spans = if command == Command::SendAndRetryAll {
        spans_around(sent.iter().filter(|row| row.refused.is_some()).map(|row| row.number))
    } else {
        sent.iter().filter(|row| row.refused.is_none()).map(|row| row.number..=row.number).collect()
    };
    if !spans.is_empty() {
        jobs::retry_spans(tx, services, job.id, &spans)?;
    }
    Ok(sent)
}

/// Spans that cover all rows but those with these numbers, which are in order.
fn spans_around(left_out: impl Iterator<Item = u64>) -> Vec<RangeInclusive<u64>> {
    let mut spans = Vec::new();
    let mut first = 0;
    for number in left_out {
        spans.push(first..=number - 1);
        first = number + 1;
    }
    spans.push(first..=u64::MAX);
    spans
}

/// What a row's draft asks for, unless its fields contradict each other.
fn correction(row: &MendingRow) -> std::result::Result<Correction, Refusals> {
    let changed = |field| row.draft.changes.get(&field).cloned();
    let mut value = changed(RowField::Value);
    if let Some(chosen) = row.draft.chosen_match() {
        if value.is_some_and(|typed| typed.parse::<Isbn>().is_ok_and(|typed| typed != chosen)) {
            return Err(Refusals::from([(RowField::Value, ISBN_AND_MATCH.into())]));
        }
        value = Some(chosen.to_string());
    }

    let mut checksum = changed(RowField::Checksum);
    let is_emptied = checksum.as_ref().is_some_and(|text| text.trim().is_empty());
    if changed(RowField::Unverified).is_some() {
        checksum.get_or_insert_default();
    } else if is_emptied && row.row.checksum.is_some() {
        return Err(Refusals::from([(RowField::Checksum, EMPTIED_CHECKSUM.into())]));
    }

    // The name is passed on even if it is unchanged, so that one which cannot be used is refused and not replaced.
    Ok(Correction { value, name: row.texts().remove(&RowField::Name), checksum })
}

/// Starts a search for each row, with the words that its fields have.
fn search(tx: &mut Tx, job: &StoredJob, numbers: &[u64]) -> Result<()> {
    for (turn, &number) in (0..).zip(numbers) {
        let Some(mut row) = MendingRow::failed(tx, job, number)? else { continue };
        let words = row.search_words();
        if words.title.is_empty() {
            row.draft.refusals.insert(RowField::Title, NO_TITLE.into());
        } else {
            searches::start(tx, job.id, number, &words, turn)?;
            row.draft.changes.retain(|field, _| ![RowField::Title, RowField::Author, RowField::Match].contains(field));
        }
        drafts::put(tx, job.id, number, &row.draft)?;
    }
    Ok(())
}

fn choose_exact(tx: &mut Tx, job: &StoredJob, position: TablePosition) -> Result<()> {
    for row in table::page(tx, job, position)?.rows {
        if let Some(book) = row.unchosen_exact_match() {
            let changes = FieldTexts::from([(RowField::Match, book.isbn13.clone())]);
            drafts::put(tx, job.id, row.row.number, &drafts::RowDraft { changes, refusals: Refusals::new() })?;
        }
    }
    Ok(())
}
