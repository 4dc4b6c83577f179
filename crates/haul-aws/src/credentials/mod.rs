//! Finds credentials in the order of the AWS command line, fetches them, and refreshes them before they expire.

mod cache;
mod chain;
mod issued;
mod metadata;
mod process;
mod request;
mod source;
mod sts;

pub use cache::Credentials;
