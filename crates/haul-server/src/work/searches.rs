//! Searches for failed rows' books by title and author, once their owners have asked for it.

use std::sync::Arc;
use std::time::Duration;

use haul_books::SearchError;
use tracing::debug;

use super::background::{self, RunAgain};
use super::lookups;
use crate::app::App;
use crate::error::Result;
use crate::store::mending::matches::BookMatch;
use crate::store::mending::searches;

/// Two, so that one slow reply does not hold up every user. Chosen, not measured.
const THREADS: u32 = 2;
/// How soon a search is noticed that another server has stored, or whose retry is due. Chosen, not measured.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

fn search_next(app: &App) -> Result<RunAgain> {
    let idle = RunAgain::OnChange { poll_interval: POLL_INTERVAL };
    if !app.database.read(searches::is_any_due)? {
        return Ok(idle);
    }
    let Some(search) = app.database.write(searches::take_due)? else { return Ok(idle) };
    let matches = match lookups::search(app, &search.words.title, &search.words.author) {
        Ok(candidates) => Vec::from_iter(candidates.into_iter().map(BookMatch::from)),
        Err(SearchError::NoTitle) => Vec::new(),
        Err(SearchError::Database(error)) => return Err(error.into()),
        Err(problem @ SearchError::Unavailable(_)) => {
            debug!(%problem, "cannot search for a book");
            app.write_progress(|tx| search.record_failure(tx, &problem.to_string()))?;
            return Ok(RunAgain::Now);
        }
    };
    debug!(matches = matches.len(), "searched for a book");
    app.write_progress(|tx| search.record_matches(tx, &matches))?;
    Ok(RunAgain::Now)
}

pub(crate) fn start(app: &Arc<App>) {
    for _ in 0..THREADS {
        background::spawn(app, &app.work_changed, search_next);
    }
}
