//! What the S3 and SQS clients share: credentials, settings from the environment, and the runtime for their requests.
//!
//! This crate is an inner part of haul, and its interface changes with it.

use std::sync::LazyLock;

use object_store::aws::AmazonS3Builder;
use tokio::runtime::Runtime;

/// Runs the requests of callers that block.
pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = tokio::runtime::Builder::new_multi_thread().thread_name("haul-aws").enable_all().build();
    runtime.expect("the system has threads to spare")
});

/// Each of these variables names a source of credentials. object_store tries them in this order.
const CREDENTIAL_SOURCES: [&str; 4] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
];

/// The other variables that are passed on to object_store.
const OTHER_SETTINGS: [&str; 10] = [
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_ROLE_ARN",
    "AWS_ROLE_SESSION_NAME",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    "AWS_DEFAULT_REGION",
    "AWS_REGION",
    "AWS_VIRTUAL_HOSTED_STYLE_REQUEST",
    "AWS_SERVER_SIDE_ENCRYPTION",
    "AWS_SSE_KMS_KEY_ID",
];

/// Reads one of the `AWS_*` variables. Tests give their own in place of [`process_variable`].
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Reads a variable of this process. An empty one counts as unset.
pub fn process_variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Who runs the service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    /// Amazon. Without other credentials, the EC2 instance's role is used.
    Amazon,
    /// Anyone else who speaks the protocol. The instance metadata service is never asked.
    Compatible,
}

/// No source of credentials is set.
#[derive(Debug, thiserror::Error)]
#[error("there are no AWS credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")]
pub struct NoCredentials;

/// A builder that knows the credentials and the region.
pub fn builder(variables: Variables, provider: Provider) -> Result<AmazonS3Builder, NoCredentials> {
    let is_metadata_disabled = variables("AWS_EC2_METADATA_DISABLED").is_some_and(|value| value == "true");
    let may_use_instance_role = provider == Provider::Amazon && !is_metadata_disabled;
    let has_credentials = CREDENTIAL_SOURCES.iter().any(|name| variables(name).is_some());
    if !has_credentials && !may_use_instance_role {
        return Err(NoCredentials);
    }
    let mut builder = AmazonS3Builder::new();
    for name in CREDENTIAL_SOURCES.iter().chain(&OTHER_SETTINGS) {
        if let Some(value) = variables(name)
            && let Ok(key) = name.to_ascii_lowercase().parse()
        {
            builder = builder.with_config(key, value);
        }
    }
    Ok(builder)
}

/// The endpoint of `service`, such as `S3`, if it is not Amazon's own.
pub fn endpoint(variables: Variables, service: &str) -> Option<String> {
    variables(&format!("AWS_ENDPOINT_URL_{service}")).or_else(|| variables("AWS_ENDPOINT_URL"))
}

/// The message of the innermost error, which says the most and holds no URL.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
