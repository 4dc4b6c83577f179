//! Requests to a service's URL, and what it means when a reply is no answer.

use std::time::Duration;

use haul_core::cause::CauseKind;
use haul_core::text::printable;
use haul_net::{ApiClient, ApiError, ApiRequest};
use serde_json::Value;
use url::Url;

use super::service::Unavailable;

/// The same as the default timeout of a download.
const TIMEOUT: Duration = Duration::from_secs(30);
/// Far more than a batch of books takes. Chosen, not measured.
const LARGEST_REPLY: usize = 8 << 20;
/// A refusal for a wrong key or a block does not pass soon. Chosen, not measured.
pub(super) const WAIT_AFTER_REFUSAL: Duration = Duration::from_secs(60);

/// A service's base URL, and a client for it.
///
/// The client makes no retry, since every request must pass the rate limiter. It follows no redirect, since that would
/// take a key along.
pub(super) struct ServiceEndpoint {
    client: ApiClient,
    base: Url,
    user_agent: String,
}

/// The body of a POST.
pub(super) enum PostBody<'a> {
    Json(&'a Value),
    Form(&'a [(&'a str, &'a str)]),
}

pub(super) struct JsonReply {
    pub(super) status: u16,
    /// Null if the body is not JSON.
    pub(super) json: Value,
    retry_after: Option<Duration>,
}

impl ServiceEndpoint {
    pub(super) fn new(client: &ApiClient, base: &str, contact: Option<&str>) -> Result<Self, String> {
        let base = match Url::parse(base) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => url,
            _ => return Err("a service's URL must start with http:// or https://".into()),
        };
        let contact = contact.map(|contact| format!(" ({contact})")).unwrap_or_default();
        let user_agent = format!("haul/{}{contact}", env!("CARGO_PKG_VERSION"));
        Ok(Self { client: client.clone(), base, user_agent })
    }

    pub(super) fn url(&self, path: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{}{path}", self.base.path().trim_end_matches('/')));
        url
    }

    pub(super) fn get(&self, url: &Url) -> Result<JsonReply, Unavailable> {
        self.send(url, Vec::new(), None)
    }

    pub(super) fn post(
        &self,
        url: &Url,
        mut headers: Vec<(&'static str, String)>,
        body: PostBody<'_>,
    ) -> Result<JsonReply, Unavailable> {
        let (media_type, text) = match body {
            PostBody::Json(json) => ("application/json", json.to_string()),
            PostBody::Form(fields) => {
                let mut form = url::form_urlencoded::Serializer::new(String::new());
                ("application/x-www-form-urlencoded", form.extend_pairs(fields).finish())
            }
        };
        headers.push(("content-type", media_type.into()));
        self.send(url, headers, Some(text.into_bytes()))
    }

    fn send(
        &self,
        url: &Url,
        mut headers: Vec<(&'static str, String)>,
        body: Option<Vec<u8>>,
    ) -> Result<JsonReply, Unavailable> {
        headers.push(("user-agent", self.user_agent.clone()));
        let request =
            ApiRequest { url: url.to_string(), headers, body, timeout: TIMEOUT, max_reply_bytes: LARGEST_REPLY };
        match self.client.call(request) {
            Ok(reply) => {
                let json = serde_json::from_slice(&reply.body).unwrap_or_default();
                Ok(JsonReply { status: reply.status, json, retry_after: reply.retry_after })
            }
            Err(error) => {
                let host = url.host_str().unwrap_or_default();
                tracing::debug!(%host, cause = %printable(&error.to_string()), "a look-up got no reply");
                Err(Unavailable::because(match error {
                    ApiError::NoReply(_) => "cannot be reached",
                    ApiError::Incomplete(_) | ApiError::Timeout => "is not answering",
                }))
            }
        }
    }
}

impl JsonReply {
    /// What a reply that is no answer means.
    pub(super) fn unavailable(&self) -> Unavailable {
        let status = CauseKind::Status(self.status);
        let reason = match self.status {
            429 | 503 => Unavailable::BUSY.into(),
            200..300 => "is giving replies that make no sense".into(),
            500.. => format!("is having trouble ({status})"),
            _ => format!("refuses this server's requests ({status})"),
        };
        let wait = match self.retry_after {
            None if matches!(self.status, 401 | 403) => Some(WAIT_AFTER_REFUSAL),
            asked => asked,
        };
        Unavailable { reason, wait }
    }
}
