//! Reads what is exported in batches, each in a transaction of its own, so that a slow reader holds none open.

use crate::app::App;
use crate::error::Result;
use crate::store::jobs::StoredJob;
use crate::store::rows::{self, JobRow, RowState};

/// Chosen, not measured.
pub(super) const BATCH_ROWS: u64 = 1000;

pub(super) fn each_row(
    app: &App,
    job: &StoredJob,
    state: Option<RowState>,
    mut each: impl FnMut(JobRow) -> Result<()>,
) -> Result<()> {
    let mut after = 0;
    loop {
        let batch = app.database.read(|tx| rows::page(tx, job.id, state, after, BATCH_ROWS))?;
        let Some(last) = batch.last() else { return Ok(()) };
        after = last.number;
        batch.into_iter().try_for_each(&mut each)?;
    }
}
