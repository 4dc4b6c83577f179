//! Turns what a form's handler has returned into the reply for its sender.
//!
//! A browser is always redirected, so that it ends on a page that can be reloaded. A script gets that page at once, under
//! the status that tells it what happened.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};

use super::context::{PageContext, wants_page};
use super::destination::sign_in_and_go_to;
use super::draft::{DRAFT_PARAMETER, Draft};
use super::notice::Notice;
use super::submission::Submission;
use crate::web::local_address;
use crate::web::problem::ProblemDetails;
use crate::web::site::WebApp;

const SIGN_OUT: &str = "/sign-out";
const AFTER_SIGN_IN: &str = "You were signed out, so nothing has been done yet. Please try again.";
const STALE: &str = "This page was out of date, so nothing has been done yet. Please try again.";

/// A form that awaits its reply.
pub(super) struct SentForm {
    pub(super) site: WebApp,
    pub(super) head: Parts,
    pub(super) submission: Submission,
    /// The handlers of all forms and pages.
    pub(super) routes: Next,
}

impl SentForm {
    /// A script may accept HTML too, but does not send `once`. That field is unknown in an upload too large to read.
    fn is_from_browser(&self) -> bool {
        let was_not_read = self.submission.is_incomplete && self.submission.key.is_empty();
        wants_page(&self.head.headers) && (self.submission.once.is_some() || was_not_read)
    }

    fn page_address(&self) -> String {
        let own_address = Some(local_address::of(&self.head.uri)).filter(|address| local_address::is_local(address));
        self.submission.page.as_deref().or(own_address).unwrap_or("/").into()
    }

    fn take_draft(&mut self, problem: &ProblemDetails) -> Draft {
        let error = match problem.status() {
            StatusCode::UNAUTHORIZED => AFTER_SIGN_IN,
            StatusCode::FORBIDDEN => STALE,
            _ => &problem.detail,
        };
        let is_beside_field = problem.field_errors.iter().any(|field| field.message == error);
        Draft {
            typed: std::mem::take(&mut self.submission.typed),
            is_incomplete: self.submission.is_incomplete && problem.status() != StatusCode::PAYLOAD_TOO_LARGE,
            error: if is_beside_field { None } else { Some(error.into()) },
            field_errors: problem.field_errors.to_vec(),
        }
    }

    pub(super) async fn conclude(self, mut handled: Response) -> Response {
        let problem = handled.extensions().get::<ProblemDetails>().cloned();
        let notice = handled.extensions_mut().remove::<Notice>();
        let extensions = handled.extensions().clone();
        let mut response = if self.is_from_browser() {
            self.reply_to_browser(handled, problem, notice).await
        } else {
            self.reply_to_script(handled, problem, notice).await
        };
        // The log takes the form's route from these.
        response.extensions_mut().extend(extensions);
        response
    }

    async fn reply_to_browser(
        mut self,
        mut response: Response,
        problem: Option<ProblemDetails>,
        notice: Option<Notice>,
    ) -> Response {
        let is_sign_out = self.head.uri.path() == SIGN_OUT;
        let is_signed_out = response.status() == StatusCode::UNAUTHORIZED;
        match problem {
            // Whoever uses this browser next must not find what was typed.
            _ if is_sign_out && (is_signed_out || problem.is_none()) => {
                if is_signed_out {
                    response = sign_in_and_go_to("/").into_response();
                }
                response.headers_mut().append(header::SET_COOKIE, Draft::remove_cookie(&self.site, &self.head.headers));
            }
            Some(problem) => {
                let draft = self.take_draft(&problem);
                let kept = match draft.keep(&self.site, &self.head.headers).await {
                    Ok(kept) => kept,
                    Err(fault) => return fault.into_response(),
                };
                self.site.warn_of(&problem);
                let address = local_address::with_parameter(&self.page_address(), DRAFT_PARAMETER, &kept.name);
                let redirect = if is_signed_out { sign_in_and_go_to(&address) } else { Redirect::to(&address) };
                response = ([(header::SET_COOKIE, kept.cookie)], redirect).into_response();
            }
            None => {}
        }
        if let Some(notice) = notice {
            response.headers_mut().append(header::SET_COOKIE, notice.to_cookie(&self.site, &self.head.headers));
        }
        response
    }

    async fn reply_to_script(
        mut self,
        handled: Response,
        problem: Option<ProblemDetails>,
        notice: Option<Notice>,
    ) -> Response {
        if let Some(problem) = problem.filter(ProblemDetails::is_users_to_mend) {
            let draft = self.take_draft(&problem);
            let context = PageContext { address: self.page_address(), notice: None, draft: Some(draft) };
            let Some(mut page) = self.render(context).await else { return handled };
            *page.status_mut() = problem.status();
            if let Some(seconds) = problem.retry_after {
                page.headers_mut().insert(header::RETRY_AFTER, seconds.into());
            }
            return page;
        }
        // A script may keep no cookies but its session, so a secret cannot wait for the page after the redirect.
        let location = handled.headers().get(header::LOCATION).and_then(|location| location.to_str().ok());
        let address = location.map(str::to_owned);
        match (notice, address) {
            (Some(notice), Some(address)) if notice.secret.is_some() => {
                self.render(PageContext { address, notice: Some(notice), draft: None }).await.unwrap_or(handled)
            }
            _ => handled,
        }
    }

    /// The page at the context's address or, if only a form is there, the nearest above it.
    async fn render(self, context: PageContext) -> Option<Response> {
        let mut head = self.head;
        head.method = Method::GET;
        head.uri = context.address.parse().ok()?;
        head.extensions.insert(Arc::new(context));
        loop {
            let page = self.routes.clone().run(Request::from_parts(head.clone(), Body::empty())).await;
            match page.status() {
                StatusCode::OK => return Some(page),
                StatusCode::METHOD_NOT_ALLOWED => head.uri = local_address::above_form(head.uri.path()).parse().ok()?,
                _ => return None,
            }
        }
    }
}
