//! Open Library's Search API. Its hits are works, each with the edition that fits the query best.

use serde_json::Value;

use super::endpoint::ServiceEndpoint;
use super::json::{list, text};
use super::service::Unavailable;
use crate::isbn::Isbn;
use crate::search::{Candidate, TitleQuery};

/// As many as a person compares at a glance. Chosen, not measured.
const MAX_CANDIDATES: usize = 5;
/// More than the candidates, since some works have no edition with an ISBN.
const WORKS_ASKED_FOR: usize = 2 * MAX_CANDIDATES;
/// ISBNs and editions come only if they are asked for.
const FIELDS: &str = "key,title,author_name,first_publish_year,isbn,editions,editions.key,editions.title,editions.isbn";

/// Sends one request.
pub(super) fn search(endpoint: &ServiceEndpoint, query: &TitleQuery) -> Result<Vec<Candidate>, Unavailable> {
    let mut url = endpoint.url("/search.json");
    url.query_pairs_mut()
        .append_pair("title", &query.title)
        .extend_pairs(query.author.iter().map(|author| ("author", author)))
        .append_pair("fields", FIELDS)
        .append_pair("limit", &WORKS_ASKED_FOR.to_string());
    let reply = endpoint.get(&url)?;
    // Only an empty list of hits means that there are none.
    if reply.status != 200 || !reply.json["docs"].is_array() {
        return Err(reply.unavailable());
    }
    let mut candidates = Vec::<Candidate>::new();
    for found in list(&reply.json["docs"]).filter_map(candidate) {
        if candidates.iter().all(|earlier| earlier.isbn != found.isbn) {
            candidates.push(found);
        }
    }
    candidates.truncate(MAX_CANDIDATES);
    Ok(candidates)
}

fn first_isbn(record: &Value) -> Option<Isbn> {
    list(&record["isbn"]).find_map(|isbn| isbn.as_str()?.parse().ok())
}

/// A work's own ISBNs are those of all its editions in all languages, so its best edition is tried first.
fn candidate(work: &Value) -> Option<Candidate> {
    let edition = &work["editions"]["docs"][0];
    let (record, isbn) = [edition, work].into_iter().find_map(|record| Some((record, first_isbn(record)?)))?;
    Some(Candidate {
        isbn,
        title: text(&record["title"]).or_else(|| text(&work["title"]))?,
        authors: list(&work["author_name"]).filter_map(text).collect(),
        year: work["first_publish_year"].as_u64(),
    })
}
