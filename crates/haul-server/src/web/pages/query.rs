//! Reads a page's query, which people edit and cut short, so that a bad value counts as none.

use std::convert::Infallible;

use axum::extract::{FromRequestParts, Query};
use axum::http::request::Parts;
use serde::de::DeserializeOwned;

/// Bounds the work, as the query is parsed once for each parameter. No page has a quarter as many.
const MAX_PARAMETERS: usize = 32;

/// The parameters of the query that `T` can take. Its fields need defaults.
pub(super) struct PageQuery<T>(pub(super) T);

fn parse<T: DeserializeOwned>(query: &str) -> Option<T> {
    Query::try_from_uri(&format!("/?{query}").parse().ok()?).ok().map(|Query(value)| value)
}

impl<T: DeserializeOwned + Default, S: Sync> FromRequestParts<S> for PageQuery<T> {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let mut accepted = String::new();
        for parameter in parts.uri.query().unwrap_or_default().split('&').take(MAX_PARAMETERS) {
            let longer = format!("{accepted}&{parameter}");
            if parse::<T>(&longer).is_some() {
                accepted = longer;
            }
        }
        Ok(Self(parse(&accepted).unwrap_or_default()))
    }
}
