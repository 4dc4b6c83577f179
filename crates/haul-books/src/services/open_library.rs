//! Open Library's Books API.
//!
//! It leaves out the ISBNs that it does not know, and answers `{}` when it fails. So an empty reply is asked again with
//! a witness: a book that it is known to have. Only a reply with a book in it shows that the others are missing.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;

use super::web::{Web, list, send, text};
use super::{Answer, Gate, Later, Limits, Outcome, Service};
use crate::{Book, Isbn};

/// The first twelve digits of a book that Open Library's own documentation uses as its example.
const FIRST_WITNESS: u64 = 978_014_032_872;
/// A stand-in or mirror that has never shown a book may have none of those asked for, and is not waited for for ever.
const MOST_EMPTY_ROUNDS: u32 = 6;
/// A batch that has been put off this often may itself be why the service times out or fails.
const SUSPECT_AFTER: u64 = 3;

/// Open Library, which needs no key.
pub struct OpenLibrary {
    web: Web,
    has_contact: bool,
    /// The book that it gave last.
    witness: Mutex<Option<Isbn>>,
    empty_rounds: AtomicU32,
}

/// What one request showed.
enum Shown {
    Books(Vec<(Isbn, Book)>),
    /// Nothing, in a way that one of the ISBNs may have caused.
    Doubt(Later),
}

impl OpenLibrary {
    /// Its public address.
    pub const URL: &str = "https://openlibrary.org";

    /// Its policy allows one request a second, or three from a program that names a `contact`.
    pub fn new(url: &str, contact: Option<&str>) -> Result<Self, String> {
        let web = Web::new(url, contact)?;
        Ok(Self { web, has_contact: contact.is_some(), witness: Mutex::default(), empty_rounds: 0.into() })
    }

    fn ask(&self, isbns: &[Isbn], gate: &dyn Gate) -> Result<Shown, Later> {
        gate.pass()?;
        // Without `.json` the path gives 404. A key without `ISBN:` is looked up in both its forms.
        let (mut url, keys) = (self.web.url("/api/books.json"), Vec::from_iter(isbns.iter().map(Isbn::to_string)));
        url.set_query(Some(&format!("bibkeys={}&jscmd=data&format=json", keys.join(","))));
        let is_suspect = gate.setbacks() >= SUSPECT_AFTER;
        let reply = match send(self.web.client.get(url)) {
            Err(later) if is_suspect => return Ok(Shown::Doubt(later)),
            reply => reply?,
        };
        let found =
            |(&isbn, key): (&Isbn, &String)| reply.json[key].is_object().then(|| (isbn, book(&reply.json[key])));
        let books = Vec::from_iter(isbns.iter().zip(&keys).filter_map(found));
        match (reply.status, books.first()) {
            (200, Some(first)) => {
                *self.witness.lock() = Some(first.0);
                Ok(Shown::Books(books))
            }
            (200, None) if reply.json.is_object() => Ok(Shown::Doubt(Later::because("is giving empty replies"))),
            (200 | 500, _) => Ok(Shown::Doubt(reply.later())),
            (501.., _) if is_suspect && reply.later().wait.is_none() => Ok(Shown::Doubt(reply.later())),
            _ => Err(reply.later()),
        }
    }

    /// Asks about `isbns` beside the witnesses, and halves them until those that make it fail stand alone.
    fn settle_doubt(&self, isbns: &[Isbn], gate: &dyn Gate, answers: &mut Vec<(Isbn, Answer)>) -> Result<(), Later> {
        let proven = *self.witness.lock();
        let mut witnesses = Vec::from_iter(proven.into_iter().chain([Isbn::completing(FIRST_WITNESS)]));
        witnesses.dedup();
        let with_witnesses =
            Vec::from_iter(isbns.iter().chain(witnesses.iter().filter(|w| !isbns.contains(w))).copied());
        if let Shown::Books(books) = self.ask(&with_witnesses, gate)? {
            answers.extend(answered(isbns, books));
            return Ok(());
        }
        let is_out_of_patience = || proven.is_none() && self.empty_rounds.fetch_add(1, Relaxed) >= MOST_EMPTY_ROUNDS;
        match (self.ask(&witnesses, gate)?, isbns) {
            (Shown::Doubt(later), _) if !(later.reason.contains("empty") && is_out_of_patience()) => return Err(later),
            (Shown::Doubt(_), _) => answers.extend(isbns.iter().map(|&isbn| (isbn, Answer::Unanswerable))),
            // The service may have come back between the two requests.
            (Shown::Books(_), &[isbn]) => match self.ask(&with_witnesses, gate)? {
                Shown::Books(books) => answers.extend(answered(isbns, books)),
                Shown::Doubt(_) => answers.push((isbn, Answer::Unanswerable)),
            },
            (Shown::Books(_), _) => {
                isbns.chunks(isbns.len().div_ceil(2)).try_for_each(|half| self.settle_doubt(half, gate, answers))?
            }
        }
        Ok(())
    }
}

fn answered(isbns: &[Isbn], books: Vec<(Isbn, Book)>) -> impl Iterator<Item = (Isbn, Answer)> {
    isbns.iter().map(move |&isbn| {
        (isbn, books.iter().find(|book| book.0 == isbn).map_or(Answer::Missing, |book| Answer::Found(book.1.clone())))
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
        // Otherwise a cover that is gone comes as a blank picture.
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

    fn limits(&self) -> Limits {
        Limits { gap: Duration::from_millis(if self.has_contact { 345 } else { 1020 }), daily: None, batch: 20 }
    }

    fn look_up(&self, isbns: &[Isbn], gate: &dyn Gate) -> Outcome {
        Outcome::gathered(|answers| match self.ask(isbns, gate)? {
            Shown::Books(books) => {
                answers.extend(answered(isbns, books));
                Ok(())
            }
            Shown::Doubt(_) => self.settle_doubt(isbns, gate, answers),
        })
    }
}
