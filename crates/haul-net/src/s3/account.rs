//! Where buckets are looked for, and who signs the requests.

use std::sync::Arc;

use haul_aws::{Credentials, DEFAULT_REGION, Provider, S3Endpoint, Settings, Variables};
use haul_core::cause::{Cause, CauseKind};

use crate::connect::ConnectOptions;

/// When requests are signed.
pub(super) enum Signing {
    Never,
    Always(Arc<Credentials>),
    /// Once a bucket has refused an unsigned request. The only credentials left to try are an EC2 machine's, and
    /// elsewhere the question for them goes unanswered, which a public bucket should not wait for.
    AfterRefusal(Arc<Credentials>),
}

pub(super) struct Account {
    pub(super) endpoint: S3Endpoint,
    /// Where a bucket is looked for first.
    pub(super) region: Arc<str>,
    pub(super) signing: Signing,
}

impl Account {
    pub(super) fn load(options: &ConnectOptions, variables: Variables) -> Result<Self, Cause> {
        if !options.lends_credentials() {
            return Ok(Self {
                endpoint: S3Endpoint::default(),
                region: DEFAULT_REGION.into(),
                signing: Signing::Never,
            });
        }
        let settings = Settings::load(variables).map_err(credentials_failure)?;
        let endpoint = settings.s3_endpoint().map_err(credentials_failure)?;
        let is_unsigned = options.s3.no_sign_request || settings.is_on("AWS_NO_SIGN_REQUEST");
        let signing = if is_unsigned { Signing::Never } else { find_signing(&settings, endpoint.provider())? };
        Ok(Self { endpoint, region: settings.region().as_deref().unwrap_or(DEFAULT_REGION).into(), signing })
    }
}

fn find_signing(settings: &Settings, provider: Provider) -> Result<Signing, Cause> {
    match Credentials::find(settings, provider) {
        // At any other provider, the role is found only if the user has asked for it.
        Ok(role) if role.is_instance_role() && provider == Provider::Amazon => Ok(Signing::AfterRefusal(role)),
        Ok(credentials) => Ok(Signing::Always(credentials)),
        Err(haul_aws::Error::NoCredentials) => Ok(Signing::Never),
        Err(error) => Err(credentials_failure(error)),
    }
}

pub(super) fn credentials_failure(error: haul_aws::Error) -> Cause {
    let kind = if matches!(error, haul_aws::Error::Unavailable(_)) { CauseKind::ServerFault } else { CauseKind::Login };
    Cause::new(kind, error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn behind_a_guard_no_setting_is_read_and_nothing_is_signed() {
        let options = ConnectOptions { guard: Some(Arc::new(|_| true)), ..ConnectOptions::default() };
        let account = Account::load(&options, &|name| panic!("{name} was read")).unwrap();
        assert!(matches!(account.signing, Signing::Never));
        assert_eq!(account.endpoint.bucket_url("data", &account.region), "https://data.s3.us-east-1.amazonaws.com");
    }
}
