//! What has been typed into failed rows. It is stored so that it outlasts a reload and a move to another page of rows.

use std::collections::BTreeMap;

use haul_books::Isbn;
use haul_db::{Result, Tx, params};
use serde::{Deserialize, Serialize};

use super::fields::{FieldTexts, Refusals, RowField};
use crate::store::JobId;

/// What has been typed into one row and is not sent yet, or was refused.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct RowDraft {
    /// The fields whose text is not the row's own.
    pub(crate) changes: FieldTexts,
    pub(crate) refusals: Refusals,
}

impl RowDraft {
    pub(crate) fn chosen_match(&self) -> Option<Isbn> {
        self.changes.get(&RowField::Match)?.parse().ok()
    }

    /// Whether it would change the row, and not only a search for it.
    pub(crate) fn is_correction(&self) -> bool {
        let fields = [RowField::Value, RowField::Name, RowField::Checksum, RowField::Unverified];
        self.chosen_match().is_some() || fields.iter().any(|field| self.changes.contains_key(field))
    }

    pub(crate) fn has_search_words(&self) -> bool {
        self.changes.contains_key(&RowField::Title) || self.changes.contains_key(&RowField::Author)
    }

    /// A refusal stays for as long as its field's text does.
    pub(super) fn replace_changes(&mut self, changes: FieldTexts) {
        self.refusals.retain(|field, _| self.changes.get(field) == changes.get(field));
        self.changes = changes;
    }
}

fn parse(json: &str) -> RowDraft {
    serde_json::from_str(json).unwrap_or_default()
}

pub(super) fn get(tx: &mut Tx, job: JobId, number: u64) -> Result<RowDraft> {
    let sql = "SELECT draft FROM row_draft WHERE job_id = $1 AND number = $2";
    Ok(tx.first::<String>(sql, params![job, number])?.as_deref().map(parse).unwrap_or_default())
}

/// The drafts of the rows that are failed now, by their numbers.
pub(super) fn of_failed_rows(tx: &mut Tx, job: JobId) -> Result<BTreeMap<u64, RowDraft>> {
    let sql = "SELECT number, draft FROM row_draft WHERE job_id = $1
               AND (SELECT state FROM job_row WHERE job_id = $1 AND job_row.number = row_draft.number) = 2";
    let drafts: Vec<(u64, String)> = tx.all(sql, params![job])?;
    Ok(drafts.into_iter().map(|(number, json)| (number, parse(&json))).collect())
}

pub(super) fn put(tx: &mut Tx, job: JobId, number: u64, draft: &RowDraft) -> Result<()> {
    if *draft == RowDraft::default() {
        return remove(tx, job, number);
    }
    let sql = "INSERT INTO row_draft VALUES ($1, $2, $3) ON CONFLICT (job_id, number) DO UPDATE SET draft = $3";
    tx.execute(sql, params![job, number, &*serde_json::to_string(draft).unwrap_or_default()]).map(drop)
}

pub(crate) fn remove(tx: &mut Tx, job: JobId, number: u64) -> Result<()> {
    tx.execute("DELETE FROM row_draft WHERE job_id = $1 AND number = $2", params![job, number]).map(drop)
}
