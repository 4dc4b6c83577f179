//! Remembers, through signing in, where someone was going.

use std::convert::Infallible;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::response::Redirect;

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

pub(in crate::web) fn sign_in_and_go_to(address: &str) -> Redirect {
    match address {
        "/" => Redirect::to("/sign-in"),
        _ => Redirect::to(&local_address::with_parameter("/sign-in", PARAMETER, address)),
    }
}
