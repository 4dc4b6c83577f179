//! The settings of an object_store client that writes to a bucket.

use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};

use crate::credentials::Credentials;
use crate::endpoint::{Addressing, DEFAULT_REGION, Provider, S3Endpoint, is_region};
use crate::error::Error;
use crate::runtime::RUNTIME;
use crate::settings::{Settings, Variables};

/// The variables that are passed on to object_store.
const ENCRYPTION: [&str; 2] = ["AWS_SERVER_SIDE_ENCRYPTION", "AWS_SSE_KMS_KEY_ID"];
/// Chosen, not measured.
const REGION_TIMEOUT: Duration = Duration::from_secs(10);

/// How to reach one bucket.
pub struct StoreSettings {
    builder: AmazonS3Builder,
    bucket: String,
    endpoint: S3Endpoint,
    /// The endpoint, if it is the bucket's own URL, as it is with `AWS_VIRTUAL_HOSTED_STYLE_REQUEST`.
    fixed_url: Option<String>,
    /// The region that the user has set, or the default.
    pub region: String,
}

impl StoreSettings {
    /// Reads the settings, and waits for the first credentials, whose source may have questions for the user.
    pub fn load(bucket: &str, variables: Variables) -> Result<Self, Error> {
        let settings = Settings::load(variables)?;
        let mut endpoint = settings.s3_endpoint()?;
        if endpoint.addressing == Addressing::Auto {
            // Firewalls may let through only the hosts that haul has always written to.
            endpoint.addressing = Addressing::Path;
        }
        let credentials = Credentials::find(&settings, endpoint.provider())?;
        match credentials.wait_for_keys() {
            Ok(_) | Err(Error::Unavailable(_)) => {}
            Err(error) => return Err(error),
        }
        let mut builder = AmazonS3Builder::new().with_bucket_name(bucket).with_credentials(credentials);
        for name in ENCRYPTION {
            if let Some(value) = variables(name)
                && let Ok(key) = name.to_ascii_lowercase().parse::<AmazonS3ConfigKey>()
            {
                builder = builder.with_config(key, value);
            }
        }
        let fixed_url = settings.endpoint("s3").filter(|_| settings.is_on("AWS_VIRTUAL_HOSTED_STYLE_REQUEST"));
        let region = settings.region().unwrap_or_else(|| DEFAULT_REGION.into());
        Ok(Self { builder, bucket: bucket.into(), endpoint, fixed_url, region })
    }

    /// Who runs the store.
    pub fn provider(&self) -> Provider {
        self.endpoint.provider()
    }

    fn bucket_url(&self) -> String {
        self.fixed_url.clone().unwrap_or_else(|| self.endpoint.bucket_url(&self.bucket, &self.region))
    }

    /// A builder that knows the bucket, its credentials and its region.
    pub fn builder(&self) -> AmazonS3Builder {
        // With this option, the library takes the endpoint for the bucket's URL and adds nothing to it.
        let builder = self.builder.clone().with_virtual_hosted_style_request(true);
        builder.with_endpoint(self.bucket_url()).with_region(&self.region)
    }

    /// Asks the store for the bucket's region, which S3 tells even to those whom it refuses.
    pub fn ask_for_region(&self) -> Option<String> {
        let url = self.bucket_url();
        let asking = RUNTIME.spawn(async move {
            let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).build().ok()?;
            let reply = client.head(url).timeout(REGION_TIMEOUT).send().await.ok()?;
            let region = reply.headers().get("x-amz-bucket-region")?.to_str().ok()?;
            is_region(region).then(|| region.to_owned())
        });
        pollster::block_on(tokio::task::unconstrained(asking)).ok()?
    }
}
