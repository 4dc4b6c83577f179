//! Requests to a service, and reading the JSON that comes back.

use std::io::Read;
use std::time::{Duration, SystemTime};

use haul_core::cause::CauseKind;
use haul_core::headers::retry_after;
use reqwest::Url;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::Value;

use super::Later;

const TIMEOUT: Duration = Duration::from_secs(30);
const LARGEST_REPLY: u64 = 8 << 20;
const LONGEST_TEXT: usize = 500;
/// A refusal for a wrong key or a block does not pass soon.
pub(super) const AFTER_REFUSAL: Duration = Duration::from_secs(60);

/// A service's address, and a client for it.
pub(super) struct Web {
    pub(super) client: Client,
    base: Url,
}

pub(super) struct Reply {
    pub(super) status: u16,
    /// Null if the body is not JSON.
    pub(super) json: Value,
    wait: Option<Duration>,
}

impl Web {
    pub(super) fn new(base: &str, contact: Option<&str>) -> Result<Self, String> {
        let base = Url::parse(base).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base = base.ok_or("a service's URL must start with http:// or https://")?;
        let contact = contact.map(|contact| format!(" ({contact})")).unwrap_or_default();
        let client = Client::builder().user_agent(format!("haul/{}{contact}", env!("CARGO_PKG_VERSION")));
        // Every request must pass the gate, and a redirect would take a key along.
        let client = client.timeout(TIMEOUT).retry(reqwest::retry::never()).redirect(reqwest::redirect::Policy::none());
        Ok(Self { client: client.build().map_err(|error| format!("cannot set up look-ups: {error}"))?, base })
    }

    pub(super) fn url(&self, path: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{}{path}", self.base.path().trim_end_matches('/')));
        url
    }
}

/// The library's errors are not passed on, since they hold the URL and so any key.
pub(super) fn send(request: RequestBuilder) -> Result<Reply, Later> {
    let silent = |is_timeout| Later::because(if is_timeout { "is not answering" } else { "cannot be reached" });
    let reply = request.send().map_err(|error| silent(error.is_timeout()))?;
    let (status, wait, mut body) =
        (reply.status().as_u16(), retry_after(reply.headers(), SystemTime::now()), Vec::new());
    reply.take(LARGEST_REPLY).read_to_end(&mut body).map_err(|_| silent(true))?;
    Ok(Reply { status, wait, json: serde_json::from_slice(&body).unwrap_or_default() })
}

impl Reply {
    /// What a reply that is no answer means.
    pub(super) fn later(&self) -> Later {
        let status = CauseKind::Status(self.status);
        let reason = match self.status {
            429 | 503 => "is busy".into(),
            200..300 => "is giving replies that make no sense".into(),
            500.. => format!("is having trouble ({status})"),
            _ => format!("refuses this server's requests ({status})"),
        };
        Later { reason, wait: self.wait.or(matches!(self.status, 401 | 403).then_some(AFTER_REFUSAL)) }
    }
}

/// Text, if the value is some. A field of another type than documented costs only that field.
pub(super) fn text(value: &Value) -> Option<String> {
    Some(value.as_str()?.trim().chars().take(LONGEST_TEXT).collect()).filter(|text: &String| !text.is_empty())
}

pub(super) fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten().take(100)
}
