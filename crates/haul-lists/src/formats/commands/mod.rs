//! Lists that are commands for wget or curl. They are read, and nothing in them is ever run.

pub(super) mod curl_config;
mod options;
mod request;
pub(super) mod script;
mod shell;
