//! The headers, logins and cookies that a job and its items send.

mod coding;
mod cookies;
mod digest;
mod headers;
mod host_map;
mod item;
mod job;
mod login;
mod login_choice;
mod login_gate;
mod netrc;
mod session;

pub(crate) use cookies::cookie_pairs;
pub(crate) use digest::DigestChallenge;
pub use headers::check_header;
pub(crate) use headers::{basic_auth, is_harmless, parse_header};
pub use item::ItemAccess;
pub use job::{AccessOptions, JobAccess};
pub(crate) use login::Login;
pub(crate) use login_choice::login_for;
pub(crate) use session::Session;
