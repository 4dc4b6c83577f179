//! Objects under a prefix in S3, or in a store that speaks its protocol.

use std::fmt;
use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use haul_core::text::excerpt;
use http::header::{HeaderMap, HeaderValue, IF_NONE_MATCH};
use object_store::aws::AmazonS3;
use object_store::path::Path;
use object_store::{
    Attribute, Attributes, BackoffConfig, ClientOptions, GetOptions, ObjectStore, ObjectStoreExt, PutMode, PutOptions,
    RetryConfig,
};

use crate::{Error, Result};
use haul_aws::{RUNTIME, Variables};

/// How long a request is tried again while the store is away.
const OUTAGE: Duration = Duration::from_secs(300);
/// Long enough for the largest part over a slow link.
const LONGEST_REQUEST: Duration = Duration::from_secs(600);
/// The user metadata that says which URL an object came from.
const MARK: &str = "haul-source";

#[derive(Clone)]
pub(crate) struct Bucket {
    pub(super) store: Arc<AmazonS3>,
    /// Sends `If-None-Match: *` with every request. The library has no other way to complete an upload on that condition.
    pub(super) careful_store: Arc<AmazonS3>,
    name: String,
    prefix: String,
}

/// An object that is there.
pub(crate) struct Object {
    pub(crate) size: u64,
    pub(crate) mark: Option<String>,
}

pub(super) fn marked(mark: Option<String>) -> Attributes {
    mark.into_iter().map(|mark| (Attribute::Metadata(MARK.into()), mark)).collect()
}

impl Bucket {
    pub(super) fn open(place: &str, variables: Variables) -> Result<Self> {
        let (name, prefix) = place.split_once('/').unwrap_or((place, ""));
        let prefix = Vec::from_iter(prefix.split('/').filter(|part| !part.is_empty())).join("/");
        let is_name =
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
        if !is_name || Path::parse(&prefix).is_err() {
            return Err(Error::Setting("write the output as s3://BUCKET/PREFIX".into()));
        }
        let endpoint = haul_aws::endpoint(variables, "S3");
        if endpoint.as_ref().is_some_and(|endpoint| !url::Url::parse(endpoint).is_ok_and(|url| url.has_host())) {
            return Err(Error::Setting("AWS_ENDPOINT_URL must be a URL, such as https://s3.example.org".into()));
        }
        let provider = if endpoint.is_none() { haul_aws::Provider::Amazon } else { haul_aws::Provider::Compatible };
        let builder = haul_aws::builder(variables, provider)
            .map_err(|error| Error::Setting(error.to_string()))?
            .with_bucket_name(name);
        let builder = endpoint.into_iter().fold(builder, |builder, endpoint| builder.with_endpoint(endpoint));
        let client = |timeout, retry_timeout, headers| {
            let backoff = BackoffConfig { max_backoff: Duration::from_secs(3), ..BackoffConfig::default() };
            let options = ClientOptions::new().with_allow_http(true).with_timeout(timeout);
            let store = (builder.clone())
                .with_client_options(options.with_default_headers(headers))
                .with_retry(RetryConfig { backoff, max_retries: 1000, retry_timeout })
                .build();
            store.map(Arc::new).map_err(|error| Error::Setting(haul_aws::root_cause(&error)))
        };
        let condition = HeaderMap::from_iter([(IF_NONE_MATCH, HeaderValue::from_static("*"))]);
        let bucket = Self {
            store: client(LONGEST_REQUEST, OUTAGE, HeaderMap::new())?,
            careful_store: client(LONGEST_REQUEST, OUTAGE, condition)?,
            name: name.into(),
            prefix,
        };
        // A wrong bucket, key or endpoint is told at once, and not waited for like an outage.
        let hasty = client(Duration::from_secs(15), Duration::from_secs(1), HeaderMap::new())?;
        let checked = RUNTIME.block_on(hasty.list_with_delimiter(Some(&bucket.path(".haul/check")?)));
        checked.map_err(|error| bucket.fault(error))?;
        Ok(bucket)
    }

    pub(super) fn inner(&self, name: &str) -> Self {
        Self { prefix: format!("{}/{name}", self.prefix).trim_start_matches('/').into(), ..self.clone() }
    }

    /// Parsed and not converted, which would put escapes into the key.
    pub(super) fn path(&self, name: &str) -> Result<Path> {
        Path::parse(format!("{}/{name}", self.prefix)).map_err(|error| Error::Damaged(error.to_string()))
    }

    /// The store's own code is told and not its message, which can repeat a session token.
    pub(super) fn fault(&self, error: object_store::Error) -> Error {
        let cause = haul_aws::root_cause(&error);
        let code = cause.split_once("<Code>").and_then(|(_, rest)| rest.split_once('<')).map(|(code, _)| code);
        let wrong = |why: &str| Error::Setting(format!("{self}: {why}"));
        match (code, &error) {
            (Some("NoSuchBucket"), _) => wrong("there is no such bucket"),
            (Some("InvalidAccessKeyId"), _) => wrong("the access key is not known there"),
            (Some("SignatureDoesNotMatch"), _) => wrong("the secret key is wrong"),
            (Some("ExpiredToken"), _) => wrong("the credentials have expired"),
            (Some("PermanentRedirect" | "AuthorizationHeaderMalformed"), _) => wrong("the bucket is not in AWS_REGION"),
            _ if cause.contains("incorrectly configured region") => wrong("the bucket is not in AWS_REGION"),
            (Some("AccessDenied"), _) | (_, object_store::Error::PermissionDenied { .. }) => wrong("access is denied"),
            _ if error.to_string().contains("/latest/api/token") => wrong(&haul_aws::NoCredentials.to_string()),
            _ => Error::Service(format!("{self}: {}", excerpt(code.unwrap_or(&cause)))),
        }
    }

    fn unless_missing<T>(&self, result: object_store::Result<T>) -> Result<Option<T>> {
        match result {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            result => result.map(Some).map_err(|error| self.fault(error)),
        }
    }

    pub(crate) async fn head(&self, name: &str) -> Result<Option<Object>> {
        let found = self.store.get_opts(&self.path(name)?, GetOptions { head: true, ..GetOptions::default() }).await;
        Ok(self.unless_missing(found)?.map(|found| Object {
            size: found.meta.size,
            mark: found.attributes.get(&Attribute::Metadata(MARK.into())).map(|mark| mark.to_string()),
        }))
    }

    pub(crate) async fn get(&self, name: &str) -> Result<Bytes> {
        let path = self.path(name)?;
        async { self.store.get(&path).await?.bytes().await }.await.map_err(|error| self.fault(error))
    }

    /// Returns false if an object is there that `replaces` does not allow to go.
    pub(crate) async fn put(
        &self,
        name: &str,
        bytes: impl Into<Bytes>,
        mark: Option<String>,
        replaces: bool,
    ) -> Result<bool> {
        let mode = if replaces { PutMode::Overwrite } else { PutMode::Create };
        let options = PutOptions { mode, attributes: marked(mark), ..PutOptions::default() };
        match self.store.put_opts(&self.path(name)?, bytes.into().into(), options).await {
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            put => put.map(|_| true).map_err(|error| self.fault(error)),
        }
    }

    pub(super) fn read(&self, name: &str) -> Result<Option<(u64, Box<dyn Read + Send>)>> {
        let Some(found) = self.unless_missing(RUNTIME.block_on(self.store.get(&self.path(name)?)))? else {
            return Ok(None);
        };
        Ok(Some((
            found.meta.size,
            Box::new(Reader { bucket: self.clone(), pieces: found.into_stream(), piece: Bytes::new() }),
        )))
    }

    pub(super) fn list(&self, folder: &str, each: &mut dyn FnMut(&str)) -> Result<()> {
        let folder = self.path(folder)?;
        let mut objects = self.store.list(Some(&folder));
        while let Some(object) = RUNTIME.block_on(objects.try_next()).map_err(|error| self.fault(error))? {
            each(object.location.as_ref().get(folder.as_ref().len() + 1..).unwrap_or_default());
        }
        Ok(())
    }

    pub(super) fn remove(&self, name: &str) -> Result<()> {
        self.unless_missing(RUNTIME.block_on(self.store.delete(&self.path(name)?))).map(drop)
    }

    pub(super) fn remove_all(&self, folder: &str) -> Result<()> {
        let paths = self.store.list(Some(&self.path(folder)?)).map_ok(|object| object.location).boxed();
        let removed = self.store.delete_stream(paths).try_for_each(async |_| Ok(()));
        RUNTIME.block_on(removed).map_err(|error| self.fault(error))
    }
}

impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("s3://{}/{}", self.name, self.prefix).trim_end_matches('/'))
    }
}

struct Reader {
    bucket: Bucket,
    pieces: BoxStream<'static, object_store::Result<Bytes>>,
    piece: Bytes,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.piece.is_empty() {
            match RUNTIME
                .block_on(self.pieces.try_next())
                .map_err(|error| io::Error::other(self.bucket.fault(error)))?
            {
                Some(piece) => self.piece = piece,
                None => return Ok(0),
            }
        }
        (&mut self.piece).reader().read(buffer)
    }
}
