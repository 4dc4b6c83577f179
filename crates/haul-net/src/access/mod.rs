//! The headers, logins and cookies that a job and its items send.

mod coding;
mod cookies;
mod headers;
mod item;
mod job;
mod netrc;

pub use headers::check_header;
pub(crate) use headers::{basic_auth, is_harmless, parse_header};
pub use item::ItemAccess;
pub use job::{AccessOptions, JobAccess};
