//! Signing in and out, and the one-time links that give an account its password.

use askama::Template;
use axum::Form;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use haul_db::Tx;

use super::{Fields, Frame, Posted, page};
use crate::secrets::{self, SHORTEST_PASSWORD};
use crate::store::accounts::{self, Account, Secret};
use crate::web::Site;
use crate::web::auth::session_cookie;
use crate::web::problem::{Problem, Result};

#[derive(Template)]
#[template(path = "sign-in.html")]
struct SignIn<'a> {
    frame: Frame,
    has_accounts: bool,
    name: &'a str,
    problem: Option<&'a Problem>,
}

#[derive(Template)]
#[template(path = "welcome.html")]
struct Welcome<'a> {
    frame: Frame,
    /// Whether the account is still to be made.
    is_first: bool,
    name: &'a str,
    problem: Option<&'a Problem>,
}

/// Signs a browser in, and sends it on.
pub(super) async fn enter(site: &Site, headers: &HeaderMap, account: i64, to: &str) -> Result<Response> {
    let (_, session) = site.write(move |tx| accounts::issue(tx, Secret::Session, Some(account), "")).await?;
    Ok((session_cookie(site, headers, Some(session)), Redirect::to(to)).into_response())
}

pub(super) async fn ask(State(site): State<Site>) -> Result<Response> {
    page(
        SignIn { frame: Frame::default(), has_accounts: site.read(accounts::is_any).await?, name: "", problem: None },
        None,
    )
}

pub(super) async fn sign_in(
    State(site): State<Site>,
    headers: HeaderMap,
    Form(fields): Form<Fields>,
) -> Result<Response> {
    let name = fields.name.clone();
    match site.run(move |site| site.check_password(&fields.name, &fields.password)).await {
        Ok(account) => enter(&site, &headers, account.id, "/").await,
        Err(problem) => {
            let problem = Some(&problem.if_users()?);
            page(SignIn { frame: Frame::default(), has_accounts: true, name: &name, problem }, problem)
        }
    }
}

pub(super) async fn sign_out(
    State(site): State<Site>,
    headers: HeaderMap,
    Posted(visitor, _): Posted,
) -> Result<Response> {
    site.write(move |tx| accounts::end_session(tx, &visitor.session)).await?;
    Ok((session_cookie(&site, &headers, None), Redirect::to("/sign-in")).into_response())
}

/// The account that a link is for, or none if it is for making the first.
fn invited(tx: &mut Tx, secret: &str) -> haul_db::Result<Result<Option<Account>>> {
    let (account, spent) = (
        accounts::holder(tx, Secret::Link, secret)?,
        "This link has been used or has expired. Sign in, or ask for a new one.",
    );
    Ok(if account.is_some() || accounts::may_set_up(tx, secret)? {
        Ok(account)
    } else {
        Err(Problem::new(StatusCode::GONE, spent))
    })
}

async fn show_welcome(site: &Site, secret: String, name: &str, problem: Option<&Problem>) -> Result<Response> {
    let account = site.read(move |tx| invited(tx, &secret)).await??;
    let name = account.as_ref().map_or(name, |account| &account.name);
    page(Welcome { frame: Frame::default(), is_first: account.is_none(), name, problem }, problem)
}

/// Opening a link does not spend it, since chat and mail programs open links by themselves.
pub(super) async fn welcome(State(site): State<Site>, Path(secret): Path<String>) -> Result<Response> {
    show_welcome(&site, secret, "", None).await
}

pub(super) async fn accept(
    State(site): State<Site>,
    Path(secret): Path<String>,
    headers: HeaderMap,
    Form(fields): Form<Fields>,
) -> Result<Response> {
    let (link, name) = (secret.clone(), fields.name.clone());
    let accepted = site.run(move |site| {
        if site.app.database.read(|tx| invited(tx, &link))??.is_none() {
            accounts::check_name(&fields.name)?;
        }
        let hash = secrets::hash_password(&fields.password)?;
        site.app.database.write(|tx| {
            let account = match invited(tx, &link)? {
                Ok(None) => accounts::create(tx, &fields.name)?,
                Ok(account) => account,
                Err(spent) => return Ok(Err(spent)),
            };
            account.iter().try_for_each(|account| accounts::set_password(tx, account, &hash))?;
            Ok(account.ok_or(StatusCode::CONFLICT.into()))
        })?
    });
    match accepted.await {
        Ok(account) => enter(&site, &headers, account.id, "/").await,
        Err(problem) => show_welcome(&site, secret, &name, Some(&problem.if_users()?)).await,
    }
}
