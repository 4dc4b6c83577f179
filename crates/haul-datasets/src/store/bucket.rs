//! Objects under a prefix in S3, or in a store that speaks its protocol. Every retry of a request to it is decided here.

use std::convert::Infallible;
use std::fmt;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use haul_aws::{DEFAULT_REGION, Provider, RUNTIME, StoreSettings, Variables};
use haul_core::retry::backoff;
use http::header::{HeaderMap, HeaderName, HeaderValue, IF_NONE_MATCH};
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path;
use object_store::{
    Attribute, Attributes, ClientOptions, GetOptions, GetRange, ObjectStore, ObjectStoreExt, RetryConfig,
};
use tracing::{debug, trace};

use super::content_type::content_type;
use super::fault::{BucketFault, WRONG_REGION, classify};
use super::file::StoredFile;
use super::outage::{OutageWatch, SILENCE, WarningHandler};
use crate::error::{Error, Result};
use crate::stop::StopSignal;

/// How long a request is retried while the store is away. Chosen, not measured.
const LONGEST_OUTAGE: Duration = Duration::from_secs(300);
/// The longest wait between retries, so that work goes on soon after an outage. Chosen, not measured.
const LONGEST_BACKOFF: Duration = Duration::from_secs(3);
/// Long enough for a part of 8 MiB at 14 KiB/s.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(600);
/// The first request is retried only briefly, so that a wrong endpoint is not waited for like an outage.
const FIRST_REQUEST_RETRIES: Duration = Duration::from_secs(1);
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
/// A download that breaks this often in a row without a byte is given up. Chosen, not measured.
const MOST_READ_BREAKS: u32 = 5;
/// A 409 ends when the other request on the key does, so it is retried this often and not waited for like an outage.
/// Chosen, not measured.
const MOST_CONFLICTS: u32 = 6;
/// An empty object, for requests that only test the bucket.
const PROBE_NAME: &str = ".haul/check";

const STORAGE_CLASS_HEADER: HeaderName = HeaderName::from_static("x-amz-storage-class");

const SOURCE_KEY: &str = "haul-source";
const VALIDATORS_KEY: &str = "haul-validators";
const CRC32_KEY: &str = "haul-crc32";
/// S3 allows 2 KB of user metadata on an object. Validators that are longer than this are left out.
const LONGEST_VALIDATORS: usize = 1024;

/// What haul stores on an object.
#[derive(Clone, Debug, Default)]
pub(crate) struct ObjectMetadata {
    /// The fingerprint of the URL and checksum that it came from.
    pub(crate) source: Option<String>,
    pub(crate) validators: Option<String>,
    pub(crate) crc32: Option<u32>,
    pub(crate) content_type: Option<String>,
    pub(crate) storage_class: Option<String>,
}

impl ObjectMetadata {
    /// That of one of haul's own records.
    pub(super) fn of_record(name: &str) -> Self {
        Self { content_type: Some(content_type(name, None)), ..Self::default() }
    }

    pub(super) fn to_attributes(&self) -> Attributes {
        // Stores change spaces and other characters in metadata, so the validators are encoded as a form's field is.
        let validators = self.validators.as_ref().map(|text| url::form_urlencoded::byte_serialize(text.as_bytes()));
        let validators = validators.map(String::from_iter).filter(|text| text.len() <= LONGEST_VALIDATORS);
        let crc32 = self.crc32.map(|crc32| format!("{crc32:08x}"));
        let mut attributes = Attributes::new();
        for (key, value) in [(SOURCE_KEY, self.source.clone()), (VALIDATORS_KEY, validators), (CRC32_KEY, crc32)] {
            if let Some(value) = value {
                attributes.insert(Attribute::Metadata(key.into()), value.into());
            }
        }
        if let Some(content_type) = self.content_type.clone() {
            attributes.insert(Attribute::ContentType, content_type.into());
        }
        if let Some(class) = self.storage_class.clone() {
            attributes.insert(Attribute::StorageClass, class.into());
        }
        attributes
    }

    fn from_attributes(attributes: &Attributes) -> Self {
        let get = |key: &'static str| attributes.get(&Attribute::Metadata(key.into()));
        let decode = |text: &str| Some(url::form_urlencoded::parse(text.as_bytes()).next()?.0.into_owned());
        Self {
            source: get(SOURCE_KEY).map(|source| source.to_string()),
            validators: get(VALIDATORS_KEY).and_then(|text| decode(text)),
            crc32: get(CRC32_KEY).and_then(|hex| u32::from_str_radix(hex, 16).ok()),
            ..Self::default()
        }
    }
}

/// An object that is there.
pub(crate) struct ObjectInfo {
    pub(crate) size: u64,
    /// In nanoseconds since 1970.
    pub(crate) modified: i64,
    pub(crate) etag: Option<String>,
    pub(crate) metadata: ObjectMetadata,
}

/// The store's answer to a request.
pub(super) enum BucketReply<T> {
    Success(T),
    Missing,
    ConditionFailed,
    NotImplemented(String),
}

/// A prefix in a bucket. Every call blocks.
#[derive(Clone)]
pub struct Bucket {
    pub(super) client: Arc<AmazonS3>,
    /// Sends `If-None-Match: *` with every request. The library has no other way to complete an upload on that condition.
    pub(super) if_absent_client: Arc<AmazonS3>,
    /// What the clients are made from.
    builder: Arc<AmazonS3Builder>,
    /// That of new files and shards, if it is not the bucket's default.
    pub(super) storage_class: Option<String>,
    /// `s3://BUCKET/PREFIX`.
    url: Arc<str>,
    prefix: Arc<str>,
    /// The key of the object for tests. A subfolder uses that of its parent.
    pub(super) probe: Path,
    pub(super) provider: Provider,
    /// Whether the store refuses a write whose condition does not hold, once that is known. Amazon's does.
    pub(super) honours_conditions: Arc<OnceLock<bool>>,
    pub(super) outage: Arc<OutageWatch>,
    stop: StopSignal,
}

/// Waits for a future whose sockets and timers belong to the AWS runtime. Unlike that runtime's own `block_on`, it may
/// be called on a thread of another runtime, as the engine's are.
pub(super) fn wait<T>(future: impl Future<Output = T>) -> T {
    let _context = RUNTIME.enter();
    pollster::block_on(tokio::task::unconstrained(future))
}

/// Parsed and not converted, which would put escapes into the key.
fn key(prefix: &str, name: &str) -> Result<Path> {
    Path::parse(format!("{prefix}/{name}")).map_err(|error| Error::Damaged(error.to_string()))
}

/// A client that sends `headers` with every request.
fn new_client(builder: &AmazonS3Builder, headers: HeaderMap) -> Result<Arc<AmazonS3>> {
    let options = ClientOptions::new().with_allow_http(true).with_timeout(REQUEST_TIMEOUT);
    let client = builder.clone().with_client_options(options.with_default_headers(headers)).build();
    client.map(Arc::new).map_err(|error| Error::Setting(haul_aws::root_cause(&error)))
}

impl Bucket {
    /// Opens `BUCKET/PREFIX`, and checks that it can be listed.
    pub fn open(place: &str, variables: Variables) -> Result<Self> {
        let (name, prefix) = place.split_once('/').unwrap_or((place, ""));
        let prefix = Vec::from_iter(prefix.split('/').filter(|part| !part.is_empty())).join("/");
        let is_name_byte = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
        if name.is_empty() || !name.bytes().all(is_name_byte) || Path::parse(&prefix).is_err() {
            return Err(Error::Setting("write the output as s3://BUCKET/PREFIX".into()));
        }
        let mut store = StoreSettings::load(name, variables).map_err(|error| Error::Setting(error.to_string()))?;
        match Self::connect(name, &prefix, &store) {
            // A profile's region is a default for all of a user's work, and need not be this bucket's.
            Err(Error::Setting(why)) if why.ends_with(WRONG_REGION) => {
                store.region = store.ask_for_region().unwrap_or_else(|| DEFAULT_REGION.into());
                debug!(region = store.region, "trying the bucket in another region");
                Self::connect(name, &prefix, &store)
            }
            opened => opened,
        }
    }

    fn connect(name: &str, prefix: &str, store: &StoreSettings) -> Result<Self> {
        let provider = store.provider();
        let builder = store.builder().with_retry(RetryConfig { max_retries: 0, ..Default::default() });
        let bucket = Self {
            client: new_client(&builder, HeaderMap::new())?,
            if_absent_client: new_client(
                &builder,
                HeaderMap::from_iter([(IF_NONE_MATCH, HeaderValue::from_static("*"))]),
            )?,
            builder: Arc::new(builder),
            storage_class: None,
            url: format!("s3://{name}/{prefix}").trim_end_matches('/').into(),
            probe: key(prefix, PROBE_NAME)?,
            prefix: prefix.into(),
            provider,
            honours_conditions: Arc::new(if provider == Provider::Amazon { true.into() } else { OnceLock::new() }),
            outage: Arc::new(OutageWatch::new(Arc::new(drop))),
            stop: StopSignal::default(),
        };
        bucket.check_access()?;
        Ok(bucket)
    }

    fn check_access(&self) -> Result<()> {
        let listing = self.retry(FIRST_REQUEST_RETRIES, || self.client.list_with_delimiter(Some(&self.probe)));
        match wait(async { tokio::time::timeout(FIRST_REQUEST_TIMEOUT, listing).await }) {
            Ok(reply) => self.expect_success(reply?).map(drop),
            Err(_) => Err(Error::Service(self.silence_message())),
        }
    }

    pub(super) fn with_warnings(&self, warn: WarningHandler) -> Self {
        Self { outage: Arc::new(OutageWatch::new(warn)), ..self.clone() }
    }

    pub(super) fn with_stop(&self, stop: &StopSignal) -> Self {
        Self { stop: stop.clone(), ..self.clone() }
    }

    pub(super) fn with_storage_class(&self, class: Option<&str>) -> Self {
        Self { storage_class: class.map(Into::into), ..self.clone() }
    }

    /// The metadata that a new file or shard starts from. `served_type` is its server's `Content-Type`.
    pub(crate) fn file_metadata(&self, name: &str, served_type: Option<&str>) -> ObjectMetadata {
        ObjectMetadata {
            content_type: Some(content_type(name, served_type)),
            storage_class: self.storage_class.clone(),
            ..ObjectMetadata::default()
        }
    }

    pub(super) fn subfolder(&self, name: &str) -> Self {
        let prefix = format!("{}/{name}", self.prefix).trim_start_matches('/').into();
        Self { url: format!("{}/{name}", self.url).into(), prefix, ..self.clone() }
    }

    pub(super) fn path(&self, name: &str) -> Result<Path> {
        key(&self.prefix, name)
    }

    fn silence_message(&self) -> String {
        format!("{self}: the store does not answer")
    }

    /// Sends a request, and retries it while the store is away.
    pub(super) async fn send<T, F>(&self, action: &str, path: &Path, request: impl Fn() -> F) -> Result<BucketReply<T>>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        trace!(action, key = %path, "sending a request to the bucket");
        let reply = self.unless_stopped(self.retry(LONGEST_OUTAGE, request)).await??;
        let result = match reply {
            BucketReply::Success(_) => "success",
            BucketReply::Missing => "no such object",
            BucketReply::ConditionFailed => "the condition failed",
            BucketReply::NotImplemented(_) => "not implemented",
        };
        trace!(action, key = %path, result, "got a reply from the bucket");
        Ok(reply)
    }

    pub(super) async fn unless_stopped<T>(&self, future: impl Future<Output = T>) -> Result<T> {
        tokio::select! {
            biased;
            () = self.stop.stopped() => Err(Error::CANCELLED),
            output = future => Ok(output),
            never = self.watch_for_silence() => match never {},
        }
    }

    pub(super) async fn retry<T, F>(&self, patience: Duration, request: impl Fn() -> F) -> Result<BucketReply<T>>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        let started_at = Instant::now();
        let mut failures = 0;
        let mut conflicts = 0;
        let reply = loop {
            let why = match request().await.map_err(|error| classify(&self.url, &error)) {
                Ok(value) => break BucketReply::Success(value),
                Err(BucketFault::Missing) => break BucketReply::Missing,
                Err(BucketFault::ConditionFailed) => break BucketReply::ConditionFailed,
                Err(BucketFault::NotImplemented(why)) => break BucketReply::NotImplemented(why),
                Err(BucketFault::Conflict(why)) if conflicts == MOST_CONFLICTS => return Err(Error::Service(why)),
                Err(BucketFault::Conflict(why)) => {
                    conflicts += 1;
                    self.outage.handle_served(&self.url);
                    why
                }
                Err(BucketFault::Permanent(error)) => return Err(error),
                Err(BucketFault::Transient(why)) => why,
            };
            if started_at.elapsed() >= patience {
                return Err(Error::Service(why));
            }
            if started_at.elapsed() >= SILENCE {
                self.outage.handle_stuck(&why);
            }
            failures += 1;
            let delay = backoff(failures).min(LONGEST_BACKOFF);
            debug!(cause = why, ?delay, "retrying a request to the bucket");
            tokio::time::sleep(delay).await;
        };
        self.outage.handle_served(&self.url);
        Ok(reply)
    }

    /// Runs beside a request. A store that accepts connections and says nothing fails no request until its timeout.
    async fn watch_for_silence(&self) -> Infallible {
        loop {
            tokio::time::sleep(SILENCE).await;
            if self.outage.take_probe() {
                match tokio::time::timeout(SILENCE, self.client.head(&self.probe)).await {
                    Err(_) => self.outage.handle_stuck(&self.silence_message()),
                    Ok(Ok(_)) => {}
                    Ok(Err(error)) => {
                        if let BucketFault::Transient(why) = classify(&self.url, &error) {
                            self.outage.handle_stuck(&why);
                        }
                    }
                }
            }
        }
    }

    pub(super) fn expect_success<T>(&self, reply: BucketReply<T>) -> Result<T> {
        match reply {
            BucketReply::Success(value) => Ok(value),
            BucketReply::Missing => Err(Error::Service(format!("{self}: the store answers 404 Not Found"))),
            BucketReply::ConditionFailed => Err(Error::Service(format!("{self}: an object changed while in use"))),
            BucketReply::NotImplemented(why) => Err(Error::Service(why)),
        }
    }

    fn unless_missing<T>(&self, reply: BucketReply<T>) -> Result<Option<T>> {
        match reply {
            BucketReply::Missing => Ok(None),
            reply => self.expect_success(reply).map(Some),
        }
    }

    pub(crate) fn head(&self, name: &str) -> Result<Option<ObjectInfo>> {
        let path = self.path(name)?;
        let request = || self.client.get_opts(&path, GetOptions { head: true, ..GetOptions::default() });
        let Some(found) = self.unless_missing(wait(self.send("head", &path, request))?)? else { return Ok(None) };
        Ok(Some(ObjectInfo {
            size: found.meta.size,
            modified: found.meta.last_modified.timestamp_nanos_opt().unwrap_or_default(),
            metadata: ObjectMetadata::from_attributes(&found.attributes),
            etag: found.meta.e_tag,
        }))
    }

    /// Copies an object inside the store, with its metadata.
    pub(crate) fn copy(&self, from: &str, to: &str) -> Result<()> {
        let from = self.path(from)?;
        let to = self.path(to)?;
        // A copy does not inherit its storage class, and the library has no option for one.
        let client = match self.storage_class.as_deref().and_then(|class| HeaderValue::try_from(class).ok()) {
            Some(class) => new_client(&self.builder, HeaderMap::from_iter([(STORAGE_CLASS_HEADER, class)]))?,
            None => self.client.clone(),
        };
        self.expect_success(wait(self.send("copy", &from, || client.copy(&from, &to)))?)
    }

    pub(crate) fn read(&self, name: &str) -> Result<Option<StoredFile>> {
        let path = self.path(name)?;
        let reply = wait(self.send("get", &path, || self.client.get(&path)))?;
        let Some(found) = self.unless_missing(reply)? else { return Ok(None) };
        let size = found.meta.size;
        let modified = found.meta.last_modified.timestamp_nanos_opt().unwrap_or_default();
        let etag = found.meta.e_tag.clone();
        let pieces = found.into_stream();
        let reader = ObjectReader { bucket: self.clone(), path, etag, size, received: 0, pieces, piece: Bytes::new() };
        Ok(Some(StoredFile { size, modified, reader: Box::new(reader) }))
    }

    pub(super) fn read_range(&self, name: &str, range: Range<u64>) -> Result<Option<Vec<u8>>> {
        let path = self.path(name)?;
        let reply = wait(self.send("get", &path, || self.client.get_range(&path, range.clone())))?;
        match self.unless_missing(reply)? {
            Some(bytes) if bytes.len() as u64 != range.end - range.start => {
                Err(Error::Damaged(format!("{self}/{name} is cut short")))
            }
            bytes => Ok(bytes.map(Vec::from)),
        }
    }

    /// Calls `each` with every page of the objects under `folder`.
    fn list_pages(&self, folder: &Path, mut each: impl FnMut(Vec<Path>) -> Result<()>) -> Result<()> {
        let prefix = format!("{folder}/");
        let mut options = PaginatedListOptions::default();
        loop {
            let request = || self.client.list_paginated(Some(&prefix), options.clone());
            let page = self.expect_success(wait(self.send("list", folder, request))?)?;
            each(page.result.objects.into_iter().map(|object| object.location).collect())?;
            if page.page_token.is_none() {
                return Ok(());
            }
            options.page_token = page.page_token;
        }
    }

    pub(super) fn list(&self, folder: &str, each: &mut dyn FnMut(&str)) -> Result<()> {
        let folder = self.path(folder)?;
        self.list_pages(&folder, |paths| {
            for path in paths {
                each(path.as_ref().get(folder.as_ref().len() + 1..).unwrap_or_default());
            }
            Ok(())
        })
    }

    pub(crate) fn remove(&self, name: &str) -> Result<()> {
        let path = self.path(name)?;
        self.unless_missing(wait(self.send("delete", &path, || self.client.delete(&path)))?).map(drop)
    }

    pub(super) fn remove_all(&self, folder: &str) -> Result<()> {
        let folder = self.path(folder)?;
        self.list_pages(&folder, |paths| {
            let request = || {
                let paths = futures_util::stream::iter(paths.clone()).map(Ok).boxed();
                self.client.delete_stream(paths).try_for_each(async |_| Ok(()))
            };
            self.unless_missing(wait(self.send("delete", &folder, request))?).map(drop)
        })
    }
}

impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url)
    }
}

/// Reads an object, and resumes where its connection breaks.
struct ObjectReader {
    bucket: Bucket,
    path: Path,
    etag: Option<String>,
    size: u64,
    received: u64,
    pieces: BoxStream<'static, object_store::Result<Bytes>>,
    piece: Bytes,
}

impl ObjectReader {
    async fn next_piece(&mut self) -> Result<Bytes> {
        let bucket = &self.bucket;
        for _ in 0..MOST_READ_BREAKS {
            if let Ok(Some(piece)) = bucket.unless_stopped(self.pieces.try_next()).await? {
                bucket.outage.handle_served(&bucket.url);
                return Ok(piece);
            }
            debug!(key = %self.path, offset = self.received, "resuming a broken read from the bucket");
            let range = Some(GetRange::Offset(self.received));
            let options = GetOptions { if_match: self.etag.clone(), range, ..GetOptions::default() };
            let reply = bucket.send("get", &self.path, || bucket.client.get_opts(&self.path, options.clone())).await?;
            self.pieces = bucket.expect_success(reply)?.into_stream();
        }
        Err(Error::Service(format!("{bucket}: the connection keeps breaking")))
    }
}

impl Read for ObjectReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.piece.is_empty() && self.received < self.size {
            self.piece = wait(self.next_piece()).map_err(io::Error::other)?;
            self.received += self.piece.len() as u64;
        }
        (&mut self.piece).reader().read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use haul_testkit::{Conditions, FakeS3, Origin, Reply};

    use super::*;

    #[test]
    fn an_endpoint_goes_together_with_the_instance_s_role() {
        let credentials =
            r#"{"AccessKeyId":"role-key","SecretAccessKey":"s","Token":"t","Expiration":"2099-01-01T00:00:00Z"}"#;
        let metadata_service = Origin::answering(move |request| match request.path() {
            "/latest/api/token" => Reply::new(200, "token"),
            "/latest/meta-data/iam/security-credentials/" => Reply::new(200, "role"),
            "/latest/meta-data/iam/security-credentials/role" => Reply::new(200, credentials),
            _ => Reply::status(404),
        })
        .start();
        let s3 = FakeS3::start(Conditions::Honoured, |_| None);
        let variables = |name: &str| match name {
            "AWS_ENDPOINT_URL_S3" => Some(s3.origin.url("")),
            "AWS_EC2_METADATA_SERVICE_ENDPOINT" => Some(metadata_service.url("/")),
            _ => None,
        };
        Bucket::open("bucket/run", &variables).unwrap();
        let request = &s3.origin.log()[0];
        assert!(request.header("authorization").unwrap().contains("Credential=role-key/"));
        assert_eq!(request.header("x-amz-security-token"), Some("t"));
    }
}
