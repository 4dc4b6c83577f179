//! The pages. Each works as plain HTML and forms; the script only makes some of them live.

mod account;
mod assets;
mod book;
mod book_display;
mod confirm;
pub(super) mod error;
mod form;
mod job_display;
mod jobs;
mod layout;
mod library;
mod library_view;
mod query;
mod quotes;
mod rows;
pub(super) mod save;
mod sign_in;
mod upload;
mod welcome;

use axum::Router;
use axum::routing::{get, post};

use super::list_form::BODY_LIMIT;
use super::site::WebApp;

pub(super) fn routes() -> Router<WebApp> {
    Router::new()
        .route("/imports", post(upload::start_import))
        .route("/downloads", post(upload::start_download))
        .layer(BODY_LIMIT)
        .merge(assets::routes())
        .route("/save", get(save::show))
        .route("/", get(upload::show))
        .route("/jobs", get(jobs::list))
        .route("/jobs/events", get(jobs::follow_all))
        .route("/jobs/{id}", get(jobs::progress))
        .route("/jobs/{id}/{action}", post(jobs::act))
        .route("/jobs/{id}/cancel", get(jobs::ask_to_cancel).post(jobs::cancel))
        .route("/jobs/{id}/warnings", get(jobs::warnings))
        .route("/jobs/{id}/delete", get(jobs::ask_to_delete).post(jobs::delete))
        .route("/jobs/{id}/rows", get(rows::show).post(rows::submit))
        .route("/jobs/{id}/rows/drafts", post(rows::keep_drafts))
        .route("/jobs/{id}/rows/events", get(rows::follow))
        .route("/jobs/{id}/rows/{number}", post(rows::correct_one))
        .route("/library", get(library::list))
        .route("/library/{isbn}", get(book::show).post(book::remove))
        .route("/library/{isbn}/edit", post(book::edit))
        .route("/library/{isbn}/remove", get(book::ask_to_remove))
        .route("/account", get(account::show))
        .route("/account/password", post(account::change_password))
        .route("/account/tokens", post(account::make_token))
        .route("/account/tokens/{id}", get(account::ask_to_revoke_token).post(account::revoke_token))
        .route("/sign-in", get(sign_in::show).post(sign_in::sign_in))
        .route("/sign-out", post(sign_in::sign_out))
        .route("/welcome/{secret}", get(welcome::show).post(welcome::choose_password))
}
