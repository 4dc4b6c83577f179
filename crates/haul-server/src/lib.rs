//! haul's web server: accounts, jobs, libraries, the API and the pages. `docs/server.md` describes it.
//!
//! `store` holds the SQL, `work` does the jobs, and `web` answers requests. They meet in `app`. Looking books up is
//! `haul-books`' job.
//!
//! This crate is an inner part of haul, and its interface changes with it.

mod account_name;
mod app;
mod error;
mod export;
mod guard;
mod list_advice;
mod metrics;
mod secrets;
mod server;
mod store;
mod upload;
mod users;
mod web;
mod work;

pub use error::Error;
pub use server::{Server, ServerSettings};
pub use store::location::DataLocation;
pub use users::{ServerState, Users};
