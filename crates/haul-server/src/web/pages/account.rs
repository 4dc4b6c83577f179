//! The page of one's own account: storage, password and API tokens.

use askama::Template;
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Redirect, Response};
use haul_core::text::{count, size};
use serde::Deserialize;

use super::confirm::Confirmation;
use super::form::CheckedForm;
use super::layout::{PageFrame, page};
use super::sign_in::start_session;
use crate::secrets::SHORTEST_PASSWORD;
use crate::store::jobs;
use crate::store::time::timestamp;
use crate::store::tokens::{self, StoredToken};
use crate::web::auth::Visitor;
use crate::web::forms::Notice;
use crate::web::passwords::{NewPassword, TokenChoice};
use crate::web::problem::Result;
use crate::web::site::WebApp;

const ADDRESS: &str = "/account";

#[derive(Template)]
#[template(path = "account.html")]
struct AccountPage<'a> {
    frame: PageFrame,
    url: &'a str,
    bytes: u64,
    quota: u64,
    tokens: Vec<StoredToken>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct PasswordFields {
    current: String,
    password: String,
    revoke_tokens: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct TokenFields {
    /// The token's label.
    name: String,
}

/// As in `2026-03-14 09:26 UTC`.
fn minute(at: i64) -> String {
    let timestamp = timestamp(at);
    let (without_seconds, _) = timestamp.rsplit_once(':').unwrap_or_default();
    format!("{} UTC", without_seconds.replace('T', " "))
}

impl StoredToken {
    fn shown_label(&self) -> &str {
        if self.label.is_empty() { "No label" } else { &self.label }
    }

    /// What a sentence calls it.
    fn description(&self) -> String {
        match &self.ending {
            Some(ending) => format!("“{}” (…{ending})", self.shown_label()),
            None => format!("“{}” (made {})", self.shown_label(), minute(self.created_at)),
        }
    }

    fn history(&self) -> String {
        let last_use = match (self.used_at, &self.ending) {
            (Some(at), _) => format!("Last used {}", minute(at)),
            (None, Some(_)) => "Never used".into(),
            // haul 0.1.0 recorded neither.
            (None, None) => "No use recorded".into(),
        };
        format!("Made {} · {last_use}", minute(self.created_at))
    }
}

pub(super) async fn show(State(site): State<WebApp>, visitor: Visitor) -> Result<Response> {
    let account = visitor.account.id;
    let (bytes, tokens) =
        site.read(move |tx| Ok((jobs::bytes_kept(tx, account)?, tokens::of_account(tx, account)?))).await?;
    let frame = PageFrame::of(&visitor, "account");
    page(AccountPage { frame, url: &site.url, bytes, quota: site.files.quota, tokens })
}

pub(super) async fn change_password(
    State(site): State<WebApp>,
    headers: HeaderMap,
    CheckedForm(visitor, fields): CheckedForm<PasswordFields>,
) -> Result<impl IntoResponse> {
    let account = visitor.account.id;
    let changed = site.run(move |site| {
        let new = NewPassword::new(&fields.password, TokenChoice::of_checkbox(fields.revoke_tokens.as_deref()))?;
        site.change_password(&visitor.account, &fields.current, &new)
    });
    let mut news = String::from("Your password is changed, and your other browsers are signed out.");
    let revoked = changed.await?;
    if revoked > 0 {
        news += &format!(" You have revoked {}.", count(revoked, "API token"));
    }
    Ok((Notice::new(news), start_session(&site, &headers, account, ADDRESS).await?))
}

pub(super) async fn make_token(
    State(site): State<WebApp>,
    CheckedForm(visitor, fields): CheckedForm<TokenFields>,
) -> Result<impl IntoResponse> {
    let issued = site.write(move |tx| tokens::issue(tx, visitor.account.id, &fields.name)).await?;
    let notice = Notice::new("Copy your token now. It is not shown again.").with_secret(issued.secret);
    Ok((notice, Redirect::to(ADDRESS)))
}

pub(super) async fn ask_to_revoke_token(
    State(site): State<WebApp>,
    visitor: Visitor,
    Path(id): Path<i64>,
) -> Result<Response> {
    let account = visitor.account.id;
    let tokens = site.read(move |tx| tokens::of_account(tx, account)).await?;
    // Back leads here after the token has gone.
    let Some(token) = tokens.into_iter().find(|token| token.id == id) else {
        return Ok(Redirect::to(ADDRESS).into_response());
    };
    let confirmation = Confirmation {
        question: "Revoke this token?".into(),
        consequence: format!("Programs that use {} will stop working. This cannot be undone.", token.description()),
        button: "Revoke",
        action: format!("{ADDRESS}/tokens/{id}"),
        back: ADDRESS.into(),
    };
    confirmation.show(PageFrame::of(&visitor, "account"))
}

pub(super) async fn revoke_token(
    State(site): State<WebApp>,
    Path(id): Path<i64>,
    CheckedForm(visitor, _): CheckedForm,
) -> Result<impl IntoResponse> {
    site.write(move |tx| tokens::revoke(tx, visitor.account.id, id)).await?;
    Ok((Notice::new("The token is revoked."), Redirect::to(ADDRESS)))
}
