//! Open Library's Books API.
//!
//! It leaves out the ISBNs that it does not know, and answers `{}` when it fails. So after an empty reply the ISBNs are
//! asked for again with a canary: a book that it is known to have. Only a reply with a book in it shows that the others
//! are missing.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use haul_net::ApiClient;
use parking_lot::Mutex;
use serde_json::Value;

use super::endpoint::ServiceEndpoint;
use super::json::{list, text};
use super::open_library_search;
use super::service::{Answer, LookupResult, RateLimiter, Service, ServiceLimits, Unavailable};
use crate::book::Book;
use crate::isbn::Isbn;
use crate::search::{Candidate, TitleQuery};

/// Its policy allows one request a second. The rest is a margin for jitter.
const GAP: Duration = Duration::from_millis(1020);
/// Its policy allows three requests a second from a program that names a contact. The rest is a margin for jitter.
const GAP_WITH_CONTACT: Duration = Duration::from_millis(345);
/// ISBNs in one request. Chosen, not measured.
const BATCH: usize = 20;
/// The first twelve digits of a book that Open Library's own documentation uses as its example.
const DEFAULT_CANARY: u64 = 978_014_032_872;
/// A mirror that has never shown a book may lack the default canary too, and then looks like one that is failing. So it
/// is waited for only this long. Chosen, not measured.
const MIRROR_PATIENCE: Duration = Duration::from_secs(3600);
/// A batch that has been deferred this often may itself be why the service times out or fails. Chosen, not measured.
const SUSPECT_BATCH_AFTER: u64 = 3;

/// Open Library, which needs no key.
pub struct OpenLibrary {
    endpoint: ServiceEndpoint,
    gap: Duration,
    /// The book that it gave last, which makes the best canary.
    last_found: Mutex<Option<Isbn>>,
    /// How long its empty replies are waited out if it has never given a book. None is for ever.
    patience: Option<Duration>,
    first_empty_at: OnceLock<Instant>,
}

/// What one request showed. Either kind of failure may be the service's, or caused by one of the ISBNs.
enum BatchReply {
    /// At least one book.
    Books(Vec<(Isbn, Book)>),
    /// `{}`.
    Empty,
    Failed(Unavailable),
}

impl OpenLibrary {
    /// Its public address.
    pub const URL: &str = "https://openlibrary.org";

    /// A `contact` goes into the user agent, and earns a higher rate limit.
    pub fn new(client: &ApiClient, url: &str, contact: Option<&str>) -> Result<Self, String> {
        Ok(Self {
            endpoint: ServiceEndpoint::new(client, url, contact)?,
            gap: if contact.is_some() { GAP_WITH_CONTACT } else { GAP },
            last_found: Mutex::default(),
            patience: if url.trim_end_matches('/') == Self::URL { None } else { Some(MIRROR_PATIENCE) },
            first_empty_at: OnceLock::new(),
        })
    }

    /// Sets how long its empty replies are waited out if it has never given a book.
    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience: Some(patience), ..self }
    }

    fn is_out_of_patience(&self) -> bool {
        let waited = self.first_empty_at.get_or_init(Instant::now).elapsed();
        self.patience.is_some_and(|patience| waited >= patience)
    }

    /// An error is a failure that the ISBNs are not suspected of causing.
    fn ask(&self, isbns: &[Isbn], limiter: &dyn RateLimiter) -> Result<BatchReply, Unavailable> {
        limiter.pass()?;
        // Without `.json` the path gives 404. A key without `ISBN:` is looked up in both its forms.
        let mut url = self.endpoint.url("/api/books.json");
        let keys: Vec<String> = isbns.iter().map(Isbn::to_string).collect();
        url.set_query(Some(&format!("bibkeys={}&jscmd=data&format=json", keys.join(","))));
        let is_batch_suspect = limiter.deferrals() >= SUSPECT_BATCH_AFTER;
        let reply = match self.endpoint.get(&url) {
            Err(unavailable) if is_batch_suspect => return Ok(BatchReply::Failed(unavailable)),
            reply => reply?,
        };
        if reply.status == 200 && reply.json.is_object() {
            return Ok(self.read_books(isbns, &reply.json));
        }
        let unavailable = reply.unavailable();
        match reply.status {
            200 | 500 => Ok(BatchReply::Failed(unavailable)),
            501.. if is_batch_suspect && unavailable.wait.is_none() => Ok(BatchReply::Failed(unavailable)),
            _ => Err(unavailable),
        }
    }

    fn read_books(&self, isbns: &[Isbn], json: &Value) -> BatchReply {
        let mut books = Vec::new();
        for &isbn in isbns {
            let entry = &json[isbn.to_string()];
            if entry.is_object() {
                books.push((isbn, book(entry)));
            }
        }
        let Some(&(first, _)) = books.first() else { return BatchReply::Empty };
        *self.last_found.lock() = Some(first);
        BatchReply::Books(books)
    }

    /// Asks about `isbns` beside the canaries, and halves them until those that make the service fail are singled out.
    fn ask_with_canaries(
        &self,
        isbns: &[Isbn],
        limiter: &dyn RateLimiter,
        answers: &mut Vec<(Isbn, Answer)>,
    ) -> Result<(), Unavailable> {
        let last_found = *self.last_found.lock();
        let mut canaries: Vec<Isbn> =
            [last_found, Some(Isbn::completing(DEFAULT_CANARY))].into_iter().flatten().collect();
        canaries.dedup();
        let mut with_canaries = isbns.to_vec();
        with_canaries.extend(canaries.iter().filter(|canary| !isbns.contains(canary)));
        if let BatchReply::Books(books) = self.ask(&with_canaries, limiter)? {
            answers.extend(found_or_missing(isbns, &books));
            return Ok(());
        }

        match self.ask(&canaries, limiter)? {
            BatchReply::Failed(unavailable) => return Err(unavailable),
            BatchReply::Empty => {
                if last_found.is_some() || !self.is_out_of_patience() {
                    return Err(Unavailable::because("is giving empty replies"));
                }
                answers.extend(isbns.iter().map(|&isbn| (isbn, Answer::Unanswerable)));
                return Ok(());
            }
            BatchReply::Books(_) => {}
        }

        // The service answers about the canaries, so one of the ISBNs makes it fail.
        if let &[isbn] = isbns {
            // Unless it came back between the two requests.
            match self.ask(&with_canaries, limiter)? {
                BatchReply::Books(books) => answers.extend(found_or_missing(isbns, &books)),
                BatchReply::Empty | BatchReply::Failed(_) => answers.push((isbn, Answer::Unanswerable)),
            }
            return Ok(());
        }
        for half in isbns.chunks(isbns.len().div_ceil(2)) {
            self.ask_with_canaries(half, limiter, answers)?;
        }
        Ok(())
    }
}

fn found_or_missing(isbns: &[Isbn], books: &[(Isbn, Book)]) -> impl Iterator<Item = (Isbn, Answer)> {
    isbns.iter().map(|&isbn| match books.iter().find(|(found, _)| *found == isbn) {
        Some((_, book)) => (isbn, Answer::Found(book.clone())),
        None => (isbn, Answer::Missing),
    })
}

fn book(json: &Value) -> Book {
    let cover = ["medium", "large", "small"].iter().find_map(|size| text(&json["cover"][size]));
    Book {
        title: text(&json["title"]),
        subtitle: text(&json["subtitle"]),
        authors: list(&json["authors"]).filter_map(|author| text(&author["name"])).collect(),
        publisher: text(&json["publishers"][0]["name"]),
        published: text(&json["publish_date"]),
        pages: json["number_of_pages"].as_u64(),
        // Without `default=false`, a cover that is gone comes as a blank picture.
        cover_url: cover.map(|url| if url.contains('?') { url } else { format!("{url}?default=false") }),
    }
}

impl Service for OpenLibrary {
    fn key(&self) -> &'static str {
        "open_library"
    }

    fn name(&self) -> &'static str {
        "Open Library"
    }

    fn limits(&self) -> ServiceLimits {
        ServiceLimits { gap: self.gap, daily: None, batch: BATCH }
    }

    fn look_up(&self, isbns: &[Isbn], limiter: &dyn RateLimiter) -> LookupResult {
        LookupResult::gather(|answers| match self.ask(isbns, limiter)? {
            BatchReply::Books(books) => {
                answers.extend(found_or_missing(isbns, &books));
                Ok(())
            }
            BatchReply::Empty | BatchReply::Failed(_) => self.ask_with_canaries(isbns, limiter, answers),
        })
    }

    fn remember_found(&self, isbn: Isbn) {
        self.last_found.lock().get_or_insert(isbn);
    }

    fn search(&self, query: &TitleQuery, limiter: &dyn RateLimiter) -> Result<Vec<Candidate>, Unavailable> {
        limiter.pass()?;
        open_library_search::search(&self.endpoint, query)
    }
}
