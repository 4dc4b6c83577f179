//! A user's own account and API tokens.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Error;
use crate::store::accounts::{self, Secret};
use crate::store::jobs;
use crate::store::status::timestamp;
use crate::web::Site;
use crate::web::auth::Caller;
use crate::web::problem::Result;

#[derive(Serialize, ToSchema)]
pub(super) struct Account {
    name: String,
    /// The size of its files.
    bytes: u64,
    /// The most that they may come to.
    quota: u64,
}

#[derive(Deserialize, ToSchema)]
pub(super) struct PasswordChange {
    current: String,
    new: String,
}

#[derive(Deserialize, ToSchema)]
pub(super) struct NewToken {
    /// What it is for.
    label: String,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Token {
    id: i64,
    label: String,
    created_at: String,
    /// The token itself, which is shown only when it is made.
    token: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Tokens {
    tokens: Vec<Token>,
}

/// See your account
#[utoipa::path(get, path = "/api/v1/account", responses((status = 200, description = "The account", body = Account)))]
pub(super) async fn get_account(State(site): State<Site>, Caller(account): Caller) -> Result<Json<Account>> {
    let bytes = site.read(move |tx| jobs::bytes_kept(tx, account.id)).await?;
    Ok(Json(Account { name: account.name, bytes, quota: site.files.quota }))
}

/// Change your password, which signs every browser out
#[utoipa::path(
    put,
    path = "/api/v1/account/password",
    request_body = PasswordChange,
    responses((status = 204, description = "It is changed"))
)]
pub(super) async fn change_password(
    State(site): State<Site>,
    caller: Caller,
    Json(change): Json<PasswordChange>,
) -> Result<StatusCode> {
    site.run(move |site| site.change_password(&caller.0, &change.current, &change.new))
        .await
        .map(|()| StatusCode::NO_CONTENT)
}

/// List your API tokens
#[utoipa::path(get, path = "/api/v1/tokens", responses((status = 200, description = "The tokens", body = Tokens)))]
pub(super) async fn list_tokens(State(site): State<Site>, caller: Caller) -> Result<Json<Tokens>> {
    let tokens = site.read(move |tx| accounts::tokens(tx, caller.0.id)).await?.into_iter();
    Ok(Json(Tokens {
        tokens: tokens.map(|(id, label, at)| Token { id, label, created_at: timestamp(at), token: None }).collect(),
    }))
}

/// Make an API token
#[utoipa::path(
    post,
    path = "/api/v1/tokens",
    request_body = NewToken,
    responses((status = 201, description = "The token", body = Token))
)]
pub(super) async fn make_token(
    State(site): State<Site>,
    caller: Caller,
    Json(NewToken { label }): Json<NewToken>,
) -> Result<(StatusCode, Json<Token>)> {
    let made = site.write(move |tx| {
        let (id, token) = accounts::issue(tx, Secret::Token, Some(caller.0.id), &label)?;
        Ok(Token { id, label: label.clone(), created_at: timestamp(tx.now()), token: Some(token) })
    });
    Ok((StatusCode::CREATED, Json(made.await?)))
}

/// Revoke an API token
#[utoipa::path(
    delete,
    path = "/api/v1/tokens/{id}",
    params(("id" = i64, Path)),
    responses((status = 204, description = "It no longer works"))
)]
pub(super) async fn revoke_token(State(site): State<Site>, caller: Caller, Path(id): Path<i64>) -> Result<StatusCode> {
    Ok(site
        .write(move |tx| accounts::revoke_token(tx, caller.0.id, id))
        .await?
        .then_some(StatusCode::NO_CONTENT)
        .ok_or(Error::Missing("token"))?)
}
