//! Answers requests: the API, the pages, and what all replies have in common.

mod actions;
mod api;
mod attachment;
mod auth;
mod cookies;
mod error_reply;
mod forms;
mod list_form;
mod local_address;
mod pages;
mod problem;
mod router;
mod site;

pub(crate) use router::router;
