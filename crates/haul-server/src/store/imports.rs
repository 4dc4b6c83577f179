//! Moves the waiting rows of imports on, as the catalogue learns about their ISBNs.

use haul_books::route::{self, LookupStep, Route};
use haul_books::{Isbn, Reading, Service};
use haul_db::{Result, Tx, Value, params};

use super::job_id::JobId;
use super::library::{self, ListedBook};
use super::reading;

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

/// A row whose book the catalogue has.
struct FoundRow {
    job: JobId,
    account: i64,
    number: u64,
    isbn: Isbn,
    reading: Reading,
}

/// Puts the books that the catalogue has into their owners' libraries, and marks their rows done.
fn shelve_found(tx: &mut Tx, scope: RowScope) -> Result<()> {
    let (in_scope, key) = scope.condition();
    let is_found = format!("{in_scope} AND EXISTS (SELECT 1 FROM book WHERE book.isbn = job_row.isbn)");
    let sql = format!(
        "SELECT job_id, (SELECT account_id FROM job WHERE job.id = job_id), number, isbn, reading, shelf, rating
         FROM job_row WHERE {is_found} ORDER BY (SELECT created_at FROM job WHERE job.id = job_id), job_id, isbn, number"
    );
    let found_row = |(job, account, number, isbn, json, shelf, rating)| FoundRow {
        job,
        account,
        number,
        isbn: Isbn::from_number(isbn),
        reading: reading::from_columns(json, shelf, rating),
    };
    let rows = Vec::from_iter(tx.all(&sql, std::slice::from_ref(&key))?.into_iter().map(found_row));
    for rows_of_job in rows.chunk_by(|a, b| a.job == b.job) {
        let mut rows_by_book = Vec::from_iter(rows_of_job.chunk_by(|a, b| a.isbn == b.isbn));
        rows_by_book.sort_by_key(|rows| place_in_list(rows));
        library::add(tx, rows_of_job[0].account, rows_by_book.into_iter().map(listed_book))?;
    }
    tx.execute(&format!("UPDATE job_row SET state = 1, settled_at = $2 WHERE {is_found}"), params![key, tx.now()])?;
    Ok(())
}

/// A book that has several rows stands where the fullest is: one with a shelf, then one with a rating, then the last.
fn place_in_list(rows: &[FoundRow]) -> Option<u64> {
    let fullest = rows.iter().max_by_key(|row| (row.reading.shelf.is_some(), row.reading.rating.is_some()));
    fullest.map(|row| row.number)
}

fn listed_book(rows: &[FoundRow]) -> ListedBook {
    let readings = Vec::from_iter(rows.iter().map(|row| &row.reading));
    ListedBook { isbn: rows[0].isbn, reading: Reading::of_rows(&readings) }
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
