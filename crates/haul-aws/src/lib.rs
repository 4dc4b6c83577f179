//! What the S3 and SQS clients share: credentials, settings from the environment, and the runtime for their requests.
//!
//! This crate is an inner part of haul, and its interface changes with it.

use std::sync::LazyLock;

use object_store::aws::AmazonS3Builder;
use tokio::runtime::Runtime;
use url::Url;

/// Runs the requests of callers that block.
pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = tokio::runtime::Builder::new_multi_thread().thread_name("haul-aws").enable_all().build();
    runtime.expect("the system has threads to spare")
});

/// The sources of credentials other than the EC2 instance's role, each with the variables that it needs. object_store
/// tries them in this order, and asks the instance metadata service if none is complete.
const CREDENTIAL_SOURCES: [&[&str]; 4] = [
    &["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"],
    &["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"],
    &["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"],
    &["AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"],
];

/// The other variables that are passed on to object_store.
const OTHER_SETTINGS: [&str; 7] = [
    "AWS_SESSION_TOKEN",
    "AWS_ROLE_SESSION_NAME",
    "AWS_DEFAULT_REGION",
    "AWS_REGION",
    "AWS_VIRTUAL_HOSTED_STYLE_REQUEST",
    "AWS_SERVER_SIDE_ENCRYPTION",
    "AWS_SSE_KMS_KEY_ID",
];

/// The address of the instance metadata service, if it is not the usual one.
const METADATA_ENDPOINT: &str = "AWS_EC2_METADATA_SERVICE_ENDPOINT";

/// The domains of Amazon's endpoints, those of VPCs included.
const AMAZON_DOMAINS: [&str; 3] = [".amazonaws.com", ".amazonaws.com.cn", ".api.aws"];
const R2_DOMAIN: &str = ".r2.cloudflarestorage.com";

/// Reads one of the `AWS_*` variables. Tests give their own in place of [`process_variable`].
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Reads a variable of this process. An empty one counts as unset.
pub fn process_variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Who runs the service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    /// Amazon, at a public endpoint or at a VPC's.
    Amazon,
    /// Cloudflare's R2.
    R2,
    /// Anyone else who speaks the protocol.
    Compatible,
}

impl Provider {
    /// Who runs the service at this URL.
    pub fn at(endpoint: &str) -> Self {
        let url = Url::parse(endpoint).ok();
        let host = url.as_ref().and_then(Url::host_str).unwrap_or_default();
        if AMAZON_DOMAINS.iter().any(|domain| host.ends_with(domain)) {
            Self::Amazon
        } else if host.ends_with(R2_DOMAIN) {
            Self::R2
        } else {
            Self::Compatible
        }
    }
}

/// No source of credentials is set.
#[derive(Debug, thiserror::Error)]
#[error("there are no AWS credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")]
pub struct NoCredentials;

/// A role is good only at Amazon, and its token should go to nobody else. So at another endpoint, which may be a
/// private name for Amazon's, it is used only if the variables ask for it.
fn may_use_instance_role(variables: Variables, provider: Provider) -> bool {
    match variables("AWS_EC2_METADATA_DISABLED").map(|value| value.to_ascii_lowercase()).as_deref() {
        Some("true") => false,
        Some("false") => true,
        _ => provider == Provider::Amazon || variables(METADATA_ENDPOINT).is_some(),
    }
}

/// A builder that knows the credentials and the region.
pub fn builder(variables: Variables, provider: Provider) -> Result<AmazonS3Builder, NoCredentials> {
    let has_credentials = CREDENTIAL_SOURCES.iter().any(|needed| needed.iter().all(|name| variables(name).is_some()));
    if !has_credentials && !may_use_instance_role(variables, provider) {
        return Err(NoCredentials);
    }
    let mut builder = AmazonS3Builder::new();
    for name in CREDENTIAL_SOURCES.into_iter().flatten().chain(&OTHER_SETTINGS) {
        if let Some(value) = variables(name)
            && let Ok(key) = name.to_ascii_lowercase().parse()
        {
            builder = builder.with_config(key, value);
        }
    }
    if let Some(endpoint) = variables(METADATA_ENDPOINT) {
        builder = builder.with_metadata_endpoint(endpoint.trim_end_matches('/'));
    }
    Ok(builder)
}

/// The endpoint of `service`, such as `S3`, if the variables give one.
pub fn endpoint(variables: Variables, service: &str) -> Option<String> {
    variables(&format!("AWS_ENDPOINT_URL_{service}")).or_else(|| variables("AWS_ENDPOINT_URL"))
}

/// The message of the innermost error, which says the most and holds no URL.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a client would look for credentials. No client is built, so nothing is asked.
    fn goes_on(endpoint: &str, set: &[(&str, &str)]) -> bool {
        let variables = |name: &str| set.iter().find(|variable| variable.0 == name).map(|variable| variable.1.into());
        builder(&variables, Provider::at(endpoint)).is_ok()
    }

    #[test]
    fn the_instance_s_role_goes_with_every_endpoint_of_amazon_s() {
        for endpoint in [
            "https://bucket.vpce-1a2b3c4d-5e6f.s3.us-east-1.vpce.amazonaws.com",
            "https://s3-fips.us-east-2.amazonaws.com:443/",
            "https://s3.cn-north-1.amazonaws.com.cn",
            "https://sqs.eu-west-1.api.aws",
        ] {
            assert!(goes_on(endpoint, &[]), "{endpoint}");
            assert!(!goes_on(endpoint, &[("AWS_EC2_METADATA_DISABLED", "TRUE")]), "{endpoint}");
        }
    }

    #[test]
    fn at_another_endpoint_the_role_must_be_asked_for() {
        for endpoint in ["http://store.test:9000", "https://s3.amazonaws.com.test", "https://a.test/.amazonaws.com"] {
            assert!(!goes_on(endpoint, &[]), "{endpoint}");
            assert!(goes_on(endpoint, &[("AWS_EC2_METADATA_DISABLED", "false")]), "{endpoint}");
        }
    }

    #[test]
    fn half_a_source_of_credentials_does_not_lead_to_the_metadata_service() {
        let token = ("AWS_WEB_IDENTITY_TOKEN_FILE", "token");
        assert!(!goes_on("http://store.test", &[token]));
        assert!(goes_on("http://store.test", &[token, ("AWS_ROLE_ARN", "role")]));
    }
}
