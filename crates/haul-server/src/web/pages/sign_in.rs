//! Signing in and out, and the one-time links that give an account its password.

use askama::Template;
use axum::Form;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use haul_db::Tx;

use super::form::{CheckedForm, FormFields};
use super::layout::{PageFrame, page};
use crate::secrets::{self, SHORTEST_PASSWORD};
use crate::store::accounts::{self, Account, SecretKind};
use crate::web::auth::session_cookie;
use crate::web::problem::{ProblemDetails, Result};
use crate::web::site::WebApp;

#[derive(Template)]
#[template(path = "sign-in.html")]
struct SignInPage<'a> {
    frame: PageFrame,
    has_accounts: bool,
    name: &'a str,
    problem: Option<&'a ProblemDetails>,
}

#[derive(Template)]
#[template(path = "welcome.html")]
struct WelcomePage<'a> {
    frame: PageFrame,
    /// Whether the account is still to be made.
    is_first: bool,
    name: &'a str,
    problem: Option<&'a ProblemDetails>,
}

/// Signs a browser in, and sends it on.
pub(super) async fn start_session(site: &WebApp, headers: &HeaderMap, account: i64, to: &str) -> Result<Response> {
    let (_, session) = site.write(move |tx| accounts::issue(tx, SecretKind::Session, Some(account), "")).await?;
    Ok((session_cookie(site, headers, Some(session)), Redirect::to(to)).into_response())
}

pub(super) async fn show(State(site): State<WebApp>) -> Result<Response> {
    page(
        SignInPage {
            frame: PageFrame::default(),
            has_accounts: site.read(accounts::any_exists).await?,
            name: "",
            problem: None,
        },
        None,
    )
}

pub(super) async fn sign_in(
    State(site): State<WebApp>,
    headers: HeaderMap,
    Form(fields): Form<FormFields>,
) -> Result<Response> {
    let name = fields.name.clone();
    match site.run(move |site| site.check_password(&fields.name, &fields.password)).await {
        Ok(account) => start_session(&site, &headers, account.id, "/").await,
        Err(problem) => {
            let problem = Some(&problem.if_user_error()?);
            page(SignInPage { frame: PageFrame::default(), has_accounts: true, name: &name, problem }, problem)
        }
    }
}

pub(super) async fn sign_out(
    State(site): State<WebApp>,
    headers: HeaderMap,
    CheckedForm(visitor, _): CheckedForm,
) -> Result<Response> {
    site.write(move |tx| accounts::end_session(tx, &visitor.session)).await?;
    Ok((session_cookie(&site, &headers, None), Redirect::to("/sign-in")).into_response())
}

/// The account that a link is for, or none if it is for making the first.
fn account_of_link(tx: &mut Tx, secret: &str) -> haul_db::Result<Result<Option<Account>>> {
    let account = accounts::holder(tx, SecretKind::Link, secret)?;
    if account.is_some() || accounts::may_set_up(tx, secret)? {
        return Ok(Ok(account));
    }
    let spent = "This link has been used or has expired. Sign in, or ask for a new one.";
    Ok(Err(ProblemDetails::new(StatusCode::GONE, spent)))
}

async fn show_welcome(site: &WebApp, secret: String, name: &str, problem: Option<&ProblemDetails>) -> Result<Response> {
    let account = site.read(move |tx| account_of_link(tx, &secret)).await??;
    let name = account.as_ref().map_or(name, |account| &account.name);
    page(WelcomePage { frame: PageFrame::default(), is_first: account.is_none(), name, problem }, problem)
}

/// Opening a link does not spend it, since chat and mail programs open links by themselves.
pub(super) async fn welcome(State(site): State<WebApp>, Path(secret): Path<String>) -> Result<Response> {
    show_welcome(&site, secret, "", None).await
}

pub(super) async fn choose_password(
    State(site): State<WebApp>,
    Path(secret): Path<String>,
    headers: HeaderMap,
    Form(fields): Form<FormFields>,
) -> Result<Response> {
    let link = secret.clone();
    let name = fields.name.clone();
    let accepted = site.run(move |site| {
        if site.app.database.read(|tx| account_of_link(tx, &link))??.is_none() {
            accounts::check_name(&fields.name)?;
        }
        let hash = secrets::hash_password(&fields.password)?;
        site.app.database.write(|tx| {
            let account = match account_of_link(tx, &link)? {
                Ok(None) => accounts::create(tx, &fields.name)?,
                Ok(account) => account,
                Err(spent) => return Ok(Err(spent)),
            };
            let Some(account) = account else { return Ok(Err(StatusCode::CONFLICT.into())) };
            accounts::set_password(tx, &account, &hash)?;
            Ok(Ok(account))
        })?
    });
    match accepted.await {
        Ok(account) => start_session(&site, &headers, account.id, "/").await,
        Err(problem) => show_welcome(&site, secret, &name, Some(&problem.if_user_error()?)).await,
    }
}
