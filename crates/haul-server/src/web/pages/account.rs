//! The page of one's own account: storage, password and API tokens.

use askama::Template;
use axum::extract::{Path, RawQuery, State};
use axum::http::HeaderMap;
use axum::response::{Redirect, Response};
use haul_core::text::size;

use super::form::CheckedForm;
use super::layout::{PageFrame, page};
use super::sign_in;
use crate::secrets::SHORTEST_PASSWORD;
use crate::store::accounts::{self, SecretKind};
use crate::store::jobs;
use crate::store::time::timestamp;
use crate::web::auth::Visitor;
use crate::web::problem::{ProblemDetails, Result};
use crate::web::site::WebApp;

/// What has just happened.
#[derive(Default)]
struct AccountNotice {
    token: Option<String>,
    has_new_password: bool,
    problem: Option<ProblemDetails>,
}

#[derive(Template)]
#[template(path = "account.html")]
struct AccountPage<'a> {
    frame: PageFrame,
    url: &'a str,
    bytes: u64,
    quota: u64,
    /// The number, label and day of each.
    tokens: Vec<(i64, String, String)>,
    notice: &'a AccountNotice,
}

async fn render(site: &WebApp, visitor: &Visitor, notice: AccountNotice) -> Result<Response> {
    let account = visitor.account.id;
    let (bytes, tokens) =
        site.read(move |tx| Ok((jobs::bytes_kept(tx, account)?, accounts::tokens(tx, account)?))).await?;
    let tokens = tokens.into_iter().map(|(id, label, at)| (id, label, timestamp(at)[..10].into())).collect();
    let frame = PageFrame::of(visitor, "account");
    page(
        AccountPage { frame, url: &site.url, bytes, quota: site.files.quota, tokens, notice: &notice },
        notice.problem.as_ref(),
    )
}

pub(super) async fn show(State(site): State<WebApp>, visitor: Visitor, RawQuery(query): RawQuery) -> Result<Response> {
    render(
        &site,
        &visitor,
        AccountNotice { has_new_password: query.as_deref() == Some("changed"), ..AccountNotice::default() },
    )
    .await
}

pub(super) async fn change_password(
    State(site): State<WebApp>,
    headers: HeaderMap,
    CheckedForm(visitor, fields): CheckedForm,
) -> Result<Response> {
    let account = visitor.account.clone();
    match site.run(move |site| site.change_password(&account, &fields.current, &fields.password)).await {
        Ok(()) => sign_in::start_session(&site, &headers, visitor.account.id, "/account?changed").await,
        Err(problem) => {
            render(
                &site,
                &visitor,
                AccountNotice { problem: Some(problem.if_user_error()?), ..AccountNotice::default() },
            )
            .await
        }
    }
}

pub(super) async fn make_token(
    State(site): State<WebApp>,
    CheckedForm(visitor, fields): CheckedForm,
) -> Result<Response> {
    let account = visitor.account.id;
    let (_, token) = site.write(move |tx| accounts::issue(tx, SecretKind::Token, Some(account), &fields.name)).await?;
    render(&site, &visitor, AccountNotice { token: Some(token), ..AccountNotice::default() }).await
}

pub(super) async fn revoke_token(
    State(site): State<WebApp>,
    Path(id): Path<i64>,
    CheckedForm(visitor, _): CheckedForm,
) -> Result<Redirect> {
    site.write(move |tx| accounts::revoke_token(tx, visitor.account.id, id)).await.map(|_| Redirect::to("/account"))
}
