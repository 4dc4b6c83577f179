//! The page that asks before something is destroyed.

use askama::Template;
use axum::response::Response;

use super::layout::{PageFrame, page};
use crate::web::problem::Result;

/// What is asked, and where either answer leads.
pub(super) struct Confirmation {
    pub(super) question: String,
    /// What will be lost, and what stays.
    pub(super) consequence: String,
    /// The label of the button that goes ahead.
    pub(super) button: &'static str,
    /// The address that the button posts to.
    pub(super) action: String,
    /// The address for someone who thinks better of it.
    pub(super) back: String,
}

#[derive(Template)]
#[template(path = "confirm.html")]
struct ConfirmationPage {
    frame: PageFrame,
    asked: Confirmation,
}

impl Confirmation {
    pub(super) fn show(self, frame: PageFrame) -> Result<Response> {
        page(ConfirmationPage { frame, asked: self })
    }
}
