//! The role of an ECS task, an EKS pod or an EC2 machine.

use std::path::PathBuf;
use std::time::Duration;

use http::StatusCode;
use reqwest::{Client, RequestBuilder};

use super::issued::Issued;
use super::request::{client_builder, failure, send};
use crate::error::Error;

const CONTAINER: &str = "the container's agent";
const INSTANCE: &str = "the EC2 metadata service";
/// How long the AWS command line waits for the metadata service. Outside EC2, its address may never answer.
const INSTANCE_TIMEOUT: Duration = Duration::from_secs(1);
/// A token serves only the two requests that follow.
const TOKEN_SECONDS: &str = "600";

/// The agent that hands out a container's credentials.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Container {
    pub(super) url: String,
    /// It is read for each request, since the token in it changes.
    pub(super) token_file: Option<PathBuf>,
    pub(super) token: Option<String>,
}

/// Both services are local, and what they hand out must not pass a proxy.
fn local_client(service: &str) -> Result<Client, Error> {
    client_builder().no_proxy().connect_timeout(INSTANCE_TIMEOUT).build().map_err(|error| failure(service, error))
}

async fn body_of(service: &str, request: RequestBuilder) -> Result<Vec<u8>, Error> {
    let reply = send(service, request).await?;
    if reply.status.is_success() {
        return Ok(reply.body);
    }
    let message = format!("cannot get credentials from {service}: it answers {}", reply.status);
    Err(if reply.is_transient() { Error::Unavailable(message) } else { Error::Setting(message) })
}

async fn keys_of(service: &str, request: RequestBuilder) -> Result<Issued, Error> {
    let json = body_of(service, request).await?;
    Issued::from_json(&json).map_err(|why| Error::Unavailable(format!("cannot get credentials from {service}: {why}")))
}

impl Container {
    pub(super) async fn fetch(&self) -> Result<Issued, Error> {
        let mut token = self.token.clone();
        if let Some(file) = &self.token_file {
            let unreadable = |error| Error::Setting(format!("cannot read {}: {error}", file.display()));
            token = Some(std::fs::read_to_string(file).map_err(unreadable)?);
        }
        let mut request = local_client(CONTAINER)?.get(&self.url);
        if let Some(token) = token {
            request = request.header("authorization", token.trim());
        }
        keys_of(CONTAINER, request).await
    }
}

/// The keys of the machine's role, by IMDSv2, or by IMDSv1 where the service knows no tokens.
pub(super) async fn fetch_from_instance(endpoint: &str) -> Result<Issued, Error> {
    let client = local_client(INSTANCE)?;
    let for_token = client
        .put(format!("{endpoint}/latest/api/token"))
        .header("x-aws-ec2-metadata-token-ttl-seconds", TOKEN_SECONDS);
    let reply = send(INSTANCE, for_token).await?;
    let token = reply.status.is_success().then_some(reply.body);
    let get = |role: &str| {
        let request = client.get(format!("{endpoint}/latest/meta-data/iam/security-credentials/{role}"));
        match &token {
            Some(token) => request.header("x-aws-ec2-metadata-token", token.as_slice()),
            None => request,
        }
    };
    let role = send(INSTANCE, get("")).await?;
    if role.status != StatusCode::OK {
        return Err(Error::Unavailable(format!("{INSTANCE} names no role: it answers {}", role.status)));
    }
    keys_of(INSTANCE, get(String::from_utf8_lossy(&role.body).trim())).await
}
