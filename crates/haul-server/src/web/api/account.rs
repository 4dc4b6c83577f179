//! A user's own account and API tokens.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::error::Error;
use crate::store::time::timestamp;
use crate::store::{jobs, tokens};
use crate::web::auth::ApiCaller;
use crate::web::passwords::{NewPassword, TokenChoice};
use crate::web::problem::Result;
use crate::web::site::WebApp;

#[derive(Serialize, ToSchema)]
#[schema(as = Account)]
pub(super) struct AccountReply {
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
    /// Whether to revoke all your API tokens too, even the one that makes this call.
    #[serde(default)]
    revoke_tokens: bool,
}

#[derive(Deserialize, ToSchema)]
pub(super) struct NewToken {
    /// What it is for.
    label: String,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Token)]
pub(super) struct TokenReply {
    id: i64,
    label: String,
    created_at: String,
    /// The token itself, which is shown only when it is made.
    token: Option<String>,
    /// Its last four characters. A token of haul 0.1.0 has none until its next use.
    ending: Option<String>,
    /// When it was last used, to within a minute.
    last_used_at: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Tokens)]
pub(super) struct TokenList {
    tokens: Vec<TokenReply>,
}

/// See your account
#[utoipa::path(get, path = "/api/v1/account", responses((status = 200, description = "The account", body = AccountReply)))]
pub(super) async fn get_account(
    State(site): State<WebApp>,
    ApiCaller { account }: ApiCaller,
) -> Result<Json<AccountReply>> {
    let bytes = site.read(move |tx| jobs::bytes_kept(tx, account.id)).await?;
    Ok(Json(AccountReply { name: account.name, bytes, quota: site.files.quota }))
}

/// Change your password, which signs every browser out
#[utoipa::path(
    put,
    path = "/api/v1/account/password",
    request_body = PasswordChange,
    responses((status = 204, description = "It is changed"))
)]
pub(super) async fn change_password(
    State(site): State<WebApp>,
    caller: ApiCaller,
    Json(change): Json<PasswordChange>,
) -> Result<StatusCode> {
    let tokens = if change.revoke_tokens { TokenChoice::Revoke } else { TokenChoice::Keep };
    site.run(move |site| {
        site.change_password(&caller.account, &change.current, &NewPassword::new(&change.new, tokens)?)
    })
    .await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List your API tokens
#[utoipa::path(get, path = "/api/v1/tokens", responses((status = 200, description = "The tokens", body = TokenList)))]
pub(super) async fn list_tokens(State(site): State<WebApp>, caller: ApiCaller) -> Result<Json<TokenList>> {
    let stored = site.read(move |tx| tokens::of_account(tx, caller.account.id)).await?;
    let replies = stored.into_iter().map(|token| TokenReply {
        id: token.id,
        label: token.label,
        created_at: timestamp(token.created_at),
        token: None,
        ending: token.ending,
        last_used_at: token.used_at.map(timestamp),
    });
    Ok(Json(TokenList { tokens: replies.collect() }))
}

/// Make an API token
#[utoipa::path(
    post,
    path = "/api/v1/tokens",
    request_body = NewToken,
    responses((status = 201, description = "The token", body = TokenReply))
)]
pub(super) async fn make_token(
    State(site): State<WebApp>,
    caller: ApiCaller,
    Json(NewToken { label }): Json<NewToken>,
) -> Result<(StatusCode, Json<TokenReply>)> {
    let made = site.write(move |tx| {
        let issued = tokens::issue(tx, caller.account.id, &label)?;
        Ok(TokenReply {
            id: issued.id,
            label: label.clone(),
            created_at: timestamp(tx.now()),
            ending: Some(tokens::ending(&issued.secret).into()),
            token: Some(issued.secret),
            last_used_at: None,
        })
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
pub(super) async fn revoke_token(
    State(site): State<WebApp>,
    caller: ApiCaller,
    Path(id): Path<i64>,
) -> Result<StatusCode> {
    let was_there = site.write(move |tx| tokens::revoke(tx, caller.account.id, id)).await?;
    if was_there { Ok(StatusCode::NO_CONTENT) } else { Err(Error::Missing("token").into()) }
}
