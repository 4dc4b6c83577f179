//! The pages. Each works as plain HTML and forms; the script only makes some of them live.

mod account;
mod entrance;
mod jobs;
mod library;
mod words;

use askama::Template;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Form, Router};
use serde::Deserialize;

use super::Site;
use super::auth::Visitor;
use super::form::BODY_LIMIT;
use super::problem::{Problem, Result};

const ASSETS: [(&str, &str, &str); 3] = [
    ("/assets/style.css", "text/css; charset=utf-8", include_str!("../../../assets/style.css")),
    ("/assets/live.js", "text/javascript; charset=utf-8", include_str!("../../../assets/live.js")),
    ("/assets/icon.svg", "image/svg+xml", include_str!("../../../assets/icon.svg")),
];

pub(super) fn routes() -> Router<Site> {
    let pages = Router::new()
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
        .route("/sign-in", get(entrance::ask).post(entrance::sign_in))
        .route("/sign-out", post(entrance::sign_out))
        .route("/welcome/{secret}", get(entrance::welcome).post(entrance::accept));
    ASSETS.into_iter().fold(pages, |pages, (path, media_type, text)| {
        pages.route(
            path,
            get(async move || ([(header::CONTENT_TYPE, media_type), (header::CACHE_CONTROL, "max-age=300")], text)),
        )
    })
}

/// What stands around every page.
#[derive(Default)]
struct Frame {
    /// Who is signed in, if anybody.
    name: Option<String>,
    key: String,
    /// The entry of the menu that the page belongs to.
    section: &'static str,
}

impl Frame {
    fn of(visitor: &Visitor, section: &'static str) -> Self {
        Self { name: Some(visitor.account.name.clone()), key: visitor.form_key(), section }
    }

    fn is_in(&self, section: &str) -> bool {
        self.section == section
    }
}

/// A page, under the status of the problem that it shows, if it shows one.
fn page(template: impl Template, problem: Option<&Problem>) -> Result<Response> {
    let html = template.render().map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok((problem.map_or(StatusCode::OK, Problem::status), Html(html)).into_response())
}

#[derive(Template)]
#[template(path = "trouble.html")]
struct Trouble<'a> {
    frame: Frame,
    problem: &'a Problem,
}

pub(super) fn trouble(problem: &Problem) -> String {
    Trouble { frame: Frame::default(), problem }.render().unwrap_or_default()
}

/// The fields of any form but an upload. Those that it does not have are empty.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    key: String,
    name: String,
    password: String,
    current: String,
    value: String,
}

/// A form from one of a visitor's own pages.
struct Posted(Visitor, Fields);

impl FromRequest<Site> for Posted {
    type Rejection = Problem;

    async fn from_request(request: Request, site: &Site) -> Result<Self> {
        let (mut head, body) = request.into_parts();
        let visitor = Visitor::from_request_parts(&mut head, site).await?;
        let fields = Form::<Fields>::from_request(Request::from_parts(head, body), site)
            .await
            .map(|form| form.0)
            .unwrap_or_default();
        visitor.check_key(&fields.key).map(|()| Self(visitor, fields))
    }
}
