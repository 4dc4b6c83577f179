//! Signing in and out.

use askama::Template;
use axum::Form;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Redirect, Response};
use serde::Deserialize;

use super::form::CheckedForm;
use super::layout::{PageFrame, page};
use crate::error::Error;
use crate::store::accounts::{self, SecretKind};
use crate::web::auth::{session_cookie, signed_in};
use crate::web::forms::Destination;
use crate::web::problem::{ProblemDetails, Result};
use crate::web::site::WebApp;

#[derive(Template)]
#[template(path = "sign-in.html")]
struct SignInPage {
    frame: PageFrame,
    has_accounts: bool,
    /// Who is signed in already, as after Back or a sign-in in another tab.
    signed_in_as: Option<String>,
    destination: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct SignInFields {
    name: String,
    password: String,
}

/// Signs a browser in, and sends it on.
pub(super) async fn start_session(site: &WebApp, headers: &HeaderMap, account: i64, to: &str) -> Result<Response> {
    let (_, session) = site.write(move |tx| accounts::issue(tx, SecretKind::Session, Some(account), "")).await?;
    Ok((session_cookie(site, headers, Some(session)), Redirect::to(to)).into_response())
}

pub(super) async fn show(
    State(site): State<WebApp>,
    mut frame: PageFrame,
    Destination(destination): Destination,
    headers: HeaderMap,
) -> Result<Response> {
    let has_accounts = site.read(accounts::any_exists).await?;
    // A redirect would keep Back from ever getting past this page.
    let signed_in_as = signed_in(&site, &headers).await?.map(|visitor| visitor.account.name);
    frame.has_menu = signed_in_as.is_some();
    page(SignInPage { frame, has_accounts, signed_in_as, destination })
}

pub(super) async fn sign_in(
    State(site): State<WebApp>,
    Destination(destination): Destination,
    headers: HeaderMap,
    Form(fields): Form<SignInFields>,
) -> Result<Response> {
    let checked = site.run(move |site| {
        let wrong = || ProblemDetails::from(Error::Refused("The name or the password is wrong.".into()));
        site.check_password(&fields.name, &fields.password)?.ok_or_else(wrong)
    });
    // Whichever is wrong, the password is typed again, and must not land where it can be read.
    let account = checked.await.map_err(|problem| problem.at("password"))?;
    start_session(&site, &headers, account.id, &destination).await
}

pub(super) async fn sign_out(
    State(site): State<WebApp>,
    headers: HeaderMap,
    CheckedForm(visitor, _): CheckedForm,
) -> Result<Response> {
    site.write(move |tx| accounts::end_session(tx, &visitor.session)).await?;
    Ok((session_cookie(&site, &headers, None), Redirect::to("/sign-in")).into_response())
}
