//! Authentication by token or session, and the defence against forms from other sites.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use cookie::Cookie;

use super::forms::PageContext;
use super::headers::{bearer_token, header_text};
use super::problem::{ProblemDetails, Result};
use super::site::WebApp;
use super::{cookies, local_address};
use crate::secrets;
use crate::store::accounts::{self, Account, SESSION_DAYS, SecretKind};
use crate::store::tokens;

const COOKIE: &str = "haul_session";

/// Whoever calls the API: with a token, or for reading also from a browser that is signed in.
pub(super) struct ApiCaller {
    pub(super) account: Account,
}

/// The token or session that a request shows.
#[derive(Clone)]
pub(super) struct Credential {
    pub(super) kind: SecretKind,
    pub(super) secret: String,
}

/// A person whose browser is signed in.
#[derive(Clone)]
pub(super) struct Visitor {
    pub(super) account: Account,
    pub(super) session: String,
    /// That of the page which they ask for.
    pub(super) context: Arc<PageContext>,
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

impl Credential {
    pub(super) fn of(headers: &HeaderMap, method: &Method) -> Option<Self> {
        if let Some(token) = bearer_token(headers) {
            return Some(Self { kind: SecretKind::Token, secret: token.into() });
        }
        // Another site can make a browser send its cookie, but not a token.
        let session = session_of(headers).filter(|_| method.is_safe())?;
        Some(Self { kind: SecretKind::Session, secret: session })
    }

    /// Finds whose it is, and records a token's use. This blocks.
    fn authenticate(&self, site: &WebApp) -> Result<Option<Account>> {
        let Self { kind, secret } = self;
        let database = &site.app.database;
        let (account, is_use_unrecorded) = database.read(|tx| {
            Ok((
                accounts::holder(tx, *kind, secret)?,
                *kind == SecretKind::Token && tokens::is_use_unrecorded(tx, secret)?,
            ))
        })?;
        // A database that can only be read, as on a full disk, still answers the request.
        if is_use_unrecorded && let Err(error) = database.write(|tx| tokens::record_use(tx, secret)) {
            (site.app.warn)(error.to_string());
        }
        Ok(account)
    }
}

impl FromRequestParts<WebApp> for ApiCaller {
    type Rejection = ProblemDetails;

    async fn from_request_parts(parts: &mut Parts, site: &WebApp) -> Result<Self> {
        let unknown = || {
            ProblemDetails::new(StatusCode::UNAUTHORIZED, "Send a valid API token, as `Authorization: Bearer TOKEN`.")
        };
        let credential = Credential::of(&parts.headers, &parts.method).ok_or_else(unknown)?;
        let account = site.run(move |site| credential.authenticate(site)).await?.ok_or_else(unknown)?;
        Ok(Self { account })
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
