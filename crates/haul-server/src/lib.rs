//! haul's web server: accounts, jobs, the catalogue, the API and the pages. `docs/server.md` describes it.
//!
//! `store` holds the SQL, `work` does the jobs, and `web` answers requests. They meet in `app`.
//!
//! This crate is an inner part of haul, and its interface changes with it.

mod app;
mod error;
mod export;
mod guard;
mod metrics;
mod secrets;
mod server;
mod solo;
mod store;
mod upload;
mod users;
mod web;
mod work;

pub use error::Error;
pub use export::BookLine;
pub use server::{Server, Settings};
pub use solo::{Solo, SoloRow};
pub use store::Location;
pub use store::status::{JobState, JobStatus};
pub use users::Users;
