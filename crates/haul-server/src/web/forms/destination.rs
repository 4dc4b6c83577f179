//! Remembers, through signing in, where someone was going.

use std::convert::Infallible;

use axum::extract::FromRequestParts;
use axum::http::Uri;
use axum::http::request::Parts;
use axum::response::Redirect;

use super::draft::DRAFT_PARAMETER;
use super::notice::Notice;
use crate::web::local_address;

const PARAMETER: &str = "next";

/// Where to go after signing in. It is always on this site.
pub(in crate::web) struct Destination(pub(in crate::web) String);

impl<S: Sync> FromRequestParts<S> for Destination {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let address = local_address::parameter(&parts.uri, PARAMETER);
        Ok(Self(address.filter(|address| local_address::is_local(address)).unwrap_or("/".into())))
    }
}

/// Tells someone whose form has led to the sign-in page why it has.
pub(super) fn explanation(page: &Uri) -> Option<Notice> {
    let destination = local_address::parameter(page, PARAMETER)?.parse().ok()?;
    local_address::parameter(&destination, DRAFT_PARAMETER)?;
    Some(Notice::new("You were signed out. Sign in, and you can go on where you were."))
}

pub(in crate::web) fn sign_in_and_go_to(address: &str) -> Redirect {
    match address {
        "/" => Redirect::to("/sign-in"),
        _ => Redirect::to(&local_address::with_parameter("/sign-in", PARAMETER, address)),
    }
}
