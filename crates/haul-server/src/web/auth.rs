//! Authentication by token, session or password, and the defence against forms from other sites.

use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use cookie::{Cookie, SameSite};
use tracing::debug;

use super::problem::{ProblemDetails, Result};
use super::site::WebApp;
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
}

fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn session_of(headers: &HeaderMap) -> Option<String> {
    let cookies = headers
        .get_all(header::COOKIE)
        .iter()
        .flat_map(|line| Cookie::split_parse(String::from_utf8_lossy(line.as_bytes())));
    cookies.flatten().find(|cookie| cookie.name() == COOKIE).map(|cookie| cookie.value().into())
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
        let session = session_of(&parts.headers);
        let account = holder(site, session.clone().map(|session| (SecretKind::Session, session))).await?;
        Ok(Self { account, session: session.unwrap_or_default() })
    }
}

fn forged_form() -> ProblemDetails {
    ProblemDetails::new(
        StatusCode::FORBIDDEN,
        "This form is not from this site, or is from before you last signed in. Reload its page and try again.",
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
    if is_ours || request.method().is_safe() { Ok(next.run(request).await) } else { Err(forged_form()) }
}

/// The header that starts a session, or with none ends it.
pub(super) fn session_cookie(site: &WebApp, headers: &HeaderMap, session: Option<String>) -> [(HeaderName, String); 1] {
    let is_secure = site.url.starts_with("https:") || header_text(headers, "x-forwarded-proto") == Some("https");
    let life = cookie::time::Duration::days(if session.is_some() { SESSION_DAYS } else { 0 });
    let cookie =
        Cookie::build((COOKIE, session.unwrap_or_default())).path("/").http_only(true).same_site(SameSite::Lax);
    [(header::SET_COOKIE, cookie.secure(is_secure).max_age(life).to_string())]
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
