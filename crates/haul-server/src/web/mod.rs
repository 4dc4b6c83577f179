//! Answers requests: the API, the pages, and what all replies have in common.

mod actions;
mod api;
mod attachment;
mod auth;
mod cookies;
mod error_reply;
mod events;
mod forms;
mod headers;
mod list_form;
mod list_refusal;
mod local_address;
mod pages;
mod passwords;
mod problem;
mod revocation;
mod router;
mod site;

pub(crate) use router::router;
