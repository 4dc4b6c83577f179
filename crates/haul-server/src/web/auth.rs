//! Authentication by token, session or password, and the defence against forms from other sites.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use cookie::Cookie;
use tracing::debug;

use super::forms::PageContext;
use super::problem::{ProblemDetails, Result};
use super::site::WebApp;
use super::{cookies, local_address};
use crate::secrets;
use crate::store::accounts::{self, Account, SESSION_DAYS, SecretKind};

const COOKIE: &str = "haul_session";

/// Whoever calls the API: with a token, or for reading also from a browser that is signed in.
pub(super) struct ApiCaller {
    pub(super) account: Account,
}

/// A person whose browser is signed in.
#[derive(Clone)]
pub(super) struct Visitor {
    pub(super) account: Account,
    pub(super) session: String,
    /// That of the page which they ask for.
    pub(super) context: Arc<PageContext>,
}

fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn session_of(headers: &HeaderMap) -> Option<String> {
    cookies::get(headers, COOKIE)
}

/// The session that a reply's cookie starts.
pub(super) fn session_started_by(reply: &HeaderMap) -> Option<String> {
    let cookies = reply.get_all(header::SET_COOKIE).iter().filter_map(|line| Cookie::parse(line.to_str().ok()?).ok());
    let mut sessions = cookies.filter(|cookie| cookie.name() == COOKIE).map(|cookie| cookie.value().to_owned());
    sessions.find(|session| !session.is_empty())
}

pub(super) async fn holder_of_session(site: &WebApp, session: String) -> Result<Option<Account>> {
    site.read(move |tx| accounts::holder(tx, SecretKind::Session, &session)).await
}

/// Who is signed in, for code that runs outside the handlers.
pub(super) async fn signed_in(site: &WebApp, request: &HeaderMap) -> Result<Option<Visitor>> {
    let Some(session) = session_of(request) else { return Ok(None) };
    let account = holder_of_session(site, session.clone()).await?;
    Ok(account.map(|account| Visitor { account, session, context: Arc::default() }))
}

async fn holder(site: &WebApp, secret: Option<(SecretKind, String)>) -> Result<Account> {
    let unknown =
        || ProblemDetails::new(StatusCode::UNAUTHORIZED, "Send a valid API token, as `Authorization: Bearer TOKEN`.");
    let (kind, secret) = secret.ok_or_else(unknown)?;
    site.read(move |tx| accounts::holder(tx, kind, &secret)).await?.ok_or_else(unknown)
}

impl FromRequestParts<WebApp> for ApiCaller {
    type Rejection = ProblemDetails;

    async fn from_request_parts(parts: &mut Parts, site: &WebApp) -> Result<Self> {
        let bearer = header_text(&parts.headers, "authorization").and_then(|value| value.split_once(' '));
        let token = bearer
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, token)| (SecretKind::Token, token.trim().into()));
        // Another site can make a browser send its cookie, but not a token.
        let session =
            session_of(&parts.headers).filter(|_| parts.method.is_safe()).map(|session| (SecretKind::Session, session));
        holder(site, token.or(session)).await.map(|account| Self { account })
    }
}

impl FromRequestParts<WebApp> for Visitor {
    type Rejection = ProblemDetails;

    async fn from_request_parts(parts: &mut Parts, site: &WebApp) -> Result<Self> {
        let visitor = signed_in(site, &parts.headers).await?.ok_or(StatusCode::UNAUTHORIZED)?;
        Ok(Self { context: PageContext::of(parts), ..visitor })
    }
}

fn forged_form() -> ProblemDetails {
    ProblemDetails::new(
        StatusCode::FORBIDDEN,
        "This form is not from this site, or is from before you last signed in. Open its page again.",
    )
}

impl Visitor {
    pub(super) fn form_key(&self) -> String {
        secrets::form_key(&self.session).to_string()
    }

    pub(super) fn check_form_key(&self, key: &str) -> Result<()> {
        if key.parse::<blake3::Hash>().is_ok_and(|key| key == secrets::form_key(&self.session)) {
            Ok(())
        } else {
            Err(forged_form())
        }
    }
}

/// Refuses a form that a browser says is from another site. This covers signing in too, where there is no form key yet.
pub(super) async fn refuse_other_sites(State(site): State<WebApp>, request: Request, next: Next) -> Result<Response> {
    let headers = request.headers();
    let is_ours = match (header_text(headers, "sec-fetch-site"), header_text(headers, "origin")) {
        (Some(relation), _) => matches!(relation, "same-origin" | "none"),
        (None, Some(origin)) => {
            origin == &*site.url
                || origin.split_once("://").is_some_and(|(_, host)| Some(host) == header_text(headers, "host"))
        }
        (None, None) => true,
    };
    // The API takes no cookie for a request that changes anything.
    let is_form = !request.method().is_safe() && !local_address::is_for_programs(request.uri().path());
    if is_ours || !is_form { Ok(next.run(request).await) } else { Err(forged_form()) }
}

/// The header that starts a session, or with none ends it.
pub(super) fn session_cookie(
    site: &WebApp,
    headers: &HeaderMap,
    session: Option<String>,
) -> [(HeaderName, HeaderValue); 1] {
    let cookie = match session {
        Some(session) => cookies::set(site, headers, COOKIE, &session, cookie::time::Duration::days(SESSION_DAYS)),
        None => cookies::remove(site, headers, COOKIE),
    };
    [(header::SET_COOKIE, cookie)]
}

impl WebApp {
    /// The account of a name and password. Tries at a name are rate limited once several were wrong.
    pub(super) fn check_password(&self, name: &str, password: &str) -> Result<Account> {
        let (wait, found) =
            self.app.database.write(|tx| Ok((accounts::count_try(tx, name)?, accounts::named(tx, name)?)))?;
        if let Some(seconds) = wait {
            debug!(seconds, "a sign-in has hit the rate limit");
            let mut problem = ProblemDetails::new(
                StatusCode::TOO_MANY_REQUESTS,
                format!("Too many tries. Wait {}.", haul_books::progress::roughly(seconds)),
            );
            problem.retry_after = wait;
            return Err(problem);
        }
        let hash = found.as_ref().and_then(|(_, hash)| hash.as_deref());
        let is_right = secrets::verify_password(password, hash);
        let (account, _) = found
            .filter(|_| is_right)
            .ok_or(crate::error::Error::Refused("The name or the password is wrong.".into()))?;
        self.app.database.write(|tx| accounts::forget_tries(tx, name))?;
        Ok(account)
    }

    /// This signs every browser out.
    pub(super) fn change_password(&self, account: &Account, current: &str, new: &str) -> Result<()> {
        let hash = secrets::hash_password(new)?;
        self.check_password(&account.name, current)?;
        Ok(self.app.database.write(|tx| accounts::set_password(tx, account, &hash))?)
    }
}
