//! Digest logins (RFC 7616).
//!
//! A request gets its login as a Basic header, from wherever the login comes. For a host that wants Digest, that header
//! is then replaced, so both schemes follow the same rules on where a login may go.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue};
use http_auth::{ChallengeParser, DigestClient, PasswordParams};
use parking_lot::Mutex;

/// A server's challenge, and the count of the requests that have answered it.
pub(crate) struct DigestChallenge(Mutex<DigestClient>);

/// The base64 of a request's Basic login.
fn basic_login(request: &HeaderMap) -> Option<&[u8]> {
    request.get(AUTHORIZATION)?.as_bytes().strip_prefix(b"Basic ")
}

impl DigestChallenge {
    /// The first Digest challenge in a reply that can be answered. Servers list their favourite first.
    pub(crate) fn find(reply: &HeaderMap) -> Option<Self> {
        let values = reply.get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
        let mut challenges = values.flat_map(|value| ChallengeParser::new(value).map_while(Result::ok));
        let client = challenges.find_map(|challenge| DigestClient::try_from(&challenge).ok())?;
        Some(Self(Mutex::new(client)))
    }

    /// Whether a request has a user and a password.
    pub(crate) fn can_answer_for(request: &HeaderMap) -> bool {
        basic_login(request).is_some()
    }

    /// Whether the server says that the last answer was right, but for a nonce that is too old.
    pub(crate) fn is_stale(&self) -> bool {
        self.0.lock().stale()
    }

    /// Replaces the Basic login of a GET for `target`, if it has one.
    pub(crate) fn answer(&self, request: &mut HeaderMap, target: &str) {
        if let Some(mut answer) = basic_login(request).and_then(|login| self.answer_with(login, target)) {
            answer.set_sensitive(true);
            request.insert(AUTHORIZATION, answer);
        }
    }

    fn answer_with(&self, basic_login: &[u8], target: &str) -> Option<HeaderValue> {
        let login = String::from_utf8(STANDARD.decode(basic_login).ok()?).ok()?;
        let (username, password) = login.split_once(':')?;
        let params = PasswordParams { username, password, uri: target, method: "GET", body: None };
        self.0.lock().respond(&params).ok()?.try_into().ok()
    }
}
