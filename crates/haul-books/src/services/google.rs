//! Google Books, which takes one ISBN a request.

use std::time::Duration;

use haul_net::ApiClient;
use serde_json::Value;

use super::endpoint::{ServiceEndpoint, WAIT_AFTER_REFUSAL};
use super::json::{list, text};
use super::service::{Answer, LookupResult, RateLimiter, Service, ServiceLimits, Unavailable};
use crate::book::Book;
use crate::isbn::Isbn;

/// A key's default quota is 1,000 requests a day. The gap and the batch are chosen, not measured.
const LIMITS: ServiceLimits = ServiceLimits { gap: Duration::from_secs(1), daily: Some(1000), batch: 4 };
/// Google's day ends at another hour than the rate limiter's, so a spent quota is tried again this often.
const WAIT_AFTER_QUOTA: Duration = Duration::from_secs(3600);

/// Google Books, with an API key.
pub struct GoogleBooks {
    endpoint: ServiceEndpoint,
    key: String,
}

impl GoogleBooks {
    /// Its public address.
    pub const URL: &str = "https://www.googleapis.com";

    /// Calls without a key share one quota with the whole world, and so are not offered.
    pub fn new(client: &ApiClient, url: &str, key: &str) -> Result<Self, String> {
        Ok(Self { endpoint: ServiceEndpoint::new(client, url, None)?, key: key.into() })
    }

    fn ask(&self, isbn: Isbn) -> Result<Answer, Unavailable> {
        let mut url = self.endpoint.url("/books/v1/volumes");
        url.query_pairs_mut().append_pair("q", &format!("isbn:{isbn}")).append_pair("key", &self.key);
        let reply = self.endpoint.get(&url)?;
        let error = &reply.json["error"];
        let message = error["message"].as_str().unwrap_or_default();
        if message.contains("per day") || error["errors"][0]["reason"] == "dailyLimitExceeded" {
            let reason = "has had all its requests for today".into();
            return Err(Unavailable { reason, wait: Some(WAIT_AFTER_QUOTA) });
        }
        if message.contains("API key") {
            return Err(Unavailable { reason: "refuses this server's key".into(), wait: Some(WAIT_AFTER_REFUSAL) });
        }
        let has_hits = reply.json["items"][0].is_object();
        let says_none = reply.json["totalItems"].as_u64() == Some(0);
        if reply.status != 200 || !(has_hits || says_none) {
            return Err(reply.unavailable());
        }
        // A hit can be another book.
        let volume = list(&reply.json["items"]).map(|hit| &hit["volumeInfo"]).find(|volume| has_isbn(volume, isbn));
        Ok(volume.map_or(Answer::Missing, |volume| Answer::Found(book(volume))))
    }
}

fn has_isbn(volume: &Value, isbn: Isbn) -> bool {
    list(&volume["industryIdentifiers"])
        .filter(|id| id["type"].as_str().is_some_and(|kind| kind.starts_with("ISBN")))
        .filter_map(|id| text(&id["identifier"]))
        .any(|listed| listed.parse() == Ok(isbn))
}

fn book(volume: &Value) -> Book {
    Book {
        title: text(&volume["title"]),
        subtitle: text(&volume["subtitle"]),
        authors: list(&volume["authors"]).filter_map(text).collect(),
        publisher: text(&volume["publisher"]),
        published: text(&volume["publishedDate"]),
        pages: volume["pageCount"].as_u64().filter(|&pages| pages > 0),
        cover_url: text(&volume["imageLinks"]["thumbnail"]),
    }
}

impl Service for GoogleBooks {
    fn key(&self) -> &'static str {
        "google_books"
    }

    fn name(&self) -> &'static str {
        "Google Books"
    }

    fn limits(&self) -> ServiceLimits {
        LIMITS
    }

    fn look_up(&self, isbns: &[Isbn], limiter: &dyn RateLimiter) -> LookupResult {
        LookupResult::gather(|answers| {
            for &isbn in isbns {
                limiter.pass()?;
                answers.push((isbn, self.ask(isbn)?));
            }
            Ok(())
        })
    }
}
