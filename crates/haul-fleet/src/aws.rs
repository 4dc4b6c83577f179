//! What SQS and S3 share: credentials, settings from the environment, and the threads that their requests run on.

use std::sync::LazyLock;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use tokio::runtime::Runtime;

use crate::{Error, Result};

pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = tokio::runtime::Builder::new_multi_thread().thread_name("haul-aws").enable_all().build();
    runtime.expect("the system has threads to spare")
});

/// Reads one of the `AWS_*` variables. Tests give their own in place of the process's.
pub(crate) type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(crate) fn of_process(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The variables that object_store reads its settings from. Credentials are found by the first four kinds, in order.
const PASSED_ON: &[&str] = &[
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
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

/// A builder that knows the credentials and the region. With no others, it will ask an EC2 machine for its role.
pub(crate) fn builder(variables: Variables, is_on_aws: bool) -> Result<AmazonS3Builder> {
    let may_ask_machine = is_on_aws && variables("AWS_EC2_METADATA_DISABLED").is_none_or(|value| value != "true");
    if !may_ask_machine && PASSED_ON[..4].iter().all(|name| variables(name).is_none()) {
        return Err(Error::Setting(NO_CREDENTIALS.into()));
    }
    let settings =
        PASSED_ON.iter().filter_map(|name| Some((name.to_ascii_lowercase().parse().ok()?, variables(name)?)));
    Ok(settings
        .fold(AmazonS3Builder::new(), |builder, (key, value): (AmazonS3ConfigKey, _)| builder.with_config(key, value)))
}

pub(crate) const NO_CREDENTIALS: &str = "there are no AWS credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";

/// The endpoint of `service`, such as `S3`, if it is not Amazon's own.
pub(crate) fn endpoint(variables: Variables, service: &str) -> Option<String> {
    variables(&format!("AWS_ENDPOINT_URL_{service}")).or_else(|| variables("AWS_ENDPOINT_URL"))
}

/// The innermost error says the most, and holds no URL.
pub(crate) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
