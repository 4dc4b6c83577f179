//! The books that all users share, and how waiting rows are settled from them.

use haul_books::{Answer, Book, Isbn, Service};
use haul_db::{Result, Tx, Value, params};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::{DAY, JobId, MINUTE};

const MISS_LIFE: i64 = 7 * DAY;
/// A failure is kept only so that the ISBN can pass on to the next service.
const FAILURE_LIFE: i64 = 10 * MINUTE;
const UNANSWERED: &str = "A look-up service keeps failing on this ISBN, so it is not known whether it has the book.";

/// Which waiting rows to settle.
#[derive(Clone, Copy)]
pub(crate) enum Scope {
    Job(JobId),
    /// Those of every job that is not paused.
    Isbn(Isbn),
}

/// Text in the form in which it is searched.
pub(crate) fn searchable(text: &str) -> String {
    text.nfkd().filter(|&c| !is_combining_mark(c)).flat_map(char::to_lowercase).collect::<String>().replace('’', "'")
}

/// Keeps what a service has said, and settles the rows that waited for it. Doing so again changes nothing.
pub(crate) fn record(
    tx: &mut Tx,
    services: &[Box<dyn Service>],
    service: &str,
    isbn: Isbn,
    answer: &Answer,
) -> Result<()> {
    if let Answer::Found(book) = answer {
        let words =
            [&book.title, &book.subtitle, &book.publisher, &isbn.isbn10(), &Some(isbn.to_string())].map(Option::clone);
        let search = searchable(&Vec::from_iter(words.into_iter().flatten().chain(book.authors.clone())).join(" "));
        let (details, cover_due) =
            (serde_json::to_string(book).unwrap_or_default(), book.cover_url.as_ref().map(|_| tx.now()));
        tx.execute(
            "INSERT INTO book (isbn, details, search, service, found_at, cover_due_at) VALUES ($1, $2, $3, $4, $5, $6)
             ON CONFLICT DO NOTHING",
            params![isbn.number(), &*details, &*search, service, tx.now(), cover_due],
        )?;
    } else {
        let is_clear = *answer == Answer::Missing;
        tx.execute(
            "INSERT INTO miss VALUES ($1, $2, $3, $4)
             ON CONFLICT (isbn, service) DO UPDATE SET is_clear = $3, expires_at = $4",
            params![isbn.number(), service, is_clear, tx.now() + if is_clear { MISS_LIFE } else { FAILURE_LIFE }],
        )?;
    }
    settle(tx, services, Scope::Isbn(isbn))
}

/// Ends the rows whose books are known, passes those that a service lacks on to the next, and fails those that all lack.
pub(crate) fn settle(tx: &mut Tx, services: &[Box<dyn Service>], scope: Scope) -> Result<()> {
    let (rows, key) = match scope {
        Scope::Job(id) => ("state = 0 AND job_id = $1", Value::from(id)),
        Scope::Isbn(isbn) => (
            "state = 0 AND job_row.isbn = $1 AND NOT EXISTS (SELECT 1 FROM job WHERE job.id = job_id AND is_paused = 1)",
            isbn.number().into(),
        ),
    };
    let known = format!("{rows} AND EXISTS (SELECT 1 FROM book WHERE book.isbn = job_row.isbn)");
    let shelve = format!(
        "INSERT INTO library (account_id, isbn, shelf, rating)
         SELECT account_id, isbn, shelf, rating FROM (
             SELECT account_id, isbn, shelf, rating, number,
                    row_number() OVER (PARTITION BY account_id, isbn
                        ORDER BY shelf IS NULL, rating IS NULL, number DESC) AS rank
             FROM (SELECT (SELECT account_id FROM job WHERE job.id = job_id) AS account_id, isbn, shelf, rating, number
                   FROM job_row WHERE {known}) AS found
         ) AS ranked WHERE rank = 1 ORDER BY number
         ON CONFLICT (account_id, isbn) DO UPDATE
         SET shelf = coalesce(excluded.shelf, library.shelf), rating = coalesce(excluded.rating, library.rating)"
    );
    tx.execute(&shelve, std::slice::from_ref(&key))?;
    tx.execute(
        &format!("UPDATE job_row SET state = 1, settled_at = $2 WHERE {known}"),
        params![key.clone(), tx.now()],
    )?;

    let miss = "SELECT 1 FROM miss WHERE miss.isbn = job_row.isbn AND expires_at > $2";
    let missed = format!("{rows} AND job_row.service = $3 AND EXISTS ({miss} AND miss.service = $3)");
    let is_in_doubt = format!("is_in_doubt = 1 OR EXISTS ({miss} AND is_clear = 0)");
    for (at, service) in services.iter().enumerate() {
        let (change, text) = match services.get(at + 1) {
            Some(next) => {
                (format!("service = $4, is_in_doubt = CASE WHEN {is_in_doubt} THEN 1 ELSE 0 END"), next.key().into())
            }
            None => (
                format!("state = 2, settled_at = $2, cause = CASE WHEN {is_in_doubt} THEN '{UNANSWERED}' ELSE $4 END"),
                format!("Not found at {}.", Vec::from_iter(services.iter().map(|service| service.name())).join(" or ")),
            ),
        };
        tx.execute(
            &format!("UPDATE job_row SET {change} WHERE {missed}"),
            params![key.clone(), tx.now(), service.key(), &*text],
        )?;
    }
    Ok(())
}

/// Sends the rows that wait for a service which is no longer set up back to the first.
pub(crate) fn reroute(tx: &mut Tx, services: &[Box<dyn Service>]) -> Result<()> {
    let waiting: Vec<(JobId, String)> =
        tx.all("SELECT DISTINCT job_id, service FROM job_row WHERE state = 0 AND isbn IS NOT NULL", &[])?;
    for (job, gone) in waiting.iter().filter(|(_, key)| services.iter().all(|service| service.key() != key)) {
        let sql = "UPDATE job_row SET service = $3 WHERE job_id = $1 AND service = $2 AND state = 0";
        tx.execute(sql, params![*job, &**gone, services.first().map(|service| service.key())])?;
        settle(tx, services, Scope::Job(*job))?;
    }
    Ok(())
}

pub(super) fn parse(details: &str) -> Book {
    serde_json::from_str(details).unwrap_or_default()
}
