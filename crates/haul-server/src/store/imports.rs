//! Moves the waiting rows of imports on, as the catalogue learns about their ISBNs.

use haul_books::route::{self, LookupStep, Route};
use haul_books::{Isbn, Service};
use haul_db::{Result, Tx, Value, params};

use super::job_id::JobId;

/// Which waiting rows to move on.
#[derive(Clone, Copy)]
pub(crate) enum RowScope {
    Job(JobId),
    /// Those of every job that is not paused.
    Isbn(Isbn),
}

impl RowScope {
    /// The condition on `job_row`, and the value of its `$1`.
    fn condition(self) -> (&'static str, Value) {
        match self {
            Self::Job(id) => ("state = 0 AND job_id = $1", id.into()),
            Self::Isbn(isbn) => (
                "state = 0 AND job_row.isbn = $1
                 AND NOT EXISTS (SELECT 1 FROM job WHERE job.id = job_id AND is_paused = 1)",
                isbn.number().into(),
            ),
        }
    }
}

/// Ends the rows whose books are known, and gives those that a service has missed their next step.
pub(crate) fn advance(tx: &mut Tx, services: &[Box<dyn Service>], scope: RowScope) -> Result<()> {
    shelve_found(tx, scope)?;
    route_missed(tx, services, scope)
}

/// Puts the books that the catalogue has into their owners' libraries, and marks their rows done.
///
/// Of several rows for one book, the shelf and rating come from one with a shelf, then one with a rating, then the last.
fn shelve_found(tx: &mut Tx, scope: RowScope) -> Result<()> {
    let (in_scope, key) = scope.condition();
    let is_found = format!("{in_scope} AND EXISTS (SELECT 1 FROM book WHERE book.isbn = job_row.isbn)");
    let shelve = format!(
        "INSERT INTO library (account_id, isbn, shelf, rating)
         SELECT account_id, isbn, shelf, rating FROM (
             SELECT account_id, isbn, shelf, rating, number,
                    row_number() OVER (PARTITION BY account_id, isbn
                        ORDER BY shelf IS NULL, rating IS NULL, number DESC) AS rank
             FROM (SELECT (SELECT account_id FROM job WHERE job.id = job_id) AS account_id, isbn, shelf, rating, number
                   FROM job_row WHERE {is_found}) AS found
         ) AS ranked WHERE rank = 1 ORDER BY number
         ON CONFLICT (account_id, isbn) DO UPDATE
         SET shelf = coalesce(excluded.shelf, library.shelf), rating = coalesce(excluded.rating, library.rating)"
    );
    tx.execute(&shelve, std::slice::from_ref(&key))?;
    tx.execute(&format!("UPDATE job_row SET state = 1, settled_at = $2 WHERE {is_found}"), params![key, tx.now()])?;
    Ok(())
}

fn route_missed(tx: &mut Tx, services: &[Box<dyn Service>], scope: RowScope) -> Result<()> {
    let (in_scope, key) = scope.condition();
    let sql = format!(
        "SELECT job_id, number, isbn, service, is_in_doubt FROM job_row
         WHERE {in_scope} AND EXISTS (SELECT 1 FROM miss WHERE miss.isbn = job_row.isbn)"
    );
    let mut rows = Vec::new();
    let mut routes = Vec::new();
    for (job, number, isbn, key, is_in_doubt) in tx.all::<(JobId, u64, u64, String, bool)>(&sql, &[key])? {
        if let Some(service) = services.iter().find(|service| service.key() == key) {
            rows.push((job, number));
            routes.push((Isbn::from_number(isbn), Route { service: service.key(), is_in_doubt }));
        }
    }
    let steps = route::next_steps(tx, services, &routes)?;
    for (((job, number), (_, route)), step) in rows.into_iter().zip(routes).zip(steps) {
        match step {
            LookupStep::Ask(next) if next != route => {
                let sql = "UPDATE job_row SET service = $3, is_in_doubt = $4 WHERE job_id = $1 AND number = $2";
                tx.execute(sql, params![job, number, next.service, next.is_in_doubt])?;
            }
            LookupStep::Fail(cause) => {
                let sql = "UPDATE job_row SET state = 2, settled_at = $3, cause = $4 WHERE job_id = $1 AND number = $2";
                tx.execute(sql, params![job, number, tx.now(), &*cause])?;
            }
            // The row stays with its service. Those that are found have been shelved already.
            LookupStep::Ask(_) | LookupStep::Found => {}
        }
    }
    Ok(())
}

/// Sends the rows that wait for a service which is no longer set up back to the first.
pub(crate) fn reroute_from_removed_services(tx: &mut Tx, services: &[Box<dyn Service>]) -> Result<()> {
    let sql = "SELECT DISTINCT job_id, service FROM job_row WHERE state = 0 AND isbn IS NOT NULL";
    for (job, key) in tx.all::<(JobId, String)>(sql, &[])? {
        if services.iter().all(|service| service.key() != key) {
            let sql = "UPDATE job_row SET service = $3 WHERE job_id = $1 AND service = $2 AND state = 0";
            tx.execute(sql, params![job, &*key, Route::start(services).service])?;
            advance(tx, services, RowScope::Job(job))?;
        }
    }
    Ok(())
}
