//! A blocking client for small calls to web APIs, through the same proxies and certificates as downloads.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use haul_core::address::Address;
use haul_core::cause::{Cause, CauseKind};
use haul_core::headers::retry_after;
use haul_core::request::ConnectionUse;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_LENGTH};
use http::{HeaderMap, HeaderValue, Method};
use tokio::runtime::Runtime;

use super::client::{HttpBody, HttpClient};
use super::request::{HttpRequest, login_in_url};
use crate::access::parse_header;
use crate::connect::{ConnectOptions, ConnectionLimits, Dialer};
use crate::error::SettingError;

/// Enough for a few threads that each call a few hosts. Chosen, not measured.
const MAX_IDLE: usize = 32;
/// Answers are cached, and there are few hosts. Chosen, not measured.
const MAX_LOOKUPS: usize = 4;

/// Sends each request exactly once: it follows no redirect and makes no retry. Clones share their connections.
#[derive(Clone)]
pub struct ApiClient(Arc<ApiConnections>);

struct ApiConnections {
    client: HttpClient,
    /// None only while it is being dropped.
    runtime: Option<Runtime>,
}

/// A GET, or with a body a POST.
pub struct ApiRequest {
    /// Where it goes.
    pub url: String,
    /// Names and values.
    pub headers: Vec<(&'static str, String)>,
    /// What to post.
    pub body: Option<Vec<u8>>,
    /// How long the whole call may take.
    pub timeout: Duration,
    /// The reply's body is cut off after this many bytes.
    pub max_reply_bytes: usize,
}

/// A reply of any status, with its body.
#[derive(Debug)]
pub struct ApiReply {
    /// The HTTP status.
    pub status: u16,
    /// How long the server asks to wait.
    pub retry_after: Option<Duration>,
    /// The body, up to the request's limit.
    pub body: Vec<u8>,
}

/// Why a call brought no whole reply. The message holds neither the URL nor a header.
#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    /// The request could not be sent, or no reply began.
    #[error("{0}")]
    NoReply(Cause),
    /// The reply broke off.
    #[error("{0}")]
    Incomplete(Cause),
    /// The call took longer than its timeout.
    #[error("the request timed out")]
    Timeout,
}

impl ApiClient {
    /// Starts a client, which has one thread of its own.
    pub fn new(options: &ConnectOptions) -> Result<Self, SettingError> {
        let limits = ConnectionLimits { max_idle: MAX_IDLE, max_lookups: MAX_LOOKUPS, max_hung_lookups: 0 };
        let client = HttpClient::new(Arc::new(Dialer::new(options, limits)?));
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        builder.worker_threads(1).thread_name("haul-api").enable_all();
        let runtime = builder.build().map_err(|error| SettingError(format!("cannot start a thread: {error}")))?;
        Ok(Self(Arc::new(ApiConnections { client, runtime: Some(runtime) })))
    }

    /// Blocks until the reply has come. It must not be called from async code.
    pub fn call(&self, request: ApiRequest) -> Result<ApiReply, ApiError> {
        let runtime = self.0.runtime.as_ref().expect("the runtime lives as long as the client");
        runtime.block_on(async {
            let timed = tokio::time::timeout(request.timeout, self.exchange(request)).await;
            timed.unwrap_or(Err(ApiError::Timeout))
        })
    }

    async fn exchange(&self, request: ApiRequest) -> Result<ApiReply, ApiError> {
        let client = &self.0.client;
        let address = Address::parse(&request.url).map_err(ApiError::NoReply)?;
        if !address.scheme().is_http() {
            return Err(ApiError::NoReply(Cause::new(CauseKind::BadRow, "an API's URL must be http:// or https://")));
        }
        let http_request = HttpRequest {
            method: if request.body.is_some() { Method::POST } else { Method::GET },
            address: &address,
            headers: headers_of(&request, &address).map_err(ApiError::NoReply)?,
            body: request.body.unwrap_or_default().into(),
            connection: ConnectionUse::Shared,
        };
        // With no retry to fall back on, a connection that the server has closed meanwhile must not be picked.
        client.close_idle(Instant::now());
        client.drop_closed_connections(address.host());

        let (head, mut body) = client.send(http_request).await.map_err(|error| ApiError::NoReply(error.cause))?;
        let bytes = read_up_to(&mut body, request.max_reply_bytes).await?;
        client.recycle(address.host(), body);
        let retry_after = retry_after(&head.headers, SystemTime::now());
        Ok(ApiReply { status: head.status.as_u16(), retry_after, body: bytes })
    }
}

fn headers_of(request: &ApiRequest, address: &Address) -> Result<HeaderMap, Cause> {
    let mut headers = HeaderMap::new();
    for (name, value) in &request.headers {
        let (name, value) =
            parse_header(name, value).map_err(|error| Cause::new(CauseKind::BadRow, error.to_string()))?;
        headers.append(name, value);
    }
    if let Some(login) = login_in_url(address) {
        headers.entry(AUTHORIZATION).or_insert(login);
    }
    if let Some(body) = &request.body {
        headers.insert(CONTENT_LENGTH, body.len().into());
    }
    headers.entry(ACCEPT).or_insert(HeaderValue::from_static("*/*"));
    Ok(headers)
}

async fn read_up_to(body: &mut HttpBody, limit: usize) -> Result<Vec<u8>, ApiError> {
    let mut bytes = Vec::new();
    while bytes.len() < limit {
        let Some(piece) = body.piece().await.map_err(|error| ApiError::Incomplete(error.cause))? else { break };
        bytes.extend_from_slice(&piece);
    }
    bytes.truncate(limit);
    Ok(bytes)
}

impl Drop for ApiConnections {
    fn drop(&mut self) {
        // This waits for no DNS look-up, and is also allowed inside another runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
