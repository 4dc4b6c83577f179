//! Acts on a form once, and gives every repeat the first answer. The database decides which request is the first, so
//! this holds between servers too.

use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use serde::{Deserialize, Serialize};
use tracing::debug;

use super::seal::Seal;
use super::submission::Submission;
use crate::store::forms::{self, Arrival};
use crate::web::auth;
use crate::web::problem::{ProblemDetails, Result};
use crate::web::site::WebApp;

/// How soon a repeat sees that another server has answered. Chosen, not measured.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// After this long without an answer, the first request's server may have died. It is under nginx's default timeout.
const MAX_WAIT: Duration = Duration::from_secs(50);

/// A reply, in the form in which it is stored.
#[derive(Deserialize, Serialize)]
struct FormAnswer {
    status: u16,
    /// Each header's name and value.
    headers: Vec<(String, String)>,
    body: String,
}

impl FormAnswer {
    async fn of(response: Response) -> Result<Self> {
        let (head, body) = response.into_parts();
        let body = axum::body::to_bytes(body, usize::MAX).await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let headers = head.headers.iter().map(|(name, value)| (name.to_string(), text(value.as_bytes()))).collect();
        Ok(Self { status: head.status.as_u16(), headers, body: text(&body) })
    }

    fn into_response(self) -> Result<Response> {
        let mut response = Response::builder().status(self.status);
        for (name, value) in self.headers {
            response = response.header(name, value);
        }
        response.body(Body::from(self.body)).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR.into())
    }
}

/// What tells one form from all others.
#[derive(Clone, Copy)]
pub(super) struct FormIdentity {
    seal: Seal,
    /// Stands for the job or book that the form changes. Pause, resume and pause again are three actions, even if both
    /// pauses come from one rendering of the page.
    subject: Option<[u8; 32]>,
}

/// What is to happen to a form that has arrived.
pub(super) enum Turn {
    /// The caller acts on it, and then calls `answer`.
    Act,
    Repeat(Response),
}

async fn starts_ended_session(site: &WebApp, reply: &HeaderMap) -> Result<bool> {
    let Some(session) = auth::session_started_by(reply) else { return Ok(false) };
    Ok(auth::holder_of_session(site, session).await?.is_none())
}

impl FormIdentity {
    /// None for a form without the field `once`, which acts each time that it is sent.
    pub(super) fn of(path: &str, submission: &Submission) -> Option<Self> {
        submission.once.as_ref()?;
        let subject = match Vec::from_iter(path.split('/'))[..] {
            ["", kind @ ("jobs" | "library"), id, ..] => Some(format!("{kind}/{id}/{}", submission.key)),
            _ => None,
        };
        Some(Self {
            seal: Seal::of(submission.fingerprint().as_bytes()),
            subject: subject.map(|subject| blake3::derive_key("haul 1 form subject", subject.as_bytes())),
        })
    }

    /// Waits while another request acts on the same form.
    pub(super) async fn take_turn(self, site: &WebApp) -> Result<Turn> {
        let Self { seal, subject } = self;
        loop {
            let answered = site.form_answered.notified();
            match site.write(move |tx| forms::arrive(tx, &seal.id, subject.as_ref().map(|hash| &hash[..]))).await? {
                Arrival::First => return Ok(Turn::Act),
                Arrival::Pending(age) if age < MAX_WAIT => _ = tokio::time::timeout(POLL_INTERVAL, answered).await,
                Arrival::Pending(_) => {
                    let detail =
                        "This was sent before and has had no answer. See whether it was done before you send it again.";
                    return Err(ProblemDetails::new(StatusCode::CONFLICT, detail));
                }
                Arrival::Answered(sealed) => {
                    let answer: FormAnswer = seal.open(&sealed).ok_or(StatusCode::INTERNAL_SERVER_ERROR)?;
                    let response = answer.into_response()?;
                    // Whoever has signed out since, and sends the same sign-in form again, wants a new session.
                    if !starts_ended_session(site, response.headers()).await? {
                        debug!("a form has arrived again, and gets its first answer");
                        return Ok(Turn::Repeat(response));
                    }
                    site.write(move |tx| forms::forget_answer(tx, &seal.id, &sealed)).await?;
                }
            }
        }
    }

    /// Keeps the reply for repeats. An error is not kept, so that the form can be tried again.
    pub(super) async fn answer(self, site: &WebApp, mut response: Response) -> Result<Response> {
        let id = self.seal.id;
        let stored = if response.status().is_success() || response.status().is_redirection() {
            let extensions = std::mem::take(response.extensions_mut());
            let answer = FormAnswer::of(response).await?;
            let sealed = self.seal.close(&answer);
            response = answer.into_response()?;
            *response.extensions_mut() = extensions;
            site.write(move |tx| forms::keep_answer(tx, &id, &sealed)).await
        } else {
            site.write(move |tx| forms::forget_arrival(tx, &id)).await
        };
        // The form has acted, so its sender gets the reply even if the database has failed since.
        if let Err(problem) = stored {
            site.warn_of(&problem);
        }
        site.form_answered.notify_waiters();
        Ok(response)
    }
}
