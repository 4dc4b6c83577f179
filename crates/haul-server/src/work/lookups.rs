//! Has a chunk's ISBNs looked up by `haul-books`, and moves on the rows of every job that waits for them.
//! Searches by title go to the same service from here.

use haul_books::{Answer, Batch, BatchAttempt, Candidate, SearchError};
use haul_queue::{Disposition, Latch, Lease};

use crate::app::App;
use crate::error::Result;
use crate::metrics::Metrics;
use crate::store::chunks::LeasedChunk;
use crate::store::imports::{self, RowScope};

pub(super) fn work(app: &App, chunk: &LeasedChunk, service: &str, lease: &Lease) -> Result<Disposition> {
    let isbns = app.database.read(|tx| chunk.wanted_isbns(tx))?;
    let batch = Batch { service: service.into(), isbns, deferrals: chunk.deferrals };
    let lease_lost = Latch::default();
    let _subscription = lease.on_lost({
        let lease_lost = lease_lost.clone();
        move || lease_lost.set()
    });
    let Some(attempt) = app.lookups.ask(&batch, &lease_lost) else { return Ok(Disposition::Done) };
    count(&app.metrics, &attempt);

    let recorded = app.write_progress(|tx| {
        if !chunk.is_current(tx)? {
            return Ok(None);
        }
        let recorded = attempt.record(tx)?;
        for &isbn in &recorded.answered {
            imports::advance(tx, app.services(), RowScope::Isbn(isbn))?;
            chunk.release_claim(tx, isbn)?;
        }
        chunk.set_deferrals(tx, recorded.deferrals)?;
        Ok(Some(recorded))
    })?;
    let Some(recorded) = recorded else { return Ok(Disposition::RETRY_NOW) };
    if let Some(outage) = recorded.new_outage {
        (app.warn)(format!("{outage}; its look-ups wait"));
    }
    Ok(recorded.disposition)
}

/// The few editions that may be the book with this title and author, who may be blank. This blocks for the rate limit
/// and the reply, so it is never called in a transaction.
pub(super) fn search(app: &App, title: &str, author: &str) -> std::result::Result<Vec<Candidate>, SearchError> {
    let attempt = app.lookups.search(title, author, &app.stop);
    app.metrics.service_requests.get_or_create(&[("service", attempt.service)]).inc_by(attempt.requests);
    attempt.candidates
}

fn count(metrics: &Metrics, attempt: &BatchAttempt) {
    let service = ("service", attempt.service());
    metrics.service_requests.get_or_create(&[service]).inc_by(attempt.requests());
    for (_, answer) in attempt.answers() {
        let answer = match answer {
            Answer::Found(_) => "found",
            Answer::Missing => "missing",
            Answer::Unanswerable => "failed",
        };
        metrics.answers.get_or_create(&[service, ("answer", answer)]).inc();
    }
    if attempt.was_deferred_by_service() {
        metrics.deferrals.get_or_create(&[service]).inc();
    }
}
