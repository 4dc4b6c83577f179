//! Answers requests: the API, the pages, and what all replies have in common.

mod actions;
mod api;
mod attachment;
mod auth;
mod error_reply;
mod list_form;
mod pages;
mod problem;
mod router;
mod site;

pub(crate) use router::router;
