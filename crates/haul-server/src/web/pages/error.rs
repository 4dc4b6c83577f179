//! The page for a request that cannot be met: what happened in the user's words, the menu, and a way on.

use askama::Template;
use axum::http::StatusCode;
use axum::http::request::Parts;

use super::layout::PageFrame;
use crate::web::problem::ProblemDetails;
use crate::web::site::WebApp;
use crate::web::{auth, local_address};

struct Link<'a> {
    label: &'static str,
    address: &'a str,
}

#[derive(Template)]
#[template(path = "error.html")]
struct ErrorPage<'a> {
    frame: PageFrame,
    heading: &'static str,
    detail: &'a str,
    way_on: Link<'a>,
}

fn heading(request: &Parts, status: StatusCode) -> &'static str {
    match status {
        StatusCode::BAD_REQUEST if request.method.is_safe() => "This address is not quite right",
        StatusCode::FORBIDDEN => "This form cannot be used",
        StatusCode::NOT_FOUND => "There is nothing here",
        StatusCode::GONE => "This link no longer works",
        StatusCode::PAYLOAD_TOO_LARGE => "That is too large",
        StatusCode::TOO_MANY_REQUESTS => "Please wait a little",
        _ if status.is_server_error() => "Something went wrong on the server",
        _ => "That did not work",
    }
}

fn detail(problem: &ProblemDetails) -> &str {
    let has_only_a_status = problem.detail == problem.title;
    match problem.status() {
        _ if !has_only_a_status => &problem.detail,
        status if status.is_server_error() => "It is not your fault. Try again in a moment.",
        _ => "The link or form that led here may be mistyped or out of date.",
    }
}

fn way_on<'a>(request: &'a Parts, status: StatusCode, frame: &PageFrame) -> Link<'a> {
    let path = request.uri.path();
    let address = local_address::of(&request.uri);
    let can_be_opened_again = request.method.is_safe() && local_address::is_local(address);
    if can_be_opened_again && status.is_server_error() {
        return Link { label: "Try again", address };
    }
    if !frame.is_signed_in() {
        return Link { label: "Sign in", address: "/sign-in" };
    }
    match path.trim_start_matches("/api/v1").split('/').nth(1) {
        Some("jobs") => Link { label: "See your jobs", address: "/jobs" },
        Some("library" | "books" | "books.csv") => Link { label: "Go to your library", address: "/library" },
        Some("account") => Link { label: "Go to your account", address: "/account" },
        _ => Link { label: "Go to the start", address: "/" },
    }
}

pub(in crate::web) async fn error_page(site: &WebApp, request: &Parts, problem: &ProblemDetails) -> String {
    // After a fault, the database may be what has failed, and asking it again would only double the wait.
    let visitor = match problem.fault {
        Some(_) => None,
        None => auth::signed_in(site, &request.headers).await.ok().flatten(),
    };
    let mut frame = visitor.map(|visitor| PageFrame::of(&visitor, "")).unwrap_or_default();
    frame.has_menu |= problem.fault.is_some();
    let way_on = way_on(request, problem.status(), &frame);
    let page = ErrorPage { frame, heading: heading(request, problem.status()), detail: detail(problem), way_on };
    page.render().unwrap_or_default()
}
