//! One request to a service that hands out credentials.

use std::time::Duration;

use http::StatusCode;
use reqwest::{Client, ClientBuilder, RequestBuilder};

use crate::error::{Error, root_cause};

/// Chosen, not measured.
const TIMEOUT: Duration = Duration::from_secs(10);

/// A redirect is not followed, since a request holds a token.
pub(super) fn client_builder() -> ClientBuilder {
    Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(TIMEOUT)
}

/// A whole reply.
pub(super) struct Reply {
    pub(super) status: StatusCode,
    pub(super) body: Vec<u8>,
}

/// The error of a request to `service` that brought no reply.
pub(super) fn failure(service: &str, error: reqwest::Error) -> Error {
    let is_malformed = error.is_builder();
    let message = format!("cannot get credentials from {service}: {}", root_cause(&error.without_url()));
    if is_malformed { Error::Setting(message) } else { Error::Unavailable(message) }
}

/// Sends a request to what messages call `service`.
pub(super) async fn send(service: &str, request: RequestBuilder) -> Result<Reply, Error> {
    let reply = request.send().await.map_err(|error| failure(service, error))?;
    let status = reply.status();
    let body = reply.bytes().await.map_err(|error| failure(service, error))?;
    Ok(Reply { status, body: body.into() })
}

impl Reply {
    pub(super) fn is_transient(&self) -> bool {
        self.status.is_server_error() || self.status == StatusCode::TOO_MANY_REQUESTS
    }
}
