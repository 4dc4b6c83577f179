//! The page with the table of failed rows.

use askama::Template;
use haul_books::catalogue;
use haul_core::text::{count, grouped};
use haul_db::Tx;

use super::row_view::{RowResult, RowView};
use crate::store::JobId;
use crate::store::jobs::StoredJob;
use crate::store::mending::table::{self, TablePage, TablePosition};
use crate::store::status::{JobState, JobStatus};
use crate::web::pages::layout::PageFrame;
use crate::web::pages::quotes::with_quotation_marks;

#[derive(Template)]
#[template(path = "failed-rows.html")]
pub(super) struct FailedRowsPage {
    frame: PageFrame,
    id: JobId,
    job: JobStatus,
    /// Its rows have been moved into `rows`.
    table: TablePage,
    rows: Vec<RowView>,
}

pub(super) fn table_address(job: JobId, position: TablePosition) -> String {
    format!("/jobs/{job}/rows?cursor={}&since={}", position.after, position.since)
}

impl FailedRowsPage {
    pub(super) fn read(
        tx: &mut Tx,
        frame: PageFrame,
        job: &StoredJob,
        status: JobStatus,
        position: TablePosition,
    ) -> haul_db::Result<Self> {
        let mut table = table::page(tx, job, position)?;
        let mut rows = Vec::new();
        for stored in std::mem::take(&mut table.rows) {
            let isbn = stored.row.isbn13.as_ref().and_then(|isbn| isbn.parse().ok());
            let book = isbn.map(|isbn| catalogue::get(tx, isbn)).transpose()?.flatten();
            rows.push(RowView::new(stored, book, &frame));
        }
        Ok(Self { frame, id: job.id, job: status, table, rows })
    }

    fn address(&self) -> String {
        table_address(self.id, self.table.position)
    }

    fn is_changing(&self) -> bool {
        !self.job.has_ended() || self.table.counts.searching > 0
    }

    /// How the rows on all pages stand.
    fn summary(&self) -> String {
        let counts = &self.table.counts;
        let parts = [
            (counts.unsent, "not sent yet"),
            (counts.refused, "refused"),
            (counts.waiting, "waiting"),
            (counts.fixed, "fixed"),
            (counts.failed - counts.unsent - counts.refused, "failed"),
        ];
        let parts =
            parts.iter().filter(|(rows, _)| *rows > 0).map(|(rows, state)| format!("{} {state}", grouped(*rows)));
        let mut summary = Vec::from_iter(parts).join(", ");
        if counts.searching > 0 {
            summary += &format!(". Searching for {}", count(counts.searching, "book"));
        }
        summary
    }

    /// What holds up the rows that wait.
    fn delay(&self) -> &str {
        match self.job.state {
            _ if self.table.counts.waiting == 0 => "",
            JobState::Paused => "The job is paused, so its rows wait until you resume it.",
            _ => self.job.reason.as_deref().unwrap_or_default(),
        }
    }

    fn is_all_fixed(&self) -> bool {
        self.table.counts.failed == 0 && self.table.counts.waiting == 0
    }

    /// The label of the button that chooses the exact matches, if the page has any.
    fn choose_exact_label(&self) -> Option<String> {
        match self.rows.iter().filter_map(|row| row.stored.unchosen_exact_match()).count() {
            0 => None,
            1 => Some("Choose the exact match on this page".into()),
            matches => Some(format!("Choose the {matches} exact matches on this page")),
        }
    }

    fn span(&self) -> String {
        let TablePage { counts, rows_before, .. } = &self.table;
        let total = grouped(counts.failed + counts.waiting + counts.fixed);
        format!("{}–{} of {total}", grouped(rows_before + 1), grouped(rows_before + self.rows.len() as u64))
    }
}
