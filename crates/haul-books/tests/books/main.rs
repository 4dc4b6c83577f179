//! ISBNs, lists of books, and each service against a stand-in on loopback.

#![allow(clippy::unwrap_used)]

mod isbn;
mod lists;
mod readings;
mod search;
mod services;
