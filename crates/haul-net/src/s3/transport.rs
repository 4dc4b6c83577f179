//! S3 as a [`Transport`].

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use bytes::Bytes;
use futures_util::stream;
use haul_aws::{Credentials, Keys};
use haul_core::address::Address;
use haul_core::cause::{Cause, CauseKind};
use haul_core::request::{FetchRequest, ReplyKind, RequestError};
use http::header::LOCATION;
use http::response::Parts;
use http::{HeaderMap, HeaderName, StatusCode};
use parking_lot::Mutex;
use tracing::debug;

use super::account::{Account, Signing, credentials_failure};
use super::refusal::{Refusal, bucket_region};
use super::{listing, target};
use crate::access::{ItemAccess, JobAccess, is_harmless};
use crate::connect::ConnectOptions;
use crate::http::{HttpTransport, headers_without_logins, interpret};
use crate::transport::{BoxFuture, ReplyBody, Transport, TransportReply};

/// A page of 1,000 keys of 1,024 bytes, each escaped, has 3 MiB.
const LONGEST_PAGE: usize = 16 << 20;
/// An error of S3's has a few hundred bytes, or a few thousand if it repeats the request.
const LONGEST_ERROR: usize = 64 << 10;
/// What is known of buckets is forgotten at this many, to bound a server's memory. Chosen, not measured.
const MOST_BUCKETS: usize = 10_000;
/// One request is sent at most this often: in a first region, in the right one, signed, and with fresh keys.
const MOST_EXCHANGES: usize = 4;

/// What a bucket's replies have taught.
#[derive(Clone)]
struct BucketRoute {
    region: Arc<str>,
    has_refused_unsigned: bool,
}

pub(crate) struct S3Transport {
    http: Arc<HttpTransport>,
    options: ConnectOptions,
    /// Loaded for the first `s3://` URL, so that other runs read no AWS settings.
    account: OnceLock<Result<Account, Cause>>,
    buckets: Mutex<HashMap<Box<str>, BucketRoute>>,
}

/// A GET to a bucket, in whichever region that is.
struct BucketRequest<'a> {
    account: &'a Account,
    bucket: &'a str,
    /// What follows the bucket's URL.
    target: String,
    headers: HeaderMap,
    fetch: &'a FetchRequest,
}

enum Answer {
    Served(Parts, Box<dyn ReplyBody>),
    Refused(Box<ReplyKind>),
}

impl S3Transport {
    pub(crate) fn new(http: Arc<HttpTransport>, options: &ConnectOptions) -> Self {
        Self { http, options: options.clone(), account: OnceLock::new(), buckets: Mutex::default() }
    }

    fn account(&self) -> Result<&Account, Cause> {
        let variables = |name: &str| match &self.options.s3.variables {
            Some(given) => given.get(name).cloned(),
            None => haul_aws::process_variable(name),
        };
        self.account.get_or_init(|| Account::load(&self.options, &variables)).as_ref().map_err(Cause::clone)
    }

    fn route(&self, request: &BucketRequest<'_>) -> BucketRoute {
        let known = self.buckets.lock().get(request.bucket).cloned();
        known.unwrap_or_else(|| BucketRoute { region: request.account.region.clone(), has_refused_unsigned: false })
    }

    fn remember(&self, bucket: &str, route: &BucketRoute) {
        let mut buckets = self.buckets.lock();
        if buckets.len() >= MOST_BUCKETS {
            buckets.clear();
        }
        buckets.insert(bucket.into(), route.clone());
    }

    /// Sends a request, and sends it again if the store wants it in another region or with other keys.
    async fn send(&self, request: &BucketRequest<'_>) -> Result<Answer, RequestError> {
        let mut route = self.route(request);
        let mut exchanges = 0;
        loop {
            let keys = keys_for(request.account, &route).await?;
            let address = request.address_in(&route.region, &request.target)?;
            let mut headers = request.headers.clone();
            if let Some(keys) = &keys {
                haul_aws::sign_get(keys, &route.region, address.url().as_str(), &mut headers)
                    .map_err(credentials_failure)?;
            }
            let (head, body) = self.http.get(&address, headers, request.fetch.connection).await?;
            exchanges += 1;
            if head.status.is_success()
                || matches!(head.status, StatusCode::NOT_MODIFIED | StatusCode::RANGE_NOT_SATISFIABLE)
            {
                return Ok(Answer::Served(head, body));
            }
            // The status is enough if the rest does not come.
            let refusal = Refusal::new(head, read_whole(body, LONGEST_ERROR).await.unwrap_or_default());
            let may_mend = exchanges < MOST_EXCHANGES;
            if !may_mend || !Box::pin(self.mend(request, &refusal, keys.as_ref(), &mut route)).await? {
                return Ok(Answer::Refused(meaning(request.fetch, &address, &refusal, keys.as_deref()).into()));
            }
        }
    }

    /// Learns from a refusal, and returns whether the request would now be sent otherwise.
    async fn mend(
        &self,
        request: &BucketRequest<'_>,
        refusal: &Refusal,
        keys: Option<&Arc<Keys>>,
        route: &mut BucketRoute,
    ) -> Result<bool, RequestError> {
        let mut region = refusal.right_region();
        if region.is_none() && refusal.is_about_region() {
            region = self.ask_for_region(request, &route.region).await?;
        }
        if let Some(region) = region.filter(|region| **region != *route.region) {
            debug!(bucket = request.bucket, region, "the bucket is in another region");
            route.region = region.into();
            self.remember(request.bucket, route);
            return Ok(true);
        }
        match (&request.account.signing, keys) {
            (Signing::AfterRefusal(role), None) if refusal.may_want_signature() => {
                route.has_refused_unsigned = keys_if_any(role).await?.is_some();
                if route.has_refused_unsigned {
                    self.remember(request.bucket, route);
                }
                Ok(route.has_refused_unsigned)
            }
            (Signing::Always(credentials) | Signing::AfterRefusal(credentials), Some(keys))
                if refusal.is_about_expiry() =>
            {
                credentials.handle_expired(keys);
                Ok(keys_if_any(credentials).await?.is_some_and(|fresh| fresh != *keys))
            }
            _ => Ok(false),
        }
    }

    /// S3 names the region in its reply to a request about the bucket itself, even if it refuses that.
    async fn ask_for_region(&self, request: &BucketRequest<'_>, tried: &str) -> Result<Option<String>, RequestError> {
        let address = request.address_in(tried, target::EMPTY_LISTING)?;
        let (head, body) = self.http.get(&address, HeaderMap::new(), request.fetch.connection).await?;
        body.discard().await;
        Ok(bucket_region(&head.headers))
    }
}

impl BucketRequest<'_> {
    fn address_in(&self, region: &str, target: &str) -> Result<Address, Cause> {
        Address::parse(&(self.account.endpoint.bucket_url(self.bucket, region) + target))
    }
}

impl Transport for S3Transport {
    fn open<'a>(
        &'a self,
        fetch: &'a FetchRequest,
        job: &'a JobAccess,
        item: &'a ItemAccess,
    ) -> BoxFuture<'a, Result<TransportReply, RequestError>> {
        Box::pin(async move {
            let (bucket, key) = fetch.address.bucket_and_key().expect("the router sends only s3:// URLs here");
            let target = match &fetch.listing {
                Some(listing) => target::page(key, listing),
                None => target::object(key)?,
            };
            // The user's other headers are for web servers, and may be their secrets.
            let is_for_s3 = |name: &HeaderName| is_harmless(name) || name.as_str().starts_with("x-amz-");
            let headers = headers_without_logins(fetch, job, item, is_for_s3);
            let request = BucketRequest { account: self.account()?, bucket, target, headers, fetch };
            match (self.send(&request).await?, &fetch.listing) {
                (Answer::Refused(kind), _) => Ok(TransportReply::without_body(*kind)),
                (Answer::Served(head, body), None) => Ok(object_reply(fetch, &head, body)),
                (Answer::Served(_, body), Some(listing)) => {
                    let entries = listing::entries(&read_whole(body, LONGEST_PAGE).await?, key, listing)?;
                    Ok(TransportReply::streaming(haul_core::listing::head(), stream::iter([Ok(Bytes::from(entries))])))
                }
            }
        })
    }
}

async fn keys_for(account: &Account, route: &BucketRoute) -> Result<Option<Arc<Keys>>, Cause> {
    match &account.signing {
        Signing::Always(credentials) => keys_if_any(credentials).await,
        Signing::AfterRefusal(role) if route.has_refused_unsigned => keys_if_any(role).await,
        Signing::AfterRefusal(_) | Signing::Never => Ok(None),
    }
}

/// None if the machine turns out to have no role.
async fn keys_if_any(credentials: &Credentials) -> Result<Option<Arc<Keys>>, Cause> {
    match credentials.keys().await {
        Ok(keys) => Ok(Some(keys)),
        Err(haul_aws::Error::NoCredentials) => Ok(None),
        Err(error) => Err(credentials_failure(error)),
    }
}

fn object_reply(fetch: &FetchRequest, reply: &Parts, body: Box<dyn ReplyBody>) -> TransportReply {
    let mut head = interpret(fetch, reply.status, &reply.headers, SystemTime::now());
    if let ReplyKind::Content(content) | ReplyKind::RangeUnsatisfiable { empty_file: Some(content), .. } =
        &mut head.kind
    {
        // These headers are only what the uploader stored. The object is its bytes, under its key.
        content.label.content_type = content.file_type();
        content.label.content_codings.clear();
        content.suggested_name = None;
        content.strict_name = None;
    }
    TransportReply { head, body }
}

/// What a refusal of the request to `address` means for the fetch.
fn meaning(fetch: &FetchRequest, address: &Address, refusal: &Refusal, keys: Option<&Keys>) -> ReplyKind {
    let Parts { status, headers, .. } = &refusal.head;
    // Gateways redirect to where the object is stored. That is a plain request, so no signature follows.
    if status.is_redirection()
        && fetch.listing.is_none()
        && let Some(location) = headers.get(LOCATION)
    {
        return ReplyKind::Redirect { target: address.follow(location.as_bytes()), wait: None };
    }
    let cause = refusal.cause(keys);
    match interpret(fetch, *status, headers, SystemTime::now()).kind {
        ReplyKind::Refused(with_wait) => ReplyKind::Refused(RequestError { cause, ..with_wait }),
        _ => ReplyKind::Refused(cause.into()),
    }
}

async fn read_whole(mut body: Box<dyn ReplyBody>, limit: usize) -> Result<Vec<u8>, RequestError> {
    let mut whole = Vec::new();
    while let Some(piece) = body.piece().await? {
        whole.extend_from_slice(&piece);
        if whole.len() > limit {
            let why = format!("the store's reply is longer than {}", haul_core::text::size(limit as u64));
            return Err(Cause::new(CauseKind::BadReply, why).into());
        }
    }
    body.finish();
    Ok(whole)
}
