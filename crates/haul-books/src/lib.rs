//! ISBNs, the lists that hold them, the services that know their books, and the import that joins the three.
//! `docs/books.md` gives the rules.
//!
//! An import has three parts, none of which knows of accounts or jobs: [`route`] says what comes next for an ISBN,
//! [`Lookups`] asks a service within its [`rate_limit`], and the [`catalogue`] keeps the answers. [`Import`] runs them
//! for one list in one process. The server runs them for the rows of all its jobs.
//!
//! This crate is an inner part of haul, and its interface changes with it.

mod book;
pub mod catalogue;
mod date;
mod error;
mod export;
mod import;
mod isbn;
mod limiter;
mod list;
pub mod list_limits;
mod lookups;
pub mod progress;
pub mod rate_limit;
mod reading;
pub mod route;
mod scan;
mod search;
mod services;
mod text;

pub use book::Book;
pub use error::Error;
pub use export::ExportedBook;
pub use haul_net::{ApiClient, ConnectOptions};
pub use import::{Import, ImportedRow};
pub use isbn::{Isbn, IsbnError};
pub use list::{BookRow, ENCODING_ADVICE, lacks_isbn, read_book_rows};
pub use lookups::{Batch, BatchAttempt, CONCURRENT_BATCHES, Lookups, RecordedAttempt, SearchAttempt};
pub use reading::{MAX_SHELVES, Reading, SHELF_SEPARATORS};
pub use search::{Candidate, SearchError, TitleQuery};
pub use services::{
    Amazon, AmazonKeys, Answer, GoogleBooks, LookupResult, OpenLibrary, RateLimiter, Service, ServiceLimits,
    Unavailable,
};
pub use text::{MAX_LINE_CHARS, without_markup};
