//! The layer that every form passes on its way to its handler and back.

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::once::{FormIdentity, Turn};
use super::outcome::SentForm;
use super::submission::Submission;
use crate::web::local_address;
use crate::web::problem::Result;
use crate::web::site::WebApp;

pub(in crate::web) async fn receive(State(site): State<WebApp>, request: Request, routes: Next) -> Result<Response> {
    if request.method() != Method::POST || local_address::is_for_programs(request.uri().path()) {
        return Ok(routes.run(request).await);
    }
    let (head, body) = request.into_parts();
    let mut submission = Submission::default();
    let body = submission.read(&site, &head, body).await;
    let form = SentForm { site, head, submission, routes };
    match body {
        // The second click of a double click hangs up on the first request. Its task goes on, and leaves its answer.
        Ok(body) => tokio::spawn(act_once(form, body)).await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?,
        Err(problem) => Ok(form.conclude(problem.into_response()).await),
    }
}

async fn act_once(form: SentForm, body: Body) -> Result<Response> {
    let Some(identity) = FormIdentity::of(form.head.uri.path(), &form.submission) else {
        return Ok(act(form, body).await);
    };
    let site = form.site.clone();
    match identity.take_turn(&site).await {
        Ok(Turn::Act) => identity.answer(&site, act(form, body).await).await,
        Ok(Turn::Repeat(response)) => Ok(response),
        Err(problem) => Ok(form.conclude(problem.into_response()).await),
    }
}

async fn act(form: SentForm, body: Body) -> Response {
    let request = Request::from_parts(form.head.clone(), body);
    let handled = form.routes.clone().run(request).await;
    form.conclude(handled).await
}
