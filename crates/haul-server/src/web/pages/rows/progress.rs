//! The events that tell the table of failed rows when to fetch itself again.

use std::time::Duration;

use serde::Serialize;

use crate::store::mending::searches;
use crate::store::status::JobStatus;
use crate::web::events::Followed;
use crate::web::problem::Result;
use crate::web::site::WebApp;

/// The least time between events while only searches wait, of which a few end each second. Chosen, not measured.
const MIN_SEARCH_GAP: Duration = Duration::from_millis(500);

/// It changes whenever a row or a search ends.
#[derive(Clone, PartialEq, Serialize)]
pub(super) struct MendingProgress {
    job: JobStatus,
    waiting_searches: u64,
}

impl Followed for MendingProgress {
    fn gap(&self) -> Option<Duration> {
        if self.job.has_ended() && self.waiting_searches > 0 { Some(MIN_SEARCH_GAP) } else { self.job.gap() }
    }
}

impl MendingProgress {
    pub(super) fn read(site: &WebApp, account: i64, id: &str) -> Result<Self> {
        let job = site.status(account, id)?;
        let id = id.parse()?;
        Ok(Self { job, waiting_searches: site.app.database.read(|tx| searches::count_waiting(tx, id))? })
    }
}
