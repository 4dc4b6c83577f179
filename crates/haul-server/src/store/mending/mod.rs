//! Mending a job's failed rows.
//!
//! `corrections` checks and stores one row's new ISBN, URL, name or checksum, for the API and the pages alike. The page
//! shows a `table` of rows, keeps what is typed into it as `drafts`, and has `commands` turn those into corrections or
//! into `searches` by title and author.

pub(crate) mod commands;
pub(crate) mod corrections;
pub(crate) mod drafts;
pub(crate) mod fields;
pub(crate) mod matches;
mod names;
pub(crate) mod searches;
pub(crate) mod table;
