//! The page of one's own account: storage, password and API tokens.

use askama::Template;
use axum::extract::{Path, RawQuery, State};
use axum::http::HeaderMap;
use axum::response::{Redirect, Response};
use haul_core::text::size;

use super::{Frame, Posted, entrance, page};
use crate::secrets::SHORTEST_PASSWORD;
use crate::store::accounts::{self, Secret};
use crate::store::jobs;
use crate::store::status::timestamp;
use crate::web::Site;
use crate::web::auth::Visitor;
use crate::web::problem::{Problem, Result};

/// What has just happened.
#[derive(Default)]
struct News {
    token: Option<String>,
    has_new_password: bool,
    problem: Option<Problem>,
}

#[derive(Template)]
#[template(path = "account.html")]
struct Account<'a> {
    frame: Frame,
    url: &'a str,
    bytes: u64,
    quota: u64,
    /// The number, label and day of each.
    tokens: Vec<(i64, String, String)>,
    news: &'a News,
}

async fn render(site: &Site, visitor: &Visitor, news: News) -> Result<Response> {
    let account = visitor.account.id;
    let (bytes, tokens) =
        site.read(move |tx| Ok((jobs::bytes_kept(tx, account)?, accounts::tokens(tx, account)?))).await?;
    let tokens = tokens.into_iter().map(|(id, label, at)| (id, label, timestamp(at)[..10].into())).collect();
    let frame = Frame::of(visitor, "account");
    page(Account { frame, url: &site.url, bytes, quota: site.files.quota, tokens, news: &news }, news.problem.as_ref())
}

pub(super) async fn show(State(site): State<Site>, visitor: Visitor, RawQuery(query): RawQuery) -> Result<Response> {
    render(&site, &visitor, News { has_new_password: query.as_deref() == Some("changed"), ..News::default() }).await
}

pub(super) async fn change_password(
    State(site): State<Site>,
    headers: HeaderMap,
    Posted(visitor, fields): Posted,
) -> Result<Response> {
    let account = visitor.account.clone();
    match site.run(move |site| site.change_password(&account, &fields.current, &fields.password)).await {
        Ok(()) => entrance::enter(&site, &headers, visitor.account.id, "/account?changed").await,
        Err(problem) => render(&site, &visitor, News { problem: Some(problem.if_users()?), ..News::default() }).await,
    }
}

pub(super) async fn make_token(State(site): State<Site>, Posted(visitor, fields): Posted) -> Result<Response> {
    let account = visitor.account.id;
    let (_, token) = site.write(move |tx| accounts::issue(tx, Secret::Token, Some(account), &fields.name)).await?;
    render(&site, &visitor, News { token: Some(token), ..News::default() }).await
}

pub(super) async fn revoke_token(
    State(site): State<Site>,
    Path(id): Path<i64>,
    Posted(visitor, _): Posted,
) -> Result<Redirect> {
    site.write(move |tx| accounts::revoke_token(tx, visitor.account.id, id)).await.map(|_| Redirect::to("/account"))
}
