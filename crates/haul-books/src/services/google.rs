//! Google Books, which takes one ISBN a request.

use std::time::Duration;

use serde_json::Value;

use super::web::{AFTER_REFUSAL, Web, list, send, text};
use super::{Answer, Gate, Later, Limits, Outcome, Service};
use crate::{Book, Isbn};

/// Google's day ends at another hour than the gate's, so a spent quota is tried again this often.
const AFTER_QUOTA: Duration = Duration::from_secs(3600);

/// Google Books, with an API key.
pub struct GoogleBooks {
    web: Web,
    key: String,
}

impl GoogleBooks {
    /// Its public address.
    pub const URL: &str = "https://www.googleapis.com";

    /// Calls without a key share one quota with the whole world, and so are not offered.
    pub fn new(url: &str, key: &str) -> Result<Self, String> {
        Ok(Self { web: Web::new(url, None)?, key: key.into() })
    }

    fn ask(&self, isbn: Isbn) -> Result<Answer, Later> {
        let mut url = self.web.url("/books/v1/volumes");
        url.query_pairs_mut().append_pair("q", &format!("isbn:{isbn}")).append_pair("key", &self.key);
        let reply = send(self.web.client.get(url))?;
        let message = reply.json["error"]["message"].as_str().unwrap_or_default();
        if message.contains("per day") || reply.json["error"]["errors"][0]["reason"] == "dailyLimitExceeded" {
            return Err(Later { reason: "has had all its requests for today".into(), wait: Some(AFTER_QUOTA) });
        }
        if message.contains("API key") {
            return Err(Later { reason: "refuses this server's key".into(), wait: Some(AFTER_REFUSAL) });
        }
        let (count, has_items) = (reply.json["totalItems"].as_u64(), reply.json["items"][0].is_object());
        if reply.status != 200 || !(has_items || count == Some(0)) {
            return Err(reply.later());
        }
        // A hit can be another book.
        let is_it = |info: &&Value| {
            let is_isbn = |id: &&Value| id["type"].as_str().is_some_and(|kind| kind.starts_with("ISBN"));
            let mut isbns = list(&info["industryIdentifiers"]).filter(is_isbn).filter_map(|id| text(&id["identifier"]));
            isbns.any(|other| other.parse() == Ok(isbn))
        };
        let info = list(&reply.json["items"]).map(|item| &item["volumeInfo"]).find(is_it);
        Ok(info.map_or(Answer::Missing, |info| Answer::Found(book(info))))
    }
}

fn book(info: &Value) -> Book {
    Book {
        title: text(&info["title"]),
        subtitle: text(&info["subtitle"]),
        authors: list(&info["authors"]).filter_map(text).collect(),
        publisher: text(&info["publisher"]),
        published: text(&info["publishedDate"]),
        pages: info["pageCount"].as_u64().filter(|&pages| pages > 0),
        cover_url: text(&info["imageLinks"]["thumbnail"]),
    }
}

impl Service for GoogleBooks {
    fn key(&self) -> &'static str {
        "google_books"
    }

    fn name(&self) -> &'static str {
        "Google Books"
    }

    fn limits(&self) -> Limits {
        Limits { gap: Duration::from_secs(1), daily: Some(1000), batch: 4 }
    }

    fn look_up(&self, isbns: &[Isbn], gate: &dyn Gate) -> Outcome {
        Outcome::gathered(|answers| {
            for &isbn in isbns {
                gate.pass()?;
                answers.push((isbn, self.ask(isbn)?));
            }
            Ok(())
        })
    }
}
