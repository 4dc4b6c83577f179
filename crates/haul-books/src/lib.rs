//! ISBNs, the lists that hold them, and the services that know their books. `docs/books.md` gives the rules.
//!
//! This crate is an inner part of haul, and its interface changes with it.

mod book;
mod isbn;
mod list;
mod scan;
mod services;

pub use book::Book;
pub use haul_net::{ApiClient, ConnectOptions};
pub use isbn::{Isbn, IsbnError};
pub use list::{Entry, read_entries};
pub use services::{
    Amazon, AmazonKeys, Answer, GoogleBooks, LookupResult, OpenLibrary, RateLimiter, Service, ServiceLimits,
    Unavailable,
};
