//! A job's rows: the table in which the failed ones are mended, and the list of those that are done.

mod changes;
mod handlers;
mod row_view;
mod table_form;
mod table_view;

pub(super) use changes::follow;
pub(super) use handlers::{correct_one, keep_drafts, show, submit};
