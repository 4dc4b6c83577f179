//! The pages. Each works as plain HTML and forms; the script only makes some of them live.

mod account;
mod display;
mod form;
mod jobs;
pub(super) mod layout;
mod library;
mod sign_in;

use axum::Router;
use axum::http::header;
use axum::routing::{get, post};

use super::list_form::BODY_LIMIT;
use super::site::WebApp;

const ASSETS: [(&str, &str, &str); 3] = [
    ("/assets/style.css", "text/css; charset=utf-8", include_str!("../../../assets/style.css")),
    ("/assets/live.js", "text/javascript; charset=utf-8", include_str!("../../../assets/live.js")),
    ("/assets/icon.svg", "image/svg+xml", include_str!("../../../assets/icon.svg")),
];

pub(super) fn routes() -> Router<WebApp> {
    let mut pages = Router::new()
        .route("/imports", post(jobs::start_import))
        .route("/downloads", post(jobs::start_download))
        .layer(BODY_LIMIT)
        .route("/", get(jobs::new))
        .route("/jobs", get(jobs::list))
        .route("/jobs/{id}", get(jobs::progress))
        .route("/jobs/{id}/{action}", post(jobs::act))
        .route("/jobs/{id}/delete", get(jobs::ask_to_delete).post(jobs::delete))
        .route("/jobs/{id}/rows", get(jobs::rows))
        .route("/jobs/{id}/rows/{number}", post(jobs::correct))
        .route("/library", get(library::list))
        .route("/library/{isbn}", get(library::book).post(library::remove))
        .route("/account", get(account::show))
        .route("/account/password", post(account::change_password))
        .route("/account/tokens", post(account::make_token))
        .route("/account/tokens/{id}", post(account::revoke_token))
        .route("/sign-in", get(sign_in::show).post(sign_in::sign_in))
        .route("/sign-out", post(sign_in::sign_out))
        .route("/welcome/{secret}", get(sign_in::welcome).post(sign_in::choose_password));
    for (path, media_type, text) in ASSETS {
        let headers = [(header::CONTENT_TYPE, media_type), (header::CACHE_CONTROL, "max-age=300")];
        pages = pages.route(path, get(async move || (headers, text)));
    }
    pages
}
