//! The one-time links that make the first account, or give an account its password.

use askama::Template;
use axum::Form;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use haul_db::Tx;
use serde::Deserialize;

use super::layout::{PageFrame, page};
use super::sign_in::start_session;
use crate::account_name;
use crate::secrets::SHORTEST_PASSWORD;
use crate::store::accounts::{self, Account, SecretKind};
use crate::store::tokens;
use crate::web::auth::signed_in;
use crate::web::passwords::{NewPassword, TokenChoice};
use crate::web::problem::{ProblemDetails, Result};
use crate::web::site::WebApp;

const NO_ACCOUNT_YET: &str = "This link has expired, or a newer one has replaced it. The server has no account yet: open \
    the link that “haul serve” printed last, or restart the server for a new one.";
const FIRST_ACCOUNT_EXISTS: &str = "This link was for making the first account, and “haul user add” has made one since. \
    On the server, “haul user link NAME” prints a link for choosing that account’s password, and “haul user add NAME” \
    makes another account.";
const SPENT: &str = "This link has been used, has expired, or a newer one has replaced it. If you have no password, or \
    have forgotten it, whoever runs this server can give you a new link with “haul user link NAME”.";

#[derive(Template)]
#[template(path = "welcome.html")]
struct WelcomePage {
    frame: PageFrame,
    /// None while the account is still to be made.
    name: Option<String>,
    /// Whether the link replaces a password, and the account has tokens that could end with that.
    offers_to_revoke_tokens: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct WelcomeFields {
    name: String,
    password: String,
    revoke_tokens: Option<String>,
}

/// What a link that still works is for.
enum LinkPurpose {
    FirstAccount,
    PasswordOf(Account),
}

/// The inner error says why the link no longer works, and what to do.
fn purpose_of(tx: &mut Tx, secret: &str) -> haul_db::Result<Result<LinkPurpose>> {
    if let Some(account) = accounts::holder(tx, SecretKind::Link, secret)? {
        return Ok(Ok(LinkPurpose::PasswordOf(account)));
    }
    if accounts::may_set_up(tx, secret)? {
        return Ok(Ok(LinkPurpose::FirstAccount));
    }
    let why = if !accounts::any_exists(tx)? {
        NO_ACCOUNT_YET
    } else if accounts::is_setup_link(tx, secret)? {
        FIRST_ACCOUNT_EXISTS
    } else {
        SPENT
    };
    Ok(Err(ProblemDetails::new(StatusCode::GONE, why)))
}

fn has_password_and_tokens(tx: &mut Tx, account: &Account) -> haul_db::Result<bool> {
    let has_password = accounts::named(tx, &account.name)?.is_some_and(|(_, hash)| hash.is_some());
    Ok(has_password && !tokens::of_account(tx, account.id)?.is_empty())
}

/// Opening a link does not spend it, since chat and mail programs open links by themselves.
pub(super) async fn show(
    State(site): State<WebApp>,
    frame: PageFrame,
    Path(secret): Path<String>,
    headers: HeaderMap,
) -> Result<Response> {
    let purpose = site.read(move |tx| purpose_of(tx, &secret)).await?;
    // Back leads here from the page after the link, and nobody should think that their account was not made.
    if purpose.is_err()
        && let Some(visitor) = signed_in(&site, &headers).await?
    {
        let name = visitor.account.name;
        let why = format!("This link has been used or is out of date, but you are signed in as {name} and can go on.");
        return Err(ProblemDetails::new(StatusCode::GONE, why));
    }
    let welcome = match purpose? {
        LinkPurpose::FirstAccount => WelcomePage { frame, name: None, offers_to_revoke_tokens: false },
        LinkPurpose::PasswordOf(account) => {
            let name = Some(account.name.clone());
            let offers_to_revoke_tokens = site.read(move |tx| has_password_and_tokens(tx, &account)).await?;
            WelcomePage { frame, name, offers_to_revoke_tokens }
        }
    };
    page(welcome)
}

pub(super) async fn choose_password(
    State(site): State<WebApp>,
    Path(secret): Path<String>,
    headers: HeaderMap,
    Form(fields): Form<WelcomeFields>,
) -> Result<Response> {
    let accepted = site.run(move |site| {
        let database = &site.app.database;
        if let LinkPurpose::FirstAccount = database.read(|tx| purpose_of(tx, &secret))?? {
            account_name::check(&fields.name).map_err(|error| ProblemDetails::from(error).at("name"))?;
        }
        let password = NewPassword::new(&fields.password, TokenChoice::of_checkbox(fields.revoke_tokens.as_deref()))?;
        // The link may have been spent while the password was hashed.
        database.write(|tx| {
            let account = match purpose_of(tx, &secret)? {
                Ok(LinkPurpose::FirstAccount) => accounts::create(tx, &fields.name)?,
                Ok(LinkPurpose::PasswordOf(account)) => Some(account),
                Err(spent) => return Ok(Err(spent)),
            };
            let Some(account) = account else { return Ok(Err(StatusCode::CONFLICT.into())) };
            password.store(tx, &account)?;
            Ok(Ok(account))
        })?
    });
    let account = accepted.await?;
    start_session(&site, &headers, account.id, "/").await
}
