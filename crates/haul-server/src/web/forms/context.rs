//! Finds what the form before a page has left for it to show.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;

use super::destination;
use super::draft::{DRAFT_PARAMETER, Draft};
use super::notice::Notice;
use crate::web::headers::header_text;
use crate::web::local_address;
use crate::web::problem::Result;
use crate::web::site::WebApp;

/// What a page's frame needs of its request.
#[derive(Default)]
pub(in crate::web) struct PageContext {
    /// The page's path and query, without the name of its draft.
    pub(in crate::web) address: String,
    pub(in crate::web) notice: Option<Notice>,
    pub(in crate::web) draft: Option<Draft>,
}

impl PageContext {
    pub(in crate::web) fn of(request: &Parts) -> Arc<Self> {
        request.extensions.get().cloned().unwrap_or_default()
    }
}

/// Whether the request is a browser's, which will show the reply as a page.
pub(in crate::web) fn wants_page(request: &HeaderMap) -> bool {
    let accepts_html = header_text(request, header::ACCEPT).is_some_and(|types| types.contains("text/html"));
    // An empty token is still a program's.
    let scheme = header_text(request, header::AUTHORIZATION).unwrap_or_default();
    accepts_html && !scheme.to_ascii_lowercase().starts_with("bearer")
}

/// A layer that gives each request for a page its context.
pub(in crate::web) async fn attach_context(
    State(site): State<WebApp>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let has_context = request.extensions().get::<Arc<PageContext>>().is_some();
    if has_context || !request.method().is_safe() || local_address::is_for_programs(request.uri().path()) {
        return Ok(next.run(request).await);
    }
    let draft = match local_address::parameter(request.uri(), DRAFT_PARAMETER) {
        Some(name) => Draft::find(&site, request.headers(), &name).await?,
        None => None,
    };
    let address = local_address::without_parameter(request.uri(), DRAFT_PARAMETER);
    *request.uri_mut() = address.parse().map_err(|_| StatusCode::BAD_REQUEST)?;
    let notice = Notice::from_cookie(request.headers()).filter(|_| wants_page(request.headers()));
    let removal = notice.as_ref().map(|_| Notice::remove_cookie(&site, request.headers()));
    let notice = notice.or_else(|| destination::explanation(request.uri()).filter(|_| draft.is_none()));
    request.extensions_mut().insert(Arc::new(PageContext { address, notice, draft }));

    let mut response = next.run(request).await;
    if let Some(removal) = removal
        && !response.status().is_redirection()
    {
        response.headers_mut().append(header::SET_COOKIE, removal);
    }
    Ok(response)
}
