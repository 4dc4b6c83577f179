//! HTTP as a [`Transport`].

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use haul_core::address::{Address, Host};
use haul_core::request::{ConnectionUse, FetchRequest, ReplyKind, RequestError};
use http::header::ACCEPT_RANGES;
use http::response::Parts;
use http::{HeaderMap, Method, StatusCode};

use super::client::{HttpBody, HttpClient};
use super::reply::interpret;
use super::request::HttpRequest;
use crate::access::{DigestChallenge, ItemAccess, JobAccess, Session};
use crate::connect::Dialer;
use crate::transport::{BoxFuture, ReplyBody, Transport, TransportReply};

/// With this much of a file missing, one more handshake costs less than HTTP/2's framing would. Chosen, not measured.
const WORTH_LEAVING_HTTP2: u64 = 64 << 20;
/// How much of an unwanted body is read to keep its connection: enough for an error page. Chosen, not measured.
const DRAIN_BYTES: usize = 64 << 10;
/// How long that may take: about what a new connection would. Chosen, not measured.
const DRAIN_TIME: Duration = Duration::from_millis(200);
/// How many times one request answers a server that says its Digest nonce is too old. Chosen, not measured.
const MAX_STALE_NONCES: u32 = 5;

pub(crate) struct HttpTransport {
    client: Arc<HttpClient>,
}

impl HttpTransport {
    pub(crate) fn new(dialer: Arc<Dialer>) -> Self {
        Self { client: Arc::new(HttpClient::new(dialer)) }
    }

    /// Sends a GET with these headers and no others, for a protocol on top of HTTP.
    pub(crate) async fn get(
        &self,
        address: &Address,
        headers: HeaderMap,
        connection: ConnectionUse,
    ) -> Result<(Parts, Box<dyn ReplyBody>), RequestError> {
        let request = HttpRequest { method: Method::GET, address, headers, body: Bytes::new(), connection };
        let (head, body) = self.send(request).await?;
        Ok((head, body))
    }

    /// Sends a request, and sends it again if the server wants its login in another scheme or for another nonce.
    async fn send_with_login(
        &self,
        request: &FetchRequest,
        job: &JobAccess,
        item: &ItemAccess,
        session: Option<&Session>,
    ) -> Result<(Parts, Box<PooledBody>), RequestError> {
        let host = request.address.host();
        let mut challenge = job.challenges.get(host);
        let mut answers = 0;
        loop {
            let mut outgoing = HttpRequest::for_fetch(request, job, item, session);
            let has_password = DigestChallenge::can_answer_for(&outgoing.headers);
            if let Some(challenge) = &challenge {
                challenge.answer(&mut outgoing.headers, request.address.target());
            }
            let (reply, body) = self.send(outgoing).await?;
            // Other requests get a nonce only after its first use, which may be the only one that the server allows.
            if answers > 0
                && let Some(challenge) = &challenge
            {
                job.challenges.insert(host, challenge.clone());
            }
            if reply.status != StatusCode::UNAUTHORIZED || !has_password {
                return Ok((reply, body));
            }
            let next = DigestChallenge::find(&reply.headers);
            let is_basic_again = next.is_none() && challenge.is_none();
            let is_stale = next.as_ref().is_some_and(DigestChallenge::is_stale);
            let max_answers = if is_stale { MAX_STALE_NONCES } else { 1 };
            if is_basic_again || answers >= max_answers {
                return Ok((reply, body));
            }
            item.keep_cookies(&reply.headers, &request.address);
            body.discard().await;
            challenge = next.map(Arc::new);
            answers += 1;
        }
    }

    async fn send(&self, request: HttpRequest<'_>) -> Result<(Parts, Box<PooledBody>), RequestError> {
        let host = request.address.host().clone();
        let (head, body) = self.client.send(request).await?;
        // Requests that take each step together find its code in the processor's cache.
        tokio::task::yield_now().await;
        let offers_ranges =
            matches!(body, HttpBody::Http2(_)) && head.headers.get(ACCEPT_RANGES).is_some_and(|units| units == "bytes");
        let body = PooledBody { client: self.client.clone(), host, status: head.status, offers_ranges, body };
        Ok((head, Box::new(body)))
    }
}

impl Transport for HttpTransport {
    fn open<'a>(
        &'a self,
        request: &'a FetchRequest,
        job: &'a JobAccess,
        item: &'a ItemAccess,
    ) -> BoxFuture<'a, Result<TransportReply, RequestError>> {
        Box::pin(async move {
            if let Some(target) = item.way_back(request, job) {
                return Ok(TransportReply::without_body(ReplyKind::Redirect { target: Ok(target), wait: None }));
            }
            let mut session = item.session(request, job);
            let (mut reply, mut body) = self.send_with_login(request, job, item, session.as_deref()).await?;
            // A session may have lapsed, or have been good for one file only.
            if matches!(reply.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) && session.take().is_some() {
                body.discard().await;
                item.leave_session();
                (reply, body) = self.send_with_login(request, job, item, None).await?;
            }
            let head = interpret(request, reply.status, &reply.headers, SystemTime::now());
            item.handle_reply(request, &reply.headers, &head.kind, job, session);
            Ok(TransportReply { head, body })
        })
    }

    fn close_idle(&self, now: Instant) {
        self.client.close_idle(now);
    }
}

/// A body that can give its connection back to the pool.
struct PooledBody {
    client: Arc<HttpClient>,
    host: Host,
    status: StatusCode,
    /// Whether a reply over HTTP/2 says that the file has ranges, as a link that works only once would not.
    offers_ranges: bool,
    body: HttpBody,
}

impl PooledBody {
    /// An unwanted file may be of any size. A host that is short of connections must see this one go, and its refusal
    /// must count at once.
    fn is_worth_draining(&self) -> bool {
        let may_be_overload = matches!(
            self.status,
            StatusCode::FORBIDDEN | StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE
        );
        !self.status.is_success() && !may_be_overload
    }

    async fn drain(&mut self) {
        let mut drained = 0;
        while drained <= DRAIN_BYTES
            && let Ok(Some(piece)) = self.body.piece().await
        {
            drained += piece.len();
        }
    }
}

impl ReplyBody for PooledBody {
    fn poll_piece(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<Bytes>, RequestError>> {
        self.body.poll_piece(context)
    }

    fn finish(self: Box<Self>) {
        self.client.recycle(&self.host, self.body);
    }

    fn discard(mut self: Box<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            if self.is_worth_draining() && tokio::time::timeout(DRAIN_TIME, self.drain()).await.is_err() {
                return;
            }
            self.finish();
        })
    }

    /// A big file is faster over HTTP/1.1, where frames cost neither side any time.
    fn reopen_threshold(&self) -> Option<u64> {
        let is_range_over_http2 = matches!(self.body, HttpBody::Http2(_)) && self.status == StatusCode::PARTIAL_CONTENT;
        (is_range_over_http2 || self.offers_ranges).then_some(WORTH_LEAVING_HTTP2)
    }

    fn prepare_reopen(&self) -> bool {
        let can_leave_http2 = self.client.prefer_http1(&self.host);
        if can_leave_http2 {
            tracing::debug!(host = %self.host.authority(), "moving to HTTP/1.1, which is faster for a big file");
        }
        can_leave_http2
    }
}
