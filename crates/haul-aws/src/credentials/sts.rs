//! A role that is assumed at the Security Token Service.

use std::path::Path;

use haul_core::text::excerpt;
use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::client::HttpRequest;

use super::issued::Issued;
use super::request::{client_builder, failure, send};
use crate::error::{Error, root_cause};
use crate::xml;

const SERVICE: &str = "STS";
const API_VERSION: &str = "2011-06-15";
/// The codes of refusals that pass, although their status is 400.
const TRANSIENT_CODES: [&str; 3] = ["Throttling", "RequestLimitExceeded", "IDPCommunicationError"];

/// A role, and where to ask for it.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Role {
    pub(super) arn: String,
    pub(super) session_name: String,
    pub(super) external_id: Option<String>,
    pub(super) duration_seconds: Option<String>,
    pub(super) endpoint: String,
    pub(super) region: String,
}

impl Role {
    pub(super) async fn assume_with_keys(&self, keys: &AwsCredential) -> Result<Issued, Error> {
        self.call("AssumeRole", ("ExternalId", self.external_id.as_deref()), Some(keys)).await
    }

    /// The file is read each time, since the token in it changes.
    pub(super) async fn assume_with_web_identity(&self, token_file: &Path) -> Result<Issued, Error> {
        let unreadable = |error| Error::Setting(format!("cannot read {}: {error}", token_file.display()));
        let token = std::fs::read_to_string(token_file).map_err(unreadable)?;
        self.call("AssumeRoleWithWebIdentity", ("WebIdentityToken", Some(token.trim())), None).await
    }

    fn form(&self, action: &str, proof: (&str, Option<&str>)) -> String {
        let fields = [
            ("Action", Some(action)),
            ("Version", Some(API_VERSION)),
            ("RoleArn", Some(self.arn.as_str())),
            ("RoleSessionName", Some(self.session_name.as_str())),
            ("DurationSeconds", self.duration_seconds.as_deref()),
            proof,
        ];
        let given = fields.into_iter().filter_map(|(name, value)| Some((name, value?)));
        url::form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish()
    }

    async fn call(
        &self,
        action: &str,
        proof: (&str, Option<&str>),
        keys: Option<&AwsCredential>,
    ) -> Result<Issued, Error> {
        let about_role = |why: &str| format!("cannot assume the role {}: {why}", self.arn);
        let wrong = |error: &(dyn std::error::Error + 'static)| Error::Setting(about_role(&root_cause(error)));
        let url = url::Url::parse(&self.endpoint).map_err(|error| wrong(&error))?;
        let form = self.form(action, proof);
        let mut request: HttpRequest = http::Request::post(url.as_str())
            .header("content-type", "application/x-www-form-urlencoded")
            .body(form.clone().into())
            .map_err(|error| wrong(&error))?;
        if let Some(keys) = keys {
            let signed = AwsAuthorizer::new(keys, "sts", &self.region).try_authorize(&mut request, None);
            signed.map_err(|error| wrong(&error))?;
        }
        let client = client_builder().build().map_err(|error| failure(SERVICE, error))?;
        let reply = send(SERVICE, client.post(url).headers(request.headers().clone()).body(form)).await?;
        if reply.status.is_success() {
            let issued = Issued::from_fields(|name| xml::find(&reply.body, "Credentials", name));
            return issued.map_err(|why| Error::Setting(about_role(why)));
        }
        // The code is told and not the message, which can repeat a session token.
        let code = xml::find(&reply.body, "Error", "Code").unwrap_or_else(|| reply.status.to_string());
        let message = about_role(&format!("{SERVICE} answers {}", excerpt(&code)));
        let is_transient = reply.is_transient() || TRANSIENT_CODES.contains(&code.as_str());
        Err(if is_transient { Error::Unavailable(message) } else { Error::Setting(message) })
    }
}
